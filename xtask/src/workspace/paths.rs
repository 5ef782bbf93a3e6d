//! Where a workspace's inputs are, and where its outputs go.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::cargo;
use crate::config::{self, Variant};
use crate::support::hint::{Explain, hinted};
use crate::support::{files, tool};

/// What people call the config by mistake.
const MISNAMED: [&str; 5] =
    ["docker/images.yml", "docker/image.yaml", "docker/image.yml", "images.yaml", "images.yml"];

#[derive(Clone, Debug)]
pub struct Paths {
    /// The folder that holds `docker/`.
    pub root: PathBuf,
    /// Cargo's target folder.
    pub target: PathBuf,
}

impl Paths {
    /// Of the nearest folder, from `start` upwards, that has a config.
    pub fn find(start: &Path) -> Result<Self> {
        let start =
            start.canonicalize().with_context(|| format!("cannot open {}", start.display()))?;
        let root = start.ancestors().find(|folder| folder.join(config::PATH).exists());
        for folder in start.ancestors().take_while(|folder| Some(*folder) != root) {
            // Other tools have files of these names too, so they count only if there is no config.
            let names = if root.is_some() { &MISNAMED[..1] } else { &MISNAMED };
            if let Some(found) = names.iter().map(|name| folder.join(name)).find(|it| it.exists()) {
                bail!(hinted(
                    format!("there is no {}, only {}", config::PATH, found.display()),
                    format!("rename it to {}", folder.join(config::PATH).display())
                ));
            }
        }
        let root = root.explain(|| {
            let message =
                format!("there is no {} in {} or above it", config::PATH, start.display());
            hinted(message, format!("`{} init` writes a first one", tool::name()))
        })?;
        Ok(Self { root: root.to_owned(), target: cargo::target_folder(root)? })
    }

    /// From the root, as records and messages name it.
    pub fn lock_name(variant: &Variant) -> String {
        format!("docker/locks/{}.lock", variant.key())
    }

    pub fn lock(&self, variant: &Variant) -> PathBuf {
        self.root.join(Self::lock_name(variant))
    }

    /// It holds the images of all the variant's platforms.
    pub fn layout(&self, variant: &str) -> PathBuf {
        self.target.join("images").join(variant)
    }

    pub fn packs(&self) -> PathBuf {
        self.target.join("packs")
    }

    pub fn pack(&self, variant: &Variant) -> PathBuf {
        self.packs().join(variant.key())
    }

    /// For intermediate results, which `cargo clean` may remove.
    pub fn work(&self) -> PathBuf {
        self.target.join("archfit")
    }

    /// Whether it is git's own folder, or a target folder.
    pub(super) fn holds_no_source(&self, entry: &walkdir::DirEntry) -> bool {
        entry.file_name() == ".git"
            || entry.path() == self.target
            || entry.file_type().is_dir() && entry.path().join("CACHEDIR.TAG").exists()
    }

    /// Keeps other runs out of this workspace's outputs for as long as it lives.
    pub fn exclusive(&self) -> Result<File> {
        files::lock(&self.work().join("run.lock"))
    }
}
