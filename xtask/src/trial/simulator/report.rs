//! What the simulated driver did in one container. docs/simulator.md describes the lines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, Permissions};
use std::io::BufReader;
use std::os::unix::fs::PermissionsExt;

use anyhow::{Context, Result};
use serde::Deserialize;
use tempfile::NamedTempFile;

use crate::engine::Container;
use crate::support::{cache, files};

const MOUNT: &str = "/run/archfit-simulator/report.jsonl";
const PROBE_KERNEL: &str = "archfit_probe";

/// A file that every process in one container appends to.
pub struct ReportFile(NamedTempFile);

#[derive(Debug, Default)]
pub struct Report {
    /// How many modules were accepted.
    pub loaded: usize,
    pub refused: Vec<Refusal>,
    /// How often each kernel ran to its end. The gate's probe is left out.
    pub executed: BTreeMap<String, u64>,
    /// Kernels that were launched, of which there is only machine code.
    pub not_run: BTreeSet<String>,
    pub failed: Vec<FailedLaunch>,
    pub unserved: BTreeSet<String>,
    pub stand_ins: BTreeSet<String>,
    pub uses_runtime_api: bool,
}

#[derive(Debug, Deserialize)]
pub struct Refusal {
    /// Its capability.
    pub gpu: String,
    pub error: u32,
}

#[derive(Debug, Deserialize)]
pub struct FailedLaunch {
    pub kernel: String,
    pub error: u32,
    pub reason: String,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
enum Event {
    Loaded,
    Refused(Refusal),
    Executed { kernel: String },
    NotRun { kernel: String },
    Failed(FailedLaunch),
    Unserved { call: String },
    StandIn { library: String },
    RuntimeApi,
    Redirect,
}

impl ReportFile {
    pub fn attach(container: &mut Container) -> Result<Self> {
        let file = files::temporary_in(&cache::spool()?)?;
        // The container's user is not ours.
        file.as_file().set_permissions(Permissions::from_mode(0o622))?;
        container.writable_mounts.push((file.path().to_owned(), MOUNT.to_owned()));
        container.env.push(("ARCHFIT_SIM_REPORT".to_owned(), MOUNT.to_owned()));
        Ok(Self(file))
    }

    pub fn read(&self) -> Result<Report> {
        let mut report = Report::default();
        let lines = BufReader::new(File::open(self.0.path())?);
        for event in serde_json::Deserializer::from_reader(lines).into_iter() {
            report.add(event.context("the simulated driver's report is damaged")?);
        }
        Ok(report)
    }
}

impl Report {
    fn add(&mut self, event: Event) {
        match event {
            Event::Loaded => self.loaded += 1,
            Event::Refused(refusal) => self.refused.push(refusal),
            Event::Executed { kernel } if kernel == PROBE_KERNEL => {}
            Event::Executed { kernel } => *self.executed.entry(kernel).or_default() += 1,
            Event::NotRun { kernel } => _ = self.not_run.insert(kernel),
            Event::Failed(launch) => self.failed.push(launch),
            Event::Unserved { call } => _ = self.unserved.insert(call),
            Event::StandIn { library } => _ = self.stand_ins.insert(library),
            Event::Redirect => {}
            Event::RuntimeApi => self.uses_runtime_api = true,
        }
    }
}
