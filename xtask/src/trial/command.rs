//! Runs the user's smoke command, and takes stock of the kernels that it launched.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use archfit::catalog::GpuSupport;
use archfit::gpu::{Capability, claims_on};

use super::builds;
use super::simulator::{self, Host, Refusal, Report, ReportFile};
use super::{
    Outcome, Smoke, Subject, neutral_settings, scenarios, summary, with_real_gpus, without_gpu,
};
use crate::engine::{Container, Output};
use crate::image::conventions::{self, GATE};
use crate::image::cuda_names::is_driver_library;
use crate::image::program::Reach;
use crate::image::record::Evidence;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted};
use crate::support::progress;

/// The simulator's answer to what it cannot do, which is no fault of the program's.
const NOT_SUPPORTED: u32 = 801;
const RUNTIME_API_KERNELS: &str = "what it launches through the CUDA runtime API";

impl Smoke<'_> {
    /// On the real GPU if one fits, and on simulated ones if the config asks. Otherwise on the CPU.
    pub(super) fn run_users_command(&self, subject: &Subject, outcome: &mut Outcome) {
        let simulated = subject.support.filter(|_| subject.variant.smoke_simulated);
        let mut builds_left = BTreeSet::from_iter(subject.catalog.builds.iter().map(|it| it.arch));
        if let Some(support) = simulated {
            let gpus = one_gpu_for_each_set_of_code(subject, support);
            builds_left.retain(|&arch| {
                gpus.iter().all(|&gpu| builds::for_gpu(subject, gpu) != Some(arch))
            });
            self.on_simulated_gpus(subject, support, &gpus, outcome);
        }
        let mut runs = Vec::new();
        if matches!(outcome.evidence, Evidence::Launched { .. }) {
            runs.push((title(subject), with_real_gpus(subject.id), None));
        } else if simulated.is_none() && builds_left.is_empty() {
            runs.push((title(subject), self.on_cpu(subject), None));
        }
        // A build that no GPU has run is run on the CPU.
        for arch in builds_left {
            let mut container = self.on_cpu(subject);
            container.env.push((builds::VARIABLE.to_owned(), arch.to_string()));
            runs.push((
                format!("{} on the build sm_{arch}", title(subject)),
                container,
                Some(arch),
            ));
        }
        for (title, container, build) in runs {
            progress::status("Running", format_args!("{title} in {}", subject.variant.label()));
            outcome.findings.extend(match self.run_command(subject, container) {
                Ok(output) => builds::check_started(build, &output, &title),
                Err(error) => Some(subject.failure(&title, &error)),
            });
        }
    }

    /// With no driver at all, unless a file links a driver library that nothing stands in for.
    fn on_cpu(&self, subject: &Subject) -> Container {
        let mut container = without_gpu(subject.id);
        container.env.extend(neutral_settings());
        let needs_driver = subject.contents.links(|soname| {
            is_driver_library(soname) && !conventions::has_stand_in(subject.contents, soname)
        });
        if let Some(support) = subject.support.filter(|_| needs_driver) {
            Host { driver: support.min_driver, gpus: Vec::new() }
                .attach(self.simulator, &mut container);
        }
        container
    }

    /// One after another, because the interpreter uses every core.
    fn on_simulated_gpus(
        &self,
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
            let (report, output) = match self.on_simulated_gpu(subject, support, gpu) {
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
        &self,
        subject: &Subject,
        support: &GpuSupport,
        gpu: Capability,
    ) -> Result<(Report, Output)> {
        let mut container = without_gpu(subject.id);
        container.env.extend(neutral_settings());
        let host = Host { driver: support.floor(gpu), gpus: vec![scenarios::named(gpu)] };
        host.attach(self.simulator, &mut container);
        simulator::attach_kept_ptx(subject.image, &mut container);
        let file = ReportFile::attach(&mut container)?;
        let result = self.run_command(subject, container);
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

    fn run_command(&self, subject: &Subject, mut container: Container) -> Result<Output> {
        container.entrypoint = Some(GATE.to_owned());
        container.arguments =
            [&["exec".to_owned(), "--".to_owned()], &subject.variant.smoke[..]].concat();
        let output = self.run(container, subject)?;
        ensure!(output.code == Some(0), "the smoke command failed ({})", summary(&output));
        Ok(output)
    }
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
