//! Runs a command with a deadline, and keeps what it printed. xshell has no timeouts.

use std::io::Read;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use archfit::cli::batch::Output;
use wait_timeout::ChildExt;

const MOST_KEPT: usize = 16 << 20;
/// A process that the command left behind can hold its output open for good.
const LAST_OUTPUT: Duration = Duration::from_secs(5);

/// A command that has started. Its output is drained as it comes, so it never blocks on it.
pub(super) struct Running {
    pub child: Child,
    stdout: Receiver<Vec<u8>>,
    stderr: Receiver<Vec<u8>>,
}

pub(super) fn start(mut command: Command, stdin: Stdio) -> Result<Running> {
    let program = command.get_program().display().to_string();
    command.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| anyhow!("{program}: {error}"))?;
    let stdout = drain(child.stdout.take().expect("it is piped"));
    let stderr = drain(child.stderr.take().expect("it is piped"));
    Ok(Running { child, stdout, stderr })
}

impl Running {
    pub fn finish(self, timeout: Duration) -> Result<Output> {
        let output = self.finish_within(timeout)?;
        output.with_context(|| format!("it had not finished after {timeout:?}, and was stopped"))
    }

    /// `None` if it had to be stopped.
    pub fn finish_within(mut self, timeout: Duration) -> Result<Option<Output>> {
        let Some(status) = self.child.wait_timeout(timeout)? else {
            self.child.kill()?;
            self.child.wait()?;
            return Ok(None);
        };
        Ok(Some(Output {
            code: status.code(),
            stdout: text(&self.stdout),
            stderr: text(&self.stderr),
        }))
    }
}

fn drain(mut pipe: impl Read + Send + 'static) -> Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        let (mut buffer, mut total) = ([0; 1 << 13], 0);
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            if total < MOST_KEPT {
                let _ = sender.send(buffer[..count].to_vec());
            }
            total += count;
        }
    });
    receiver
}

fn text(pieces: &Receiver<Vec<u8>>) -> String {
    let mut bytes = Vec::new();
    while let Ok(piece) = pieces.recv_timeout(LAST_OUTPUT) {
        bytes.extend(piece);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
