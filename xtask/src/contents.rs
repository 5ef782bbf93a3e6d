//! Reads an image's layers into what matters about each file: its hash, its linkage and its GPU code.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use archfit::gpu_code::GpuCode;
use rayon::prelude::*;

use crate::elf::Linkage;
use crate::files;
use crate::oci::{self, Change, Digest, Filesystem, Hashing, Image, Layer, Layout};

/// A larger file is spooled to disk and mapped, which bounds our memory.
const LARGEST_IN_MEMORY: u64 = 48 << 20;
/// Files under these are kept whole, because audits and attestations parse them.
const KEPT_FOLDERS: [&str; 4] =
    ["/usr/share/archfit/", "/usr/share/doc/archfit/", "/etc/ld.so.conf", "/etc/passwd"];

#[derive(Debug)]
pub struct FileFacts {
    pub digest: Digest,
    pub linkage: Option<Linkage>,
    pub gpu_code: GpuCode,
    pub bytes: Option<Vec<u8>>,
}

pub type Contents = Filesystem<FileFacts>;
pub type Changes = Arc<Vec<Change<FileFacts>>>;

/// Reads each distinct layer once, however many images share it.
#[derive(Default)]
pub struct Reader {
    layers: Mutex<HashMap<(Digest, Digest), Changes>>,
}

impl Reader {
    pub fn image(&self, image: &Image) -> Result<Contents> {
        let mut contents = Contents::default();
        self.layers(image)?.iter().for_each(|layer| contents.apply(layer));
        Ok(contents)
    }

    pub fn layers(&self, image: &Image) -> Result<Vec<Changes>> {
        image.layers().par_iter().map(|layer| self.layer(&image.layout, layer)).collect()
    }

    pub fn layer(&self, layout: &Layout, layer: &Layer) -> Result<Changes> {
        let digest = &layer.descriptor.digest;
        let key = (digest.clone(), layer.diff_id.0.clone());
        let known = self.layers.lock().expect("no reader panics").get(&key).cloned();
        // Another layout's copy of the blob says nothing about this one.
        if let Some(changes) = known.filter(|_| layout.has_intact(digest)) {
            return Ok(changes);
        }
        let changes = oci::read_layer(&layout.blob_path(digest), layer, read_file);
        let changes = Arc::new(changes.with_context(|| format!("layer {digest} is damaged"))?);
        self.layers.lock().expect("no reader panics").insert(key, changes.clone());
        Ok(changes)
    }
}

fn read_file(path: &str, size: u64, file: &mut dyn Read) -> Result<FileFacts> {
    if size <= LARGEST_IN_MEMORY {
        let mut bytes = Vec::with_capacity(size as usize);
        file.read_to_end(&mut bytes)?;
        let is_kept = KEPT_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && !path.ends_with(".fatbin");
        return Ok(FileFacts {
            digest: Digest::of(&bytes),
            linkage: Linkage::parse(&bytes[..]),
            gpu_code: GpuCode::scan(&bytes),
            bytes: is_kept.then_some(bytes),
        });
    }
    // Not /tmp, which is often in memory.
    let folder = crate::project::cache_folder()?.join("spool");
    let mut spool = Hashing::new(files::temporary_in(&folder)?);
    io::copy(&mut io::BufReader::with_capacity(1 << 20, file), &mut spool)
        .with_context(|| format!("cannot copy {path} to {}", folder.display()))?;
    let (digest, _, spool) = spool.finish();
    let gpu_code = archfit::inspect::scan_file(spool.path())?;
    Ok(FileFacts { digest, linkage: Linkage::of_file(spool.path())?, gpu_code, bytes: None })
}
