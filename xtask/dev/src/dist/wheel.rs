//! A wheel with no Python in it. pip puts its `scripts` on `PATH`.

use std::fmt::Write as _;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use archfit::binary::Binary;
use archfit_xtask::internals::files;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use pep440_rs::Version;
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::name_of;

pub(super) fn write(programs: &[PathBuf], licences: &[PathBuf], folder: &Path) -> Result<PathBuf> {
    let version: Version = env!("CARGO_PKG_VERSION").parse().map_err(|error| anyhow!("{error}"))?;
    let name = format!("archfit-{version}");
    let tag =
        format!("py3-none-manylinux_2_{}_{}", glibc_needed(programs)?, std::env::consts::ARCH);

    let mut members: Vec<(String, Vec<u8>)> = Vec::new();
    for (place, paths) in [("data/scripts", programs), ("dist-info/licenses", licences)] {
        for path in paths {
            members.push((format!("{name}.{place}/{}", name_of(path)), files::read(path)?));
        }
    }
    let mut metadata = format!(
        "Metadata-Version: 2.4\nName: archfit\nVersion: {version}\n\
         Summary: Proves which GPUs a container image runs on\nLicense-Expression: {}\n",
        env!("CARGO_PKG_LICENSE")
    );
    for licence in licences {
        writeln!(metadata, "License-File: {}", name_of(licence))?;
    }
    let wheel =
        format!("Wheel-Version: 1.0\nGenerator: archfit\nRoot-Is-Purelib: false\nTag: {tag}\n");
    members.push((format!("{name}.dist-info/METADATA"), metadata.into_bytes()));
    members.push((format!("{name}.dist-info/WHEEL"), wheel.into_bytes()));

    let (mut record, record_path) = (String::new(), format!("{name}.dist-info/RECORD"));
    for (path, bytes) in &members {
        let hash = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(bytes));
        writeln!(record, "{path},sha256={hash},{}", bytes.len())?;
    }
    writeln!(record, "{record_path},,")?;
    members.push((record_path, record.into_bytes()));

    let output = folder.join(format!("{name}-{tag}.whl"));
    let mut zip = ZipWriter::new(File::create(&output)?);
    for (path, bytes) in members {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Deflated)
            .last_modified_time(DateTime::default())
            .unix_permissions(if path.contains("/scripts/") { 0o755 } else { 0o644 });
        zip.start_file(path, options)?;
        zip.write_all(&bytes)?;
    }
    zip.finish()?;
    Ok(output)
}

/// The minor of the oldest glibc that runs them. It is read from their bytes, so the tag is true.
fn glibc_needed(programs: &[PathBuf]) -> Result<u32> {
    let mut needed = 17;
    for program in programs {
        let linkage = Binary::linked_elf(program)?.context("it is not a Linux program")?;
        for (_, version) in &linkage.needed_versions {
            let minor = version.strip_prefix("GLIBC_2.").and_then(|rest| rest.split('.').next());
            needed = needed.max(minor.map_or(Ok(0), str::parse)?);
        }
    }
    Ok(needed)
}
