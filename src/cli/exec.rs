//! `archfit exec`: decides, logs one line, and becomes the program.

use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, path, process};

use super::launch;
use super::shared::{decide, log};
use crate::decision::{Backend, Decision, State};
use crate::options::{self, Options};
use crate::pack::NO_DRIVER_FOLDER;
use crate::probe::program::{Start, foresee};
use crate::probe::worker::Isolation;
use crate::probe::{self, SONAME};
use crate::startup::linux::handover;
use crate::startup::write_termination_log;

const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
const EXIT_USAGE: u8 = 2;
const EXIT_CANNOT_RUN: u8 = 126;
const EXIT_NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,

    /// For an image's entrypoint: `doctor` after this many words of COMMAND is archfit's own
    #[arg(long, value_name = "WORDS", hide = true)]
    entrypoint_length: Option<usize>,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Args {
    /// The arguments of `docker run IMAGE doctor …`, if that is what this is.
    pub(super) fn doctor_arguments(&self) -> Option<&[OsString]> {
        self.command
            .get(self.entrypoint_length?..)
            .filter(|rest| rest.first().is_some_and(|word| word == "doctor"))
    }
}

/// Returns only if the command was refused or could not be started.
pub(super) fn run(args: &Args) -> u8 {
    start(decide(&args.options), &args.options, &args.command)
}

/// For `archfit launch`. `words` are the launcher's path and the program's arguments, none of
/// which is ours to read.
pub(super) fn launch(words: &[OsString]) -> u8 {
    let mut options = match Options::from_env() {
        Ok(options) => options,
        Err(error) => {
            log(format_args!("error: {error}"));
            return EXIT_USAGE;
        }
    };
    let mut decision = handover::receive(&options).unwrap_or_else(|| decide(&options));
    // A health check must not be refused because the container's own program fills the GPU.
    if decision.state == State::Busy && decision.refusal().is_some() && process::id() != 1 {
        options.force = Some(Backend::Cuda);
        decision = decide(&options);
    }
    start(decision, &options, words)
}

fn start(mut decision: Decision, options: &Options, words: &[OsString]) -> u8 {
    if let Some(refusal) = decision.refusal() {
        refusal.report();
        return refusal.exit_code();
    }
    let program = &words[0];
    let choices = match launch::choices(program, &decision) {
        Ok(choices) => choices,
        Err(error) => {
            log(format_args!("error: {error}"));
            return EXIT_NOT_FOUND;
        }
    };
    let (mut command, mut obstacle) = (Command::new(program), None);
    for (build, file) in choices {
        decision.build = build.or(decision.build);
        command = Command::new(&file);
        command.arg0(program).args(&words[1..]);
        let on_cpu = decision.backend == Backend::Cpu;
        match on_cpu.then(|| prepare_for_cpu(&file, options, &mut command)) {
            Some(Start::Impossible(why)) => obstacle = Some(why),
            _ => {
                obstacle = None;
                break;
            }
        }
    }
    if let Some(why) = obstacle {
        admit_obstacle(&mut decision, program, &why);
        write_termination_log(&decision.log_line());
    }
    log(decision.log_line());
    handover::pass(decision, options, &mut command);
    // Even then it is tried: the loader has the last word, and its exit code is the usual one.
    let error = command.exec();
    let program = program.display();
    log(format_args!("error: cannot run {program}: {error}; check its path and permissions"));
    if error.kind() == ErrorKind::NotFound { EXIT_NOT_FOUND } else { EXIT_CANNOT_RUN }
}

/// Where there is no driver at all, the program gets the pack's stand-in for one. A script gets
/// it too, for whatever it starts.
fn prepare_for_cpu(program: &OsStr, options: &Options, command: &mut Command) -> Start {
    let start = foresee(program, None);
    match path_with_stand_in(options) {
        Some(path)
            if start != Start::WithLibcuda && probe::has_no_driver(&Isolation::of_the_gate()) =>
        {
            command.env(LIBRARY_PATH, &path);
            if start == Start::Likely { start } else { foresee(program, Some(&path)) }
        }
        _ => start,
    }
}

/// `None` if the pack has no stand-in.
fn path_with_stand_in(options: &Options) -> Option<OsString> {
    let folder = path::absolute(options.pack.join(NO_DRIVER_FOLDER)).ok()?;
    if !folder.join(SONAME).is_file() {
        return None;
    }
    let inherited = options::variable(LIBRARY_PATH);
    env::join_paths(inherited.iter().flat_map(env::split_paths).chain([folder])).ok()
}

fn admit_obstacle(decision: &mut Decision, program: &OsStr, why: &str) {
    decision.reason =
        format!("{}, and {} cannot start: {why}", decision.cause(), program.display());
    if !decision.warn && !why.contains(SONAME) {
        // That advice is about a GPU, and would not help.
        decision.fix = None;
    }
    decision.warn = true;
}
