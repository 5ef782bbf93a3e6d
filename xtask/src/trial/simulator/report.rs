//! What the simulated driver did in one run. docs/simulator.md describes the lines.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read};

use anyhow::{Context, Result};
use serde::Deserialize;

pub const VARIABLE: &str = "ARCHFIT_SIM_REPORT";
const PROBE_KERNEL: &str = "archfit_probe";

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Whether the library that puts the stand-ins in was loaded.
    pub has_redirect: bool,
    /// The error with which the GPU first refused code that was needed.
    pub refusal: Option<u32>,
    /// How often each kernel ran to its end. The gate's probe is left out.
    pub executed: BTreeMap<String, u64>,
    /// Kernels that were checked and skipped, because there is only their machine code.
    pub skipped: BTreeSet<String>,
    /// Whether a stand-in computed something, such as a matrix product.
    pub has_computed: bool,
    pub failed: Vec<FailedLaunch>,
    pub unserved: BTreeSet<String>,
    pub stand_ins: BTreeSet<String>,
    /// The first file that asked for the driver's private tables, as a static runtime does.
    pub private_caller: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct FailedLaunch {
    pub kernel: String,
    pub error: u32,
    pub reason: String,
    /// Its input may then have been garbage.
    #[serde(skip)]
    pub follows_skip: bool,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Event {
    Redirect,
    Loaded,
    Refused { error: u32 },
    Executed { kernel: String, count: Option<u64> },
    NotRun { kernel: String },
    Computed,
    Failed(FailedLaunch),
    Unserved { call: String },
    StandIn { library: String },
    RuntimeApi { file: Option<String> },
}

impl Report {
    pub fn read(lines: impl Read) -> Result<Self> {
        let mut report = Self::default();
        for event in serde_json::Deserializer::from_reader(BufReader::new(lines)).into_iter() {
            match event {
                // A program that is still running may be in the middle of a line.
                Err(error) if error.is_eof() => break,
                event => report.add(event.context("the simulated driver's report is damaged")?),
            }
        }
        Ok(report)
    }

    fn add(&mut self, event: Event) {
        match event {
            Event::Redirect => self.has_redirect = true,
            Event::Loaded => {}
            Event::Refused { error } => _ = self.refusal.get_or_insert(error),
            Event::Executed { kernel, .. } if kernel == PROBE_KERNEL => {}
            Event::Executed { kernel, count } => {
                *self.executed.entry(kernel).or_default() += count.unwrap_or(1);
            }
            Event::NotRun { kernel } if kernel == PROBE_KERNEL => {}
            Event::NotRun { kernel } => _ = self.skipped.insert(kernel),
            Event::Computed => self.has_computed = true,
            Event::Failed(launch) => {
                self.failed.push(FailedLaunch { follows_skip: !self.skipped.is_empty(), ..launch });
            }
            Event::Unserved { call } => _ = self.unserved.insert(call),
            Event::StandIn { library } => _ = self.stand_ins.insert(library),
            Event::RuntimeApi { file } => {
                self.private_caller.get_or_insert(file.unwrap_or("the program".to_owned()));
            }
        }
    }

    pub fn has_used_gpu(&self) -> bool {
        !self.executed.is_empty() || !self.skipped.is_empty() || self.has_computed
    }
}
