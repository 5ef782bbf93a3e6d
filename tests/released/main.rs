//! What the manual promises: the library, the flags and exit codes, and the stored files.
//!
//! `data/` holds what earlier releases wrote. Never edit a sample to make a test pass.

mod command_line;
mod files;
mod library;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

fn data() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released/data")
}

/// The binary in `data/`, with no pack and none of this machine's settings.
fn archfit(arguments: &str, variables: &[(&str, &str)]) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_archfit"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("ARCHFIT_PACK", "/no/such/pack");
    command.envs(std::env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
    command.envs(variables.iter().copied()).current_dir(data());
    command.args(arguments.split_whitespace()).output().unwrap()
}
