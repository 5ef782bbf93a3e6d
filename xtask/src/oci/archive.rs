//! The tar archives that engines load and save.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};

use anyhow::{Context, Result, bail};
use archfit::inspect::TarMember;
use serde::{Deserialize, Serialize};
use tar::EntryType;

use super::filesystem::normalise;
use super::layer::header;
use super::layout::{LAYOUT_MARKER, read_document};
use super::spec::{self, Descriptor, Index, Manifest, Platform};
use super::unpack;
use super::{Digest, Image, Layout};
use crate::support::files;
use crate::support::hint::hinted;
use crate::support::reference::Reference;

const XZ: &[u8] = b"\xfd7zXZ\0";
const UNREAD: [(&[u8], &str); 3] =
    [(b"\x04\x22\x4d\x18", "LZ4"), (b"PK\x03\x04", "zip"), (b"7z\xbc\xaf", "7z")];
/// `xz -9` needs 64 MiB.
const LARGEST_DICTIONARY_KIB: u32 = 160 << 10;

/// An entry of Docker's `manifest.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerEntry {
    config: String,
    repo_tags: Option<Vec<String>>,
    layers: Vec<String>,
}

/// An OCI layout plus `manifest.json`, which is the one form that every engine loads.
pub fn write(image: &Image, tags: &[String], out: impl Write) -> Result<()> {
    write_above(0, image, tags, out)
}

/// Without the blobs of the first `known` layers, for an engine that has those.
pub fn write_above(known: usize, image: &Image, tags: &[String], out: impl Write) -> Result<()> {
    let name = |digest: &Digest| format!("blobs/sha256/{}", digest.hex());
    let docker = [DockerEntry {
        config: name(&image.manifest.config.digest),
        repo_tags: Some(tags.to_vec()),
        layers: image.manifest.layers.iter().map(|layer| name(&layer.digest)).collect(),
    }];
    let named = |tag: &String| {
        let full = tag.parse::<Reference>()?.qualified().to_string();
        let annotations = [
            ("io.containerd.image.name".to_owned(), full),
            (spec::REF_NAME.to_owned(), tag.clone()),
        ];
        Ok(Descriptor { annotations: annotations.into(), ..image.descriptor.clone() })
    };

    let mut tar = tar::Builder::new(out);
    for (path, bytes) in [
        ("oci-layout", LAYOUT_MARKER.to_vec()),
        (
            "index.json",
            serde_json::to_vec(&Index::new(tags.iter().map(named).collect::<Result<_>>()?))?,
        ),
        ("manifest.json", serde_json::to_vec(&docker)?),
    ] {
        tar.append_data(
            &mut header(EntryType::Regular, 0o644, bytes.len() as u64),
            path,
            &bytes[..],
        )?;
    }
    let blobs: BTreeMap<&Digest, u64> = image
        .blobs()
        .skip(known)
        .chain([&image.descriptor])
        .map(|blob| (&blob.digest, blob.size))
        .collect();
    for (digest, size) in blobs {
        let file = File::open(image.layout.blob_path(digest))?;
        tar.append_data(
            &mut header(EntryType::Regular, 0o644, size),
            name(digest),
            file.take(size),
        )?;
    }
    Ok(tar.into_inner()?.flush()?)
}

/// The one image in an archive, for `platform` if there are several.
pub fn read(archive: impl Read, layout: &Layout, platform: &Platform) -> Result<Image> {
    unpack(archive, layout)?;
    layout.only_image(platform)
}

/// Copies an OCI or Docker archive, compressed or not. Each member is stored under its own hash.
pub fn unpack(archive: impl Read, layout: &Layout) -> Result<()> {
    unpack_with(archive, layout, |_, bytes| layout.write_blob(spec::LAYER_TAR, bytes))
}

/// `store` gets each member's size and bytes. It need not keep the layers.
pub fn unpack_with(
    archive: impl Read,
    layout: &Layout,
    mut store: impl FnMut(u64, &mut dyn Read) -> Result<Descriptor>,
) -> Result<()> {
    let mut stored = BufReader::new(archive);
    let mut members: HashMap<String, Descriptor> = HashMap::new();
    let mut links: Vec<(String, String)> = Vec::new();
    let tar = decompress(&mut stored)?;
    unpack::for_each_member(tar, |TarMember { path, target, header, size, bytes, .. }| {
        match header.entry_type() {
            EntryType::Regular => drop(members.insert(path, store(size, bytes)?)),
            EntryType::Symlink => links.push((normalise(&format!("{path}/.."), &target), path)),
            EntryType::Link => links.push((normalise("/", &target), path)),
            _ => {}
        }
        Ok(())
    })?;
    // Docker saves a repeated layer as a link to the first.
    for (target, path) in links {
        members.extend(members.get(&target).cloned().map(|blob| (path, blob)));
    }

    let member = |path: &str| {
        members.get(&normalise("/", path)).with_context(|| format!("the archive lacks {path}"))
    };
    if let Ok(index) = member("index.json") {
        return files::write(&layout.folder.join("index.json"), &layout.read_blob(index)?);
    }
    let entries: Vec<DockerEntry> = serde_json::from_slice(&read_document(
        &layout.blob_path(&member("manifest.json")?.digest),
    )?)?;
    let mut manifests = Vec::new();
    for entry in entries {
        let config =
            Descriptor { media_type: spec::CONFIG.to_owned(), ..member(&entry.config)?.clone() };
        let layers =
            entry.layers.iter().map(|path| member(path).cloned()).collect::<Result<_>>()?;
        let mut manifest = layout.write_json(spec::MANIFEST, &Manifest::new(config, layers))?;
        let tag = entry.repo_tags.into_iter().flatten().next();
        manifest.annotations.extend(tag.map(|tag| (spec::REF_NAME.to_owned(), tag)));
        manifests.push(manifest);
    }
    layout.write_index(manifests)
}

/// Besides the formats of a layer, `docker load` takes xz and bzip2.
fn decompress<'a>(stored: &'a mut impl BufRead) -> Result<Box<dyn Read + 'a>> {
    let start = stored.fill_buf()?;
    if let Some((_, format)) = UNREAD.iter().find(|(sign, _)| start.starts_with(sign)) {
        bail!(hinted(
            format!("it is compressed with {format}"),
            "unpack it, or use gzip, zstd, xz or bzip2"
        ));
    }
    Ok(if start.starts_with(XZ) {
        Box::new(lzma_rust2::XzReader::new_mem_limit(stored, true, LARGEST_DICTIONARY_KIB))
    } else if start.starts_with(b"BZh") {
        Box::new(bzip2::bufread::MultiBzDecoder::new(stored))
    } else {
        unpack::decompress(stored)?
    })
}
