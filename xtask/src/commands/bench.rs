use std::num::NonZeroUsize;

use anyhow::Result;
use clap::ValueEnum;

use super::print;
use crate::bench::Suite;
use crate::project::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to measure [default: all]
    #[arg(value_name = "SUITE")]
    suites: Vec<Suite>,

    /// How often to time each change
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,

    /// A Docker client that can start BuildKit, for the baseline
    #[arg(long, value_name = "PROGRAM", default_value = "docker")]
    docker: String,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<()> {
    project.ensure_is_archfit("bench")?;
    let suites = if args.suites.is_empty() { Suite::value_variants() } else { &args.suites };
    suites
        .iter()
        .try_for_each(|suite| print(suite.run(project, &args.docker, args.runs.get())? + "\n"))
}
