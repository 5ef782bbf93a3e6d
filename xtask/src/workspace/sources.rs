//! What one of Cargo's target folders was compiled from, by content.
//!
//! Cargo goes by file dates, and only by those of the files that it is told of. So it misses a source
//! that an older file has replaced, and a header that a build script does not declare.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};

use super::{Project, cargo, checkout, git};
use crate::support::digest::Digest;
use crate::support::{cache, files};

pub struct Sources<'a> {
    project: &'a Project,
    /// Where `last` is kept.
    path: PathBuf,
    last: Option<Build>,
    now: Files,
    started: SystemTime,
}

#[derive(Default, Serialize, Deserialize)]
struct Build {
    /// The name of each package that is not one of Cargo's downloads, by its folder.
    packages: BTreeMap<PathBuf, String>,
    /// The files and folders that Cargo says it watches.
    watched: BTreeSet<PathBuf>,
    files: Files,
    /// `None` if it failed or was stopped, and so never said what it had read.
    finished: Option<SystemTime>,
}

type Files = BTreeMap<String, File>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct File {
    /// `None` where it is not known which content the compiler read.
    digest: Option<Digest>,
    modified: SystemTime,
}

impl<'a> Sources<'a> {
    pub fn open(project: &'a Project, path: PathBuf) -> Result<Self> {
        let started = SystemTime::now();
        // One that is damaged counts as a build that was stopped.
        let last =
            fs::read(&path).ok().map(|json| serde_json::from_slice(&json).unwrap_or_default());
        let now = last.as_ref().map(|last: &Build| last.read_files(project)).unwrap_or_default();
        Ok(Self { project, path, last, now, started })
    }

    /// The packages that Cargo must forget before it builds.
    pub fn stale_packages(&self) -> Result<BTreeSet<String>> {
        let Some(last) = &self.last else { return Ok(BTreeSet::new()) };
        let named = checkout::named_by_config(self.project);
        let settings = self.project.paths.root.join("docker");
        let (mut stale, mut all_local) = (BTreeSet::new(), last.finished.is_none());
        for name in BTreeSet::from_iter(last.files.keys().chain(self.now.keys())) {
            let (path, then, now) = (Path::new(name), last.files.get(name), self.now.get(name));
            // A date that goes back can hide an edit from a build that has yet to see it.
            if then.zip(now).is_some_and(|(then, now)| {
                then.digest == now.digest && then.modified <= now.modified
            }) {
                continue;
            }
            let is_newer = now.zip(last.finished).is_some_and(|(now, end)| now.modified > end);
            let is_watched = path.ancestors().any(|path| last.watched.contains(path));
            let is_left_to_cargo = match is_watched {
                true => name.ends_with(".rs") && !path.ends_with("build.rs"),
                false => named.iter().chain([&settings]).any(|named| path.starts_with(named)),
            };
            if is_newer && is_left_to_cargo {
                continue;
            }
            let owner = path.ancestors().find_map(|folder| last.packages.get(folder));
            stale.extend(owner);
            // Cargo does not say which package reads a file.
            all_local |= is_watched && (!is_newer || owner.is_none());
        }
        if stale.is_empty() && !all_local {
            return Ok(BTreeSet::new());
        }
        let mut locked = cargo::locked_packages(&self.project.paths.root)?;
        locked.retain(|it| stale.contains(&it.name) || all_local && it.source.is_none());
        Ok(locked.into_iter().map(|package| package.name).collect())
    }

    /// Once the stale packages are gone.
    pub fn start_build(&mut self) -> Result<()> {
        let build = self.last.get_or_insert_default();
        (build.files, build.finished) = (self.now.clone(), None);
        files::write(&self.path, &serde_json::to_vec(build)?)
    }

    /// Takes each package's name and manifest, and the binaries if the build succeeded.
    pub fn end_build<'b>(
        self,
        packages: impl Iterator<Item = (&'b str, &'b Path)>,
        binaries: Option<impl Iterator<Item = &'b PathBuf>>,
    ) -> Result<()> {
        let (paths, mut build) = (&self.project.paths, self.last.unwrap_or_default());
        let home = cargo::home(&paths.root)?;
        // Downloads and toolchains never change, and only builds write to the target folder.
        let fixed = [
            home.join("registry"),
            home.join("git"),
            paths.work(),
            cache::folder()?.join("toolchains"),
        ];
        let can_change = |path: &Path| !fixed.iter().any(|folder| path.starts_with(folder));
        for (name, manifest) in packages.filter(|(_, manifest)| can_change(manifest)) {
            build.packages.insert(manifest.with_file_name(""), name.to_owned());
        }
        if let Some(inputs) = binaries.and_then(|binaries| cargo::inputs_of(&paths.root, binaries))
        {
            build.watched.extend(inputs.into_iter().filter(|path| can_change(path)));
            build.finished = Some(SystemTime::now());
        }
        build.files = build.read_files(self.project);
        for (name, file) in &mut build.files {
            let differs = self.now.get(name).is_some_and(|before| before != file);
            if differs || files::was_changed_since(name.as_ref(), self.started) {
                file.digest = None;
            }
        }
        files::write(&self.path, &serde_json::to_vec(&build)?)
    }
}

impl Build {
    /// All that Cargo watches, and the files of each package that git does not ignore.
    fn read_files(&self, project: &Project) -> Files {
        let ignored = git::ignored(&project.paths.root);
        let is_own = |entry: &DirEntry| {
            let is_other_package =
                entry.file_type().is_dir() && entry.path().join("Cargo.toml").exists();
            !is_other_package && !ignored.contains(entry.path()) && !checkout::is_log(entry.path())
        };
        let mut paths = BTreeSet::new();
        let mut walk = |top: &Path, is_wanted: &dyn Fn(&DirEntry) -> bool| {
            let entries = WalkDir::new(top).follow_links(true).into_iter().filter_entry(|entry| {
                entry.depth() == 0 || !project.paths.holds_no_source(entry) && is_wanted(entry)
            });
            let found = entries.flatten().filter(|entry| entry.file_type().is_file());
            paths.extend(found.map(DirEntry::into_path));
        };
        self.packages.keys().for_each(|folder| walk(folder, &is_own));
        self.watched.iter().for_each(|path| walk(path, &|_| true));
        let read = |path: PathBuf| {
            let modified = path.metadata().ok()?.modified().ok()?;
            let file = File { digest: Some(cache::digest_of(&path).ok()?), modified };
            Some((path.display().to_string(), file))
        };
        paths.into_par_iter().filter_map(read).collect()
    }
}
