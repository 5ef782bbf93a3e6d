use anyhow::Result;

use super::Report;
use crate::locks;
use crate::release::dependabot;
use crate::report::readme;
use crate::support::{finding, progress};
use crate::workspace::Project;

pub(super) fn run(project: &Project, report: &mut Report) -> Result<()> {
    let mut findings = locks::check(project);
    findings.extend(locks::links::check(project, &project.config.variants));
    findings.extend(readme::check(project)?);
    findings.extend(dependabot::check(project)?);
    report.warnings = finding::conclude("the check", findings)?;
    progress::status(
        "Checked",
        format_args!("the config and {} locks", project.config.variants.len()),
    );
    Ok(())
}
