//! What a check reports. A stage collects all its findings before any of them fails the run.

use std::fmt;

use anyhow::{Result, bail};
use archfit::cpu::Platform;
use archfit::text::printable;
use serde::{Deserialize, Serialize};

use crate::support::hint;
use crate::support::progress::{self, printable_lines};
use crate::support::url::without_secrets;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub severity: Severity,
    pub variant: Option<String>,
    /// Absent for amd64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// The file in the image that it is about, which a waiver can name.
    pub file: Option<String>,
    pub message: String,
    pub hint: String,
}

/// A stage failed. It carries the findings so that `--json` can print them.
#[derive(Debug)]
pub struct Failed {
    pub stage: &'static str,
    pub findings: Vec<Finding>,
}

impl Finding {
    pub fn error(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            variant: None,
            platform: None,
            file: None,
            message: without_secrets(&message.into()).into_owned(),
            hint: without_secrets(&hint.into()).into_owned(),
        }
    }

    /// With the hint of the error's deepest cause, or else with `fallback`.
    pub fn of_error(error: &anyhow::Error, fallback: &str) -> Self {
        Self::error(hint::message_of(error), hint::hints_of(error).last().unwrap_or(fallback))
    }

    pub fn warning(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message, hint) }
    }

    pub fn in_variant(self, variant: &str) -> Self {
        Self { variant: Some(variant.to_owned()), ..self }
    }

    pub fn about(self, file: &str) -> Self {
        Self { file: Some(file.to_owned()), ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Prints the findings, and fails if any is an error. Otherwise returns the warnings.
pub fn conclude(stage: &'static str, findings: Vec<Finding>) -> Result<Vec<Finding>> {
    for finding in &findings {
        progress::line(finding);
    }
    if findings.iter().any(Finding::is_error) {
        bail!(Failed { stage, findings });
    }
    Ok(findings)
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is_error() { "error: " } else { "warning: " })?;
        match (&self.variant, self.platform) {
            (Some(variant), Some(platform)) => write!(f, "{variant} ({platform}): ")?,
            (Some(variant), None) => write!(f, "{variant}: ")?,
            (None, _) => {}
        }
        // A line break in a file's name or a waiver's reason must not pass for a line of ours.
        let escape = if self.file.is_some() { printable } else { printable_lines };
        write!(f, "{}\n  hint: {}", escape(&self.message), escape(self.hint.trim_end()))
    }
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors = self.findings.iter().filter(|finding| finding.is_error()).count();
        write!(
            f,
            "{} failed with {errors} finding{}",
            self.stage,
            if errors == 1 { "" } else { "s" }
        )
    }
}

impl std::error::Error for Failed {}
