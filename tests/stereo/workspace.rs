//! A temporary folder to run the binary in.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use opencv::core::Vector;
use opencv::imgcodecs::{self, IMREAD_UNCHANGED};
use opencv::prelude::*;
use tempfile::TempDir;

use crate::scene::Scene;

pub const BINARY: &str = env!("CARGO_BIN_EXE_archfit");

pub struct Workspace(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    /// With `left.png` and `right.png`.
    pub fn with(scene: &Scene) -> Self {
        let workspace = Self(TempDir::new().unwrap());
        workspace.save_pair("left.png", "right.png", scene);
        workspace
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: &[u8]) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub fn save_pair(&self, left: &str, right: &str, scene: &Scene) {
        self.write(left, &encode(left, &scene.left));
        self.write(right, &encode(right, &scene.right));
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn load(&self, name: &str) -> Mat {
        imgcodecs::imdecode(&self.read(name).as_slice(), IMREAD_UNCHANGED).unwrap()
    }

    /// Hidden files too, so that a temporary file which was left behind shows.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().display().to_string()).collect();
        names.sort();
        names
    }

    /// Without a pack, and so on the CPU, whatever this machine has.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"ARCHFIT_") {
                command.env_remove(name);
            }
        }
        command.current_dir(self.0.path()).env("ARCHFIT_PACK", self.path("no-pack"));
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.program(BINARY);
        command.arg("stereo").args(arguments.split_whitespace());
        command
    }

    pub fn stereo(&self, arguments: &str) -> Outcome {
        run(&mut self.command(arguments))
    }
}

impl Outcome {
    #[track_caller]
    pub fn expect(&self, code: i32, in_stderr: &[&str]) -> &Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        for text in in_stderr {
            assert!(self.stderr.contains(text), "no `{text}` in {self:#?}");
        }
        self
    }
}

pub fn run(command: &mut Command) -> Outcome {
    let output = command.output().unwrap();
    Outcome {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

/// In the format that `name` ends in.
pub fn encode(name: &str, image: &Mat) -> Vec<u8> {
    let mut bytes = Vector::new();
    assert!(imgcodecs::imencode_def(name, image, &mut bytes).unwrap());
    bytes.to_vec()
}

/// An 8-bit grey TIFF, unless `tags` say otherwise. Unlike OpenCV's, it has its directory first.
pub fn tiff(width: u32, height: u32, tags: &[(u16, u32)], pixels: &[u8]) -> Vec<u8> {
    const PIXELS_AT: u32 = 256;
    let mut all =
        BTreeMap::from([(256, width), (257, height), (258, 8), (262, 1), (273, PIXELS_AT)]);
    all.extend(tags.iter().copied().chain([(279, pixels.len() as u32)]));
    let mut bytes = [b"II\x2a\0\x08\0\0\0".as_slice(), &[all.len() as u8, 0]].concat();
    for (tag, value) in all {
        let short_or_long = if value <= u16::MAX.into() { 3 } else { 4 };
        bytes.extend(tag.to_le_bytes());
        bytes.extend([short_or_long, 0, 1, 0, 0, 0]);
        bytes.extend(value.to_le_bytes());
    }
    bytes.resize(PIXELS_AT as usize, 0);
    [&bytes, pixels].concat()
}
