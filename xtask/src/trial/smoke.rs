//! The smoke test of an image that archfit built: the gate's scenarios, then the user's command.

use anyhow::{Context, Result, ensure};
use archfit::State;
use archfit::catalog::{Catalog, GpuSupport};
use archfit::gpu::Fit;

use super::attempt::{Attempt, last_words};
use super::gate::{self, Answer};
use super::launcher::{Launcher, Machine, Step};
use super::modules::{self, Loads};
use super::scenarios::{self, Scenario};
use super::simulator::Host;
use super::{SmokeOptions, builds, command};
use crate::config::Variant;
use crate::image::contents::Contents;
use crate::image::own_code::OwnFile;
use crate::image::program::{Program, Run};
use crate::image::record::Evidence;
use crate::image::{conventions, start};
use crate::oci::Image;
use crate::support::finding::Finding;
use crate::support::{hint, progress, tool};

/// One image under test.
pub(super) struct Subject<'a> {
    pub launcher: &'a Launcher<'a>,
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
    pub run: Option<Run>,
    pub findings: Vec<Finding>,
}

pub fn smoke(
    launcher: &Launcher,
    variant: &Variant,
    image: &Image,
    contents: &Contents,
    options: &SmokeOptions,
) -> Result<Outcome> {
    let catalog = conventions::catalog_on_its_platform(image)?;
    let own = catalog.current().context("the catalog names no variant")?;
    let own_files = modules::own_files(image, contents);
    let subject = Subject {
        launcher,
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
        run: None,
        findings: Vec::new(),
    };
    let has_command = variant.smoke_server || !variant.smoke.is_empty();
    let machines = if has_command { command::machines(&subject) } else { Vec::new() };
    let others = match (variant.smoke_server, has_command) {
        (true, _) => Vec::new(),
        (false, true) => machines.iter().map(|machine| command::step(&subject, machine)).collect(),
        (false, false) => Vec::from_iter(subject.loading_of_own_command()),
    };
    let others = subject.play(&scenarios, others, &mut outcome);
    if let Some(support) = subject.support
        && options.tries_gpu_if(launcher.rig.emulator.is_some())
    {
        subject.try_real_gpu(support, options, &mut outcome);
    }
    if has_command {
        command::run(&subject, &machines, others, &mut outcome);
    } else {
        outcome.findings.extend(others.first().and_then(cannot_load));
        outcome.findings.extend(builds::not_run(&subject));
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

    /// Plays the scenarios and then `others`, all in one container. Returns the runs of `others`.
    fn play(
        &self,
        scenarios: &[Scenario],
        others: Vec<Step>,
        outcome: &mut Outcome,
    ) -> Vec<Attempt> {
        let launcher = self.launcher;
        let mut steps = Vec::new();
        for Scenario { machine, command, state, .. } in scenarios {
            let arguments =
                if *state == State::Ready { modules::arguments(self) } else { Vec::new() };
            steps.push(launcher.question(machine, command, &arguments));
        }
        // The scenarios undo some settings of the gate, so an image that has any is also started with them.
        let has_settings =
            gate::SETTINGS.iter().any(|name| launcher.run.variables().contains_key(name));
        if has_settings {
            steps.push(Step {
                env: Vec::new(),
                ..launcher.question(&Machine::NoDriver, "doctor", &[])
            });
        }
        steps.extend(others);
        let mut attempts = match launcher.attempt_all(&steps) {
            Ok(attempts) => attempts.into_iter(),
            Err(error) => {
                outcome.findings.push(self.failure("starting the gate", &error));
                return Vec::new();
            }
        };

        let mut loads = Loads::default();
        for (scenario, attempt) in scenarios.iter().zip(&mut attempts) {
            match Answer::of(attempt).and_then(|answer| check(scenario, &answer)) {
                Ok(more) => loads.add(more),
                Err(error) => outcome.findings.push(self.failure(&scenario.title, &error)),
            }
        }
        loads.conclude(self, outcome);
        if has_settings
            && let Some(Err(error)) =
                attempts.next().map(|it| self.check_as_shipped(&Answer::of(it)?))
        {
            outcome.findings.push(self.failure("with the image's own environment", &error));
        }
        attempts.collect()
    }

    /// Has the image's own loader find the libraries of its command, and run nothing of it.
    fn loading_of_own_command(&self) -> Option<Step> {
        let settings = &self.variant.image;
        let name = settings.entrypoint.first().or(settings.command.first())?;
        let path = start::binary_behind(self.contents, self.launcher.run, name)?;
        let loader = self.contents.file(&path)?.linked_elf()?.interpreter.clone()?;
        let machine = match self.support {
            Some(support) => Machine::Simulated(Host::with(support.min_driver, [])),
            None => Machine::NoDriver,
        };
        Some(Step { machine, words: vec![loader, "--list".to_owned(), path], env: Vec::new() })
    }

    /// A GPU image may insist on the GPU that this container lacks.
    fn check_as_shipped(&self, Answer { decision, output }: &Answer) -> Result<()> {
        let starts = self.support.is_some() || output.code == Some(0);
        ensure!(starts, "it refuses to start: {}", decision.reason);
        Ok(())
    }

    fn try_real_gpu(&self, support: &GpuSupport, options: &SmokeOptions, outcome: &mut Outcome) {
        if self.launcher.rig.emulator.is_some() {
            let why = format!("only a {} machine can give it one", self.variant.target);
            return outcome.findings.push(options.only_simulated(&why));
        }
        let answer = self.launcher.launch_probe(&Machine::Real, &modules::arguments(self));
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

fn cannot_load(attempt: &Attempt) -> Option<Finding> {
    let said = match &attempt.output {
        Some(output) if output.code == Some(0) => return None,
        Some(output) => last_words(output),
        None => "it hangs".to_owned(),
    };
    Some(Finding::error(
        format!("its own command cannot be loaded ({said})"),
        "add the library that it lacks to the image or its base",
    ))
}
