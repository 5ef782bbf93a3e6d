//! Runs one `cargo build`, and reads from its messages what it made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use cargo_metadata::{Artifact, CompilerMessage, Message, PackageId};
use serde::{Deserialize, Serialize};
use xshell::Cmd;

use super::environment::Environment;
use crate::platform::System;
use crate::support::hint::hinted;
use crate::support::{cache, progress};
use crate::workspace::cargo;

pub(super) struct CargoBuild<'a> {
    /// The package or workspace.
    pub root: &'a Path,
    /// Cargo's target folder.
    pub folder: &'a Path,
    /// On that folder. Cargo gets it as its stdin, and so holds it even if this process is killed.
    pub lock: &'a File,
    pub target: System,
    pub arguments: &'a [String],
    pub environment: Environment,
}

/// What goes into an image.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Made {
    pub binaries: BTreeMap<String, PathBuf>,
    /// The manifest of each crate that is linked in, by Cargo's package id.
    pub crates: BTreeMap<String, PathBuf>,
    /// Where build scripts told the linker to look.
    pub library_folders: BTreeSet<PathBuf>,
}

/// Everything that a build used, by the package's name.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Crates(pub BTreeMap<String, Crate>);

/// All versions of one package.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Crate {
    /// Of its sources.
    pub folders: BTreeSet<PathBuf>,
    /// The hashes of its library, its build script and that script's run. Binaries have none.
    pub units: BTreeSet<String>,
    /// Whether it has a build script, or is a procedural macro.
    pub runs_in_the_build: bool,
    /// Whether it comes from no registry and no git repository.
    pub is_local: bool,
    /// Whether any unit of it was not fresh.
    #[serde(skip)]
    pub was_compiled: bool,
    #[serde(skip)]
    pub scripts: Vec<Script>,
}

/// One run of a build script, in this build or an earlier one.
pub(super) struct Script {
    /// The folder of its package.
    pub package: PathBuf,
    pub is_local: bool,
    /// The file in which Cargo keeps what it printed.
    pub output: PathBuf,
}

impl CargoBuild<'_> {
    /// `crates` is filled in even if the build fails.
    pub fn run(self, cargo: Cmd, crates: &mut Crates) -> Result<Made> {
        let Self { root, folder, lock, target, arguments, environment } = self;
        let cargo_home = cargo::home(root)?;
        let folders =
            [(&*cargo_home, "/cargo"), (&cache::folder()?, "/cache"), (folder, "/target")];
        let cargo =
            cargo.args(["build", message_format(), "--target-dir"]).arg(folder).args(arguments);
        // A shared `build.build-dir` would undo the separate folders.
        let cargo = cargo.env("CARGO_BUILD_BUILD_DIR", folder);
        let mut cargo = Command::from(environment.remapping(&folders, target).apply(cargo)?);
        cargo.stdin(lock.try_clone()?).stdout(Stdio::piped());
        let mut child = cargo.spawn().context("cannot run cargo")?;

        // What is compiled outside this folder only helps the build.
        let for_the_image = folder.join(target.rust_target);
        let (mut made, mut hint) = (Made::default(), None);
        let mut packages: BTreeMap<PackageId, PathBuf> = BTreeMap::new();
        let stdout = child.stdout.take().context("cargo has no stdout")?;
        for message in Message::parse_stream(BufReader::new(stdout)) {
            match message? {
                Message::CompilerArtifact(artifact) => {
                    crates.add(&artifact, folder);
                    let package = artifact.manifest_path.with_file_name("");
                    packages.insert(artifact.package_id.clone(), package.into());
                    if artifact.filenames.iter().any(|file| file.starts_with(&for_the_image)) {
                        made.crates.insert(artifact.package_id.repr, artifact.manifest_path.into());
                        made.binaries.extend(
                            artifact.executable.map(|it| (artifact.target.name, it.into())),
                        );
                    }
                }
                Message::CompilerMessage(CompilerMessage { message, .. }) => {
                    let text = message.rendered.unwrap_or(message.message);
                    hint = hint.or(super::linker::hint(&text));
                    progress::coloured_line(text.trim_end());
                }
                Message::BuildScriptExecuted(script) => {
                    let unit = unit_in(script.out_dir.as_ref(), folder);
                    let used = crates.entry(&script.package_id);
                    used.units.extend(unit);
                    used.scripts.push(Script {
                        package: packages.get(&script.package_id).cloned().unwrap_or_default(),
                        is_local: is_local(&script.package_id),
                        output: script.out_dir.with_file_name("output").into(),
                    });
                    for path in script.linked_paths.iter().map(|path| path.as_str()) {
                        made.library_folders
                            .insert(path.strip_prefix("native=").unwrap_or(path).into());
                    }
                }
                _ => {}
            }
        }
        if !child.wait()?.success() {
            let message = "Cargo failed; its messages are above";
            return Err(hint.map_or(anyhow!(message), |hint| hinted(message, hint).into()));
        }
        ensure!(
            !made.binaries.is_empty(),
            hinted("Cargo built no binary", "check `cargo.package` and `cargo.bins`")
        );
        Ok(made)
    }
}

impl Crates {
    pub fn merged<'a>(builds: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        for (name, used) in builds.flat_map(|build| &build.0) {
            let merged = all.0.entry(name.clone()).or_default();
            merged.folders.extend(used.folders.iter().cloned());
            merged.units.extend(used.units.iter().cloned());
            merged.runs_in_the_build |= used.runs_in_the_build;
            merged.is_local |= used.is_local;
        }
        all
    }

    fn add(&mut self, artifact: &Artifact, folder: &Path) {
        let used = self.entry(&artifact.package_id);
        let units =
            Vec::from_iter(artifact.filenames.iter().filter_map(|it| unit_in(it.as_ref(), folder)));
        used.was_compiled |= !artifact.fresh && !units.is_empty();
        used.units.extend(units);
        used.folders.extend(artifact.manifest_path.parent().map(Into::into));
        used.runs_in_the_build |=
            artifact.target.is_custom_build() || artifact.target.is_proc_macro();
        used.is_local |= is_local(&artifact.package_id);
    }

    fn entry(&mut self, id: &PackageId) -> &mut Crate {
        self.0.entry(package_name(&id.repr).to_owned()).or_default()
    }
}

/// The hash in a name such as `libserde-0123456789abcdef.rlib`.
pub(super) fn unit_of(file_name: &str) -> Option<&str> {
    let (_, hash) = file_name.split('.').next()?.rsplit_once('-')?;
    (hash.len() == 16 && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(hash)
}

fn unit_in(path: &Path, folder: &Path) -> Option<String> {
    let mut names = path.strip_prefix(folder).ok()?.iter();
    names.find_map(|name| unit_of(name.to_str()?)).map(str::to_owned)
}

fn is_local(id: &PackageId) -> bool {
    id.repr.starts_with("path+")
}

/// An id ends in `#NAME@VERSION`, or in `/NAME#VERSION`.
fn package_name(id: &str) -> &str {
    let (url, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    let last_segment = || url.split('?').next().unwrap_or(url).rsplit('/').next().unwrap_or(url);
    fragment.split_once('@').map_or_else(last_segment, |(name, _)| name)
}

/// The compiler's messages pass through here, so that a missing library can be given its package.
fn message_format() -> &'static str {
    if std::io::stderr().is_terminal() {
        "--message-format=json-diagnostic-rendered-ansi"
    } else {
        "--message-format=json"
    }
}
