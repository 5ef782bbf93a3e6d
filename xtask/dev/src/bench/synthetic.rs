//! Workspaces with no code of their own, on this repository's locked toolchain.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};

use archfit_xtask::config::{self, Spec};
use archfit_xtask::internals::{Project, files};
use archfit_xtask::locks::Lock;

/// `count` copies of the first GPU variant, named from `v0`, with nothing built yet. They share one
/// run of nvcc, which leaves archfit's own work to be measured.
pub(super) fn workspace(project: &Project, count: usize, image: Value) -> Result<PathBuf> {
    let root = super::folder(project).join("synthetic");
    files::remove_folder(&root)?;
    let mut variants = project.config.variants.iter();
    let (model, gpu) = variants
        .find_map(|variant| Some((variant, variant.gpu.as_ref()?)))
        .context("there is no GPU variant")?;
    let lock = Lock::read(&project.paths.lock(model))?;
    let with_ptx =
        |target| format!("{target}{}", if gpu.archs.ptx.contains(target) { "+PTX" } else { "" });
    let archs: Vec<String> = gpu.archs.sass.iter().map(with_ptx).collect();

    let mut variants = Map::new();
    for name in (0..count).map(|number| format!("v{number}")) {
        let path = root.join(format!("docker/locks/{name}.lock"));
        Lock { variant: name.clone(), ..lock.clone() }.write(&path)?;
        variants.insert(name, json!({ "toolkit": gpu.toolkit, "archs": archs }));
    }
    let packages: Vec<&str> =
        model.shared_packages.iter().map(|Spec { text, .. }| &**text).collect();
    let settings = json!({
        "schema": config::SCHEMA,
        "repository": super::REPOSITORY,
        "version": "0.0.0",
        "packages": packages,
        "image": image,
        "variants": variants,
    });
    files::write(&root.join(config::PATH), &serde_json::to_vec_pretty(&settings)?)?;
    Ok(root)
}
