//! Copies a workspace, for a second build that shares nothing with the first.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Component, Path};

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::{Paths, Project};
use crate::config::{self, Variant};
use crate::support::files;
use crate::support::hint::hinted;

/// Without git's folder and any target folder.
pub fn copy_sources(from: &Paths, to: &Path) -> Result<()> {
    let is_source = |entry: &walkdir::DirEntry| !from.holds_no_source(entry) && entry.path() != to;
    for entry in WalkDir::new(&from.root).into_iter().filter_entry(is_source) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(&from.root)?);
        match entry.file_type() {
            kind if kind.is_dir() => files::create_folder(&copy)?,
            kind if kind.is_symlink() && !copy.is_symlink() => {
                symlink(entry.path().read_link()?, copy)?
            }
            kind if kind.is_file() => drop(fs::copy(entry.path(), copy)?),
            _ => {}
        }
    }
    Ok(())
}

/// Fails if `variants` are built from something that a copy would not have.
pub fn check_self_contained(project: &Project, variants: &[&Variant]) -> Result<()> {
    let root = &project.paths.root;
    let check = |named_in: &Path, folder: &Path, path: &str| {
        let depth = folder.strip_prefix(root).map_or(0, |below| below.components().count());
        ensure!(
            !climbs_out(depth, path),
            hinted(
                format!(
                    "{} names {path}, which is outside {}, so a copy of that folder cannot be built",
                    named_in.strip_prefix(root).unwrap_or(named_in).display(),
                    root.display()
                ),
                "move it inside, or name it by an absolute path; a crate can also come from git"
            )
        );
        Ok(())
    };
    for variant in variants {
        let sources = variant.image.files.iter().map(|file| &file.from);
        let base = variant.base.iter().flat_map(|base| base.dockerfile.iter().chain(&base.context));
        for path in variant.kernels.iter().chain(sources).chain(base) {
            check(config::PATH.as_ref(), root, path.trim_start_matches("${workspace}/"))?;
        }
    }
    if !variants.iter().any(|variant| variant.cargo.builds_something()) {
        return Ok(());
    }
    let metadata = project.metadata()?;
    ensure!(
        metadata.workspace_root.starts_with(root),
        hinted(
            format!(
                "{} is only a member of the Cargo workspace {}, so a copy of it cannot be built",
                root.display(),
                metadata.workspace_root.display()
            ),
            "move the docker folder to the root of that workspace"
        )
    );
    let members = metadata.packages.iter().map(|package| package.manifest_path.clone().into());
    for manifest in members.chain([root.join("Cargo.toml")]) {
        let table: toml::Table = toml::from_slice(&files::read(&manifest)?)?;
        for path in paths_in(&table) {
            check(&manifest, manifest.parent().unwrap_or(root), path)?;
        }
    }
    Ok(())
}

/// Whether a relative `path` leaves the root, from a folder that is `depth` below it.
fn climbs_out(mut depth: usize, path: &str) -> bool {
    for part in Path::new(path).components() {
        match part {
            Component::RootDir => return false,
            Component::ParentDir if depth == 0 => return true,
            Component::ParentDir => depth -= 1,
            Component::Normal(_) => depth += 1,
            Component::CurDir | Component::Prefix(_) => {}
        }
    }
    false
}

/// Every `path` in a manifest: those of dependencies, of patches and of the library.
fn paths_in(table: &toml::Table) -> Vec<&str> {
    let mut paths = Vec::new();
    for (key, value) in table.iter().filter(|(key, _)| *key != "metadata") {
        match value {
            toml::Value::String(path) if key == "path" => paths.push(&**path),
            toml::Value::Table(inner) => paths.extend(paths_in(inner)),
            _ => {}
        }
    }
    paths
}
