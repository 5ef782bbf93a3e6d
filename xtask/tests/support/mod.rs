//! Scratch workspaces, and `cargo-archfit` run in them as a user would.
#![allow(dead_code)] // Each test crate uses a part.

mod channel;
pub mod compiled;
pub mod foreign;
pub mod transcript;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const TOOL: &str = env!("CARGO_BIN_EXE_cargo-archfit");

pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A path under the prefix that `cargo xtask ci` installs the test tools in.
pub fn test_tool(path: &str) -> PathBuf {
    let tools = std::env::var_os("ARCHFIT_TEST_TOOLS").expect("run this through `cargo xtask ci`");
    Path::new(&tools).join(path)
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn fails_with(self, texts: &[&str]) -> Self {
        assert_eq!(self.code, 1, "{}\n{}", self.stdout, self.stderr);
        self.logs(texts)
    }

    #[track_caller]
    pub fn logs(self, texts: &[&str]) -> Self {
        for text in texts {
            assert!(self.stderr.contains(text), "`{text}` is not in:\n{}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

pub fn docker(arguments: &[&str]) -> Run {
    Run::of(Command::new("docker").args(arguments))
}

/// `cargo-archfit`, to be run in `folder`.
pub fn tool_in(folder: &Path) -> Command {
    command_in(folder, TOOL)
}

fn command_in(folder: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).env_remove("CARGO_TARGET_DIR").env_remove("CARGO_PKG_NAME");
    command
}

pub struct Workspace {
    folder: TempDir,
    /// Unique, so that tests do not take each other's tags in the engine.
    pub repository: String,
}

impl Workspace {
    pub fn empty() -> Self {
        let folder = tempfile::Builder::new().prefix("archfit test ").tempdir().unwrap();
        Self { folder, repository: format!("archfit-test-{:08x}", fastrand::u32(..)) }
    }

    /// This repository's variants and locks, with only the gate in the images. `extra` is added to
    /// the config's top level. It shares the repository's toolchain, so nothing is downloaded.
    pub fn gate_only(extra: &str) -> Self {
        let workspace = Self::empty();
        let own = fs::read_to_string(repository_root().join("docker/images.yaml")).unwrap();
        let packages = &own[own.find("\npackages:").unwrap()..own.find("\ncargo:").unwrap()];
        let config = format!(
            "schema: 1\nrepository: {}\nversion: \"1.0.0\"{packages}may-differ: [\"cuda-*\"]\n{extra}\n\
             variants:\n  \
               cuda:\n    toolkit: \"13.0\"\n    archs: [75, 86, 120+PTX]\n  \
               cuda-legacy:\n    toolkit: \"12.6\"\n    archs: [60, 86]\n  \
               cpu:\n    suffix: \"\"\n",
            workspace.repository
        );
        workspace.write("docker/images.yaml", config);
        for variant in ["cuda", "cuda-legacy", "cpu"] {
            let path = format!("docker/locks/{variant}.lock");
            workspace.write(&path, fs::read(repository_root().join(&path)).unwrap());
        }
        workspace
    }

    /// A copy of one of this repository's examples, without what was built of it.
    pub fn example(name: &str) -> Self {
        let (workspace, from) = (Self::empty(), repository_root().join("examples").join(name));
        let entries = fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path());
        let sources = entries.filter(|path| !path.ends_with("target"));
        Run::of(Command::new("cp").arg("-R").args(sources).arg(workspace.path(""))).succeeds();
        workspace
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Replaces the first `from`, which must be there.
    #[track_caller]
    pub fn edit(&self, relative: &str, from: &str, to: &str) {
        let text = self.read(relative);
        assert!(text.contains(from), "`{from}` is not in {relative}");
        self.write(relative, text.replacen(from, to, 1));
    }

    /// An empty crate in `crates/NAME`. `rest` follows its manifest's `[package]`.
    pub fn write_crate(&self, name: &str, version: &str, rest: &str) {
        let head = format!("[package]\nname = '{name}'\nversion = '{version}'\nedition = '2024'");
        self.write(&format!("crates/{name}/Cargo.toml"), format!("{head}\n{rest}"));
        self.write(&format!("crates/{name}/src/lib.rs"), "");
    }

    /// The package `app`, which does nothing. `rest` follows its `[dependencies]` line.
    pub fn write_app(&self, rest: &str) {
        let head = "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2024'";
        self.write(
            "Cargo.toml",
            format!("{head}\n[workspace]\nexclude = ['crates']\n[dependencies]\n{rest}"),
        );
        self.write("src/main.rs", "fn main() {}");
    }

    pub fn lock_crates(&self) {
        Run::of(
            Command::new("cargo")
                .args(["generate-lockfile", "--offline"])
                .current_dir(self.path("")),
        )
        .succeeds();
    }

    pub fn tool(&self) -> Command {
        tool_in(self.folder.path())
    }

    /// As the last argument of `wrapper`, which starts it.
    pub fn tool_through(&self, wrapper: &[&str]) -> Command {
        let mut command = command_in(self.folder.path(), wrapper[0]);
        command.args(&wrapper[1..]).arg(TOOL);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.tool().args(arguments))
    }

    /// As on a machine that has no container engine.
    pub fn run_without_engine(&self, arguments: &[&str]) -> Run {
        Run::of(self.tool().args(arguments).env("ARCHFIT_ENGINE", "no-such-engine"))
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        if !self.path("target/images").exists() {
            return;
        }
        let list = ["images", "--format={{.Repository}}:{{.Tag}}"];
        let Ok(output) = Command::new("docker").args(list).output() else { return };
        let tags = String::from_utf8_lossy(&output.stdout);
        for tag in tags.lines().filter(|tag| tag.contains(&self.repository)) {
            docker(&["rmi", tag]);
        }
    }
}

/// `text` as editors and shells save it: with a BOM, with CRLF, and as either kind of UTF-16.
pub fn ways_to_save(text: &str) -> [Vec<u8>; 4] {
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    [
        text.replace('\n', "\r\n").into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
    ]
}
