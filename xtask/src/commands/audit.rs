use anyhow::Result;

use super::checks::{self, Reuse};
use super::{Report, open_built};
use crate::image::contents::Reader;
use crate::report::summary::Summary;
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to audit [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,

    #[command(flatten)]
    only: super::OnlyPlatform,
}

pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let _exclusive = project.paths.exclusive()?;
    let mut images = open_built(project, &args.variants, args.only)?;
    let reader = Reader::default();
    report.warnings = checks::audit_all(project, &mut images, &reader, Reuse::Never)?;
    report.summary = Some(Summary::new(project, &images, &reader)?);
    Ok(())
}
