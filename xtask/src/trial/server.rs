//! `smoke-server`: starts the image's own command, waits until it is healthy, runs `smoke` beside it,
//! and stops it.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::attempt::{Attempt, Cause, Judgement, cause};
use super::command::behind_gate;
use super::launcher::{Command, Machine};
use super::smoke::Subject;
use crate::engine::{Container, Output};

const BETWEEN_CHECKS: Duration = Duration::from_millis(200);
/// A shell or a JVM that SIGTERM ends in good order exits with 128 + 15.
const CLEAN_EXITS: [i32; 2] = [0, 143];
const KILLED: i32 = 137;

/// A step that went wrong, with the output that shows it if that is not the server's own.
type Failure = (Cause, Option<Output>);

pub(super) fn attempt(
    subject: &Subject,
    machine: &Machine,
    command: Command,
) -> Result<(Attempt, Judgement)> {
    let launcher = subject.launcher;
    let container = launcher.create(machine, &command)?;
    container.start()?;
    let failure = exercise(subject, &container)?;
    let server = container.stop()?;
    let failure = failure.or_else(|| unclean_stop(&server));
    let report = launcher.report(&container, machine)?;

    let (cause, output) = match failure {
        None => (None, Output { code: Some(0), ..server }),
        Some((cause, output)) => (Some(cause), output.unwrap_or(server)),
    };
    // Even a server that exits 0 has failed, if it does so too early.
    let code = if cause.is_some() && output.code == Some(0) { Some(1) } else { output.code };
    let timeout = launcher.deadline();
    let mut attempt = Attempt { output: Some(Output { code, ..output.clone() }), report, timeout };
    let judgement = match (machine.judge(&attempt), cause) {
        (Judgement::Failed(_), Some(cause)) if attempt.fault().is_none() => {
            Judgement::Failed(cause)
        }
        (judgement, _) => judgement,
    };
    attempt.output = Some(output);
    Ok((attempt, judgement))
}

fn exercise(subject: &Subject, container: &Container) -> Result<Option<Failure>> {
    let (launcher, variant) = (subject.launcher, subject.variant);
    let health = variant.image.healthcheck.iter().flat_map(|check| &check.command);
    let (health, smoke) =
        (Vec::from_iter(health.map(|word| word.0.clone())), behind_gate(subject, &variant.smoke));
    let succeeds = |output: &Option<Output>| output.as_ref().is_some_and(|it| it.code == Some(0));
    let has_ended = || {
        cause(
            "the server ended by itself",
            "its last lines may say why; for a command that is meant to end, leave out `smoke-server`",
        )
    };

    // Without a health check, the server is ready when `smoke` passes.
    let check = if health.is_empty() { &smoke } else { &health };
    let start = Instant::now();
    loop {
        let output = launcher.exec(container, check)?;
        if succeeds(&output) {
            break;
        } else if !container.is_running()? {
            return Ok(Some((has_ended(), None)));
        } else if start.elapsed() > launcher.deadline() {
            let reason = format!("the server was not healthy after {:?}", launcher.deadline());
            return Ok(Some((
                cause(reason, "check `image.healthcheck`, or raise --smoke-timeout"),
                output,
            )));
        }
        thread::sleep(BETWEEN_CHECKS);
    }
    if !health.is_empty() && !variant.smoke.is_empty() {
        let output = launcher.exec(container, &smoke)?;
        if !succeeds(&output) {
            return Ok(Some((
                cause("it failed beside the healthy server", "its last lines may say why"),
                output,
            )));
        }
    }
    Ok((!container.is_running()?).then(|| (has_ended(), None)))
}

fn unclean_stop(server: &Output) -> Option<Failure> {
    let cause = match server.code {
        Some(code) if CLEAN_EXITS.contains(&code) => return None,
        Some(KILLED) => cause(
            "the server ignored the signal to stop, and was killed",
            "handle SIGTERM, which a container's first process otherwise ignores; `archfit::signals::exit_when_stopped()` does",
        ),
        _ => cause("the server failed as it was stopped", "have it exit 0 on SIGTERM"),
    };
    Some((cause, None))
}
