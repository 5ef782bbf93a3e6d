//! A decision as text: a short report for `doctor`, one line for logs, and a refusal to start.

use std::fmt;

use super::{Backend, Condition, Decision, Gpu};
use crate::gpu::Fit;
use crate::text::printable;

/// Why a program must not start. `Display` gives the line to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}")]
pub struct Refusal {
    line: String,
    exit_code: u8,
}

impl Refusal {
    /// The code with which `archfit exec` would exit: 3, 4 or 5.
    pub fn exit_code(&self) -> u8 {
        self.exit_code
    }
}

impl Decision {
    /// The backend, the reason and, with a warning or a better tag, the fix.
    pub fn log_line(&self) -> String {
        let level = if self.warn { "warning: " } else { "" };
        let mut line = format!("archfit: {level}backend {}: {}", self.backend, self.reason);
        if let Some(arch) = self.build {
            line += &format!("; build sm_{arch}");
        }
        if let Some(fix) = &self.fix
            && (self.warn || self.switch_to.is_some())
        {
            line += &format!("; fix: {fix}");
        }
        for note in &self.notes {
            line += &format!("; note: {note}");
        }
        printable(&line)
    }

    /// `Some` if the work must not start: a GPU is required and none can be used, or the image
    /// needs a newer CPU.
    pub fn refusal(&self) -> Option<Refusal> {
        let cause = if self.condition == Some(Condition::CpuTooOld) && !self.forced {
            self.reason.clone()
        } else if self.gpu_required && self.backend == Backend::Cpu {
            format!("--require-gpu refuses backend cpu: {}", self.cause())
        } else {
            return None;
        };
        let fix = self.fix.as_ref().map(|fix| format!("; fix: {fix}")).unwrap_or_default();
        let line = printable(&format!("archfit: error: {cause}{fix}"));
        Some(Refusal { line, exit_code: self.exit_code(true) })
    }

    fn describe(&self, gpu: &Gpu) -> String {
        let mut text = gpu.name.clone();
        if let Some(capability) = gpu.capability {
            text += &format!(" (compute capability {capability})");
        }
        if let Some(driver) = &self.driver {
            text += &format!(", driver {driver}");
        }
        if self.gpus.len() > 1 {
            text += match gpu.fits {
                _ if self.device.as_ref() == Some(gpu) => ": in use",
                _ if gpu.left_out => ": left out",
                Fit::Yes => ": fits",
                Fit::No => ": does not fit",
                Fit::Unknown => ": may fit",
            };
        }
        text
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", if self.warn { "warning" } else { "ok" }, printable(&self.reason))?;
        let mut row = |label: &str, text: &str| write!(f, "\n  {label:<8}{}", printable(text));
        for gpu in &self.gpus {
            row("GPU", &self.describe(gpu))?;
        }
        if let Some(image) = &self.image {
            row("image", image)?;
        }
        if let Some(arch) = self.build {
            row("build", &format!("sm_{arch}"))?;
        }
        for note in &self.notes {
            row("note", note)?;
        }
        let pull = self.switch_to.as_ref().map(|switch| switch.pull_command());
        match &self.fix {
            Some(fix) if Some(fix) == pull.as_ref() => row("switch", fix),
            Some(fix) => row("fix", fix),
            None => Ok(()),
        }
    }
}
