//! An OCI image layout: a folder of blobs with an index.

use std::fs::File;
use std::io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::spec::{Descriptor, ImageConfig, Index, Manifest, Platform};
use super::{Digest, Hashing, Layer};
use crate::platform::System;
use crate::support::{cache, files};

pub(super) const LAYOUT_MARKER: &[u8] = br#"{"imageLayoutVersion":"1.0.0"}"#;
const LARGEST_DOCUMENT: u64 = 16 << 20;
pub(super) const DEEPEST_INDEX: usize = 8;

#[derive(Clone, Debug)]
pub struct Layout {
    pub folder: PathBuf,
}

/// One platform's image in a layout. Its manifest and config have been checked against their digests.
#[derive(Clone, Debug)]
pub struct Image {
    pub layout: Layout,
    pub descriptor: Descriptor,
    pub manifest: Manifest,
    pub config: ImageConfig,
}

impl Layout {
    pub fn at(folder: &Path) -> Self {
        Self { folder: folder.to_owned() }
    }

    pub fn blob_folder(&self) -> PathBuf {
        self.folder.join("blobs/sha256")
    }

    pub fn blob_path(&self, digest: &Digest) -> PathBuf {
        self.blob_folder().join(digest.hex())
    }

    /// Whether the blob is there, with the right bytes.
    pub fn has_intact(&self, digest: &Digest) -> bool {
        Digest::of_file(&self.blob_path(digest)).is_ok_and(|actual| actual == *digest)
    }

    /// The same, without reading a large blob that has not been touched since it was last read.
    pub fn has_untouched(&self, digest: &Digest) -> bool {
        cache::digest_of(&self.blob_path(digest)).is_ok_and(|actual| actual == *digest)
    }

    pub fn write_blob(&self, media_type: &str, mut bytes: impl Read) -> Result<Descriptor> {
        let folder = self.blob_folder();
        let mut file = Hashing::new(files::temporary_in(&folder)?);
        io::copy(&mut bytes, &mut file).map_err(|error| match error.kind() {
            StorageFull | QuotaExceeded | FileTooLarge => {
                anyhow!(error).context(files::cannot_write(&folder))
            }
            _ => error.into(),
        })?;
        let (digest, size, file) = file.finish();
        file.persist(self.blob_path(&digest))?;
        Ok(Descriptor::new(media_type, digest, size))
    }

    pub fn write_json(&self, media_type: &str, value: &impl Serialize) -> Result<Descriptor> {
        self.write_blob(media_type, &serde_json::to_vec(value)?[..])
    }

    pub fn link_blob(&self, from: &Layout, digest: &Digest) -> Result<()> {
        files::create_folder(&self.blob_folder())?;
        files::link_or_copy(&from.blob_path(digest), &self.blob_path(digest))
    }

    pub fn write_index(&self, manifests: Vec<Descriptor>) -> Result<()> {
        files::write(&self.folder.join("oci-layout"), LAYOUT_MARKER)?;
        files::write(&self.folder.join("index.json"), &serde_json::to_vec(&Index::new(manifests))?)
    }

    /// The checked bytes of a small blob.
    pub fn read_blob(&self, descriptor: &Descriptor) -> Result<Vec<u8>> {
        let bytes = read_document(&self.blob_path(&descriptor.digest))?;
        ensure!(
            Digest::of(&bytes) == descriptor.digest,
            "blob {} does not match its digest",
            descriptor.digest
        );
        Ok(bytes)
    }

    pub fn read_json<T: DeserializeOwned>(&self, descriptor: &Descriptor) -> Result<T> {
        serde_json::from_slice(&self.read_blob(descriptor)?)
            .with_context(|| format!("blob {} is malformed", descriptor.digest))
    }

    /// The first image for the default platform.
    pub fn image(&self) -> Result<Image> {
        self.image_for(&System::DEFAULT.into())
    }

    /// The first image for `platform`, through any nested indexes.
    pub fn image_for(&self, platform: &Platform) -> Result<Image> {
        let mut index = self.index()?;
        for _ in 0..DEEPEST_INDEX {
            let Some(entry) = index.entry_for(platform).cloned() else {
                bail!("{} has no image for {platform}", self.folder.display());
            };
            if !entry.is_index() {
                return self.image_at(entry);
            }
            index = self.read_json(&entry)?;
        }
        bail!("{} nests more than {DEEPEST_INDEX} indexes", self.folder.display())
    }

    pub(super) fn index(&self) -> Result<Index> {
        let path = self.folder.join("index.json");
        serde_json::from_slice(&read_document(&path)?)
            .with_context(|| format!("{} is malformed", path.display()))
    }

    pub fn image_at(&self, descriptor: Descriptor) -> Result<Image> {
        let manifest: Manifest = self.read_json(&descriptor)?;
        let config: ImageConfig = self.read_json(&manifest.config)?;
        ensure!(
            config.rootfs.diff_ids.len() == manifest.layers.len(),
            "the manifest and the config count the layers differently"
        );
        Ok(Image { layout: self.clone(), descriptor, manifest, config })
    }
}

impl Image {
    pub fn digest(&self) -> &Digest {
        &self.descriptor.digest
    }

    pub fn is_intact(&self) -> bool {
        self.blobs().all(|blob| self.layout.has_untouched(&blob.digest))
    }

    /// What a pull downloads.
    pub fn compressed_size(&self) -> u64 {
        self.blobs().map(|blob| blob.size).sum()
    }

    pub fn layers(&self) -> Vec<Layer> {
        let pairs =
            self.manifest.layers.iter().cloned().zip(self.config.rootfs.diff_ids.iter().cloned());
        pairs.map(|(descriptor, diff_id)| Layer { descriptor, diff_id }).collect()
    }

    /// The layers, then the config.
    pub fn blobs(&self) -> impl Iterator<Item = &Descriptor> {
        self.manifest.layers.iter().chain([&self.manifest.config])
    }
}

pub(super) fn read_document(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_DOCUMENT + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        bytes.len() as u64 <= LARGEST_DOCUMENT,
        "{} is larger than {} MiB",
        path.display(),
        LARGEST_DOCUMENT >> 20
    );
    Ok(bytes)
}
