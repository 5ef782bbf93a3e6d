//! Runs the user's smoke command, and takes stock of the kernels that it launched.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use archfit::catalog::GpuSupport;
use archfit::gpu::{Capability, claims_on};

use super::builds;
use super::launcher::{Machine, summary};
use super::simulator::{Host, Refusal, Report, ReportFile};
use super::smoke::{Outcome, Subject};
use crate::engine::{Container, Output};
use crate::image::conventions;
use crate::image::program::Reach;
use crate::image::record::Evidence;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted};
use crate::support::progress;
use archfit::binary::gpu_libraries::is_driver_library;

/// The simulator's answer to what it cannot do, which is no fault of the program's.
const NOT_SUPPORTED: u32 = 801;
const RUNTIME_API_KERNELS: &str = "what it launches through the CUDA runtime API";

/// On the real GPU if one fits, and on simulated ones if the config asks. Otherwise on the CPU.
pub(super) fn run(subject: &Subject, outcome: &mut Outcome) {
    let simulated = if subject.variant.smoke_simulated { subject.support } else { None };
    let mut builds_left = BTreeSet::from_iter(subject.catalog.builds.iter().map(|it| it.arch));
    if let Some(support) = simulated {
        let gpus = one_gpu_for_each_set_of_code(subject, support);
        builds_left
            .retain(|&arch| gpus.iter().all(|&gpu| builds::for_gpu(subject, gpu) != Some(arch)));
        on_simulated_gpus(subject, support, &gpus, outcome);
    }
    let mut runs = Vec::new();
    if matches!(outcome.evidence, Evidence::Launched { .. }) {
        runs.push((title(subject), container(subject, &Machine::Real), None));
    } else if simulated.is_none() && builds_left.is_empty() {
        runs.push((title(subject), on_cpu(subject), None));
    }
    // A build that no GPU has run is run on the CPU.
    for arch in builds_left {
        let mut container = on_cpu(subject);
        container.env.push((builds::VARIABLE.to_owned(), arch.to_string()));
        runs.push((format!("{} on the build sm_{arch}", title(subject)), container, Some(arch)));
    }
    for (title, container, build) in runs {
        progress::status("Running", format_args!("{title} in {}", subject.variant.label()));
        outcome.findings.extend(match run_command(subject, container) {
            Ok(output) => builds::check_started(build, &output, &title),
            Err(error) => Some(subject.failure(&title, &error)),
        });
    }
}

/// With no driver at all, unless a file links a driver library that nothing stands in for.
fn on_cpu(subject: &Subject) -> Container {
    let needs_driver = subject.contents.links(|soname| {
        is_driver_library(soname) && !conventions::has_stand_in(subject.contents, soname)
    });
    let machine = match subject.support {
        Some(support) if needs_driver => Machine::Simulated(Host::with(support.min_driver, [])),
        _ => Machine::NoDriver,
    };
    container(subject, &machine)
}

fn container(subject: &Subject, machine: &Machine) -> Container {
    subject.containers.behind_gate(machine, &subject.variant.smoke)
}

/// One after another, because the interpreter uses every core.
fn on_simulated_gpus(
    subject: &Subject,
    support: &GpuSupport,
    gpus: &[Capability],
    outcome: &mut Outcome,
) {
    let mut kernels = BTreeSet::new();
    for &gpu in gpus {
        let build = builds::for_gpu(subject, gpu);
        let with = build.map(|arch| format!(", with the build sm_{arch}")).unwrap_or_default();
        let title = format!("{} on a simulated {gpu}{with}", title(subject));
        let _step =
            progress::step("Running", format_args!("{title} in {}", subject.variant.label()));
        let (report, output) = match on_simulated_gpu(subject, support, gpu) {
            Ok(ran) => ran,
            Err(error) => return outcome.findings.push(subject.failure(&title, &error)),
        };
        outcome.findings.extend(builds::check_started(build, &output, &title));
        outcome.findings.extend(shortfalls(&report, &title));
        let program = &mut outcome.program;
        program.executed_on.extend((!report.executed.is_empty()).then_some(gpu));
        program.launches += report.executed.values().sum::<u64>();
        program.kernels_not_run.extend(not_run(&report).map(str::to_owned));
        program.stand_ins.extend(report.stand_ins);
        kernels.extend(report.executed.into_keys());
    }
    let program = &mut outcome.program;
    program.kernels_executed = kernels.len();
    // Code that is made or read at run time has no module to load beforehand.
    let is_loaded = program.reach == Reach::Loaded || subject.own_files.is_empty();
    if is_loaded && program.executed_on == gpus {
        program.reach = Reach::Executed;
    }
}

fn on_simulated_gpu(
    subject: &Subject,
    support: &GpuSupport,
    gpu: Capability,
) -> Result<(Report, Output)> {
    let mut container =
        container(subject, &Machine::Simulated(Host::with(support.floor(gpu), [gpu])));
    let file = ReportFile::attach(&mut container)?;
    let result = run_command(subject, container);
    let report = file.read()?;
    if !report.uses_runtime_api {
        return result.map(|output| (report, output));
    }
    result.map(|output| (report, output)).explain(|| {
        let hint =
            "leave out `smoke-simulated`, and run the command on a real GPU with --require-gpu";
        hinted("it uses the CUDA runtime API, which the simulator does not serve", hint)
    })
}

fn run_command(subject: &Subject, container: Container) -> Result<Output> {
    let output = subject.containers.run(container)?;
    ensure!(output.code == Some(0), "the smoke command failed ({})", summary(&output));
    Ok(output)
}

fn title(subject: &Subject) -> String {
    format!("`{}`", subject.variant.smoke.join(" "))
}

/// GPUs that are given the same entry of every module would only repeat each other's run.
fn one_gpu_for_each_set_of_code(subject: &Subject, support: &GpuSupport) -> Vec<Capability> {
    let files_for = |gpu: Capability| {
        let build = builds::for_gpu(subject, gpu);
        subject.own_files.iter().filter(move |file| builds::is_part_of(file, build))
    };
    let mut gpus: Vec<Capability> = claims_on(&support.archs, subject.variant.target.platform)
        .iter()
        .map(|claim| claim.gpu)
        .collect();
    if subject.own_files.is_empty() {
        // Code that is compiled at run time can differ for each declared arch.
        gpus.retain(|&gpu| support.archs.sass.iter().any(|target| target.capability == gpu));
        return gpus;
    }
    // A gap has been reported or waived already.
    let is_whole = |gpu: &Capability| files_for(*gpu).all(|file| file.gaps(*gpu).is_empty());
    if gpus.iter().any(is_whole) {
        gpus.retain(is_whole);
    }
    let mut seen = Vec::new();
    gpus.retain(|&gpu| {
        let modules = files_for(gpu).flat_map(|file| &file.modules);
        let code =
            (builds::for_gpu(subject, gpu), Vec::from_iter(modules.map(|it| it.choose(gpu))));
        let is_new = !seen.contains(&code);
        seen.push(code);
        is_new
    });
    gpus
}

fn not_run(report: &Report) -> impl Iterator<Item = &str> {
    let unknown = report.failed.iter().filter(|launch| launch.error == NOT_SUPPORTED);
    let named = report.not_run.iter().chain(unknown.map(|launch| &launch.kernel));
    // A program that ignores the runtime's errors goes on with wrong numbers.
    named.map(String::as_str).chain(report.uses_runtime_api.then_some(RUNTIME_API_KERNELS))
}

/// What went wrong, or did not happen, in a run whose command exited 0 all the same.
fn shortfalls(report: &Report, title: &str) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(launch) = report.failed.iter().find(|launch| launch.error != NOT_SUPPORTED) {
        findings.push(Finding::error(
            format!(
                "{title} exited 0, but its kernel {} failed with error {}: {}",
                launch.kernel, launch.error, launch.reason
            ),
            "fix the kernel or its launch, and have the program check CUDA's errors",
        ));
    }
    if let Some(Refusal { gpu, error }) = report.refused.first() {
        findings.push(Finding::warning(
            format!("{title} exited 0, but a {gpu} refused one of its modules with error {error}"),
            "that is harmless only if the program then tries another module",
        ));
    }
    let skipped: BTreeSet<&str> =
        not_run(report).chain(report.unserved.iter().map(String::as_str)).collect();
    if !skipped.is_empty() {
        findings.push(Finding::warning(
            format!("{title}: the simulator could not run {}", Vec::from_iter(skipped).join(", ")),
            "it interprets PTX only, so have your build script embed PTX for each arch; what remains needs a real GPU and --require-gpu",
        ));
    } else if report.executed.is_empty() && report.failed.is_empty() {
        findings.push(Finding::warning(
            format!("{title} ran no kernel"),
            "give `smoke` a command that computes something on the GPU",
        ));
    }
    findings
}
