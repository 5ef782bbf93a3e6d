//! Cargo's target folders: one for each environment, because build scripts often miss that the
//! arch has changed, and keep the kernels that they have.
//!
//! A folder starts with the crates of a sibling that the difference cannot have touched. For those
//! to count as fresh, every build has the same flags and the same paths. So a folder is moved to
//! `active` for as long as Cargo works in it.

mod checkout;
mod dependence;
mod sharing;

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::environment::Settings;
use super::messages::Crates;
use crate::oci::Digest;
use crate::support::files;
pub(super) use checkout::claim;

const RECORD: &str = "archfit-folder.json";

pub(super) struct Folders<'a> {
    home: PathBuf,
    /// The workspace.
    root: &'a Path,
    /// Each folder in which this run has compiled something, with the names of those crates.
    changed: Vec<(PathBuf, BTreeSet<String>)>,
}

/// A folder while it is at the path that Cargo is given.
pub(super) struct Active {
    pub path: PathBuf,
    /// Where it is between builds.
    pub resting_place: PathBuf,
    /// Cargo must hold it too, in case it outlives this process.
    pub lock: File,
    record: Record,
}

/// What a folder holds.
#[derive(Serialize, Deserialize)]
struct Record {
    settings: Settings,
    /// What the last build with each set of arguments used.
    builds: BTreeMap<Digest, Crates>,
}

impl<'a> Folders<'a> {
    pub fn new(home: PathBuf, root: &'a Path) -> Self {
        Self { home, root, changed: Vec::new() }
    }

    pub fn open(&self, settings: Settings) -> Result<Active> {
        let path = self.home.join("active");
        let lock = files::lock(&path.with_extension("lock"))?;
        // A run that was killed has left its folder there.
        match Record::read(&path) {
            Some(left) => rename(&path, &self.place_for(&left.settings))?,
            None => files::remove_folder(&path)?,
        }

        let folder = self.place_for(&settings);
        let mut sources = Vec::new();
        let record = match Record::read(&folder) {
            Some(record) => record,
            None => {
                files::remove_folder(&folder)?;
                sources.extend(self.nearest_sibling(&settings).map(|sibling| (sibling, None)));
                Record { settings, builds: BTreeMap::new() }
            }
        };
        // So an edit to a crate that all archs share is compiled once too.
        sources.extend(self.changed.iter().map(|(sibling, names)| (sibling.clone(), Some(names))));
        for (source, wanted) in sources.iter().filter(|(source, _)| *source != folder) {
            let sibling = Record::read(source);
            if let Some(sibling) = sibling.filter(|it| it.settings.is_sibling_of(&record.settings))
            {
                self.share((source, &sibling), (&folder, &record.settings), *wanted)?;
            }
        }
        record.write(&folder)?;
        rename(&folder, &path)?;
        Ok(Active { path, resting_place: folder, lock, record })
    }

    /// `crates` is what the build with `arguments` used, as far as it got.
    pub fn close(&mut self, active: Active, arguments: &[String], crates: Crates) -> Result<()> {
        let Active { path, resting_place, lock: _lock, mut record } = active;
        let compiled = crates.0.iter().filter(|(_, used)| used.was_compiled);
        let compiled: BTreeSet<String> = compiled.map(|(name, _)| name.clone()).collect();
        if !compiled.is_empty() {
            self.changed.push((resting_place.clone(), compiled));
        }
        record.builds.insert(Digest::of_debug(&arguments), crates);
        record.write(&path)?;
        rename(&path, &resting_place)
    }

    /// Copies what does not depend on the difference, if that includes any of `wanted`.
    fn share(
        &self,
        (source, sibling): (&Path, &Record),
        (folder, settings): (&Path, &Settings),
        wanted: Option<&BTreeSet<String>>,
    ) -> Result<()> {
        let crates = Crates::merged(sibling.builds.values());
        let outputs = sharing::outputs(source);
        let difference = dependence::Difference::between(&sibling.settings, settings);
        let independent = difference.independent(&crates, source, &outputs, self.root)?;
        if wanted.is_some_and(|wanted| independent.iter().all(|name| !wanted.contains(*name))) {
            return Ok(());
        }
        // Without its record, a folder that was left half copied counts as none.
        let _ = fs::remove_file(folder.join(RECORD));
        let units = independent.iter().flat_map(|&name| &crates.0[name].units);
        let paths = units.filter_map(|unit| outputs.get(unit)).flatten();
        sharing::copy(source, folder, paths, wanted.is_none())
    }

    /// The one that has the most to give: by the fewest variables that differ, then the most crates.
    fn nearest_sibling(&self, settings: &Settings) -> Option<PathBuf> {
        let mut candidates = Vec::new();
        for entry in fs::read_dir(&self.home).into_iter().flatten().flatten() {
            let Some(record) = Record::read(&entry.path()) else { continue };
            let count = Crates::merged(record.builds.values()).0.len();
            if record.settings.is_sibling_of(settings) && count > 0 {
                let distance = record.settings.differing(settings).len();
                candidates.push((distance, std::cmp::Reverse(count), entry.path()));
            }
        }
        candidates.into_iter().min().map(|(_, _, folder)| folder)
    }

    /// Where the folder for `settings` is between builds.
    pub fn place_for(&self, settings: &Settings) -> PathBuf {
        self.home.join(Digest::of_debug(settings).short())
    }
}

impl Record {
    fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()
    }

    fn write(&self, folder: &Path) -> Result<()> {
        files::write(&folder.join(RECORD), &serde_json::to_vec(self)?)
    }
}

fn rename(from: &Path, to: &Path) -> Result<()> {
    files::remove_folder(to)?;
    match fs::rename(from, to) {
        // A folder in a lower layer of a container's filesystem cannot be renamed.
        Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
            sharing::copy_tree(from, to).and_then(|()| files::remove_folder(from))
        }
        result => result.with_context(|| files::cannot_write(to)),
    }
}
