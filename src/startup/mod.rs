//! The one call that a program makes at start-up, and how it reports a refusal to start.

#[cfg(not(target_os = "linux"))]
mod elsewhere;
#[cfg(target_os = "linux")]
pub(crate) mod linux;

use std::fs::OpenOptions;
use std::io::{self, Write};

use crate::decision::{Decision, Refusal};
use crate::options::{self, Options, OptionsError};
#[cfg(not(target_os = "linux"))]
use elsewhere as system;
#[cfg(target_os = "linux")]
use linux as system;

pub(crate) use system::{decide_as, list_gpus};

/// Who asks, and so whether the running binary can be started again as a worker.
#[derive(Clone, Copy)]
pub(crate) enum Caller {
    Gate,
    Program,
}

/// Decides which backend to use, with the options that the `ARCHFIT_*` variables set.
///
/// Call it once, and pass the result down. See [`decide_with`] for how it probes.
pub fn decide() -> Result<Decision, OptionsError> {
    Ok(decide_with(&Options::from_env()?))
}

/// Decides which backend to use. It never forks or re-runs the calling program.
///
/// Behind `archfit exec` it returns the decision that was made there. Otherwise it asks the
/// `archfit` binary, beside this program or on `PATH`. With no binary it probes on threads, with
/// the same deadline. That is not crash-proof: a driver that crashes takes the program with it,
/// and one that hangs keeps its thread.
///
/// Outside Linux the decision is always the CPU.
pub fn decide_with(options: &Options) -> Decision {
    decide_as(Caller::Program, options)
}

/// For a pod that sets its own `terminationMessagePath`.
const TERMINATION_LOG_VARIABLE: &str = "ARCHFIT_TERMINATION_LOG";
const TERMINATION_LOG: &str = "/dev/termination-log";

impl Refusal {
    /// Writes the line to stderr and, in Kubernetes, to the container's termination log.
    pub fn report(&self) {
        let _ = io::stderr().write_all(format!("{self}\n").as_bytes());
        write_termination_log(&self.to_string());
    }
}

/// `kubectl describe pod` shows this log. The kubelet makes the default file, so elsewhere there is
/// none and nothing is written.
pub(crate) fn write_termination_log(line: &str) {
    let named = options::variable(TERMINATION_LOG_VARIABLE);
    let mut open = OpenOptions::new();
    open.append(true).create(named.is_some());
    if let Ok(mut file) = open.open(named.unwrap_or(TERMINATION_LOG.into())) {
        let _ = file.write_all(format!("{line}\n").as_bytes());
    }
}
