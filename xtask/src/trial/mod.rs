//! Runs an image in real containers: on simulated GPUs, and on a real one if it fits.

pub mod attempt;
mod builds;
mod command;
mod emulator;
pub mod foreign;
mod gate;
pub mod kit;
mod launcher;
mod modules;
mod runs;
mod scenarios;
mod server;
pub mod simulator;
mod smoke;

use std::path::Path;
use std::time::Duration;

use crate::image::record::Evidence;
use crate::support::finding::Finding;

pub use launcher::{Command, Launcher, Machine, Rig};
pub use smoke::{Outcome, smoke};

#[derive(Clone, Debug, clap::Args)]
pub struct SmokeOptions {
    /// Fail unless each GPU variant's kernel runs on a real GPU
    #[arg(long)]
    pub require_gpu: bool,

    /// Stop a command that has not finished after this long
    #[arg(long, env = "ARCHFIT_SMOKE_TIMEOUT", value_name = "SECONDS", default_value_t = 120)]
    pub smoke_timeout: u64,
}

impl SmokeOptions {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.smoke_timeout)
    }

    pub fn tries_gpu(&self) -> bool {
        self.require_gpu
            || ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists())
    }

    /// An emulated CPU has no use for this machine's GPU.
    pub fn tries_gpu_if(&self, is_emulated: bool) -> bool {
        if is_emulated { self.require_gpu } else { self.tries_gpu() }
    }

    pub fn would_give(&self, evidence: &Evidence, is_emulated: bool) -> bool {
        match evidence {
            Evidence::Launched { .. } => self.tries_gpu_if(is_emulated),
            Evidence::Simulated => !self.tries_gpu_if(is_emulated),
            Evidence::Host | Evidence::Inspected => true,
        }
    }

    /// For evidence that is weaker than a launch on a real GPU.
    fn shortfall(&self, message: String, hint: &str) -> Finding {
        let new = if self.require_gpu { Finding::error } else { Finding::warning };
        new(message, hint)
    }

    fn only_simulated(&self, why: &str) -> Finding {
        self.shortfall(
            format!("the launch was only simulated, because no real GPU ran it: {why}"),
            "a real launch needs a GPU that fits, and the NVIDIA Container Toolkit",
        )
    }
}
