//! poetry.lock. Since its format 2.1, each package names its groups and its markers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail};
use pep508_rs::MarkerTree;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pin::{Pin, at_commit};
use super::pyproject::{PYPI, Pyproject, Wanted};
use super::selection::{DEV, Names, Offer, Selection, names};
use crate::locks::normalise;
use crate::support::hint::hinted;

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
    dependencies: BTreeMap<String, toml::Value>,
    #[serde(default)]
    extras: BTreeMap<String, IgnoredAny>,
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
    url: Option<String>,
    /// The source's name in pyproject.toml.
    reference: Option<String>,
    resolved_reference: Option<String>,
}

/// A package, and when it is installed.
type Chosen<'a> = (&'a Package, MarkerTree);

pub(super) fn read(lock: Lock, root: &Path, selection: &mut Selection) -> Result<Vec<Pin>> {
    let project = Pyproject::beside(root, selection, "")?;
    let mut offer = Offer::new(lock.extras.keys(), lock.package.iter().flat_map(Package::groups));
    // From Poetry 1.5 to 1.8, only pyproject.toml knows the groups.
    let has_groups = !offer.groups.is_empty();
    offer
        .groups
        .extend(project.iter().flat_map(Pyproject::poetrys_groups).chain([MAIN.to_owned()]));
    selection.choose(&offer)?;
    match &project {
        Some(project) => {
            let is_default = |group: &&String| {
                ![MAIN, DEV].contains(&group.as_str()) && !project.is_optional(group)
            };
            selection.add_default_groups(offer.groups.iter().filter(is_default));
        }
        None => selection.doubt_groups(&offer.groups, "--only main"),
    }

    let mut chosen = lock.by_markers(selection)?;
    if let Some(project) = &project
        && (!has_groups || two_sources(&chosen).is_some())
    {
        resolve(&mut chosen, &project.wanted_by_poetry(selection)?, selection)?;
    }
    if let Some([a, b]) = two_sources(&chosen) {
        bail!(hinted(
            format!("two builds of {} apply at once, {} and {}", a.name, a.version, b.version),
            "name the extra that chooses one, with pyproject.toml beside the lock, or name the file that `poetry export` makes"
        ));
    }

    let mut pins = Vec::new();
    for (package, condition) in chosen.into_iter().filter(|(it, _)| it.source.kind != "directory") {
        let version = match &package.source.resolved_reference {
            Some(commit) => at_commit(Some(&package.version), commit),
            None => package.version.clone(),
        };
        let groups = names(package.groups());
        let place = match groups.intersection(&selection.default_groups).next() {
            Some(group) if !groups.contains(MAIN) => {
                format!("{}, default group {group}", selection.file)
            }
            _ => selection.file.to_owned(),
        };
        let url = if package.source.kind == "git" { None } else { package.source.url.as_ref() };
        pins.push(Pin::new(&package.name, Some(version), condition, &place).served_by(url));
    }
    Ok(pins)
}

/// Builds of one package that the lock's markers do not tell apart.
fn two_sources<'a>(chosen: &[Chosen<'a>]) -> Option<[&'a Package; 2]> {
    let mut pairs = chosen.iter().flat_map(|a| chosen.iter().map(move |b| (a, b)));
    let clash = pairs.find(|((a, when), (b, other))| {
        a.name == b.name && a.source_name() != b.source_name() && !when.is_disjoint(other)
    });
    clash.map(|(a, b)| [a.0, b.0])
}

/// As Poetry does where the markers are not enough: keeps the sources that the project names, and
/// then what its dependencies lead to.
fn resolve(chosen: &mut Vec<Chosen>, wanted: &[Wanted], selection: &Selection) -> Result<()> {
    let is_named = |package: &Package| {
        let (name, source) = (normalise(&package.name), Some(package.source_name()));
        wanted.iter().any(|wanted| wanted.name == name && wanted.source == source)
    };
    let settled = names(chosen.iter().filter(|(it, _)| is_named(it)).map(|(it, _)| &it.name));
    chosen.retain(|(package, _)| is_named(package) || !settled.contains(&normalise(&package.name)));

    let mut pending = Vec::from_iter(wanted.iter().map(|wanted| wanted.name.clone()));
    let mut needed = Names::new();
    while let Some(name) = pending.pop() {
        if !needed.insert(name.clone()) {
            continue;
        }
        for (package, _) in chosen.iter().filter(|(it, _)| normalise(&it.name) == name) {
            // The lock lists a dependency of an extra only if something asks for that extra.
            let extras = names(package.extras.keys());
            for (next, value) in &package.dependencies {
                for choice in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                    let marker = choice.get("markers").and_then(toml::Value::as_str);
                    if !selection.condition(marker, &extras)?.is_false() {
                        pending.push(normalise(next));
                    }
                }
            }
        }
    }
    chosen.retain(|(package, _)| needed.contains(&normalise(&package.name)));
    Ok(())
}

impl Package {
    fn groups(&self) -> impl Iterator<Item = &String> {
        self.groups.iter().chain(&self.category)
    }

    fn source_name(&self) -> String {
        normalise(self.source.reference.as_deref().unwrap_or(PYPI))
    }
}

impl Lock {
    fn by_markers(&self, selection: &Selection) -> Result<Vec<Chosen<'_>>> {
        let for_extras = self.needed_by(&selection.extras);
        let mut chosen = Vec::new();
        for package in &self.package {
            if package.optional
                && package.markers.is_none()
                && !for_extras.contains(&normalise(&package.name))
            {
                continue;
            }
            let mut groups = Vec::from_iter(package.groups().map(String::as_str));
            if groups.is_empty() {
                groups.push(MAIN);
            }
            groups.retain(|group| *group == MAIN || selection.groups.contains(&normalise(group)));
            let mut condition = MarkerTree::FALSE;
            for group in groups {
                let marker = package.markers.as_ref().and_then(|markers| match markers {
                    Markers::Shared(marker) => Some(marker),
                    Markers::ByGroup(markers) => markers.get(group),
                });
                condition.or(selection.condition(marker.map(String::as_str), &selection.extras)?);
            }
            if !condition.is_false() {
                chosen.push((package, condition));
            }
        }
        Ok(chosen)
    }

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
