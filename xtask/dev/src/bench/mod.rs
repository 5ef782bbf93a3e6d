//! This repository's benchmarks. Each runs the tool as a user would, in a workspace of its own.

mod baseline;
mod candle;
mod cleanup;
mod cold;
mod compilers;
mod gate;
mod rebuild;
mod scale;
mod synthetic;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xshell::{Cmd, Shell};

use archfit_xtask::internals::{Project, cargo, copy_sources, print};
use cleanup::Cleanup;

const REPOSITORY: &str = "archfit-bench";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Suite {
    /// `images` after a change, beside the compilers alone and docker/baseline.Dockerfile
    Rebuild,
    /// The size of an image with only the gate, and what `exec` adds to a start
    Gate,
    /// Time and memory with many variants, and with large layers
    Scale,
    /// A first `cargo xtask images`, step by step, with nothing compiled or installed
    Cold,
    /// A further arch of examples/embed, beside nvcc alone; it takes about 40 minutes on 2 cores
    Candle,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// What to measure
    #[arg(value_name = "SUITE", default_values = ["rebuild", "gate", "scale", "cold"])]
    suites: Vec<Suite>,

    /// How often to time each change
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,

    /// A Docker client that can start BuildKit, for the baseline [default: the first on PATH that can]
    #[arg(long, value_name = "PROGRAM")]
    docker: Option<String>,

    /// Leave the workspaces, the images and BuildKit's cache, so that the next run starts warm
    #[arg(long)]
    keep: bool,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<()> {
    let docker = &match args.suites.contains(&Suite::Rebuild) {
        true => baseline::client(args.docker.as_deref())?,
        false => args.docker.clone().unwrap_or("docker".to_owned()),
    };
    let _cleanup = (!args.keep).then(|| Cleanup::arm(folder(project), docker));
    for suite in &args.suites {
        match suite {
            Suite::Rebuild => rebuild::run(project, docker, args.runs.get())?,
            Suite::Gate => print(gate::run(project)?)?,
            Suite::Scale => scale::run(project, docker)?,
            Suite::Cold => cold::run(project, docker)?,
            Suite::Candle => candle::run(project)?,
        }
        print("")?;
    }
    Ok(())
}

/// It holds every workspace that a benchmark makes.
fn folder(project: &Project) -> PathBuf {
    project.paths.work().join("bench")
}

/// With a target folder of its own, whatever `CARGO_TARGET_DIR` says.
fn copy_of(project: &Project, folder: &Path) -> Result<Project> {
    copy_sources(&project.paths, folder)?;
    let mut copy = Project::find(folder)?;
    copy.paths.target = copy.paths.root.join("target");
    Ok(copy)
}

fn side_by_side<T: Sync>(items: &[T], work: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(items.iter().map(|item| scope.spawn(|| work(item))));
        threads.into_iter().try_for_each(|thread| thread.join().expect("a build does not panic"))
    })
}

/// Prints one row of a table as soon as it is known, so the columns have fixed widths.
fn row(title: &str, figures: &[&str]) -> Result<()> {
    let figures: String = figures.iter().map(|figure| format!("{figure:>16}")).collect();
    print(format_args!("{title:<36}{figures}"))
}

/// `cargo xtask images` in a copy of this repository, as a user types it.
fn as_typed<'a>(shell: &'a Shell, workspace: &Path) -> Cmd<'a> {
    let command =
        cargo::command(shell, workspace).args(["xtask", "images", "--repository", REPOSITORY]);
    let command =
        ["CARGO_TARGET_DIR", "CARGO", "LD_LIBRARY_PATH"].into_iter().fold(command, Cmd::env_remove);
    command.env("CARGO_TERM_COLOR", "never")
}

fn images_command<'a>(shell: &'a Shell, workspace: &Path) -> Result<Cmd<'a>> {
    let tool = shell.cmd(std::env::current_exe()?);
    let images = tool.args(["images", "--repository", REPOSITORY, "-C"]).arg(workspace);
    Ok(images.env_remove("CARGO_TARGET_DIR").env("CARGO_TERM_COLOR", "never"))
}

/// Builds and audits, and loads nothing.
fn images_without_engine<'a>(shell: &'a Shell, workspace: &Path) -> Result<Cmd<'a>> {
    Ok(images_command(shell, workspace)?.arg("--no-smoke").env("ARCHFIT_ENGINE", "false"))
}

/// Returns its stderr, and shows it only on failure.
fn quietly(command: Cmd) -> Result<String> {
    let output = command.ignore_status().output()?;
    let log = String::from_utf8_lossy(&output.stderr).into_owned();
    ensure!(output.status.success(), "{}{log}", String::from_utf8_lossy(&output.stdout));
    Ok(log)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(Duration, T)> {
    let started = Instant::now();
    work().map(|result| (started.elapsed(), result))
}

/// In seconds.
fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}
