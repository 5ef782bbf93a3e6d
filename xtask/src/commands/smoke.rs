use anyhow::{Context, Result};

use super::{Report, open_built};
use crate::engine::EngineChoice;
use crate::gates::{self, Reuse, SmokeOptions};
use crate::project::Project;
use crate::summary::Summary;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to test [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,

    #[command(flatten)]
    options: SmokeOptions,

    #[command(flatten)]
    engine: EngineChoice,
}

pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let _exclusive = project.exclusive()?;
    let mut images = open_built(project, &args.variants)?;
    let engine = args.engine.find().context("the smoke test did not run")?;
    report.warnings = gates::smoke(project, &mut images, engine, &args.options, Reuse::Never)?;
    report.summary = Some(Summary::new(project, &images)?);
    Ok(())
}
