use anyhow::Result;

use super::{Report, open_built};
use crate::contents::Reader;
use crate::gates::{self, Reuse};
use crate::project::Project;
use crate::summary::Summary;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to audit [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,
}

pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let _exclusive = project.exclusive()?;
    let mut images = open_built(project, &args.variants)?;
    report.warnings = gates::audit(project, &mut images, &Reader::default(), Reuse::Never)?;
    report.summary = Some(Summary::new(project, &images)?);
    Ok(())
}
