//! Asks the gate in a container for its decision.

use anyhow::{Context, Result, ensure};
use archfit::{Decision, State};

use super::attempt::{Attempt, last_words};
use super::launcher::{Launcher, Machine, Step};
use crate::engine::Output;

/// The gate's settings with which an image's own environment could change a check's answer.
pub(super) const SETTINGS: [&str; 3] =
    ["ARCHFIT_FORCE", "ARCHFIT_REQUIRE_GPU", "ARCHFIT_MIN_FREE_MIB"];

pub(super) struct Answer {
    pub decision: Decision,
    pub output: Output,
}

pub(super) fn cleared_settings() -> Vec<(String, String)> {
    SETTINGS.map(|name| (name.to_owned(), String::new())).into()
}

impl Launcher<'_> {
    /// `command` is `doctor` or `smoke`.
    pub(super) fn question(&self, machine: &Machine, command: &str, arguments: &[String]) -> Step {
        // An entrypoint of the user's passes only `doctor` on to the gate.
        let mut words = match &self.run.entrypoint {
            Some(own) if command == "doctor" && !own.is_empty() => own.clone(),
            _ => vec![self.gate()],
        };
        words.extend([command, "--json"].map(str::to_owned));
        words.extend_from_slice(arguments);

        let mut env = cleared_settings();
        // In place of a choice of GPUs that the image may make.
        if let Machine::Simulated(host) = machine {
            let all = Vec::from_iter((0..host.gpus.len()).map(|index| index.to_string()));
            env.push(("CUDA_VISIBLE_DEVICES".to_owned(), all.join(",")));
        }
        Step { machine: machine.clone(), words, env }
    }

    /// `archfit smoke`, in a container of its own.
    pub(super) fn launch_probe(&self, machine: &Machine, arguments: &[String]) -> Result<Answer> {
        Answer::of(self.attempt_all(&[self.question(machine, "smoke", arguments)])?.remove(0))
    }
}

impl Answer {
    pub fn of(Attempt { output, timeout, .. }: Attempt) -> Result<Self> {
        let output = output.with_context(|| format!("it had not finished after {timeout:?}"))?;
        let decision = serde_json::from_str(&output.stdout).ok();
        let decision = decision
            .with_context(|| format!("the container gave no decision ({})", last_words(&output)))?;
        Ok(Self { decision, output })
    }

    /// The real GPU that ran the probe, if one did.
    pub fn real_gpu(&self) -> Option<&archfit::Gpu> {
        let Decision { state: State::Ready, simulated: false, device, .. } = &self.decision else {
            return None;
        };
        device.as_ref()
    }

    pub fn ensure_every_gpu_ran(&self) -> Result<()> {
        let idle = self.decision.gpus.iter().filter(|gpu| gpu.kernel_arch.is_none());
        let idle = Vec::from_iter(idle.map(|gpu| &*gpu.name));
        ensure!(idle.is_empty(), "the kernel did not run on {}", idle.join(", "));
        Ok(())
    }
}
