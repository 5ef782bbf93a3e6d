//! Runs several commands in turn, so that the smoke test needs one container and no shell.

use std::process::{Command, Stdio};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::shared::print;

pub const SUBCOMMAND: &str = "__batch";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: String,
    pub arguments: Vec<String>,
    /// On top of the container's own.
    pub env: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Output {
    /// `None` if it was killed, or never started.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// `jobs` is a JSON list, and so is what it prints.
pub(super) fn run(jobs: &str) -> Result<u8> {
    let jobs: Vec<Job> = serde_json::from_str(jobs)?;
    print(serde_json::to_string(&Vec::from_iter(jobs.into_iter().map(output_of)))?).map(|()| 0)
}

fn output_of(Job { program, arguments, env }: Job) -> Output {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match Command::new(&program).args(arguments).envs(env).stdin(Stdio::null()).output() {
        Ok(done) => Output {
            code: done.status.code(),
            stdout: text(&done.stdout),
            stderr: text(&done.stderr),
        },
        Err(error) => {
            Output { code: None, stdout: String::new(), stderr: format!("{program}: {error}") }
        }
    }
}
