//! A config together with the Cargo workspace that gives it packages and a version.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result};
use archfit::catalog::Catalog;
use archfit::cpu::CpuLevel;

use super::cargo::{Metadata, Package};
use super::cpu_level;
use super::git::{self, History};
use super::graph::Graph;
use super::paths::Paths;
use crate::config::{self, Config, Stamp, Template, Variant};
use crate::support::digest::Digest;
use crate::support::hint::{Explain, hinted};
use crate::support::yaml;

pub struct Project {
    pub paths: Paths,
    pub config: Config,
    /// Of the file that `config` was read from, if there is one.
    config_digest: Option<Digest>,
    metadata: OnceLock<Metadata>,
    /// By the arguments that select a build.
    graphs: Mutex<BTreeMap<Vec<String>, Option<Arc<Graph>>>>,
    /// One for each variant.
    cpu_levels: OnceLock<Vec<Option<CpuLevel>>>,
    history: OnceLock<History>,
    branch: OnceLock<Option<String>>,
}

impl Project {
    pub fn new(paths: Paths, config: Config) -> Self {
        Self {
            paths,
            config,
            config_digest: None,
            metadata: OnceLock::new(),
            graphs: Mutex::default(),
            cpu_levels: OnceLock::new(),
            history: OnceLock::new(),
            branch: OnceLock::new(),
        }
    }

    /// A copy of this project's sources, which has no git history of its own.
    pub fn copied_to(&self, paths: Paths) -> Self {
        let (history, branch) =
            (self.history().clone().into(), self.branch().map(str::to_owned).into());
        Self { history, branch, ..Self::new(paths, self.config.clone()) }
    }

    pub(super) fn history(&self) -> &History {
        self.history.get_or_init(|| History::read(&self.paths.root))
    }

    /// The nearest one, from `start` upwards.
    pub fn find(start: &Path) -> Result<Self> {
        let paths = Paths::find(start)?;
        let mut bytes = Vec::new();
        File::open(paths.root.join(config::PATH))
            .and_then(|file| file.take(yaml::LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {}", config::PATH))?;
        let config_digest = Some(Digest::of(&bytes));
        Ok(Self { config_digest, ..Self::new(paths, Config::parse(&bytes)?) })
    }

    /// A run may have waited long for another since it read the config.
    pub(super) fn has_current_config(&self) -> bool {
        let now = Digest::of_file(&self.paths.root.join(config::PATH)).ok();
        self.config_digest.is_none() || self.config_digest == now
    }

    pub fn commit(&self) -> Option<&str> {
        self.history().head.as_ref().map(|head| &*head.commit)
    }

    fn branch(&self) -> Option<&str> {
        let ask = || self.history().top.as_deref().and_then(git::branch);
        self.branch.get_or_init(ask).as_deref()
    }

    /// Narrows the tags' templates to `wanted`. With none, it keeps all that this checkout can fill.
    pub fn keep_tags(&mut self, wanted: &[String]) -> Result<()> {
        let tags = &self.config.tags;
        let count = tags.iter().filter(|template| template.names_branch()).count();
        if wanted.is_empty() && (1..tags.len()).contains(&count) && self.branch().is_none() {
            self.config.leave_out_tags(Template::names_branch);
        }
        self.config.keep_tags(wanted)
    }

    pub fn metadata(&self) -> Result<&Metadata> {
        if let Some(metadata) = self.metadata.get() {
            return Ok(metadata);
        }
        let metadata = Metadata::read(&self.paths.root)?;
        Ok(self.metadata.get_or_init(|| metadata))
    }

    /// The crates that `variant` compiles. `None` if Cargo cannot say, which `check` explains.
    pub fn graph(&self, variant: &Variant) -> Option<Arc<Graph>> {
        let cargo = &variant.cargo;
        if !cargo.builds_something() {
            return None;
        }
        let packages = self.metadata().and_then(|metadata| metadata.packages_for(cargo)).ok()?;
        let mut graphs = self.graphs.lock().ok()?;
        let read =
            |selection: &Vec<String>| Graph::read(&self.paths.root, selection).ok().map(Arc::new);
        graphs.entry(cargo.selection(&packages, variant.target)).or_insert_with_key(read).clone()
    }

    /// The package that names and versions the images.
    pub fn main_package(&self) -> Result<Option<&Package>> {
        let metadata = self.metadata()?;
        match self.config.variants.iter().find(|variant| variant.cargo.builds_something()) {
            Some(variant) => Ok(metadata.packages_for(&variant.cargo)?.first().copied()),
            None if metadata.packages.len() == 1 => Ok(metadata.packages.first()),
            None => Ok(None),
        }
    }

    pub fn version(&self) -> Result<String> {
        match &self.config.version {
            Some(version) => Ok(version.clone()),
            None => Ok(self.main_package()?.map(|package| package.version.to_string()).explain(
                || {
                    hinted(
                        "no Cargo package gives the images a version",
                        format!("set `version` in {}", config::PATH),
                    )
                },
            )?),
        }
    }

    /// What to fill the tags' templates with. git is asked only if one of them needs it.
    pub fn stamp<'a>(&'a self, version: &'a str) -> Result<Stamp<'a>> {
        let mut stamp = Stamp::of_any_commit(version);
        if let Some(template) = self.config.tags.iter().find(|template| template.names_commit()) {
            stamp.commit = self.commit().explain(|| {
                hinted(
                    format!("the tag `{template}` needs a commit, and git knows of none here"),
                    "build from a git checkout, or leave that tag out with --tag",
                )
            })?;
            stamp.time = Some(self.history().time()?);
        }
        if let Some(template) = self.config.tags.iter().find(|template| template.names_branch()) {
            stamp.branch = self.branch().explain(|| {
                hinted(
                    format!("the tag `{template}` needs a branch, and git is on none here"),
                    "check out a branch, or choose another tag with --tag",
                )
            })?;
        }
        let problem = self.config.branch_problem(stamp);
        match problem.or_else(|| Some(self.config.tag_problem(stamp)?.1)) {
            Some(problem) => Err(problem.into()),
            None => Ok(stamp),
        }
    }

    /// Every variant, of every flavour.
    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = self.config.catalog_at(self.stamp(&self.version()?)?);
        for (entry, level) in catalog.variants.iter_mut().zip(self.cpu_levels()?) {
            entry.cpu_level = *level;
        }
        Ok(catalog)
    }

    /// What `variant`'s image says of itself and of the others that can stand in for it.
    pub fn catalog_for(&self, variant: &Variant) -> Result<Catalog> {
        Ok(self.catalog()?.for_flavour(variant.flavour.as_deref()))
    }

    fn cpu_levels(&self) -> Result<&[Option<CpuLevel>]> {
        if let Some(levels) = self.cpu_levels.get() {
            return Ok(levels);
        }
        let variants = self.config.one_of_each();
        let levels = variants.map(|variant| cpu_level::of(self, variant));
        let levels = levels.collect::<Result<_>>()?;
        Ok(self.cpu_levels.get_or_init(|| levels))
    }
}
