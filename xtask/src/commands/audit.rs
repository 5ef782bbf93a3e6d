use anyhow::Result;

use super::checks::{Checks, Reuse};
use super::{Report, open_built};
use crate::image::contents::Reader;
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
    let images = open_built(project, &args.variants, args.only)?;
    let checks = Checks {
        project,
        reader: &Reader::default(),
        reuse: Reuse::Never,
        audits: true,
        smoke: None,
    };
    checks.run(images.into_iter().map(Ok))?.conclude(project, checks.reader, report)
}
