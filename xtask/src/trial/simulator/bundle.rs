//! An archive with which any machine that has a GPU can check the simulator against its driver.

use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::link;
use crate::config::Variant;
use crate::image::conventions::{BIN_FOLDER, GATE};
use crate::image::platforms::kept_ptx_folder;
use crate::oci::Image;
use crate::support::{cache, files};
use crate::toolchain::Prefix;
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
    for library in ["libcuda.so.1", "libnvidia-ml.so.1"] {
        files::write(
            &folder.join("simulator").join(library),
            &files::read(&simulator.join(library))?,
        )?;
    }
    for &(variant, image) in images {
        let own = folder.join("variants").join(&variant.name);
        files::write(&own.join(GATE), &gate_of(image)?)?;
        copy_files(&paths.pack(variant), &own.join("pack"))?;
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

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for entry in fs::read_dir(from).with_context(|| format!("cannot read {}", from.display()))? {
        let entry = entry?;
        files::write(&to.join(entry.file_name()), &files::read(&entry.path())?)?;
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
