//! Asks the `archfit` binary, so that a broken driver is never loaded into the caller.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, fs};

use super::open_pack;
use crate::decision::{Condition, Decision, judge, unanswered};
use crate::options::Options;
use crate::pack;
use crate::probe::child::{Child, Output};
use crate::probe::facts::{Cuda, Facts, Failure};

/// What the binary may take beyond its own deadline, to start and to clean up.
const OVERHEAD: Duration = Duration::from_secs(5);
const EXECUTABLE: u32 = 0o111;

/// A program of this name beside this one or on `PATH`, and never this one itself.
pub(crate) fn find_program(name: &str) -> Option<PathBuf> {
    let this = env::current_exe().ok()?;
    let identity = |file: &fs::Metadata| (file.dev(), file.ino());
    let own_identity = fs::metadata(&this).ok().as_ref().map(identity);
    let is_other_program = |file: fs::Metadata| {
        file.is_file() && file.mode() & EXECUTABLE != 0 && Some(identity(&file)) != own_identity
    };
    let on_path = env::var_os("PATH").unwrap_or_default();
    let folders = this.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&on_path));
    folders
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(name))
        .find(|path| fs::metadata(path).is_ok_and(is_other_program))
}

/// `None` only where there is no binary. One that fails to answer gives the CPU and a warning:
/// whatever stopped it must not be loaded into this program next.
pub(super) fn ask(options: &Options) -> Option<Decision> {
    let binary = find_program("archfit")?;
    let (json, ending) = match run_doctor(&binary, options) {
        Ok(answer) => answer,
        Err(failure) => {
            let facts = Facts { cuda: Cuda::InitFailed(failure), ..Facts::default() };
            return Some(judge(&open_pack(&options.pack), &facts, options));
        }
    };
    Some(match serde_json::from_str(&json) {
        Ok(decision) => Decision { gpu_required: options.require_gpu, ..decision },
        Err(error) => {
            let binary = binary.display();
            let cause = format!("the answer of {binary} cannot be read ({error}; {ending})");
            let fix = format!("run `{binary} doctor`, or install archfit {} there", crate::VERSION);
            unreadable(&cause, &fix, options)
        }
    })
}

pub(super) fn unreadable(cause: &str, fix: &str, options: &Options) -> Decision {
    let catalog = pack::read_catalog(&options.pack).ok();
    unanswered(catalog.as_ref(), Condition::UnreadableAnswer, cause, fix, options)
}

/// Its stdout, and how it ended. `doctor --json` is stable across versions, unlike the workers'
/// protocol.
fn run_doctor(binary: &Path, options: &Options) -> Result<(String, String), Failure> {
    let mut command = Command::new(binary);
    command
        .args(["doctor", "--json"])
        .env("ARCHFIT_PACK", &options.pack)
        .env("ARCHFIT_TIMEOUT", options.timeout.as_secs_f64().to_string())
        .env("ARCHFIT_MIN_FREE_MIB", options.min_free_mib.to_string())
        .env("ARCHFIT_FORCE", options.force.map(|backend| backend.to_string()).unwrap_or_default())
        .env_remove("ARCHFIT_REQUIRE_GPU");
    let (sender, receiver) = mpsc::channel();
    let _child = Child::spawn(&mut command, move |output| drop(sender.send(output)))
        .map_err(|error| Failure::NotStarted(format!("{}: {error}", binary.display())))?;
    let (started, limit) = (Instant::now(), options.timeout.saturating_add(OVERHEAD));
    let mut json = String::new();
    loop {
        match receiver.recv_timeout(limit.saturating_sub(started.elapsed())) {
            Ok(Output::Line(line)) => json += &line,
            Ok(Output::Ended(how)) => return Ok((json, how)),
            Err(_) => return Err(Failure::Hung),
        }
    }
}
