//! Runs several commands in turn, so that the smoke test needs one container and no shell.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::shared::print;

pub const SUBCOMMAND: &str = "__batch";
/// Of the end of each stream.
const MOST_KEPT: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub program: String,
    pub arguments: Vec<String>,
    /// On top of the container's own.
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Output {
    /// `None` if it was killed, or never started.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// `jobs` is a JSON list, and so is what it prints. That ends before the first job that hangs.
pub(super) fn run(jobs: &str) -> Result<u8> {
    let mut outputs = Vec::new();
    for job in serde_json::from_str::<Vec<Job>>(jobs)? {
        let (timeout, (sender, receiver)) = (job.timeout, mpsc::channel());
        thread::spawn(move || sender.send(output_of(job)));
        let Ok(output) = receiver.recv_timeout(timeout) else { break };
        outputs.push(output);
    }
    print(serde_json::to_string(&outputs)?).map(|()| 0)
}

fn output_of(Job { program, arguments, env, .. }: Job) -> Output {
    let text = |bytes: &[u8]| {
        String::from_utf8_lossy(&bytes[bytes.len().saturating_sub(MOST_KEPT)..]).into_owned()
    };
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
