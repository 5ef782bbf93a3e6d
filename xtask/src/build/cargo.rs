//! Runs one `cargo build`, and reads from its messages what it made.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use archfit::binary::gpu_libraries::CudaLibrary;
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{CompilerMessage, Message};
use xshell::Cmd;

use crate::config;
use crate::image::record::first_few;
use crate::support::hint::hinted;
use crate::support::progress;
use crate::workspace::graph::Graph;

/// How GNU ld, lld and rustc itself say that a library is missing. Its name follows.
const MISSING_LIBRARY: [&str; 3] =
    ["cannot find -l", "unable to find library -l", "could not find native static library `"];

#[derive(Clone, Default)]
pub(super) struct Artifacts {
    pub binaries: BTreeMap<String, PathBuf>,
    /// The manifest of each crate, by its name and version.
    pub crates: BTreeMap<(String, String), PathBuf>,
    /// Where build scripts told the linker to look.
    pub library_folders: BTreeSet<PathBuf>,
    /// Each build script's `OUT_DIR`, with its crate's name.
    pub out_dirs: BTreeSet<(String, PathBuf)>,
    /// Where nvcc's script has left the PTX of what they compiled.
    pub kept_ptx: Option<PathBuf>,
    /// The crates whose build script did not succeed, unless the compiler stopped the build.
    pub unfinished: BTreeSet<String>,
}

impl Artifacts {
    /// Runs `cargo`, which is a `cargo build`, and takes in what it reports even if it then fails.
    /// Cargo gets `lock` as its stdin, and so holds it even if this process is killed.
    pub fn build(&mut self, cargo: Cmd, lock: &File, label: &str) -> Result<()> {
        let format = match std::io::stderr().is_terminal() {
            true => "--message-format=json-diagnostic-rendered-ansi",
            false => "--message-format=json",
        };
        let mut cargo = Command::from(cargo.arg(format));
        cargo.stdin(lock.try_clone()?).stdout(Stdio::piped());
        let mut child = cargo.spawn().context("cannot run cargo")?;
        let stdout = child.stdout.take().context("cargo has no stdout")?;
        // Cargo says nothing while a build script runs, except on a terminal.
        let heartbeat = progress::heartbeat(format!("building {label}"));
        let (mut hint, mut is_rustcs_error) = (None, false);
        for message in Message::parse_stream(BufReader::new(stdout)) {
            match message? {
                Message::CompilerArtifact(artifact) => {
                    let package = name_and_version(&artifact.package_id.repr);
                    if artifact.target.is_custom_build() {
                        self.unfinished.insert(package.0.clone());
                    }
                    self.crates.insert(package, artifact.manifest_path.into());
                    if let Some(binary) = artifact.executable {
                        self.binaries.insert(artifact.target.name, binary.into());
                    }
                }
                Message::CompilerMessage(CompilerMessage { message, .. }) => {
                    is_rustcs_error |= message.level == DiagnosticLevel::Error;
                    let text = message.rendered.unwrap_or(message.message);
                    hint = hint.or(missing_library_hint(&text));
                    progress::coloured_line(text.trim_end());
                }
                Message::BuildScriptExecuted(script) => {
                    let (name, _) = name_and_version(&script.package_id.repr);
                    self.unfinished.remove(&name);
                    self.out_dirs.insert((name, script.out_dir.into()));
                    for path in script.linked_paths.iter().map(|path| path.as_str()) {
                        let folder = path.strip_prefix("native=").unwrap_or(path);
                        self.library_folders.insert(folder.into());
                    }
                }
                _ => {}
            }
            let names = first_few(self.unfinished.iter().map(String::as_str).collect());
            heartbeat
                .say(names.map(|it| format!("build scripts to finish: {it}")).unwrap_or_default());
        }
        if !child.wait()?.success() {
            self.unfinished.retain(|_| !is_rustcs_error);
            let message = "Cargo failed; its messages are above";
            return Err(hint.map_or(anyhow!(message), |hint| hinted(message, hint).into()));
        }
        ensure!(
            !self.binaries.is_empty(),
            hinted("Cargo built no binary", "check `cargo.package` and `cargo.bins`")
        );
        Ok(())
    }

    /// Drops the crates that only help the build.
    pub fn keep_linked(&mut self, linked: &Graph) {
        let linked = BTreeSet::from_iter(linked.crates());
        self.crates.retain(|(name, version), _| linked.contains(&(name, &format!("v{version}"))));
    }
}

/// The arguments that keep all that Cargo writes in `folder`, whatever `build.build-dir` says.
pub(super) fn writing_to(folder: &Path) -> [String; 2] {
    let quoted = toml::Value::from(folder.display().to_string());
    [format!("--target-dir={}", folder.display()), format!("--config=build.build-dir={quoted}")]
}

/// A package id ends in `#NAME@VERSION`, or in `/NAME#VERSION`.
fn name_and_version(id: &str) -> (String, String) {
    let (url, fragment) = id.rsplit_once('#').unwrap_or((id, ""));
    let last_segment = url.split('?').next().unwrap_or(url).rsplit('/').next().unwrap_or(url);
    let (name, version) = fragment.split_once('@').unwrap_or((last_segment, fragment));
    (name.to_owned(), version.to_owned())
}

/// The packages to add, if the compiler's `messages` name a CUDA library that is missing.
fn missing_library_hint(messages: &str) -> Option<String> {
    let mut packages = BTreeSet::new();
    for rest in MISSING_LIBRARY.iter().flat_map(|complaint| messages.split(complaint).skip(1)) {
        let name = rest.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c)).next()?;
        let plain = name.trim_end_matches("_static");
        packages.extend(
            CudaLibrary::named(plain).map(|library| library.package_to_link(plain != name)),
        );
    }
    (!packages.is_empty()).then(|| config::how_to_add(&Vec::from_iter(packages)))
}

#[cfg(test)]
mod tests {
    use super::missing_library_hint;

    #[test]
    fn each_linkers_complaint_names_the_package() {
        let messages = "ld: cannot find -lcuda: No such file\nlld: unable to find library -lcublasLt\n\
                        could not find native static library `curand_static`, perhaps";
        assert!(
            missing_library_hint(messages)
                .unwrap()
                .starts_with("add cuda-driver-dev, libcublas-dev, libcurand-static to")
        );
        assert_eq!(missing_library_hint("\"-lcuda\" \"-lpng\"\nld: cannot find -lpng"), None);
    }
}
