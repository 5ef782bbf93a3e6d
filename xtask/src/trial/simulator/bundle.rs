//! An archive with which any machine that has a GPU can check the simulator against its driver.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use xshell::Shell;

use super::compile::text_of;
use super::link;
use crate::config::Variant;
use crate::image::conventions::{BIN_FOLDER, GATE};
use crate::image::platforms::kept_ptx_folder;
use crate::locks::Lock;
use crate::oci::Image;
use crate::platform::System;
use crate::support::{cache, files};
use crate::toolchain::{Prefix, Toolchain};
use crate::workspace::Paths;

/// The one folder in the archive.
pub const FOLDER: &str = "archfit-bundle";

/// `images` are GPU variants of one platform. xtask/simulator/src/compare reads what is laid out here.
pub fn write(
    paths: &Paths,
    images: &[(&Variant, &Image)],
    shared: &Prefix,
    output: &Path,
) -> Result<()> {
    let staging = cache::scratch()?;
    let folder = staging.path();
    link::comparer(shared, &folder.join("compare"))?;
    let simulator = link::build(shared)?;
    copy_files(&simulator, &folder.join("simulator"))?;
    let (shell, source) = (Shell::new()?, folder.join("driver.c"));
    files::write(&source, text_of("cases/driver.c")?.as_bytes())?;
    (shell.cmd(shared.tool("gcc")).quiet().arg(shared.no_rpath_argument()))
        .args([source, simulator.join("libcuda.so.1"), "-o".into(), folder.join("driver")])
        .run()?;
    for &(variant, image) in images {
        let own = folder.join("variants").join(&variant.name);
        files::write(&own.join(GATE), &gate_of(image)?)?;
        copy_files(&paths.pack(variant), &own.join("pack"))?;
        add_runtime_program(paths, variant, &own)?;
        let kept = kept_ptx_folder(&image.layout, variant.target);
        if kept.is_dir() {
            copy_files(&kept, &own.join("ptx"))?;
        }
    }
    files::open_to_all(folder)?;

    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    archive.append_dir_all(FOLDER, folder)?;
    let mut compressed = archive.into_inner()?;
    compressed.flush()?;
    files::write(output, &compressed.finish()?)
}

/// The runtime API's cases as the variant's toolkit compiles them, beside its libcudart. They have
/// PTX for the oldest GPU that it knows.
fn add_runtime_program(paths: &Paths, variant: &Variant, folder: &Path) -> Result<()> {
    let toolchain =
        Toolchain::install(System::host()?, variant, &Lock::read(&paths.lock(variant))?)?;
    let (shared, toolkit) =
        (&toolchain.shared, toolchain.own.as_ref().context("the lock has no toolkit")?);
    let (shell, home, source) = (Shell::new()?, toolkit.cuda_home()?, folder.join("runtime.cu"));
    let scratch = cache::scratch()?;
    let object = scratch.path().join("runtime.o");
    files::write(&source, text_of("cases/runtime.cu")?.as_bytes())?;
    (shell.cmd(toolkit.nvcc()).quiet().args([
        "--compile",
        "-Wno-deprecated-gpu-targets",
        "-ccbin",
    ]))
    .args([
        shared.tool("g++"),
        "-I".into(),
        home.join("include"),
        source,
        "-o".into(),
        object.clone(),
    ])
    .run()?;
    let runtime =
        fs::canonicalize(home.join("lib/libcudart.so")).context("the toolkit has no libcudart")?;
    let name = runtime.file_name().unwrap_or_default().to_string_lossy();
    let soname = Vec::from_iter(name.split('.').take(3)).join(".");
    files::write(&folder.join(soname), &files::read(&runtime)?)?;
    (shell.cmd(shared.tool("g++")).quiet().arg(shared.no_rpath_argument()))
        .args(["-static-libstdc++", "-static-libgcc", "-s", "-Wl,-rpath,$ORIGIN", "-o"])
        .args([folder.join("runtime"), object, runtime])
        .run()?;
    Ok(())
}

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        if entry.path().is_dir() {
            copy_files(&entry.path(), &to.join(entry.file_name()))?;
        } else {
            files::write(&to.join(entry.file_name()), &files::read(&entry.path())?)?;
        }
    }
    Ok(())
}

/// The very binary that the image ships, which is in one of its last layers.
fn gate_of(image: &Image) -> Result<Vec<u8>> {
    let (wanted, mut gate) = (format!("{BIN_FOLDER}/{GATE}"), Vec::new());
    for layer in image.layers().iter().rev() {
        layer.read(&image.layout, |path, _, file| {
            if path == wanted {
                file.read_to_end(&mut gate)?;
            }
            Ok(())
        })?;
        if !gate.is_empty() {
            return Ok(gate);
        }
    }
    anyhow::bail!("the image has no {wanted}")
}
