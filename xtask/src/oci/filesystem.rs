//! What a container would see of a stack of layers. Layers are streamed and nothing is written
//! under a name that a layer chose, so a hostile one can reach nothing.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use flate2::bufread::MultiGzDecoder;
use serde::{Deserialize, Serialize};
use tar::EntryType;

use super::{DiffId, Hashing, Layer};

/// Limits against a decompression bomb. The largest real layers are about a tenth of these.
const LARGEST_LAYER: u64 = 128 << 30;
const MOST_ENTRIES: usize = 4_000_000;
const MOST_SYMLINKS: usize = 40;
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

#[derive(Debug, Serialize, Deserialize)]
pub enum Kind<T> {
    Folder,
    /// With what the reader made of its bytes.
    File(Arc<T>),
    Symlink(String),
    Special,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry<T> {
    pub kind: Kind<T>,
    pub mode: u32,
    pub uid: u64,
    pub gid: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Change<T> {
    Put(String, Arc<Entry<T>>),
    HardLink {
        path: String,
        target: String,
    },
    Remove(String),
    /// Hides what lower layers have in a folder.
    Empty(String),
}

/// Entries by absolute path.
pub struct Filesystem<T>(BTreeMap<String, Arc<Entry<T>>>);

/// Reads a plain, gzip or zstd layer, and checks it against both of its digests.
/// `read_file` gets each file's path, size and bytes.
pub fn read_layer<T>(
    blob: &Path,
    layer: &Layer,
    mut read_file: impl FnMut(&str, u64, &mut dyn Read) -> Result<T>,
) -> Result<Vec<Change<T>>> {
    let file = File::open(blob).with_context(|| format!("cannot read {}", blob.display()))?;
    let mut stored = BufReader::with_capacity(1 << 18, Hashing::new(file));
    let mut tar = tar::Archive::new(Hashing::new(decompress(&mut stored)?.take(LARGEST_LAYER)));
    let mut changes = Vec::new();
    for entry in tar.entries()? {
        let mut entry = entry?;
        let path = normalise("/", &String::from_utf8_lossy(&entry.path_bytes()));
        let (folder, name) = path.rsplit_once('/').unwrap_or_default();
        let target =
            String::from_utf8_lossy(&entry.link_name_bytes().unwrap_or_default()).into_owned();
        let (header, size) = (entry.header(), entry.size());
        ensure!(size <= LARGEST_LAYER, "{path} is larger than {} GiB", LARGEST_LAYER >> 30);
        ensure!(changes.len() < MOST_ENTRIES, "it has more than {MOST_ENTRIES} files");
        let (mode, uid, gid) =
            (header.mode()? & 0o7777, header.uid().unwrap_or(0), header.gid().unwrap_or(0));
        let kind = match header.entry_type() {
            _ if name == OPAQUE => Err(Change::Empty(folder.to_owned())),
            _ if name.starts_with(WHITEOUT) => {
                Err(Change::Remove(format!("{folder}/{}", &name[WHITEOUT.len()..])))
            }
            EntryType::Link => {
                Err(Change::HardLink { path: path.clone(), target: normalise("/", &target) })
            }
            EntryType::Directory => Ok(Kind::Folder),
            EntryType::Symlink => Ok(Kind::Symlink(target)),
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                Ok(Kind::File(Arc::new(read_file(&path, size, &mut entry)?)))
            }
            _ => Ok(Kind::Special),
        };
        changes.push(kind.map_or_else(
            |change| change,
            |kind| Change::Put(path, Arc::new(Entry { kind, mode, uid, gid })),
        ));
    }
    let mut rest = tar.into_inner();
    io::copy(&mut rest, &mut io::sink())?;
    let (diff_id, size, _) = rest.finish();
    ensure!(size < LARGEST_LAYER, "it unpacks to more than {} GiB", LARGEST_LAYER >> 30);
    io::copy(&mut stored, &mut io::sink())?;
    ensure!(
        stored.into_inner().finish().0 == layer.descriptor.digest,
        "its bytes do not match its digest"
    );
    ensure!(DiffId(diff_id) == layer.diff_id, "its files do not match the diff ID in the config");
    Ok(changes)
}

/// Goes by the first bytes, because media types and file names are often wrong.
pub(super) fn decompress<'a>(stored: &'a mut impl BufRead) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match stored.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stored)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(stored)?),
        _ => Box::new(stored),
    })
}

/// `path` as seen from `folder`, without `.` and `..`. It cannot climb above the root.
pub(super) fn normalise(folder: &str, path: &str) -> String {
    let start = if path.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in start.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    format!("/{}", parts.join("/"))
}

impl<T> Default for Filesystem<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Filesystem<T> {
    pub fn apply(&mut self, layer: &[Change<T>]) {
        // Whiteouts act on the lower layers only, wherever they stand in this one.
        for change in layer {
            match change {
                Change::Remove(path) => {
                    self.0.remove(path);
                    self.empty(path);
                }
                Change::Empty(folder) => self.empty(folder),
                Change::Put(..) | Change::HardLink { .. } => {}
            }
        }
        for change in layer {
            let (path, entry) = match change {
                Change::Put(path, entry) => (path, Some(entry.clone())),
                Change::HardLink { path, target } => (path, self.0.get(target).cloned()),
                Change::Remove(_) | Change::Empty(_) => continue,
            };
            if let Some(entry) = entry {
                if !matches!(entry.kind, Kind::Folder) {
                    self.empty(path);
                }
                self.0.insert(path.clone(), entry);
            }
        }
    }

    fn empty(&mut self, folder: &str) {
        // `0` is the character after `/`.
        self.0.extract_if(format!("{folder}/")..format!("{folder}0"), |_, _| true).for_each(drop);
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry<T>)> {
        self.0.iter().map(|(path, entry)| (&**path, &**entry))
    }

    pub fn files(&self) -> impl Iterator<Item = (&str, &T)> {
        self.entries().filter_map(|(path, entry)| Some((path, entry.file()?)))
    }

    /// `path` with every symlink in it followed, as far as it exists. `None` for a loop.
    pub fn real_path(&self, path: &str) -> Option<String> {
        let mut pending: Vec<&str> = path.split('/').rev().collect();
        let mut resolved = "/".to_owned();
        let mut followed = 0;
        while let Some(part) = pending.pop() {
            let next = normalise(&resolved, part);
            match self.0.get(&next).map(|entry| &entry.kind) {
                Some(Kind::Symlink(_)) if followed == MOST_SYMLINKS => return None,
                Some(Kind::Symlink(target)) => {
                    followed += 1;
                    pending.extend(target.split('/').rev());
                    if target.starts_with('/') {
                        resolved = "/".to_owned();
                    }
                }
                _ => resolved = next,
            }
        }
        Some(resolved)
    }

    /// The entry that opening `path` would reach.
    pub fn open(&self, path: &str) -> Option<&Entry<T>> {
        self.0.get(&self.real_path(path)?).map(|entry| &**entry)
    }

    pub fn file(&self, path: &str) -> Option<&T> {
        self.open(path)?.file()
    }
}

impl<T> Entry<T> {
    pub fn file(&self) -> Option<&T> {
        if let Kind::File(data) = &self.kind { Some(data) } else { None }
    }
}
