//! One package of a lock file, whatever the file's format.

use std::fmt;
use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow};
use archfit::text::printable;
use pep508_rs::MarkerTree;
use serde::de::DeserializeOwned;

use super::Origin;
use super::flavour::Label;
use crate::locks::{Manager, normalise};
use crate::support::files;
use crate::support::hint::{Explain, hinted};

pub(super) const FORMATS: &str = "name a requirements file, uv.lock, poetry.lock, pylock.toml, \
    pixi.lock, conda-lock.yml or an explicit list of conda's";

/// What a variant installs from one file, or from all of its files.
#[derive(Default)]
pub(super) struct Listing {
    pub pins: Vec<Pin>,
    /// The indexes of one flavour that a requirements file offers to every package, with their lines.
    pub indexes: Vec<(Label, String)>,
    pub summary: String,
}

#[derive(Clone, Debug)]
pub(super) struct Pin {
    pub manager: Manager,
    /// Normalised, if it is Python's.
    pub name: String,
    /// A version, or else a commit or an archive's name. `None` where the file leaves it open.
    pub version: Option<String>,
    /// What an open requirement allows, such as `>=2`.
    pub range: String,
    /// conda's build string.
    pub build: String,
    /// The flavour of the index or folder that it comes from, where that has one.
    pub index: Option<Label>,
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
        Self {
            manager: Manager::Python,
            name,
            version,
            range: String::new(),
            build: String::new(),
            index: None,
            extras: Vec::new(),
            condition,
            place: place.to_owned(),
        }
    }

    /// The same, as it comes from the index or the file at `url`.
    pub fn served_by(self, url: Option<&String>) -> Self {
        Self { index: url.and_then(|url| Label::of_url(url)), ..self }
    }

    /// The name that pip and conda share.
    pub fn common_name(&self) -> String {
        if self.name == "pytorch" { "torch".to_owned() } else { normalise(&self.name) }
    }

    /// conda's `tzdata` and `zstd` are not the Python packages of those names.
    pub fn is_comparable(&self, other: &Self) -> bool {
        let is_pythons = |pin: &Self| pin.manager == Manager::Python || pin.build.contains("py");
        self.manager == other.manager || is_pythons(self) && is_pythons(other)
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        let versions = self.version.as_ref().zip(other.version.as_ref());
        let manager = self.manager.min(other.manager);
        versions.is_some_and(|(own, other)| manager.is_same_version(own, other))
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

pub(super) fn read_text(root: &Path, file: &str, origin: Origin) -> Result<String> {
    let hint = origin.choose("paths start at the workspace's root", "check the path");
    let bytes =
        fs::read(root.join(file)).explain(|| hinted(format!("cannot read {file}"), hint))?;
    let text = files::text(file, &bytes)?;
    if let Some(index) = text.lines().position(|line| line.starts_with("<<<<<<<")) {
        let message = format!("{file}:{}: this is a merge conflict's marker", index + 1);
        return Err(hinted(message, "resolve the conflict, and lock again").into());
    }
    Ok(text)
}

/// The parser's own error would quote the line, which may hold a password.
pub(super) fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        anyhow!("line {} is malformed", before.filter(|&byte| byte == b'\n').count() + 1)
    })
}

impl fmt::Display for Pin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let range = if self.range.is_empty() { "at any version" } else { &self.range };
        write!(f, "{} ({})", self.version.as_deref().unwrap_or(range), self.place)
    }
}
