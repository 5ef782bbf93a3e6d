//! The command line. Stdout carries results only; progress and errors go to stderr.

mod audit;
mod bundle;
mod cache;
mod check;
mod checks;
mod compare_locks;
mod images;
mod init;
mod inspect;
mod lock;
mod matrix;
mod pick;
mod publish;
mod reproduce;
mod simulate;
mod smoke;
mod verify;

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::Resettable;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::Serialize;

pub use checks::simulator_for;

use crate::config::{self, Variant};
use crate::image::record::Built;
use crate::platform::System;
use crate::release::Outline;
use crate::report::readme;
use crate::report::summary::Summary;
use crate::report::verification::Verification;
use crate::support::finding::{Failed, Finding};
use crate::support::hint::describe;
use crate::support::{progress, tool};
use crate::workspace::Project;

/// Builds a workspace's CPU and CUDA images, and proves which GPUs each one runs on
#[derive(Parser)]
#[command(name = "cargo-archfit", bin_name = tool::name(), version)]
struct Cli {
    #[command(flatten)]
    global: Global,

    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
struct Global {
    /// Run as if started in this folder
    #[arg(short = 'C', long, global = true, value_name = "FOLDER", default_value = ".")]
    workspace: PathBuf,

    /// Use this repository in the tags, instead of the config's
    #[arg(long, global = true, env = "ARCHFIT_REPOSITORY", value_parser = config::parse_repository)]
    repository: Option<String>,

    /// Use only this one of the config's tag templates, such as 'sha-{sha}'; repeat it for several
    #[arg(long = "tag", global = true, value_name = "TEMPLATE")]
    tags: Vec<String>,

    /// Print the result as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Check the locks, then build, audit, load and smoke-test the images
    Images(images::Args),
    /// Solve the packages, and write one lock for each variant and platform
    Lock(lock::Args),
    /// Verify the config, the locks and the generated files, offline
    Check,
    /// Update the tag table in README.md
    Generate,
    /// Audit the bytes of images that are already built
    Audit(audit::Args),
    /// Load and smoke-test images that are already built
    Smoke(smoke::Args),
    /// Push every variant that passed the audit and the smoke test, with its attestations
    Publish(publish::Args),
    /// Print the variants as JSON, for a CI matrix
    Matrix,
    /// Run an image, or a command of this machine, on a simulated GPU
    Simulate(simulate::Args),
    /// Write an archive that compares the simulator with a real GPU, on any machine that has one
    Bundle(bundle::Args),
    /// Build twice, and name the first file that differs
    Reproduce(reproduce::Args),
    /// List the GPU code in any image, and the GPUs that it runs on
    Inspect(inspect::Args),
    /// Print the tag for a machine, from the catalog of an image in a registry
    Pick(pick::Args),
    /// Check a family of images that anything built: their GPUs, packages and UID, and a command in each
    Verify(verify::Args),
    /// Check that the lock files of a CPU and a GPU image agree, with no workspace or network
    CompareLocks(compare_locks::Args),
    /// Write a first docker/images.yaml and a GitHub workflow for this workspace
    Init(init::Args),
    /// Show what the cache that all workspaces share holds, or clear it
    Cache(cache::Args),
}

#[derive(Clone, Copy, clap::Args)]
struct OnlyPlatform {
    /// Take only the images for linux/amd64 or linux/arm64 [default: every platform]
    #[arg(long)]
    platform: Option<System>,
}

/// What a command that runs checks has to report. It is filled in as far as the command got.
#[derive(Default)]
struct Report {
    summary: Option<Summary>,
    release: Option<Outline>,
    verification: Option<Verification>,
    warnings: Vec<Finding>,
}

/// What `--json` prints, whether or not the command succeeded.
#[derive(Serialize)]
struct Outcome<'a> {
    schema: u32,
    passed: bool,
    error: Option<String>,
    findings: &'a [Finding],
    #[serde(flatten)]
    summary: Option<&'a Summary>,
    #[serde(flatten)]
    release: Option<&'a Outline>,
    #[serde(flatten)]
    verification: Option<&'a Verification>,
}

/// Runs one command, such as `["images", "cpu"]`, in the current folder's workspace.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString>>) -> ExitCode {
    let arguments =
        [OsString::from("cargo-archfit")].into_iter().chain(arguments.into_iter().map(Into::into));
    let matches = command_line().try_get_matches_from(arguments);
    let result = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => dispatch(&cli.global, cli.command),
        Err(usage) => usage.print().map(|()| usage.exit_code() as u8).map_err(Into::into),
    };
    exit_code(result)
}

/// For a program that adds commands of its own.
pub fn command_line() -> clap::Command {
    ignore_empty_variables(Cli::command())
}

/// CI systems pass a setting that was left out as an empty variable.
fn ignore_empty_variables(command: clap::Command) -> clap::Command {
    command.mut_subcommands(ignore_empty_variables).mut_args(|arg| {
        let is_empty = arg.get_env().and_then(std::env::var_os).is_some_and(|it| it.is_empty());
        if is_empty { arg.env(Resettable::Reset) } else { arg }
    })
}

/// Prints an error with its hints.
pub fn exit_code(result: Result<u8>) -> ExitCode {
    ExitCode::from(result.unwrap_or_else(|error| {
        progress::line(format_args!("error: {}", describe(&error)));
        1
    }))
}

fn dispatch(global: &Global, command: Command) -> Result<u8> {
    match command {
        Command::Images(args) => {
            reporting(global, |project, report| images::run(project, &args, report))
        }
        Command::Audit(args) => {
            reporting(global, |project, report| audit::run(project, &args, report))
        }
        Command::Smoke(args) => {
            reporting(global, |project, report| smoke::run(project, &args, report))
        }
        Command::Reproduce(args) => {
            reporting(global, |project, report| reproduce::run(project, &args, report))
        }
        Command::Publish(args) => reporting(global, |project, report| {
            publish::run(project, &args, &global.workspace, report)
        }),
        Command::Matrix => matrix::run(&global.project()?).map(|()| 0),
        Command::Check => reporting(global, check::run),
        Command::Lock(args) => {
            reporting(global, |project, report| lock::run(project, &args, report))
        }
        Command::Generate => reporting(global, |project, _| readme::generate(project)),
        Command::Simulate(args) => simulate::run(global, &args),
        Command::Bundle(args) => bundle::run(&global.project()?, &args, global.json).map(|()| 0),
        Command::Inspect(args) => inspect::run(&args, &global.workspace, global.json),
        Command::Verify(args) => {
            reporting_alone(global, |report| verify::run(&args, &global.workspace, report))
        }
        Command::CompareLocks(args) => {
            reporting_alone(global, |report| compare_locks::run(&args, &global.workspace, report))
        }
        Command::Cache(args) => cache::run(&args, global.json).map(|()| 0),
        Command::Pick(args) => pick::run(&args),
        Command::Init(args) => {
            init::run(&global.workspace, global.repository.as_deref(), &args).map(|()| 0)
        }
    }
}

impl Global {
    fn project(&self) -> Result<Project> {
        let mut project = Project::find(&self.workspace)?;
        if let Some(repository) = &self.repository {
            project.config.repository.clone_from(repository);
        }
        project.keep_tags(&self.tags)?;
        Ok(project)
    }
}

/// Prints the report, as text or JSON, even when the command fails.
fn reporting(
    global: &Global,
    command: impl FnOnce(&Project, &mut Report) -> Result<()>,
) -> Result<u8> {
    reporting_alone(global, |report| command(&global.project()?, report))
}

/// The same for a command that needs no workspace.
fn reporting_alone(global: &Global, command: impl FnOnce(&mut Report) -> Result<()>) -> Result<u8> {
    let mut report = Report::default();
    let result = command(&mut report);
    if global.json {
        let failed = result.as_ref().err().and_then(|error| error.downcast_ref::<Failed>());
        report.warnings.extend(failed.into_iter().flat_map(|failed| failed.findings.clone()));
        let error = result.as_ref().err().map(describe);
        let (findings, summary) = (&report.warnings, report.summary.as_ref());
        print(serde_json::to_string_pretty(&Outcome {
            schema: 1,
            passed: result.is_ok(),
            error,
            findings,
            summary,
            release: report.release.as_ref(),
            verification: report.verification.as_ref(),
        })?)?;
    } else if let Some(summary) = &report.summary {
        print(progress::printable_lines(&summary.to_text()))?;
    } else if let Some(verification) = &report.verification {
        print(progress::printable_lines(&verification.to_text()))?;
    } else if let Some(release) = &report.release {
        print(progress::printable_lines(&release.to_text()))?;
    }
    result.map(|()| 0)
}

fn open_built<'a>(
    project: &'a Project,
    names: &[String],
    only: OnlyPlatform,
) -> Result<Vec<(&'a Variant, Built)>> {
    project
        .config
        .images(names, only.platform)?
        .into_iter()
        .map(|variant| Ok((variant, Built::open(&project.paths, variant)?)))
        .collect()
}

/// Unlike `println!`, it does not panic when the reader has gone away.
pub fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
