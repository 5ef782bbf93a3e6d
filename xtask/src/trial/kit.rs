//! Compiles the kit, with the toolchain that xtask/kit locks.

use std::fs;
use std::path::Path;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use walkdir::WalkDir;

use super::simulator;
use crate::build::{self, Environment, Plan};
use crate::config::{self, Config};
use crate::platform::System;
use crate::support::{cache, files};
use crate::toolchain::Kit;
use crate::workspace::{Paths, Project};

const CONFIG: &str = include_str!("../../kit/docker/images.yaml");
const LOCK: &str = Kit::LOCK;

/// The embedded one, or else one that is compiled into the cache the first time.
pub(super) fn get() -> Result<Kit> {
    if let Some(kit) = Kit::embedded(Kit::TARGET)? {
        return Ok(kit);
    }
    with_toolchain(|project, plan| {
        let simulator = simulator::build(&plan.toolchain.shared)?;
        let key = cache::key(&(LOCK, &simulator), &(archfit::sources::FILES, CONFIG));
        let folder = cache::entry("kit", &key, |folder| {
            let kit = Kit { folder: folder.to_owned() };
            build::kit_for_launches(project, plan, &kit)?;
            add_simulator(&simulator, &kit)
        })?;
        Ok(Kit { folder })
    })
}

/// The simulator alone, for any machine with glibc.
pub fn simulator() -> Result<std::path::PathBuf> {
    match Kit::embedded(Kit::TARGET)? {
        Some(kit) => Ok(kit.folder.join(Kit::SIMULATOR)),
        None => with_toolchain(|_, plan| simulator::build(&plan.toolchain.shared)),
    }
}

/// Writes the kit that a release embeds, as `folder` and as `archive`. Returns the gate for GPUs,
/// and the environment that links a program as portably as the kit is.
pub fn write_release(folder: &Path, archive: &Path) -> Result<(std::path::PathBuf, Environment)> {
    with_toolchain(|project, plan| {
        let kit = Kit { folder: folder.to_owned() };
        files::remove_folder(folder)?;
        build::kit_for_a_release(project, plan, &kit)?;
        add_simulator(&simulator::build(&plan.toolchain.shared)?, &kit)?;

        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::best()));
        tar.mode(tar::HeaderMode::Deterministic);
        for entry in WalkDir::new(folder).min_depth(1).sort_by_file_name() {
            let path = entry?.into_path();
            tar.append_path_with_name(&path, path.strip_prefix(folder)?)?;
        }
        files::write(archive, &tar.into_inner()?.finish()?)?;
        Ok((kit.gate(true), Environment::shared(&plan.toolchain.shared, Kit::TARGET)))
    })
}

fn with_toolchain<T>(work: impl FnOnce(&Project, &Plan) -> Result<T>) -> Result<T> {
    let scratch = cache::scratch()?;
    let paths = Paths { root: scratch.path().to_owned(), target: scratch.path().join("target") };
    let project = Project::new(paths, Config::parse(CONFIG.as_bytes())?);
    let variant = &project.config.variants[0];
    files::write(&project.paths.root.join(config::PATH), CONFIG.as_bytes())?;
    files::write(&project.paths.lock(variant), LOCK.as_bytes())?;
    work(&project, &Plan::prepare(&project, variant, System::host()?)?)
}

fn add_simulator(libraries: &Path, kit: &Kit) -> Result<()> {
    for entry in WalkDir::new(libraries) {
        let entry = entry?;
        let copy = kit.folder.join(Kit::SIMULATOR).join(entry.path().strip_prefix(libraries)?);
        if entry.file_type().is_dir() {
            files::create_folder(&copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    files::open_to_all(&kit.folder)
}
