//! The files and variables that Cargo watches for a build. While they stay as they are, Cargo
//! would find nothing to compile, and takes a third of a second to say so.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::messages::Script;
use crate::oci::Digest;

/// Cargo takes its own settings, and rustup's, from the variables whose names start with these.
const SETTINGS: [&str; 2] = ["CARGO", "RUST"];

#[derive(Serialize, Deserialize)]
pub(super) struct Watched {
    /// `None` for a file that was not there.
    files: BTreeMap<PathBuf, Option<State>>,
    variables: BTreeSet<String>,
    /// Only a digest, since a variable can hold a secret.
    values: Digest,
}

#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct State {
    inode: u64,
    size: u64,
    /// Unlike the time of modification, no program can set this back.
    changed: SystemTime,
}

/// A build that has just succeeded.
pub(super) struct Finished<'a> {
    /// Where rustc's relative paths start.
    pub workspace_root: &'a Path,
    /// Cargo's target folder.
    pub folder: &'a Path,
    pub cargo_home: &'a Path,
    pub scripts: Vec<&'a Script>,
    pub started: SystemTime,
}

#[derive(Default)]
struct Names {
    files: BTreeSet<PathBuf>,
    variables: BTreeSet<String>,
}

impl Watched {
    /// `None` where only Cargo can tell whether the build is still fresh.
    pub fn by(build: &Finished) -> Option<Self> {
        let mut names = Names::default();
        names.variables.insert("PATH".to_owned());
        for rule in rustc_rules(build.folder)? {
            names.add_rule(&fs::read_to_string(rule).ok()?, build.workspace_root);
        }
        for script in &build.scripts {
            names.add_script(script)?;
        }
        // Cargo, too, takes its downloads to be unchanged, and only builds write to its folder.
        let fixed =
            [&build.cargo_home.join("registry"), &build.cargo_home.join("git"), build.folder];
        let can_change = |path: &&PathBuf| !fixed.iter().any(|folder| path.starts_with(folder));

        let mut files = BTreeMap::new();
        for path in names.files.iter().filter(can_change) {
            if !path.exists() {
                files.insert(path.clone(), None);
                continue;
            }
            for entry in WalkDir::new(path).follow_links(true) {
                let path = entry.ok()?.into_path();
                // A file that was saved during the build may not be the one that was compiled.
                let state = State::of(&path).filter(|state| state.changed < build.started)?;
                files.insert(path, Some(state));
            }
        }
        Some(Self { files, values: values_of(&names.variables), variables: names.variables })
    }

    /// Also watches what lies directly in `folder`, however new it is.
    pub fn add_listing(&mut self, folder: &Path) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        for path in entries.map(|entry| entry.path()).chain([folder.to_owned()]) {
            self.files.insert(path.clone(), State::of(&path));
        }
    }

    pub fn is_unchanged(&self) -> bool {
        self.values == values_of(&self.variables)
            && self.files.iter().all(|(path, then)| State::of(path) == *then)
    }
}

impl Names {
    /// rustc's Make rule has a line `PATH:` for each file, and a comment for each variable.
    fn add_rule(&mut self, rule: &str, root: &Path) {
        for line in rule.lines() {
            if let Some(variable) = line.strip_prefix("# env-dep:") {
                self.variables.extend(variable.split('=').next().map(str::to_owned));
            } else if let Some(path) = line.strip_suffix(':') {
                self.files.insert(root.join(path.replace("\\ ", " ")));
            }
        }
    }

    fn add_script(&mut self, script: &Script) -> Option<()> {
        let printed = fs::read(&script.output).ok()?;
        let mut names_its_inputs = false;
        for line in String::from_utf8_lossy(&printed).lines() {
            let Some(instruction) = line.trim().strip_prefix("cargo:") else { continue };
            match instruction.trim_start_matches(':').split_once('=') {
                // A path that does not exist is how a script asks to be run every time.
                Some(("rerun-if-changed", path)) => {
                    self.files.insert(Some(script.package.join(path)).filter(|it| it.exists())?)
                }
                Some(("rerun-if-env-changed", name)) => self.variables.insert(name.to_owned()),
                _ => continue,
            };
            names_its_inputs = true;
        }
        // Otherwise Cargo watches the whole package, by rules of its own.
        (names_its_inputs || !script.is_local).then_some(())
    }
}

impl State {
    fn of(path: &Path) -> Option<Self> {
        let file = fs::metadata(path).ok()?;
        let since_1970 = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec() as u32);
        Some(Self {
            inode: file.ino(),
            size: file.len(),
            changed: SystemTime::UNIX_EPOCH + since_1970,
        })
    }
}

/// Those of every crate in the folder. `None` if there is none, as with a layout that is new to us.
fn rustc_rules(folder: &Path) -> Option<Vec<PathBuf>> {
    // As deep as `release/build/NAME-HASH/build_script_build-HASH.d`.
    let entries = WalkDir::new(folder).max_depth(4).into_iter();
    let mut rules = Vec::new();
    for entry in entries.filter_entry(|entry| entry.file_name() != ".fingerprint") {
        let path = entry.ok()?.into_path();
        if path.extension().is_some_and(|end| end == "d") && path.is_file() {
            rules.push(path);
        }
    }
    rules.iter().any(|rule| rule.parent().is_some_and(|it| it.ends_with("deps"))).then_some(rules)
}

fn values_of(variables: &BTreeSet<String>) -> Digest {
    let mut values = BTreeMap::from_iter(env::vars_os());
    values.retain(|name, _| {
        let name = name.to_string_lossy();
        variables.contains(&*name) || SETTINGS.iter().any(|start| name.starts_with(start))
    });
    Digest::of_debug(&values)
}
