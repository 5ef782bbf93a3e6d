//! The smoke test of an image that archfit built: the gate's scenarios, then the user's command.

use anyhow::{Context, Result, ensure};
use archfit::State;
use archfit::catalog::{Catalog, GpuSupport};
use archfit::gpu::Fit;

use super::launcher::{Answer, GATE_SETTINGS, Machine, Question, Unattended};
use super::modules::{self, Loads};
use super::scenarios::{self, Scenario};
use super::{SmokeOptions, builds, command};
use crate::config::Variant;
use crate::image::contents::Contents;
use crate::image::conventions;
use crate::image::own_code::OwnFile;
use crate::image::program::Program;
use crate::image::record::Evidence;
use crate::support::finding::Finding;
use crate::support::{hint, progress, tool};

/// One image under test.
pub(super) struct Subject<'a> {
    pub containers: &'a Unattended<'a>,
    pub variant: &'a Variant,
    pub contents: &'a Contents,
    pub catalog: &'a Catalog,
    /// As the image's own catalog has it, with the driver floors that its content raised.
    pub support: Option<&'a GpuSupport>,
    /// The pack's kernels, and what the workspace compiled.
    pub own_files: Vec<OwnFile<'a>>,
}

/// It holds only if no finding is an error.
pub struct Outcome {
    pub evidence: Evidence,
    pub program: Program,
    pub findings: Vec<Finding>,
}

pub fn smoke(
    containers: &Unattended,
    variant: &Variant,
    contents: &Contents,
    options: &SmokeOptions,
) -> Result<Outcome> {
    let (image, rig) = (containers.launcher.image, containers.launcher.rig);
    let catalog = conventions::catalog_on_its_platform(image)?;
    let own = catalog.current().context("the catalog names no variant")?;
    let own_files = modules::own_files(image, contents);
    let subject = Subject {
        containers,
        variant,
        contents,
        catalog: &catalog,
        support: own.gpu.as_ref(),
        own_files,
    };
    let scenarios = scenarios::for_variant(&catalog, own, variant.target.platform);
    let _step =
        progress::step("Testing", format_args!("{} on {} hosts", variant.label(), scenarios.len()));

    let mut outcome = Outcome {
        evidence: if own.gpu.is_some() { Evidence::Simulated } else { Evidence::Host },
        program: Program::inspect(contents),
        findings: Vec::new(),
    };
    subject.play(&scenarios, &mut outcome);
    if let Some(support) = subject.support
        && options.tries_gpu_if(rig.emulator.is_some())
    {
        subject.try_real_gpu(support, options, &mut outcome);
    }
    if variant.smoke.is_empty() {
        outcome.findings.extend(builds::not_run(&subject));
    } else {
        command::run(&subject, &mut outcome);
    }
    outcome.findings = outcome.findings.into_iter().map(|it| variant.mark(it)).collect();
    Ok(outcome)
}

impl Subject<'_> {
    pub fn failure(&self, title: &str, error: &anyhow::Error) -> Finding {
        let (tool, name) = (tool::name(), self.variant.selector());
        let hint = format!("`{tool} simulate {name}` runs the image on a host of your choice");
        let finding = Finding::of_error(error, &hint);
        Finding { message: format!("{title}: {}", finding.message), ..finding }
    }

    fn play(&self, scenarios: &[Scenario], outcome: &mut Outcome) {
        let mut questions = Vec::new();
        for Scenario { machine, command, state, .. } in scenarios {
            let arguments =
                if *state == State::Ready { modules::arguments(self) } else { Vec::new() };
            questions.push(Question { machine, command, arguments, is_as_shipped: false });
        }
        // The scenarios undo some settings of the gate, so an image that has any is also started with them.
        let variables = self.containers.launcher.image.config.config.variables();
        if GATE_SETTINGS.iter().any(|name| variables.contains_key(name)) {
            let machine = &Machine::NoDriver;
            questions.push(Question {
                machine,
                command: "doctor",
                arguments: Vec::new(),
                is_as_shipped: true,
            });
        }
        let mut answers = match self.containers.ask(&questions) {
            Ok(answers) => answers.into_iter(),
            Err(error) => return outcome.findings.push(self.failure("starting the gate", &error)),
        };
        for (scenario, answer) in scenarios.iter().zip(&mut answers) {
            match answer.and_then(|answer| check(scenario, &answer)) {
                Ok(loads) if scenario.state == State::Ready => loads.conclude(self, outcome),
                Ok(_) => {}
                Err(error) => outcome.findings.push(self.failure(&scenario.title, &error)),
            }
        }
        if let Some(Err(error)) = answers.next().map(|answer| self.check_as_shipped(&answer?)) {
            outcome.findings.push(self.failure("with the image's own environment", &error));
        }
    }

    /// A GPU image may insist on the GPU that this container lacks.
    fn check_as_shipped(&self, Answer { decision, output }: &Answer) -> Result<()> {
        let starts = self.support.is_some() || output.code == Some(0);
        ensure!(starts, "it refuses to start: {}", decision.reason);
        Ok(())
    }

    fn try_real_gpu(&self, support: &GpuSupport, options: &SmokeOptions, outcome: &mut Outcome) {
        if self.containers.launcher.rig.emulator.is_some() {
            let why = format!("only a {} machine can give it one", self.variant.target);
            return outcome.findings.push(options.only_simulated(&why));
        }
        let answer = self.containers.launch(&Machine::Real, modules::arguments(self));
        let (loads, answer) = match answer.and_then(|it| Ok((Loads::parse(&it.output.stdout)?, it)))
        {
            Ok(both) => both,
            Err(error) => {
                return outcome.findings.push(options.only_simulated(&hint::message_of(&error)));
            }
        };
        if let Some(gpu) = answer.real_gpu() {
            outcome.evidence = Evidence::Launched { gpu: gpu.name.clone() };
            return loads.report_refusals(self, outcome);
        }
        let decision = answer.decision;
        let is_declared =
            |gpu: &archfit::Gpu| gpu.capability.is_some_and(|sm| support.archs.fit(sm) == Fit::Yes);
        let blames_image =
            matches!(decision.state, State::ArchMismatch | State::BadKernels | State::Inconclusive);
        outcome.findings.push(if blames_image && decision.gpus.iter().any(is_declared) {
            let message = format!("the kernel failed on this machine's GPU: {}", decision.reason);
            Finding::error(message, decision.fix.unwrap_or_default())
        } else {
            options.only_simulated(&decision.reason)
        });
    }
}

fn check(scenario: &Scenario, answer: &Answer) -> Result<Loads> {
    let Answer { decision, output } = answer;
    let loads = Loads::parse(&output.stdout)?;
    let describe = |state: State, code: Option<i32>, tag: Option<&str>| {
        let (state, code) = (serde_json::json!(state), code.unwrap_or(-1));
        format!("{state}, exit {code} and {}", tag.unwrap_or("no tag"))
    };
    // A refused module sets the exit code too. It is judged apart, since a waiver can excuse it.
    let is_refusal = decision.state == scenario.state && loads.has_refusal();
    let code = if is_refusal { Some(scenario.exit_code) } else { output.code };
    let expected =
        describe(scenario.state, Some(scenario.exit_code), scenario.switch_to.as_deref());
    let actual = describe(decision.state, code, decision.switch_to.as_ref().map(|it| it.tag()));
    ensure!(actual == expected, "expected {expected}, got {actual}: {}", decision.reason);
    if scenario.state == State::Ready {
        answer.ensure_every_gpu_ran()?;
    }
    Ok(loads)
}
