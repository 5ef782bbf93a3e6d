//! How far the checks got with the user's own GPU code. The probe says nothing about that.

use std::collections::BTreeSet;
use std::fmt;

use archfit::gpu::{Branch, Capability};
use archfit::inspect::Question;
use archfit::pack::{DEFAULT_FOLDER, PROBE_FILE};
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::own_code::Listing;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// No GPU code of the user's was found.
    #[default]
    None,
    /// It was only read.
    Inspected,
    /// Its modules were accepted on every GPU that the variant claims.
    Loaded,
    /// Its command ran to its end on simulated GPUs, and each kernel that it launched has code for
    /// them. Some were machine code and were skipped, so its results mean nothing.
    Checked,
    /// Its command ran to its end on simulated GPUs, and every launch was computed.
    Executed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    #[serde(rename = "program")]
    pub reach: Reach,
    pub modules_loaded: usize,
    /// Distinct kernels that ran to their end.
    pub kernels_executed: usize,
    pub launches: u64,
    pub executed_on: Vec<Capability>,
    /// Launched, but the simulator had only their machine code or did not know an instruction.
    pub kernels_not_run: BTreeSet<String>,
    /// The libraries that the simulator stood in for.
    pub stand_ins: BTreeSet<String>,
}

/// What came of the user's command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub result: RunResult,
    pub reason: Option<String>,
    pub gpus: Vec<RunRow>,
}

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunResult {
    Passed,
    Inconclusive,
    Failed,
}

/// The command on one machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunRow {
    /// The machine, in words.
    pub on: String,
    /// This and `driver` are absent unless they are simulated.
    pub capability: Option<Capability>,
    pub driver: Option<Branch>,
    pub result: RunResult,
    pub reason: Option<String>,
    pub program: Option<Reach>,
    pub launches: u64,
    pub kernels_skipped: usize,
}

pub fn has_gpu_code(contents: &Contents) -> bool {
    let probe = format!("{DEFAULT_FOLDER}/{PROBE_FILE}");
    let inspection = contents.inspection(&Listing::default(), |path| path != probe);
    !inspection.report(&Question::default()).files.is_empty()
}

impl Program {
    /// What reading the image shows.
    pub fn inspect(contents: &Contents) -> Self {
        let reach = if has_gpu_code(contents) { Reach::Inspected } else { Reach::None };
        Self { reach, ..Self::default() }
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |number: usize, noun: &str| {
            format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
        };
        let modules = count(self.modules_loaded, "module");
        match self.reach {
            Reach::None => write!(f, "none: no GPU code of yours was found")?,
            Reach::Inspected => {
                write!(f, "inspected: its GPU code was read, and is not known to load")?
            }
            Reach::Loaded => write!(f, "loaded: {modules} accepted on every claimed GPU")?,
            Reach::Checked => {
                write!(f, "checked: each kernel that it launched has code for the GPU")?
            }
            Reach::Executed => write!(f, "executed: every launch was computed")?,
        }
        if self.kernels_executed > 0 {
            let gpus: Vec<String> = self.executed_on.iter().map(Capability::to_string).collect();
            let (kernels, launches) = (count(self.kernels_executed, "kernel"), self.launches);
            write!(f, "; {kernels} ran on simulated {} (launches: {launches})", gpus.join(", "))?;
        } else if self.reach == Reach::Loaded {
            write!(f, "; no kernel of yours ran")?;
        }
        if !self.kernels_not_run.is_empty() {
            write!(f, "; {} not run", count(self.kernels_not_run.len(), "kernel"))?;
        }
        if !self.stand_ins.is_empty() {
            write!(
                f,
                "; stand-ins for {}",
                Vec::from_iter(self.stand_ins.iter().cloned()).join(", ")
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for RunRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "on {}", self.on)?;
        if let (Some(_), Some(driver)) = (self.capability, self.driver) {
            write!(f, " with driver {driver}")?;
        }
        let reason = self.reason.as_deref().unwrap_or_default();
        match (self.result, self.program) {
            (RunResult::Failed, _) => write!(f, ": failed, since {reason}"),
            (RunResult::Inconclusive, _) => write!(f, ": inconclusive, since {reason}"),
            (_, Some(Reach::Executed)) => write!(f, ": executed (launches: {})", self.launches),
            (_, Some(_)) => write!(
                f,
                ": checked, so its results mean nothing (kernels skipped: {})",
                self.kernels_skipped
            ),
            (_, None) => write!(f, ": exited 0"),
        }
    }
}
