//! poetry.lock. Since its format 2.1, each package names its groups and its markers.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pep508_rs::MarkerTree;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pin::{Pin, at_commit};
use super::selection::Selection;
use crate::locks::normalise;

const MAIN: &str = "main";

#[derive(Deserialize)]
pub(super) struct Lock {
    #[serde(default)]
    package: Vec<Package>,
    #[serde(default)]
    extras: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    #[serde(default)]
    optional: bool,
    #[serde(default)]
    groups: Vec<String>,
    /// The group, before Poetry 1.5.
    category: Option<String>,
    markers: Option<Markers>,
    #[serde(default)]
    dependencies: BTreeMap<String, IgnoredAny>,
    #[serde(default)]
    source: Source,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Markers {
    Shared(String),
    ByGroup(BTreeMap<String, String>),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    #[serde(rename = "type")]
    kind: String,
    resolved_reference: Option<String>,
}

pub(super) fn read(lock: Lock, selection: &Selection) -> Result<Vec<Pin>> {
    let main = [MAIN.to_owned()];
    let groups = lock.package.iter().flat_map(|one| one.groups.iter().chain(&one.category));
    selection.ensure_offered(lock.extras.keys(), groups.chain(&main))?;
    let for_extras = lock.needed_by(&selection.extras);

    let mut pins = Vec::new();
    for package in lock.package.iter().filter(|package| package.source.kind != "directory") {
        let is_left_out = package.optional
            && package.markers.is_none()
            && !for_extras.contains(&normalise(&package.name));
        let mut groups: Vec<&String> = package.groups.iter().chain(&package.category).collect();
        groups.extend(
            main.iter().filter(|_| package.groups.is_empty() && package.category.is_none()),
        );
        groups.retain(|group| *group == MAIN || selection.groups.contains(&normalise(group)));

        let mut condition = MarkerTree::FALSE;
        for group in groups.into_iter().filter(|_| !is_left_out) {
            let marker = package.markers.as_ref().and_then(|markers| match markers {
                Markers::Shared(marker) => Some(marker),
                Markers::ByGroup(markers) => markers.get(group),
            });
            condition.or(selection.condition(marker.map(String::as_str), &selection.extras)?);
        }
        let version = match &package.source.resolved_reference {
            Some(commit) => at_commit(Some(&package.version), commit),
            None => package.version.clone(),
        };
        pins.push(Pin::new(&package.name, Some(version), condition, selection.file));
    }
    Ok(pins)
}

impl Lock {
    /// The names that `extras` bring in, for an older file whose packages have no markers.
    fn needed_by(&self, extras: &BTreeSet<String>) -> BTreeSet<String> {
        let chosen = self.extras.iter().filter(|(name, _)| extras.contains(&normalise(name)));
        let mut pending: Vec<&String> = chosen.flat_map(|(_, names)| names).collect();
        let mut needed = BTreeSet::new();
        while let Some(name) = pending.pop().map(|name| normalise(name)) {
            if needed.insert(name.clone()) {
                let packages = self.package.iter().filter(|one| normalise(&one.name) == name);
                pending.extend(packages.flat_map(|package| package.dependencies.keys()));
            }
        }
        needed
    }
}
