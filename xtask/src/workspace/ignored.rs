//! Which files git ignores, in whichever repository or submodule they lie.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git;

/// Asks git once for each folder. No path has a link among its folders.
#[derive(Default)]
pub struct Ignored {
    /// What is ignored below a folder, by the repository that holds that folder.
    below: HashMap<PathBuf, BTreeSet<PathBuf>>,
    folders: HashMap<PathBuf, bool>,
}

impl Ignored {
    /// Whether git ignores `path` although it does not ignore `top`, which holds it.
    pub fn is_hidden_in(&mut self, top: &Path, path: &Path) -> Result<bool> {
        if self.is_ignored(top) {
            return Ok(false);
        }
        for folder in path.ancestors().skip(1).take_while(|folder| folder.starts_with(top)) {
            if folder != top && !folder.join(".git").exists() {
                continue;
            }
            if !self.below.contains_key(folder) {
                self.below.insert(folder.to_owned(), git::ignored_or_fail(folder)?);
            }
            if path.ancestors().any(|path| self.below[folder].contains(path)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn is_ignored(&mut self, folder: &Path) -> bool {
        *self.folders.entry(folder.to_owned()).or_insert_with(|| git::ignores_folder(folder))
    }
}
