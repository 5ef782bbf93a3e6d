//! A folder that a `from` names, and what .dockerignore says of the files below it.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::workspace::{Dockerignore, Paths};

pub(super) struct Folder<'a> {
    /// With no link in its path.
    pub top: &'a Path,
    /// Its path from the workspace's root, with the rules for that. Through a link, it has two.
    views: Vec<(PathBuf, Dockerignore)>,
}

impl<'a> Folder<'a> {
    pub fn new(paths: &Paths, written: &Path, top: &'a Path) -> Result<Self> {
        let mut views: Vec<(PathBuf, Dockerignore)> = Vec::new();
        for name in [written, top].into_iter().flat_map(|path| path.strip_prefix(&paths.root)) {
            let name = PathBuf::from_iter(name.components());
            if name.components().any(|part| part == Component::ParentDir)
                || views.iter().any(|(known, _)| *known == name)
            {
                continue;
            }
            let mut rules = Dockerignore::read(&paths.root)?;
            if !name.as_os_str().is_empty() {
                rules = rules.sparing(&name.to_string_lossy());
            }
            views.push((name, rules));
        }
        Ok(Self { top, views })
    }

    pub fn is_in_workspace(&self) -> bool {
        !self.views.is_empty()
    }

    pub fn leaves_out(&self, below: &str) -> bool {
        self.views.iter().any(|(name, rules)| rules.leaves_out(&name.join(below).to_string_lossy()))
    }

    pub fn leaves_out_all_of(&self, below: &str) -> bool {
        let mut views = self.views.iter();
        views.any(|(name, rules)| rules.leaves_out_all_of(&name.join(below).to_string_lossy()))
    }
}
