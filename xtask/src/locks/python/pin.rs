//! One package of a lock file, whatever the file's format.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::Result;
use archfit::text::printable;
use pep508_rs::MarkerTree;

use crate::locks::{Manager, normalise};
use crate::support::files;
use crate::support::hint::{Explain, hinted};

pub(super) const FORMATS: &str =
    "`locks` takes requirements files, uv.lock, poetry.lock and pylock.toml";

#[derive(Clone, Debug)]
pub(super) struct Pin {
    /// Normalised.
    pub name: String,
    /// A version, or else a commit or an archive's name. `None` where the file leaves it open.
    pub version: Option<String>,
    /// Those that a requirement asks for. A resolved lock has their packages instead.
    pub extras: Vec<String>,
    /// What must hold for it to be installed, such as a range of Python versions.
    pub condition: MarkerTree,
    /// The file, with the line where that is known.
    pub place: String,
}

impl Pin {
    pub fn new(name: &str, version: Option<String>, condition: MarkerTree, place: &str) -> Self {
        let version = version.map(|version| printable(&version));
        let name = printable(&normalise(name));
        Self { name, version, extras: Vec::new(), condition, place: place.to_owned() }
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        let versions = self.version.as_ref().zip(other.version.as_ref());
        versions.is_some_and(|(own, other)| Manager::Python.is_same_version(own, other))
    }

    /// Whether one Python environment could be given both.
    pub fn overlaps(&self, other: &Self) -> bool {
        !self.condition.is_disjoint(&other.condition)
    }
}

/// Two commits of a repository often declare one version, so the commit goes in as a local label.
pub(super) fn at_commit(version: Option<&str>, commit: &str) -> String {
    match version {
        Some(version) => format!("{version}+{commit}"),
        None => commit.to_owned(),
    }
}

pub(super) fn read_text(root: &Path, file: &str) -> Result<String> {
    let bytes = fs::read(root.join(file))
        .explain(|| hinted(format!("cannot read {file}"), "paths start at the workspace's root"))?;
    let text = files::text(file, &bytes)?;
    if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
        let message = format!("{file}:{}: this is a merge conflict's marker", index + 1);
        return Err(hinted(message, "resolve the conflict, and lock again").into());
    }
    Ok(text)
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.version.as_deref().unwrap_or("at any version"), self.place)
    }
}
