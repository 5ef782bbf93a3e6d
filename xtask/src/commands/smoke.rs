use anyhow::{Context, Result};

use super::checks::{Checks, Reuse};
use super::{Report, open_built};
use crate::engine::EngineChoice;
use crate::image::contents::Reader;
use crate::release::stale;
use crate::support::finding::{self, Finding};
use crate::support::tool;
use crate::trial::SmokeOptions;
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to test [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,

    #[command(flatten)]
    only: super::OnlyPlatform,

    #[command(flatten)]
    options: SmokeOptions,

    #[command(flatten)]
    engine: EngineChoice,
}

pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let _exclusive = project.paths.exclusive()?;
    let images = open_built(project, &args.variants, args.only)?;
    let engine = args.engine.find().context("the smoke test did not run")?;
    let stale = stale::check(project, images.iter().map(|(variant, _)| *variant), &[])?;
    let hint = format!("this tests the image as it is; `{} images` builds it again", tool::name());
    let warnings = stale.into_iter().map(|finding| Finding::warning(finding.message, &hint));
    report.warnings = finding::conclude("the smoke test", warnings.collect())?;
    let (reader, smoke) = (&Reader::remembering()?, Some((engine, &args.options)));
    let checks = Checks { project, reader, reuse: Reuse::Never, audits: false, smoke };
    checks.run(images.into_iter().map(Ok))?.conclude(project, checks.reader, report)
}
