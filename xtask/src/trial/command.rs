//! The `smoke` command of a variant: on simulated GPUs, on a real one that fits, or else on the CPU.

use std::collections::BTreeSet;

use anyhow::Result;
use archfit::binary::gpu_libraries::is_driver_library;
use archfit::gpu::{Capability, Target, claims_on};

use super::attempt::{Attempt, Judgement};
use super::launcher::{Command, Machine, Step};
use super::runs::{Runs, one_gpu_for_each_set_of_code};
use super::simulator::Host;
use super::smoke::{Outcome, Subject};
use super::{builds, gate, server};
use crate::image::conventions;
use crate::image::program::Reach;
use crate::image::record::Evidence;
use crate::support::progress;

/// The machines that it is tried on first.
pub(super) fn machines(subject: &Subject) -> Vec<Machine> {
    let variant = subject.variant;
    let (Some(support), None | Some(true)) = (subject.support, variant.smoke_simulated) else {
        // Each build is run on the CPU by itself.
        return if subject.catalog.builds.is_empty() { vec![cpu(subject)] } else { Vec::new() };
    };
    let claims = claims_on(&support.archs, variant.target.platform);
    let mut gpus = Vec::from_iter(claims.iter().map(|claim| claim.gpu));
    // A gap has been reported or waived already.
    let is_whole = |&gpu: &Capability| {
        let build = builds::for_gpu(subject, gpu);
        let mut files = subject.own_files.iter().filter(|file| builds::is_part_of(file, build));
        files.all(|file| file.gaps(gpu).is_empty())
    };
    if gpus.iter().any(is_whole) {
        gpus.retain(is_whole);
    }
    let gpus = one_gpu_for_each_set_of_code(subject.contents, &support.archs, gpus, |gpu| {
        builds::for_gpu(subject, gpu)
    });
    let host = |gpu| Machine::Simulated(Host::with_oldest_driver(gpu, support.floor(gpu)));
    gpus.into_iter().map(host).collect()
}

/// For a container that it shares with the gate's scenarios.
pub(super) fn step(subject: &Subject, machine: &Machine) -> Step {
    Step {
        machine: machine.clone(),
        words: behind_gate(subject, &subject.variant.smoke),
        env: gate::cleared_settings(),
    }
}

pub(super) fn behind_gate(subject: &Subject, words: &[String]) -> Vec<String> {
    [&[subject.launcher.gate(), "exec".to_owned(), "--".to_owned()], words].concat()
}

/// `shared` are the runs of [`step`] on the first of `machines`. One that did not pass may have met
/// the files of another, so it is made again in a container of its own.
pub(super) fn run(
    subject: &Subject,
    machines: &[Machine],
    shared: Vec<Attempt>,
    outcome: &mut Outcome,
) {
    let is_optional = subject.variant.smoke_simulated.is_none();
    let (mut runs, mut shared) = (Runs::new(&subject.variant.smoke), shared.into_iter());
    let title = runs.title.clone();
    let alone = |machine: &Machine, build| {
        let _step = progress::step(
            "Running",
            format_args!("{title} on {} in {}", machine.with_build(build), subject.variant.label()),
        );
        attempt(subject, machine, build)
    };
    let is_last = |judgement: &Judgement| {
        is_optional && matches!(judgement, Judgement::Idle | Judgement::Inconclusive(_))
    };
    runs.run_on(machines, is_last, |machine| {
        let judged = shared.next().map(|attempt| (machine.judge(&attempt), attempt));
        match judged {
            Some((judgement, attempt))
                if matches!(judgement, Judgement::Passed(_)) || attempt.output.is_none() =>
            {
                Ok((attempt, judgement))
            }
            _ => alone(machine, None),
        }
    });

    let mut builds_left = BTreeSet::from_iter(subject.catalog.builds.iter().map(|it| it.arch));
    for (machine, Attempt { output, .. }) in runs.passes() {
        let build = machine.gpu().and_then(|gpu| builds::for_gpu(subject, gpu));
        if let (Some(build), Some(output)) = (build, output) {
            builds_left.remove(&build);
            outcome.findings.extend(builds::check_started(
                build,
                output,
                &format!("{title} on {}", machine.name()),
            ));
        }
    }
    let needs_cpu = machines.is_empty() || is_optional && runs.is_unproven();
    if matches!(outcome.evidence, Evidence::Launched { .. }) {
        runs.run_on(&[Machine::Real], |_| false, |machine| alone(machine, None));
    }
    if needs_cpu && subject.catalog.builds.is_empty() {
        runs.run_on(&[cpu(subject)], |_| false, |machine| alone(machine, None));
    }
    // A build that no GPU has run is run on the CPU, unless the command has failed anyway.
    if needs_cpu || runs.reach().is_some() {
        for build in builds_left {
            runs.run_build(cpu(subject), build, |machine| {
                let (attempt, judgement) = alone(machine, Some(build))?;
                if let (Judgement::Passed(_), Some(output)) = (&judgement, &attempt.output) {
                    let title = format!("{title} on {}", machine.with_build(Some(build)));
                    outcome.findings.extend(builds::check_started(build, output, &title));
                }
                Ok((attempt, judgement))
            });
        }
    }

    runs.count_into(&mut outcome.program);
    // Code that is made or read at run time has no module to load beforehand.
    if outcome.program.reach == Reach::Loaded || subject.own_files.is_empty() {
        outcome.program.reach = runs.reach().unwrap_or(outcome.program.reach);
    }
    let (run, findings) = runs.conclude(is_optional);
    outcome.run = Some(run);
    outcome.findings.extend(findings);
}

fn attempt(
    subject: &Subject,
    machine: &Machine,
    build: Option<Target>,
) -> Result<(Attempt, Judgement)> {
    let mut env = Vec::from(gate::SETTINGS.map(|name| format!("{name}=")));
    env.extend(build.map(|arch| format!("{}={arch}", builds::VARIABLE)));
    if subject.variant.smoke_server {
        return server::attempt(subject, machine, Command { env, ..Command::default() });
    }
    let mut arguments = behind_gate(subject, &subject.variant.smoke);
    let command =
        Command { entrypoint: Some(arguments.remove(0)), arguments, env, ..Command::default() };
    let attempt = subject.launcher.attempt(machine, &command)?;
    let judgement = machine.judge(&attempt);
    Ok((attempt, judgement))
}

/// With no driver at all, unless a file links a driver library that nothing stands in for.
fn cpu(subject: &Subject) -> Machine {
    let needs_driver = subject.contents.links(|soname| {
        is_driver_library(soname) && !conventions::has_stand_in(subject.contents, soname)
    });
    match subject.support {
        Some(support) if needs_driver => Machine::Simulated(Host::with(support.min_driver, [])),
        _ => Machine::NoDriver,
    }
}
