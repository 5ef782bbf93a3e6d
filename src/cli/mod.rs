//! The `archfit` binary. Stdout carries results only; everything else goes to stderr.

mod affinity;
pub mod batch;
mod doctor;
#[cfg(target_os = "linux")]
mod exec;
mod inspect;
#[cfg(target_os = "linux")]
mod launch;
mod pick;
mod shared;
#[cfg(target_os = "linux")]
mod smoke;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

#[cfg(target_os = "linux")]
use crate::probe::worker;
use crate::signals;
use shared::{log, print};

pub use pick::Query as PickQuery;

const AFTER_HELP: &str = "\
On Linux, `archfit NAME` runs the program `archfit-NAME`, from this one's folder or from PATH.

Exit codes:
  0  fine, on the GPU or on the CPU
  1  any other failure
  2  usage
  3  wrong image for this GPU, driver or CPU
  4  broken driver or damaged kernels; from inspect, the verdict is unknown
  5  on the CPU, though --require-gpu was given";

/// Tells whether this image fits your GPU, and which tag to pull if it does not
#[derive(Parser)]
#[command(name = "archfit", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show which backend this machine gets, why, and how to fix it
    Doctor(doctor::Args),
    /// Launch and verify one kernel, and load all the others, with no fallback to the CPU
    #[cfg(target_os = "linux")]
    Smoke(smoke::Args),
    /// Decide, log one line, and become COMMAND
    #[cfg(target_os = "linux")]
    Exec(exec::Args),
    /// Print the tag for this machine, or for the one that --gpu and --driver describe
    Pick(pick::Args),
    /// Print a Kubernetes nodeAffinity for the nodes that a variant runs on
    Affinity(affinity::Args),
    /// List the GPU code in files or folders, and the GPUs that it runs on
    Inspect(inspect::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = batch::SUBCOMMAND, hide = true)]
    Batch { jobs: String },
    #[cfg(target_os = "linux")]
    #[command(name = worker::SUBCOMMAND, hide = true)]
    Worker { job: String },
}

pub fn main() -> ExitCode {
    signals::exit_when_stopped();
    let arguments = Vec::from_iter(std::env::args_os().skip(1));
    ExitCode::from(dispatch(&arguments).unwrap_or_else(|error| {
        log(format_args!("error: {error:#}"));
        1
    }))
}

fn dispatch(arguments: &[OsString]) -> Result<u8> {
    #[cfg(target_os = "linux")]
    if let [name, rest @ ..] = arguments {
        if name == crate::pack::LAUNCH_COMMAND && !rest.is_empty() {
            return Ok(exec::launch(rest));
        }
        if let Err(usage) = Cli::try_parse_from(["archfit".as_ref(), name.as_os_str()])
            && usage.kind() == clap::error::ErrorKind::InvalidSubcommand
        {
            return run_external(name, rest, usage);
        }
    }
    run(parse(arguments))
}

/// Becomes `archfit-NAME`. If there is none, `usage` is the error.
#[cfg(target_os = "linux")]
fn run_external(name: &OsString, arguments: &[OsString], mut usage: clap::Error) -> Result<u8> {
    use std::os::unix::process::CommandExt;

    use clap::error::{ContextKind, ContextValue};

    let file = format!("archfit-{}", name.display());
    if !file.contains('/')
        && let Some(program) = crate::startup::linux::find_program(&file)
    {
        let error = std::process::Command::new(&program).args(arguments).exec();
        anyhow::bail!("cannot run {}: {error}", program.display());
    }
    let file = crate::text::printable(&file);
    let tip = format!("there is no program '{file}' beside archfit or on PATH");
    usage.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    usage.exit()
}

fn parse(arguments: &[OsString]) -> Command {
    Cli::parse_from([&["archfit".into()], arguments].concat()).command
}

fn run(command: Command) -> Result<u8> {
    match command {
        Command::Doctor(args) => doctor::run(&args),
        #[cfg(target_os = "linux")]
        Command::Smoke(args) => smoke::run(args),
        #[cfg(target_os = "linux")]
        Command::Exec(args) => match args.doctor_arguments() {
            Some(arguments) => run(parse(arguments)),
            None => Ok(exec::run(&args)),
        },
        Command::Batch { jobs } => batch::run(&jobs),
        Command::Pick(args) => pick::run(&args),
        Command::Affinity(args) => affinity::run(&args),
        Command::Inspect(args) => inspect::run(&args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "archfit", &mut script);
            print(String::from_utf8_lossy(&script)).map(|()| 0)
        }
        #[cfg(target_os = "linux")]
        Command::Worker { job } => Ok(worker::serve(&job).map(|()| 0)?),
    }
}
