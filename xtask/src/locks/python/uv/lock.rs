//! The shape of uv.lock.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::locks::python::pin::at_commit;
use crate::locks::python::pyproject::DefaultGroups;

type Source = BTreeMap<String, String>;
pub(super) type Groups = BTreeMap<String, Vec<Dependency>>;

#[derive(Deserialize)]
pub(super) struct Lock {
    pub version: u32,
    #[serde(default)]
    pub conflicts: Vec<Vec<Fork>>,
    #[serde(default)]
    pub manifest: Manifest,
    #[serde(default)]
    pub package: Vec<Package>,
}

/// An extra, a group or a whole member that cannot be installed together with some others.
#[derive(Deserialize)]
pub(super) struct Fork {
    #[serde(default)]
    pub package: String,
    pub extra: Option<String>,
    pub group: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Manifest {
    pub members: Vec<String>,
    /// A script's.
    pub requirements: Vec<Dependency>,
    /// Those of a workspace whose root is no project.
    pub dependency_groups: Groups,
    pub default_groups: Option<DefaultGroups>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Package {
    pub name: String,
    pub version: Option<String>,
    pub source: Source,
    pub resolution_markers: Vec<String>,
    pub dependencies: Vec<Dependency>,
    pub optional_dependencies: Groups,
    pub dev_dependencies: Groups,
    pub default_groups: Option<DefaultGroups>,
    metadata: Metadata,
}

/// It also names the extras and groups that are empty.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metadata {
    provides_extras: Vec<String>,
    requires_dev: BTreeMap<String, IgnoredAny>,
}

/// It has a version and a source only where the name alone would be ambiguous. One of the manifest
/// is as the user wrote it, and has a specifier and an index instead.
#[derive(Deserialize)]
pub(super) struct Dependency {
    pub name: String,
    version: Option<String>,
    source: Option<Source>,
    specifier: Option<String>,
    index: Option<String>,
    pub marker: Option<String>,
    #[serde(default, alias = "extras")]
    pub extra: Vec<String>,
}

impl Dependency {
    pub fn may_be(&self, package: &Package) -> bool {
        let is_allowed = |specifier: &String| {
            let specifier = specifier.parse::<pep508_rs::pep440_rs::VersionSpecifiers>().ok();
            // `==2.8.0` takes `2.8.0+cpu`.
            let version = package.version.as_ref().and_then(|version| version.parse().ok());
            specifier.zip(version).is_none_or(|(specifier, version)| specifier.contains(&version))
        };
        let is_its_index = |index: &String| {
            let own = package.source.get("registry");
            own.is_none_or(|own| own.trim_end_matches('/') == index.trim_end_matches('/'))
        };
        package.name == self.name
            && (self.version.is_none() || self.version == package.version)
            && self.source.as_ref().is_none_or(|source| *source == package.source)
            && self.specifier.as_ref().is_none_or(is_allowed)
            && self.index.as_ref().is_none_or(is_its_index)
    }
}

impl Fork {
    pub fn name(&self) -> &String {
        self.extra.as_ref().or(self.group.as_ref()).unwrap_or(&self.package)
    }

    /// The extra that stands for it in uv's markers.
    pub fn marker_name(&self) -> String {
        let (package, length) = (&self.package, self.package.len());
        match (&self.extra, &self.group) {
            (Some(name), _) => format!("extra-{length}-{package}-{name}"),
            (_, Some(name)) => format!("group-{length}-{package}-{name}"),
            _ => format!("project-{length}-{package}"),
        }
    }
}

impl Package {
    /// Where it is the project's own code.
    pub fn folder(&self) -> Option<&str> {
        let kinds = ["editable", "virtual", "directory"];
        kinds.into_iter().find_map(|kind| self.source.get(kind)).map(String::as_str)
    }

    pub fn extras(&self) -> impl Iterator<Item = &String> {
        self.optional_dependencies.keys().chain(&self.metadata.provides_extras)
    }

    pub fn groups(&self) -> impl Iterator<Item = &String> {
        self.dev_dependencies.keys().chain(self.metadata.requires_dev.keys())
    }

    pub fn pinned(&self) -> Option<String> {
        match self.source.get("git").and_then(|url| url.rsplit_once('#')) {
            Some((_, commit)) => Some(at_commit(self.version.as_deref(), commit)),
            None => self.version.clone(),
        }
    }
}
