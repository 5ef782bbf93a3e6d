//! How far the checks got with the user's own GPU code. The probe says nothing about that.

use std::collections::BTreeSet;
use std::fmt;

use archfit::gpu::Capability;
use archfit::inspect::Question;
use archfit::pack::{DEFAULT_FOLDER, PROBE_FILE};
use serde::{Deserialize, Serialize};

use super::contents::Contents;
use super::own_code::Listing;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// No GPU code of the user's was found.
    #[default]
    None,
    /// It was only read.
    Inspected,
    /// Its modules were accepted on every GPU that the variant claims.
    Loaded,
    /// Its smoke command also ran kernels, on simulated GPUs.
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
            Reach::Executed => write!(f, "executed: {modules} loaded")?,
        }
        if self.kernels_executed > 0 {
            let gpus: Vec<String> = self.executed_on.iter().map(Capability::to_string).collect();
            let (kernels, launches) = (count(self.kernels_executed, "kernel"), self.launches);
            write!(f, "; {kernels} ran on simulated {} (launches: {launches})", gpus.join(", "))?;
        } else if self.reach == Reach::Loaded {
            write!(f, "; no kernel of yours ran")?;
        }
        if !self.kernels_not_run.is_empty() {
            write!(f, "; some kernels were not run")?;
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
