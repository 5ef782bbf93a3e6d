//! What is being built: a commit, and the files that differ from it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;
use xshell::Shell;

use super::{Project, git};
use crate::config;
use crate::support::cache;
use crate::support::digest::Digest;

/// A compiler can find such a file without any other file changing to name it.
const SOURCE_EXTENSIONS: [&str; 9] = ["rs", "toml", "cu", "cuh", "c", "cc", "cpp", "h", "hpp"];

pub struct Checkout {
    pub commit: Option<String>,
    pub time: Timestamp,
    pub uncommitted: Uncommitted,
    pub rustc: String,
    /// The inode and change time of each tracked file. They show an edit that has been undone.
    tracked: Vec<(PathBuf, Option<[i64; 3]>)>,
}

impl Checkout {
    /// Read before the build, so that an edit made during it counts as a later change.
    pub fn read(project: &Project) -> Result<Self> {
        let tracked = project.history().top.iter().flat_map(|top| git::tracked(top));
        let tracked = tracked.map(|path| (path.clone(), inode_state(&path))).collect();
        let (rustc, uncommitted) =
            rayon::join(|| rustc_version(&project.paths.root), || Uncommitted::read(project));
        Ok(Self {
            commit: project.commit().map(str::to_owned),
            time: project.history().time()?,
            uncommitted: uncommitted?,
            rustc: rustc?,
            tracked,
        })
    }

    /// What the workspace's repository and its submodules track.
    pub fn tracked(&self) -> BTreeSet<&Path> {
        self.tracked.iter().map(|(path, _)| &**path).collect()
    }

    pub fn is_dirty(&self) -> bool {
        self.commit.is_none() || self.uncommitted.is_dirty()
    }

    /// What has changed since this was read, by path from the workspace's root.
    pub fn changes(&self, project: &Project) -> Result<Vec<String>> {
        let (root, now) = (&project.paths.root, Uncommitted::read(project)?);
        let changed = self.uncommitted.changed_in(&now);
        let mut changed = BTreeSet::from_iter(changed.into_iter().map(str::to_owned));
        for (path, then) in &self.tracked {
            if inode_state(path) != *then {
                changed.insert(name_from(root, path));
            }
        }
        if !project.has_current_config() {
            changed.insert(config::PATH.to_owned());
        }
        if self.commit.is_some() && git::head(root).map(|head| head.commit) != self.commit {
            changed.insert("the commit".to_owned());
        }
        Ok(Vec::from_iter(changed))
    }
}

fn inode_state(path: &Path) -> Option<[i64; 3]> {
    let file = path.symlink_metadata().ok()?;
    Some([file.ino().cast_signed(), file.ctime(), file.ctime_nsec()])
}

/// Empty where there is none.
fn rustc_version(root: &Path) -> Result<String> {
    let shell = Shell::new()?;
    shell.change_dir(root);
    Ok(shell.cmd("rustc").arg("--version").ignore_stderr().read().unwrap_or_default())
}

/// The files that the commit does not vouch for, by path from the workspace's root. Without git,
/// that is all files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Uncommitted(BTreeMap<String, File>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct File {
    kind: Kind,
    /// `None` where it was deleted.
    digest: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    /// Edited or deleted, or not tracked and plainly part of the build.
    Source,
    /// Not tracked, and perhaps no part of the build. It may come and go, but not change.
    Stray,
    /// Named by the config, and perhaps ignored by git, as a downloaded model is. Only the machine
    /// that builds must have it.
    Named,
}

struct Survey<'a> {
    project: &'a Project,
    named: Vec<PathBuf>,
    found: Uncommitted,
}

impl Uncommitted {
    pub fn read(project: &Project) -> Result<Self> {
        let mut survey =
            Survey { project, named: named_by_config(project), found: Self::default() };
        let root = &project.paths.root;
        for path in survey.named.clone().iter().filter(|path| *path != root) {
            survey.walk(path, true, |_, _| Kind::Named);
        }
        match &project.history().top {
            Some(top) => survey.add_changes(top)?,
            None => survey.walk(root, false, Survey::untracked_kind),
        }
        Ok(survey.found)
    }

    pub fn is_dirty(&self) -> bool {
        self.dirty().next().is_some()
    }

    /// Those that git would commit.
    pub fn dirty(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|(_, file)| file.kind != Kind::Named).map(|(path, _)| &**path)
    }

    /// The paths that are not in `now` as they were here.
    pub fn changed_in<'a>(&'a self, now: &'a Self) -> Vec<&'a str> {
        let paths: BTreeSet<&String> = self.0.keys().chain(now.0.keys()).collect();
        let has_changed = |path: &&String| match (self.0.get(*path), now.0.get(*path)) {
            (Some(then), Some(now)) => then.digest != now.digest,
            (Some(gone), None) => gone.kind == Kind::Source,
            (None, new) => new.is_some_and(|new| new.kind != Kind::Stray),
        };
        paths.into_iter().filter(has_changed).map(String::as_str).collect()
    }
}

/// What the config takes from the workspace besides the crates.
pub(super) fn named_by_config(project: &Project) -> Vec<PathBuf> {
    let mut named = BTreeSet::new();
    for variant in &project.config.variants {
        let files = variant.image.files.iter().map(|file| &file.from);
        let dockerfile = variant.base.iter().filter_map(|base| base.dockerfile.as_ref());
        for path in files.chain(dockerfile).chain(&variant.kernels) {
            let path = path.replace("${workspace}", ".");
            // The other placeholders name locked packages, or what the build makes.
            if !path.contains("${") {
                named.insert(project.paths.root.join(path).components().collect::<PathBuf>());
            }
        }
    }
    Vec::from_iter(named)
}

impl Survey<'_> {
    fn add_changes(&mut self, top: &Path) -> Result<()> {
        for git::Change { path, is_tracked } in git::changes(top, &self.project.paths.target)? {
            let kind = if is_tracked { Kind::Source } else { self.untracked_kind(&path) };
            if path.join(".git").exists() {
                let commit = git::head(&path).map(|head| Digest::of(head.commit.as_bytes()));
                self.found.0.insert(
                    name_from(&self.project.paths.root, &path),
                    File { kind, digest: commit },
                );
                self.add_changes(&path)?;
            } else {
                self.add(&path, kind);
            }
        }
        Ok(())
    }

    fn walk(&mut self, top: &Path, follow: bool, kind: fn(&Self, &Path) -> Kind) {
        let paths = &self.project.paths;
        let is_source =
            |entry: &walkdir::DirEntry| entry.depth() == 0 || !paths.holds_no_source(entry);
        // What cannot be listed cannot be built from either.
        for entry in WalkDir::new(top).follow_links(follow).into_iter().filter_entry(is_source) {
            if let Some(entry) = entry.ok().filter(|entry| !entry.file_type().is_dir()) {
                self.add(entry.path(), kind(self, entry.path()));
            }
        }
    }

    fn untracked_kind(&self, path: &Path) -> Kind {
        let is_code =
            path.extension().is_some_and(|own| SOURCE_EXTENSIONS.iter().any(|it| own == *it));
        let is_named = self.named.iter().any(|named| path.starts_with(named));
        if is_code || is_named { Kind::Source } else { Kind::Stray }
    }

    fn add(&mut self, path: &Path, kind: Kind) {
        if is_own_output(path) || kind == Kind::Stray && is_log(path) {
            return;
        }
        let digest = match fs::metadata(path) {
            // A file that this user may not read has no content for the build either.
            Ok(file) if file.is_file() => {
                let is_program = file.mode() & 0o100 != 0;
                Some(Digest::of_debug(&(cache::digest_of(path).ok(), is_program)))
            }
            _ => path.read_link().ok().map(|target| Digest::of_debug(&target)),
        };
        self.found.0.insert(name_from(&self.project.paths.root, path), File { kind, digest });
    }
}

/// Such as `images | tee build.log` leaves.
pub(super) fn is_log(path: &Path) -> bool {
    path.extension().is_some_and(|end| end == "log") || is_own_output(path)
}

/// Whether this run's stdout or stderr goes there.
fn is_own_output(path: &Path) -> bool {
    let inode = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let streams = ["/dev/stdout", "/dev/stderr"].map(|stream| inode(stream.as_ref()));
    inode(path).is_some_and(|file| streams.contains(&Some(file)))
}

/// The same in every checkout, wherever that is.
fn name_from(root: &Path, path: &Path) -> String {
    let mut name = PathBuf::new();
    for folder in root.ancestors() {
        if let Ok(below) = path.strip_prefix(folder) {
            name.extend(below.components());
            break;
        }
        name.push(Component::ParentDir);
    }
    name.display().to_string()
}
