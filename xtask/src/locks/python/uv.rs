//! uv.lock: one graph for every platform and extra, of which a variant installs a part.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use pep508_rs::MarkerTree;
use serde::Deserialize;

use super::pin::{Pin, at_commit, read_text};
use super::selection::Selection;
use crate::locks::normalise;
use crate::support::hint::hinted;

type Source = BTreeMap<String, String>;

#[derive(Deserialize)]
pub(super) struct Lock {
    version: u32,
    #[serde(default)]
    conflicts: Vec<Vec<Fork>>,
    #[serde(default)]
    manifest: Manifest,
    #[serde(default)]
    package: Vec<Package>,
}

/// An extra or a group that cannot be installed together with some others.
#[derive(Deserialize)]
struct Fork {
    package: String,
    extra: Option<String>,
    group: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    members: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Package {
    name: String,
    version: Option<String>,
    source: Source,
    dependencies: Vec<Dependency>,
    optional_dependencies: BTreeMap<String, Vec<Dependency>>,
    dev_dependencies: BTreeMap<String, Vec<Dependency>>,
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metadata {
    provides_extras: Vec<String>,
}

/// It has a version and a source only where the name alone would be ambiguous.
#[derive(Deserialize)]
struct Dependency {
    name: String,
    version: Option<String>,
    source: Option<Source>,
    marker: Option<String>,
    #[serde(default)]
    extra: Vec<String>,
}

pub(super) fn read(lock: Lock, root: &Path, selection: &Selection) -> Result<Vec<Pin>> {
    let message = format!("it has version {} of uv's format, and only 1 is known", lock.version);
    ensure!(lock.version == 1, hinted(message, "name the file that `uv export` makes of it"));
    let members: Vec<&Package> = lock.package.iter().filter(|one| lock.is_member(one)).collect();
    selection.ensure_offered(
        members.iter().flat_map(|member| {
            member.optional_dependencies.keys().chain(&member.metadata.provides_extras)
        }),
        members.iter().flat_map(|member| member.dev_dependencies.keys()),
    )?;
    let mut selection = selection.clone();
    if selection.groups.is_empty() {
        let offered = members.iter().flat_map(|member| member.dev_dependencies.keys());
        selection.groups = default_groups(root, selection.file, offered)?;
    }
    let forks = lock.forks(&selection)?;

    let mut pending: Vec<(&Dependency, MarkerTree)> = Vec::new();
    for member in &members {
        let extras =
            selection.extras.iter().filter_map(|name| member.optional_dependencies.get(name));
        let groups = selection.groups.iter().filter_map(|name| member.dev_dependencies.get(name));
        let wanted = member.dependencies.iter().chain(extras.chain(groups).flatten());
        pending.extend(wanted.map(|dependency| (dependency, MarkerTree::TRUE)));
    }
    // For each package, and each of its extras, when it is installed.
    let mut reached: BTreeMap<(usize, Option<&String>), MarkerTree> = BTreeMap::new();
    while let Some((dependency, mut condition)) = pending.pop() {
        condition.and(selection.condition(dependency.marker.as_deref(), &forks)?);
        let index = lock.find(dependency)?;
        let package = &lock.package[index];
        for extra in [None].into_iter().chain(dependency.extra.iter().map(Some)) {
            let known = reached.entry((index, extra)).or_insert(MarkerTree::FALSE);
            let before = known.clone();
            known.or(condition.clone());
            let next = match extra {
                _ if *known == before => None,
                Some(extra) => package.optional_dependencies.get(extra),
                None => Some(&package.dependencies),
            };
            pending.extend(next.into_iter().flatten().map(|next| (next, condition.clone())));
        }
    }
    // A script's lock has no project, and all of it is installed.
    if members.is_empty() {
        let always = selection.condition(None, &forks)?;
        reached.extend((0..lock.package.len()).map(|index| ((index, None), always.clone())));
    }

    let mut pins = Vec::new();
    for ((index, extra), condition) in reached {
        let package = &lock.package[index];
        if extra.is_none() && package.folder().is_none() {
            pins.push(Pin::new(&package.name, package.pinned(), condition, selection.file));
        }
    }
    Ok(pins)
}

/// The groups but `dev` that `uv sync` installs unasked. Only the project's own file names them.
fn default_groups<'a>(
    root: &Path,
    lock: &str,
    offered: impl Iterator<Item = &'a String>,
) -> Result<BTreeSet<String>> {
    let file = Path::new(lock).with_file_name("pyproject.toml").display().to_string();
    if !root.join(&file).exists() {
        return Ok(BTreeSet::new());
    }
    let project: toml::Table =
        read_text(root, &file)?.parse().with_context(|| format!("cannot read {file}"))?;
    let setting = project.get("tool").and_then(|tool| tool.get("uv")?.get("default-groups"));
    let is_default = |group: &&String| match setting {
        Some(toml::Value::Array(names)) => {
            names.iter().filter_map(toml::Value::as_str).any(|name| normalise(name) == **group)
        }
        other => other.and_then(toml::Value::as_str) == Some("all"),
    };
    Ok(offered.filter(is_default).filter(|group| *group != "dev").cloned().collect())
}

impl Lock {
    fn is_member(&self, package: &Package) -> bool {
        package
            .folder()
            .is_some_and(|folder| folder == "." || self.manifest.members.contains(&package.name))
    }

    /// The selected forks, by the names that they have in uv's markers.
    fn forks(&self, selection: &Selection) -> Result<BTreeSet<String>> {
        let mut enabled = BTreeSet::new();
        for rivals in &self.conflicts {
            let mut chosen = BTreeSet::new();
            for Fork { package, extra, group } in rivals {
                let (kind, name) = match (extra, group) {
                    (Some(name), _) if selection.extras.contains(name) => ("extra", name),
                    (_, Some(name)) if selection.groups.contains(name) => ("group", name),
                    _ => continue,
                };
                chosen.insert(name.as_str());
                enabled.insert(format!("{kind}-{}-{package}-{name}", package.len()));
            }
            if chosen.len() > 1 {
                let message = format!("{} conflict", Vec::from_iter(chosen).join(" and "));
                bail!(hinted(message, "give each variant one of them"));
            }
        }
        Ok(enabled)
    }

    fn find(&self, dependency: &Dependency) -> Result<usize> {
        let is_meant = |package: &Package| {
            package.name == dependency.name
                && (dependency.version.is_none() || dependency.version == package.version)
                && dependency.source.as_ref().is_none_or(|source| *source == package.source)
        };
        let index = self.package.iter().position(is_meant);
        index.with_context(|| format!("the pin for {:?} is missing", dependency.name))
    }
}

impl Package {
    /// Where it is the project's own code.
    fn folder(&self) -> Option<&String> {
        ["editable", "virtual", "directory"].into_iter().find_map(|kind| self.source.get(kind))
    }

    fn pinned(&self) -> Option<String> {
        match self.source.get("git").and_then(|url| url.rsplit_once('#')) {
            Some((_, commit)) => Some(at_commit(self.version.as_deref(), commit)),
            None => self.version.clone(),
        }
    }
}
