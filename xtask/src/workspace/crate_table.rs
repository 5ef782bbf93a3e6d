//! What well-known crates need from a config, as the rows of crate_table.yaml.

use std::fmt;
use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use serde::Deserialize;

use super::graph::Graph;
use super::{Project, cargo};
use crate::config::{Spec, Variant};

/// In a row's packages, the release of the library that the crate was written for.
pub const RELEASE: &str = "{release}";

pub static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
    serde_yaml::from_str(include_str!("crate_table.yaml")).expect("the tests read this table")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Row {
    /// The row holds for a build with any of these.
    pub crates: Vec<String>,
    /// A feature of that crate which must be on.
    pub with: Option<String>,
    pub without: Option<String>,
    #[serde(rename = "for")]
    pub scope: Scope,
    /// It follows the crate's name in a message.
    pub why: String,

    pub packages: Vec<String>,
    pub env: IndexMap<String, String>,
    pub libraries: Vec<String>,
    pub files: Vec<File>,
    /// What `check` makes of a variant that lacks any of those four.
    pub unmet: Unmet,
    /// With one of these variables set, the user provides it in a way of their own.
    pub unless: Vec<String>,

    /// Fills in [`RELEASE`], by the first parts of the crate's version.
    pub releases: IndexMap<String, String>,
    /// Fills it in with the highest number that follows this in a feature's name.
    pub release_feature: Option<String>,
    /// The next step, where conda-forge lacks that release.
    pub other_release: Option<String>,

    /// The feature that turns its CUDA on.
    pub switch: Option<String>,
    /// What `init` writes: one toolkit in place of two, and these archs.
    pub toolkit: Option<String>,
    pub archs: Vec<String>,
    pub one_per_arch: bool,
    pub min_driver: Option<u32>,
    /// The libraries that it lets cudarc load, and that few of its users call.
    pub does_without: Vec<String>,
    /// The archs that it compiles with an `a`, for that one GPU.
    pub narrows: Vec<u32>,
    /// Each CPU feature that it compiles with, by the variable that can turn it off.
    pub cpu_features: IndexMap<String, String>,
    /// A library that works by being loaded.
    pub keep_linked: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    pub from: String,
    pub to: String,
}

/// Where in the config a row's settings go.
#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Scope {
    /// The top level.
    #[default]
    All,
    /// Every variant, so that each gets its own build of the packages.
    Each,
    Gpu,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "kebab-case")]
pub enum Unmet {
    /// The building machine may have it.
    Unchecked,
    /// The build will probably fail.
    #[default]
    Warning,
    /// The build would pass, and give an image that does not work.
    Error,
}

/// A row that holds for a build.
pub struct Need {
    pub row: &'static Row,
    /// The first of the row's crates that the build has.
    pub name: &'static str,
    /// `None` where the table does not know this version of the crate.
    release: Option<String>,
}

impl fmt::Display for File {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{ from: {:?}, to: {} }}", self.from, self.to)
    }
}

impl Row {
    pub fn has_settings(&self) -> bool {
        !self.packages.is_empty() || !self.env.is_empty() || self.is_for_run_time()
    }

    pub fn is_for_run_time(&self) -> bool {
        !self.libraries.is_empty() || !self.files.is_empty()
    }

    fn need(&'static self, graph: &Graph) -> Option<Need> {
        self.crates.iter().find_map(|name| {
            let (version, features) = graph.copies(name).find(|(_, features)| {
                self.with.iter().all(|feature| features.contains(feature))
                    && !self.without.iter().any(|feature| features.contains(feature))
            })?;
            let by_version = self.releases.iter().find_map(|(start, release)| {
                format!("{version}.").starts_with(&format!("{start}.")).then(|| release.clone())
            });
            let number = |feature: &String| -> Option<u32> {
                feature.strip_prefix(self.release_feature.as_ref()?)?.parse().ok()
            };
            let by_feature = features.iter().filter_map(number).max().map(|it| it.to_string());
            Some(Need { row: self, name, release: by_version.or(by_feature) })
        })
    }
}

impl Need {
    /// A package whose release is unknown has only its name.
    pub fn packages(&self) -> impl Iterator<Item = Spec> {
        self.row.packages.iter().filter_map(|text| match &self.release {
            Some(release) => Spec::new(&text.replace(RELEASE, release)).ok(),
            None if text.contains(RELEASE) => Spec::new(text.split(' ').next()?).ok(),
            None => Spec::new(text).ok(),
        })
    }

    pub fn lacks_release(&self) -> bool {
        self.release.is_none()
            && !self.row.releases.is_empty()
            && self.row.release_feature.is_none()
    }

    /// Such as `openssl-sys links OpenSSL`.
    pub fn reason(&self) -> String {
        format!("{} {}", self.name, self.row.why)
    }
}

pub fn rows_for(graph: &Graph, has_gpu: bool) -> Vec<Need> {
    let rows = ROWS.iter().filter(|row| has_gpu || row.scope != Scope::Gpu);
    rows.filter_map(|row| row.need(graph)).collect()
}

/// Cargo is asked only if Cargo.lock has a crate of a wanted row.
pub fn graph_of(
    project: &Project,
    variant: &Variant,
    is_wanted: impl Fn(&Row) -> bool,
) -> Option<Arc<Graph>> {
    let mut names = ROWS.iter().filter(|row| is_wanted(row)).flat_map(|row| &row.crates);
    names
        .any(|name| cargo::has_locked(&project.paths.root, name))
        .then(|| project.graph(variant))?
}

pub fn rows_of(
    project: &Project,
    variant: &Variant,
    is_wanted: impl Fn(&Row) -> bool,
) -> Vec<Need> {
    let needs =
        graph_of(project, variant, &is_wanted).map(|graph| rows_for(&graph, variant.gpu.is_some()));
    needs.into_iter().flatten().filter(|need| is_wanted(need.row)).collect()
}

/// A crate that can use CUDA, in a build that has not turned that on.
#[derive(Clone, Copy)]
pub struct SwitchedOff {
    pub name: &'static str,
    pub feature: &'static str,
    pub why: &'static str,
}

pub fn switched_off(graph: &Graph) -> Vec<SwitchedOff> {
    let mut off = Vec::new();
    for row in ROWS.iter() {
        let Some(feature) = &row.switch else { continue };
        for name in &row.crates {
            if graph.copies(name).any(|(_, features)| !features.contains(feature)) {
                off.push(SwitchedOff { name, feature, why: &row.why });
            }
        }
    }
    off
}

/// The crates of `graph` that compile CUDA code because a feature of theirs is on.
pub fn switched_to_cuda(graph: &Graph) -> impl Iterator<Item = &'static str> {
    let compiles = ROWS.iter().filter(|row| !row.narrows.is_empty());
    compiles.filter_map(|row| row.need(graph)).map(|need| need.name)
}
