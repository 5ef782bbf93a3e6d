use std::num::NonZeroUsize;

use anyhow::Result;

use super::print;
use crate::bench;
use crate::project::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// How often to time each change
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,

    /// A Docker client that can start BuildKit, for the baseline
    #[arg(long, value_name = "PROGRAM", default_value = "docker")]
    docker: String,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<()> {
    project.ensure_is_archfit("bench")?;
    print(bench::run(project, &args.docker, args.runs.get())?)
}
