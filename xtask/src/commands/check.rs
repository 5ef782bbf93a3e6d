use anyhow::Result;

use super::Report;
use crate::project::Project;
use crate::{dependabot, finding, generated, lock, progress};

pub(super) fn run(project: &Project, report: &mut Report) -> Result<()> {
    let mut findings = lock::check(project);
    findings.extend(generated::check(project)?);
    findings.extend(dependabot::check(project)?);
    report.warnings = finding::conclude("the check", findings)?;
    progress::status(
        "Checked",
        format_args!("the config and {} locks", project.config.variants.len()),
    );
    Ok(())
}
