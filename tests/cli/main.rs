//! The real binary, in a fresh process.

#[cfg(feature = "cuda")]
mod gate;
#[cfg(feature = "cuda")]
mod hosts;
mod library;
#[cfg(feature = "cuda")]
mod loading;
mod plain;
mod platforms;
#[cfg(feature = "cuda")]
mod simulated;
mod stand_in;
#[path = "../support/mod.rs"]
mod support;

use std::fmt;
use std::process::Command;

use serde_json::Value;

const ARCHFIT: &str = env!("CARGO_BIN_EXE_archfit");

/// With an environment that holds no setting of the machine's, and no pack.
fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", "/usr/bin:/bin").env("ARCHFIT_PACK", "/no/such/pack");
    command
}

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        code: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// The whole outcome, for a snapshot.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}

impl Run {
    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
