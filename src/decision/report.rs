//! A decision as text: a short report for `doctor`, and one line for logs.

use std::fmt;

use super::{Decision, Gpu};
use crate::gpu::Fit;
use crate::text::printable;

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

    /// The line to log instead of starting, when a GPU is required and none can be used.
    pub fn refusal_line(&self) -> String {
        let fix = self.fix.as_ref().map(|fix| format!("; fix: {fix}")).unwrap_or_default();
        let cause = self.cause();
        printable(&format!("archfit: error: --require-gpu refuses backend cpu: {cause}{fix}"))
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
