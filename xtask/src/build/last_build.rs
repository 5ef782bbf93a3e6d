//! Keeps the binaries of a workspace's build, which the next one with other features overwrites,
//! and gives them again for as long as nothing that went into them has changed.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::messages::Made;
use super::watched::Watched;
use crate::oci::Digest;
use crate::support::{files, remembered};

/// No binary can have this name.
const NOTE: &str = ".made.json";

pub(super) struct LastBuild {
    /// One for each environment and set of arguments.
    pub folder: PathBuf,
    /// Of the manifests, Cargo's settings and the compiler. `None` where they are not all known.
    pub setup: Option<Digest>,
}

#[derive(Serialize, Deserialize)]
struct Note {
    setup: Digest,
    watched: Watched,
    made: Made,
    binaries: BTreeMap<PathBuf, Digest>,
}

impl LastBuild {
    /// `None` also if the crates' sources are gone, since the image needs their licences.
    pub fn if_current(&self) -> Option<Made> {
        let note: Note = serde_json::from_slice(&fs::read(self.folder.join(NOTE)).ok()?).ok()?;
        let is_current = self.setup.as_ref() == Some(&note.setup)
            && note.watched.is_unchanged()
            && digests(&note.made).is_ok_and(|now| now == note.binaries)
            && note.made.crates.values().all(|manifest| manifest.exists());
        is_current.then_some(note.made)
    }

    /// Returns `made` with the paths of the copies.
    pub fn keep(&self, mut made: Made, watched: Option<Watched>) -> Result<Made> {
        files::remove_folder(&self.folder)?;
        files::create_folder(&self.folder)?;
        for (name, path) in &mut made.binaries {
            files::link_or_copy(path, &self.folder.join(name))?;
            *path = self.folder.join(name);
        }
        if let Some((setup, watched)) = self.setup.clone().zip(watched) {
            let note = Note { setup, watched, binaries: digests(&made)?, made: made.clone() };
            // JSON cannot hold a path that is not UTF-8, and then Cargo is asked again.
            if let Ok(json) = serde_json::to_vec(&note) {
                files::write(&self.folder.join(NOTE), &json)?;
            }
        }
        Ok(made)
    }
}

fn digests(made: &Made) -> Result<BTreeMap<PathBuf, Digest>> {
    made.binaries.values().map(|path| Ok((path.clone(), remembered::digest_of(path)?))).collect()
}
