//! The files that go with a release: the catalog and the packs for bare metal, and what to sign.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use archfit::pack::{CATALOG_FILE, DEFAULT_FOLDER};
use flate2::Compression;
use flate2::write::GzEncoder;

use super::attestation::Attested;
use super::candidate::Candidate;
use super::{Release, VariantImages};
use crate::oci::Digest;
use crate::support::hint::{Explain, hinted};
use crate::support::{files, tool};
use crate::workspace::Paths;

const REFERENCES_FILE: &str = "images.txt";
const CHECKSUMS_FILE: &str = "SHA256SUMS";

/// `also` names the repositories that get a copy. Other files in `folder` are left alone.
pub fn write(paths: &Paths, release: &Release, also: &[String], folder: &Path) -> Result<()> {
    let catalog = &release.catalog;
    let mut assets = BTreeMap::new();
    let mut references = String::new();
    for VariantImages { images, index } in &release.variants {
        for Attested { candidate, .. } in images {
            let variant = &candidate.settings;
            let name = format!("pack-{}-{}", catalog.version, variant.key());
            let archive = archive_pack(candidate, &paths.pack(variant), &name).explain(|| {
                hinted(
                    format!("cannot archive the pack of {}", variant.label()),
                    format!("run `{} images {}`", tool::name(), variant.selector()),
                )
            })?;
            assets.insert(format!("{name}.tar.gz"), archive);
        }
        let repositories = [&catalog.repository].into_iter().chain(also);
        references.extend(repositories.map(|it| format!("{it}@{}\n", index.digest)));
    }
    assets.insert(REFERENCES_FILE.to_owned(), references.into_bytes());
    let flavours = catalog.flavours();
    // One flavour a file, so that `archfit pick --catalog` cannot leave it.
    for &flavour in &flavours {
        let json = serde_json::to_string_pretty(&catalog.for_flavour(flavour))? + "\n";
        if flavour.is_none() || flavours.len() == 1 {
            assets.insert(CATALOG_FILE.to_owned(), json.clone().into_bytes());
        }
        if let Some(name) = flavour {
            assets.insert(format!("catalog-{name}.json"), json.into_bytes());
        }
    }

    let sums = assets.iter().map(|(name, bytes)| format!("{}  {name}\n", Digest::of(bytes).hex()));
    assets.insert(CHECKSUMS_FILE.to_owned(), sums.collect::<String>().into_bytes());
    assets.iter().try_for_each(|(name, bytes)| files::write(&folder.join(name), bytes))
}

/// The files that an earlier run left in `folder`.
pub fn written_to(folder: &Path) -> Vec<PathBuf> {
    let sums = fs::read_to_string(folder.join(CHECKSUMS_FILE)).unwrap_or_default();
    let names = sums.lines().filter_map(|line| Some(line.split_once("  ")?.1));
    names.chain([CHECKSUMS_FILE]).map(|name| folder.join(name)).collect()
}

/// The image says which files the pack has and what they hold, so only tested bytes go out.
fn archive_pack(candidate: &Candidate, pack: &Path, top_folder: &str) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for name in candidate.catalog.kernels.keys().map(String::as_str).chain([CATALOG_FILE]) {
        let path = pack.join(name);
        let bytes = files::read(&path)?;
        let tested = candidate.contents.file(&format!("{DEFAULT_FOLDER}/{name}"));
        ensure!(
            tested.is_some_and(|file| file.digest == Digest::of(&bytes)),
            "{} differs from the file in the tested image",
            path.display()
        );
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        archive.append_data(&mut header, format!("{top_folder}/{name}"), &bytes[..])?;
    }
    Ok(archive.into_inner()?.finish()?)
}
