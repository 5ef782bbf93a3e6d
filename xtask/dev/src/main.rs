//! `cargo xtask` in this repository: every command of `cargo archfit`, and our own chores.

mod bench;
mod candle;
mod ci;
mod crates_page;
mod dist;

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use archfit_xtask::internals::{Project, command_line, exit_code};
use clap::{FromArgMatches, Subcommand};

#[derive(Subcommand)]
enum Chore {
    /// Run the format check, the lints and every test of archfit's own repository
    Ci(ci::Args),
    /// Measure archfit's own builds against a Dockerfile, its gate, and how it scales
    Bench(bench::Args),
    /// Build the ready binaries and the wheel of a release, in target/dist
    Dist(dist::Args),
    /// Run candle-core's own CUDA tests against the simulated driver
    CandleTests,
    /// Write the table in docs/crates.md from the crate table
    CratesPage,
}

fn main() -> ExitCode {
    let matches = Chore::augment_subcommands(command_line()).get_matches();
    match Chore::from_arg_matches(&matches) {
        Ok(chore) => exit_code(run(&chore).map(|()| 0)),
        Err(_) => archfit_xtask::run(env::args_os().skip(1)),
    }
}

fn run(chore: &Chore) -> Result<()> {
    let project = Project::find(Path::new(&env::var("CARGO_MANIFEST_DIR")?))?;
    match chore {
        Chore::Ci(args) => ci::run(&project, args),
        Chore::Dist(args) => dist::run(&project, args),
        Chore::CandleTests => candle::run(&project),
        Chore::CratesPage => crates_page::run(&project.paths.root),
        Chore::Bench(args) => bench::run(&project, args),
    }
}
