//! One command on several machines: which GPUs to choose, and what the runs add up to.

use std::collections::BTreeSet;

use anyhow::Result;
use archfit::binary::gpu_libraries::is_nvidias;
use archfit::gpu::{ArchList, Capability, FUTURE_GPU, Target, build_of};
use archfit::pack::PROBE_FILE;
use indexmap::IndexMap;

use super::attempt::{Attempt, Cause, Judgement, cause, last_words};
use super::launcher::Machine;
use crate::image::caches::Stored;
use crate::image::contents::Contents;
use crate::image::conventions::pack_name;
use crate::image::program::{Program, Reach, Run, RunResult, RunRow};
use crate::support::finding::Finding;

/// The runs of one command in one image.
pub(super) struct Runs {
    /// As findings call the command.
    pub title: String,
    rows: Vec<Row>,
}

struct Row {
    machine: Machine,
    /// The build that the gate was told to start.
    build: Option<Target>,
    judgement: Judgement,
    /// `None` if it was not run.
    attempt: Option<Attempt>,
}

/// GPUs that are given the same entry of every module would only repeat each other's run. NVIDIA's
/// own libraries do not count, since their kernels are never run. `build` is the one that a GPU gets.
pub(super) fn one_gpu_for_each_set_of_code(
    contents: &Contents,
    declared: &ArchList,
    mut gpus: Vec<Capability>,
    build: impl Fn(Capability) -> Option<Target>,
) -> Vec<Capability> {
    let stored = Stored::among(contents);
    let is_run =
        |path: &str| !is_nvidias(path) && !stored.has(path) && pack_name(path) != Some(PROBE_FILE);
    let files = Vec::from_iter(contents.gpu_code().filter(|(path, _)| is_run(path)));
    if files.is_empty() {
        // Code that is compiled at run time can differ for each declared arch.
        gpus.retain(|&gpu| {
            declared.sass.union(&declared.ptx).any(|target| target.capability == gpu)
        });
        return gpus;
    }
    let mut seen = Vec::new();
    gpus.retain(|&gpu| {
        let build = build(gpu);
        let own = files.iter().filter(|(path, _)| {
            build.is_none() || build_of(path).is_none_or(|(arch, _)| Some(arch) == build)
        });
        let modules = own.flat_map(|(_, code)| &code.containers);
        let code = (build, Vec::from_iter(modules.map(|module| module.choose(gpu))));
        let is_new = !seen.contains(&code);
        seen.push(code);
        is_new
    });
    gpus
}

impl Machine {
    /// The one simulated GPU, if that is what it has.
    pub(super) fn gpu(&self) -> Option<Capability> {
        match self {
            Self::Simulated(host) => Some(host.gpus.first()?.1),
            Self::NoDriver | Self::Real => None,
        }
    }

    /// What follows "on".
    pub(super) fn name(&self) -> String {
        match (self, self.gpu()) {
            (_, Some(FUTURE_GPU)) => "a simulated GPU that is still to come".to_owned(),
            (_, Some(gpu)) => format!("a simulated {gpu}"),
            (Self::Real, None) => "this machine's GPU".to_owned(),
            (_, None) => "the CPU".to_owned(),
        }
    }

    pub(super) fn with_build(&self, build: Option<Target>) -> String {
        let build = build.map(|arch| format!(" with the build sm_{arch}"));
        self.name() + &build.unwrap_or_default()
    }

    pub(super) fn judge(&self, attempt: &Attempt) -> Judgement {
        if self.gpu().is_some() { attempt.judge() } else { attempt.judge_exit() }
    }
}

impl Runs {
    pub fn new(words: &[String]) -> Self {
        let title = if words.is_empty() {
            "its own command".to_owned()
        } else {
            format!("`{}`", words.join(" "))
        };
        Self { title, rows: Vec::new() }
    }

    /// One after another, because the interpreter uses every core. After a run that hangs, or whose
    /// judgement `is_last`, the rest are not tried.
    pub fn run_on(
        &mut self,
        machines: &[Machine],
        is_last: impl Fn(&Judgement) -> bool,
        mut attempt: impl FnMut(&Machine) -> Result<(Attempt, Judgement)>,
    ) {
        let mut has_stopped = false;
        for machine in machines {
            let (attempt, judgement) = if has_stopped {
                (None, Judgement::Inconclusive(cause("it was not tried", "")))
            } else {
                match attempt(machine) {
                    Ok((attempt, judgement)) => (Some(attempt), judgement),
                    Err(error) => (
                        None,
                        Judgement::Failed(cause(
                            format!("{error:#}"),
                            "check that the engine runs, and the command's flags",
                        )),
                    ),
                }
            };
            has_stopped |=
                is_last(&judgement) || attempt.as_ref().is_none_or(|it| it.output.is_none());
            self.rows.push(Row { machine: machine.clone(), build: None, judgement, attempt });
        }
    }

    /// One run, of a build that the gate is told to start.
    pub fn run_build(
        &mut self,
        machine: Machine,
        build: Target,
        attempt: impl FnMut(&Machine) -> Result<(Attempt, Judgement)>,
    ) {
        self.run_on(&[machine], |_| false, attempt);
        self.rows.last_mut().expect("it was run").build = Some(build);
    }

    /// A run that could not even be tried.
    pub fn add_inconclusive(&mut self, machine: Machine, cause: Cause) {
        self.rows.push(Row {
            machine,
            build: None,
            judgement: Judgement::Inconclusive(cause),
            attempt: None,
        });
    }

    /// The machines on which it passed, each with its run.
    pub fn passes(&self) -> impl Iterator<Item = (&Machine, &Attempt)> {
        let passed = self.rows.iter().filter(|row| matches!(row.judgement, Judgement::Passed(_)));
        passed.filter_map(|row| Some((&row.machine, row.attempt.as_ref()?)))
    }

    /// Whether it did not pass everywhere, though nothing is known to be wrong with it.
    pub fn is_unproven(&self) -> bool {
        let has_failed = self.rows.iter().any(|row| matches!(row.judgement, Judgement::Failed(_)));
        !has_failed && self.passes().count() < self.rows.len()
    }

    /// The lowest among the simulated GPUs, if it passed on all of them.
    pub fn reach(&self) -> Option<Reach> {
        let simulated = self.rows.iter().filter(|row| row.machine.gpu().is_some());
        simulated.map(Row::reach).min()?
    }

    pub fn count_into(&self, program: &mut Program) {
        let mut kernels = BTreeSet::new();
        for Row { machine, attempt, .. } in &self.rows {
            let Some(Attempt { report, .. }) = attempt else { continue };
            if !report.executed.is_empty() {
                program.executed_on.extend(machine.gpu());
            }
            program.launches += report.executed.values().sum::<u64>();
            kernels.extend(report.executed.keys());
            program.kernels_not_run.extend(report.skipped.iter().cloned());
            program
                .kernels_not_run
                .extend(report.failed.iter().map(|launch| launch.kernel.clone()));
            program.stand_ins.extend(report.stand_ins.iter().cloned());
        }
        program.kernels_executed = kernels.len();
    }

    /// One finding for each cause. With `is_optional`, what the simulator left unproven is a warning
    /// and does not decide the result, because the command has then run on the CPU.
    pub fn conclude(&self, is_optional: bool) -> (Run, Vec<Finding>) {
        let mut by_reason: IndexMap<String, Vec<&Row>> = IndexMap::new();
        for row in &self.rows {
            if let Some(cause) = row.cause().filter(|cause| !cause.hint.is_empty()) {
                by_reason.entry(cause.reason).or_default().push(row);
            }
        }
        let (mut findings, mut worst) = (Vec::new(), None);
        for (reason, rows) in by_reason {
            let (first, hint) = (rows[0], rows[0].cause().map_or("", |cause| cause.hint));
            let others = Vec::from_iter(rows[1..].iter().map(|row| row.place()));
            let also = if others.is_empty() {
                String::new()
            } else {
                format!(" (also on {})", others.join(", "))
            };
            let verb =
                if first.result() == RunResult::Inconclusive { " is inconclusive" } else { "" };
            let sentence = format!("{} on {}{also}{verb}: {reason}", self.title, first.place());
            // A program that met a static runtime's limit only repeats the reason.
            let attempt = first.attempt.as_ref().filter(|it| it.report.private_caller.is_none());
            let output = attempt.and_then(|attempt| attempt.output.as_ref());
            let is_excused = is_optional && !matches!(first.judgement, Judgement::Failed(_));
            let (result, summary, finding) = if is_excused {
                let summary = format!("{sentence}; so it ran on the CPU instead");
                let hint = format!("{hint}; `smoke-simulated: false` accepts the CPU");
                (RunResult::Passed, summary.clone(), Finding::warning(summary, hint))
            } else {
                let said =
                    output.map(|output| format!(" ({})", last_words(output))).unwrap_or_default();
                (first.result(), sentence.clone(), Finding::error(sentence + &said, hint))
            };
            findings.push(finding);
            if worst.as_ref().is_none_or(|(worst, _)| result > *worst) {
                worst = Some((result, summary));
            }
        }
        let (result, reason) = worst.unzip();
        let gpus = self.rows.iter().map(Row::describe).collect();
        (Run { result: result.unwrap_or(RunResult::Passed), reason, gpus }, findings)
    }
}

impl Row {
    fn place(&self) -> String {
        self.machine.with_build(self.build)
    }

    fn result(&self) -> RunResult {
        match self.judgement {
            Judgement::Passed(_) => RunResult::Passed,
            Judgement::Inconclusive(_) => RunResult::Inconclusive,
            Judgement::Idle | Judgement::Failed(_) => RunResult::Failed,
        }
    }

    fn reach(&self) -> Option<Reach> {
        match self.judgement {
            Judgement::Passed(reach) if self.machine.gpu().is_some() => Some(reach),
            _ => None,
        }
    }

    fn cause(&self) -> Option<Cause> {
        match &self.judgement {
            Judgement::Passed(_) => None,
            Judgement::Idle => Some(cause(
                "it exited 0 without launching a kernel",
                "if it is meant to use the GPU, it has fallen back to the CPU, often for a missing library; otherwise give a command that computes on the GPU",
            )),
            Judgement::Inconclusive(cause) | Judgement::Failed(cause) => Some(cause.clone()),
        }
    }

    fn describe(&self) -> RunRow {
        let report = self.attempt.as_ref().map(|attempt| &attempt.report);
        RunRow {
            on: self.place(),
            capability: self.machine.gpu(),
            driver: match &self.machine {
                Machine::Simulated(host) => Some(host.driver),
                Machine::NoDriver | Machine::Real => None,
            },
            result: self.result(),
            reason: self.cause().map(|cause| cause.reason),
            program: self.reach(),
            launches: report.map_or(0, |report| report.executed.values().sum()),
            kernels_skipped: report.map_or(0, |report| report.skipped.len()),
        }
    }
}
