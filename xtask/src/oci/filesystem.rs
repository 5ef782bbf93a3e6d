//! What a container would see of a stack of layers.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

const MOST_SYMLINKS: usize = 40;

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
