//! Asks git about a workspace. A workspace without git, or without a commit, is fine.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::config;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted};
use crate::support::progress;

#[derive(Clone, Default)]
pub(super) struct History {
    /// The repository's top folder, if git tracks the workspace or would.
    pub top: Option<PathBuf>,
    pub head: Option<Head>,
}

#[derive(Clone)]
pub(super) struct Head {
    pub commit: String,
    /// Since 1970.
    pub seconds: String,
}

/// A path that differs from the commit.
pub(super) struct Change {
    pub path: PathBuf,
    pub is_tracked: bool,
}

impl History {
    /// `SOURCE_DATE_EPOCH` or the commit's time, and never the clock's.
    pub fn time(&self) -> Result<Timestamp> {
        let epoch = std::env::var("SOURCE_DATE_EPOCH").ok().filter(|epoch| !epoch.is_empty());
        let seconds = epoch.as_deref().or(self.head.as_ref().map(|head| &*head.seconds));
        let seconds = seconds.unwrap_or("0").parse().ok();
        let time = seconds.and_then(|seconds| Timestamp::from_second(seconds).ok());
        time.explain(|| hinted("SOURCE_DATE_EPOCH is not a time", "give seconds since 1970"))
    }

    /// Warns where there is a repository that git will not read.
    pub fn read(root: &Path) -> Self {
        let Ok(found) = git(root).args(["rev-parse", "--show-toplevel"]).output() else {
            return Self::default();
        };
        if !found.status.success() {
            refusal(&found).into_iter().for_each(progress::line);
            return Self::default();
        }
        // A repository around the workspace, such as one of dotfiles, may ignore all of it.
        let ignored = git(root).args(["check-ignore", "--quiet", config::PATH]).output();
        if ignored.is_ok_and(|answer| answer.status.success()) {
            return Self::default();
        }
        let top = OsStr::from_bytes(found.stdout.strip_suffix(b"\n").unwrap_or(&found.stdout));
        Self { top: Some(top.into()), head: head(root) }
    }
}

pub(super) fn head(folder: &Path) -> Option<Head> {
    let log = git(folder).args(["log", "-1", "--no-show-signature", "--format=%H %ct"]).output();
    let line = String::from_utf8(log.ok()?.stdout).ok()?;
    let (commit, seconds) = line.trim().split_once(' ')?;
    Some(Head { commit: commit.to_owned(), seconds: seconds.to_owned() })
}

/// `None` where HEAD is detached, as it is for a git tag or a pull request.
pub(super) fn branch(folder: &Path) -> Option<String> {
    let name = git(folder).args(["branch", "--show-current"]).output().ok()?.stdout;
    // GitLab detaches HEAD for a branch too.
    let names = [String::from_utf8(name).ok(), std::env::var("CI_COMMIT_BRANCH").ok()];
    names.iter().flatten().map(|it| it.trim().to_owned()).find(|it| !it.is_empty())
}

/// Everything in the repository at `top` that is edited, new or gone, except below `skipped`.
pub(super) fn changes(top: &Path, skipped: &Path) -> Result<Vec<Change>> {
    let mut status = git(top);
    status.args(["status", "--porcelain", "-z", "--no-renames"]);
    // The user's own settings could hide both.
    status.args(["--untracked-files=all", "--ignore-submodules=none", "--", "."]);
    if let Ok(inside) = skipped.strip_prefix(top) {
        status.arg(format!(":(exclude,literal){}", inside.display()));
    }
    let output = status.output().context("cannot run git")?;
    ensure!(output.status.success(), "git status failed: {}", first_line(&output));
    let mut changes = Vec::new();
    for entry in output.stdout.split(|&byte| byte == 0) {
        if let Some((state, path)) = entry.split_at_checked(3) {
            let path = top.join(OsStr::from_bytes(path));
            changes.push(Change { path, is_tracked: state != b"?? " });
        }
    }
    Ok(changes)
}

pub(super) fn tracked(top: &Path) -> BTreeSet<PathBuf> {
    list(top, &["--recurse-submodules"])
}

/// Below `folder`. A folder that is ignored whole stands for all that it holds.
pub(super) fn ignored(folder: &Path) -> BTreeSet<PathBuf> {
    list(folder, &["--others", "--ignored", "--exclude-standard", "--directory"])
}

/// Like [`ignored`], for a caller that must not take git's silence for an answer.
pub(super) fn ignored_or_fail(folder: &Path) -> Result<BTreeSet<PathBuf>> {
    if !folder.ancestors().any(|folder| folder.join(".git").exists()) {
        return Ok(BTreeSet::new());
    }
    const PROBLEM: &str = "git cannot say which of its files are ignored";
    let found = git(folder).args(["rev-parse", "--git-dir"]).output();
    let found = found.explain(|| hinted(PROBLEM, "install git"))?;
    if !found.status.success() {
        let Some(refusal) = refusal(&found) else { return Ok(BTreeSet::new()) };
        bail!(hinted(format!("{PROBLEM}: {}", first_line(&found)), refusal.hint));
    }
    let mut list = git(folder);
    list.args(["ls-files", "-z", "--others", "--ignored", "--exclude-standard"]);
    let listing = list.output().context("cannot run git")?;
    ensure!(
        listing.status.success(),
        hinted(format!("{PROBLEM}: {}", first_line(&listing)), "run `git status` to see why")
    );
    Ok(paths_in(folder, &listing.stdout))
}

/// Whether a rule of its own repository names the folder, or one above it.
pub(super) fn ignores_folder(folder: &Path) -> bool {
    let (Some(parent), Some(name)) = (folder.parent(), folder.file_name()) else { return false };
    let mut check = git(parent);
    check.args(["check-ignore", "--quiet", "--no-index"]).arg(Path::new(".").join(name));
    !folder.join(".git").exists() && check.output().is_ok_and(|answer| answer.status.success())
}

/// Empty outside a repository.
fn list(folder: &Path, options: &[&str]) -> BTreeSet<PathBuf> {
    let listing = git(folder).args(["ls-files", "-z"]).args(options).output();
    paths_in(folder, &listing.map(|output| output.stdout).unwrap_or_default())
}

fn paths_in(folder: &Path, listing: &[u8]) -> BTreeSet<PathBuf> {
    let names = listing.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    names.map(|name| folder.join(OsStr::from_bytes(name))).collect()
}

fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).env("LC_ALL", "C").arg("--no-optional-locks");
    git
}

fn refusal(output: &Output) -> Option<Finding> {
    let said = String::from_utf8_lossy(&output.stderr);
    if said.contains("not a git repository (or any") {
        return None;
    }
    // git words the remedy for dubious ownership itself, with the right folder.
    let remedy = said.lines().map(str::trim).find(|line| line.contains("--add safe.directory"));
    let hint = match remedy {
        Some(command) => format!("if you trust the folder's owner, run `{command}`"),
        None => "run `git status` to see why".to_owned(),
    };
    let message = format!("git will not name the commit: {}", first_line(output));
    Some(Finding::warning(message, hint))
}

fn first_line(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    said.lines().next().unwrap_or_default().trim_start_matches("fatal: ").to_owned()
}
