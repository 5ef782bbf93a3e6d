//! Runs an image in real containers: on a GPU that fits if there is one, and on simulated hosts.

mod builds;
mod command;
pub mod emulator;
pub mod kit;
pub mod launch;
mod modules;
mod scenarios;
pub mod simulator;

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use archfit::catalog::{Catalog, GpuSupport};
use archfit::gpu::Fit;
use archfit::{Decision, State};
use rayon::prelude::*;

use crate::config::Variant;
use crate::engine::{Container, Engine, Output};
use crate::image::contents::Contents;
use crate::image::conventions::{self, GATE};
use crate::image::own_code::OwnFile;
use crate::image::program::Program;
use crate::image::record::Evidence;
use crate::oci::Image;
use crate::support::finding::Finding;
use crate::support::hint;
use crate::support::{progress, tool};
use emulator::Emulator;
use modules::Loads;
use scenarios::Scenario;

pub struct Smoke<'a> {
    pub engine: &'a Engine,
    pub simulator: &'a Path,
    /// Where this machine's CPU cannot run the image.
    pub emulator: Option<&'a Emulator>,
    /// Marks this workspace's containers.
    pub owner: &'a str,
    pub timeout: Duration,
    pub tries_gpu: bool,
    pub require_gpu: bool,
}

/// Whether this machine shows any sign of an NVIDIA GPU.
pub fn may_have_gpu() -> bool {
    ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists())
}

/// A container that sees no real GPU, even where the NVIDIA runtime is the default.
pub fn without_gpu(image: &str) -> Container {
    let env = vec![("NVIDIA_VISIBLE_DEVICES".to_owned(), "void".to_owned())];
    Container { image: image.to_owned(), env, ..Container::default() }
}

pub fn with_real_gpus(image: &str) -> Container {
    let env = neutral_settings().into();
    Container { image: image.to_owned(), env, with_gpus: true, ..Container::default() }
}

/// One image under test.
struct Subject<'a> {
    variant: &'a Variant,
    image: &'a Image,
    contents: &'a Contents,
    catalog: &'a Catalog,
    /// The engine's name for the image.
    id: &'a str,
    /// As the image's own catalog has it, with the driver floors that its content raised.
    support: Option<&'a GpuSupport>,
    /// The pack's kernels, and what the workspace compiled.
    own_files: Vec<OwnFile<'a>>,
}

/// It holds only if no finding is an error.
pub struct Outcome {
    pub evidence: Evidence,
    pub program: Program,
    pub findings: Vec<Finding>,
}

impl Subject<'_> {
    fn failure(&self, title: &str, error: &anyhow::Error) -> Finding {
        let (tool, name) = (tool::name(), self.variant.selector());
        let hint = format!("`{tool} simulate {name}` runs the image on a host of your choice");
        let finding = Finding::of_error(error, &hint);
        Finding { message: format!("{title}: {}", finding.message), ..finding }
    }
}

impl Smoke<'_> {
    /// `id` is the engine's name for `image`.
    pub fn test(
        &self,
        variant: &Variant,
        image: &Image,
        contents: &Contents,
        id: &str,
    ) -> Result<Outcome> {
        let catalog = conventions::catalog_on_its_platform(image)?;
        let own = catalog.current().context("the catalog names no variant")?;
        let own_files = modules::own_files(image, contents);
        let subject = Subject {
            variant,
            image,
            contents,
            catalog: &catalog,
            id,
            support: own.gpu.as_ref(),
            own_files,
        };
        let scenarios = scenarios::for_variant(&catalog, own, variant.target.platform);
        let _step = progress::step(
            "Testing",
            format_args!("{} on {} hosts", variant.label(), scenarios.len()),
        );

        let mut outcome = Outcome {
            evidence: if own.gpu.is_some() { Evidence::Simulated } else { Evidence::Host },
            program: Program::inspect(contents),
            findings: Vec::new(),
        };
        let played: Vec<Result<Loads>> =
            scenarios.par_iter().map(|scenario| self.play(scenario, &subject)).collect();
        for (scenario, result) in scenarios.iter().zip(played) {
            match result {
                Ok(loads) if scenario.state == State::Ready => {
                    loads.conclude(&subject, &mut outcome)
                }
                Ok(_) => {}
                Err(error) => outcome.findings.push(subject.failure(&scenario.title, &error)),
            }
        }
        if let Err(error) = self.start_as_shipped(&subject) {
            outcome.findings.push(subject.failure("with the image's own environment", &error));
        }
        if let Some(support) = subject.support.filter(|_| self.tries_gpu) {
            self.try_real_gpu(&subject, support, &mut outcome);
        }
        if variant.smoke.is_empty() {
            outcome.findings.extend(builds::not_run(&subject));
        } else {
            self.run_users_command(&subject, &mut outcome);
        }
        outcome.findings = outcome.findings.into_iter().map(|it| variant.mark(it)).collect();
        Ok(outcome)
    }

    fn play(&self, scenario: &Scenario, subject: &Subject) -> Result<Loads> {
        let mut container = without_gpu(subject.id);
        if let Some(host) = &scenario.host {
            host.attach(self.simulator, &mut container);
        }
        let launches = scenario.state == State::Ready;
        if launches {
            simulator::attach_kept_ptx(subject.image, &mut container);
            container.arguments = modules::arguments(subject);
        }
        container.env.extend(neutral_settings());
        let (decision, output) = self.ask_gate(container, subject, scenario.command)?;
        let loads = Loads::parse(&output.stdout)?;
        let switch_to = decision.switch_to.as_ref().map(|switch| switch.tag());
        let describe = |state: State, code: Option<i32>, tag: Option<&str>| {
            format!(
                "{}, exit {} and {}",
                serde_json::json!(state),
                code.unwrap_or(-1),
                tag.unwrap_or("no tag")
            )
        };
        // A refused module sets the exit code too. It is judged apart, since a waiver can excuse it.
        let is_refusal = decision.state == scenario.state && loads.has_refusal();
        let code = if is_refusal { Some(scenario.exit_code) } else { output.code };
        let expected =
            describe(scenario.state, Some(scenario.exit_code), scenario.switch_to.as_deref());
        let actual = describe(decision.state, code, switch_to);
        ensure!(actual == expected, "expected {expected}, got {actual}: {}", decision.reason);
        let idle = decision.gpus.iter().filter(|gpu| launches && gpu.kernel_arch.is_none());
        let idle: Vec<&str> = idle.map(|gpu| &*gpu.name).collect();
        ensure!(idle.is_empty(), "the kernel did not run on {}", idle.join(", "));
        Ok(loads)
    }

    /// The scenarios undo some settings of the gate, so an image that has any is started once with them.
    fn start_as_shipped(&self, subject: &Subject) -> Result<()> {
        let variables = subject.image.config.config.variables();
        if !neutral_settings().iter().any(|(name, _)| variables.contains_key(&**name)) {
            return Ok(());
        }
        let (decision, output) = self.ask_gate(without_gpu(subject.id), subject, "doctor")?;
        // A GPU image may insist on the GPU that this container lacks.
        ensure!(
            subject.support.is_some() || output.code == Some(0),
            "it refuses to start: {}",
            decision.reason
        );
        Ok(())
    }

    fn try_real_gpu(&self, subject: &Subject, support: &GpuSupport, outcome: &mut Outcome) {
        if self.emulator.is_some() {
            let why = format!("only a {} machine can give it one", subject.variant.target);
            return outcome.findings.push(self.not_launched(&why));
        }
        let is_declared =
            |gpu: &archfit::Gpu| gpu.capability.is_some_and(|sm| support.archs.fit(sm) == Fit::Yes);
        let container =
            Container { arguments: modules::arguments(subject), ..with_real_gpus(subject.id) };
        let answer = self.ask_gate(container, subject, "smoke");
        match answer.and_then(|(decision, output)| Ok((decision, Loads::parse(&output.stdout)?))) {
            Ok((
                Decision { state: State::Ready, simulated: false, device: Some(gpu), .. },
                loads,
            )) => {
                outcome.evidence = Evidence::Launched { gpu: gpu.name };
                loads.report_refusals(subject, outcome);
            }
            Ok((decision, _))
                if blames_image(&decision) && decision.gpus.iter().any(is_declared) =>
            {
                outcome.findings.push(Finding::error(
                    format!("the kernel failed on this machine's GPU: {}", decision.reason),
                    decision.fix.unwrap_or_default(),
                ));
            }
            Ok((decision, _)) => outcome.findings.push(self.not_launched(&decision.reason)),
            Err(error) => outcome.findings.push(self.not_launched(&hint::message_of(&error))),
        }
    }

    fn not_launched(&self, why: &str) -> Finding {
        let message = format!("the launch was only simulated, because no real GPU ran it: {why}");
        if self.require_gpu {
            Finding::error(
                message,
                "run it on a machine with a GPU that fits, or drop --require-gpu",
            )
        } else {
            Finding::warning(
                message,
                "a real launch needs a GPU that fits, and the NVIDIA Container Toolkit",
            )
        }
    }

    fn run(&self, mut container: Container, subject: &Subject) -> Result<Output> {
        let Some(emulator) = self.emulator else {
            return self.engine.run(&container, self.owner, self.timeout);
        };
        emulator.wrap(subject.image, &mut container);
        self.engine.run(&container, self.owner, self.timeout.saturating_mul(emulator::SLOWDOWN))
    }

    /// The container's arguments follow `command`.
    fn ask_gate(
        &self,
        mut container: Container,
        subject: &Subject,
        command: &str,
    ) -> Result<(Decision, Output)> {
        // An entrypoint of the user's passes only `doctor` on to the gate.
        container.entrypoint = (command != "doctor"
            && !subject.variant.image.entrypoint.is_empty())
        .then(|| GATE.to_owned());
        container.arguments.splice(0..0, [command.to_owned(), "--json".to_owned()]);
        decision_of(self.run(container, subject)?)
    }
}

/// What the gate printed for `--json`.
pub fn decision_of(output: Output) -> Result<(Decision, Output)> {
    match serde_json::from_str(&output.stdout) {
        Ok(decision) => Ok((decision, output)),
        Err(_) => bail!("the container gave no decision ({})", summary(&output)),
    }
}

fn blames_image(decision: &Decision) -> bool {
    matches!(decision.state, State::ArchMismatch | State::BadKernels | State::Inconclusive)
}

/// Undoes the gate's settings in `image.env`, which would change what the scenarios expect.
pub fn neutral_settings() -> [(String, String); 3] {
    ["ARCHFIT_FORCE", "ARCHFIT_REQUIRE_GPU", "ARCHFIT_MIN_FREE_MIB"]
        .map(|name| (name.to_owned(), String::new()))
}

fn summary(output: &Output) -> String {
    let lines: Vec<&str> = output.stdout.lines().chain(output.stderr.lines()).collect();
    let code = output.code.map_or("killed".to_owned(), |code| format!("exit {code}"));
    format!("{code}: {}", lines[lines.len().saturating_sub(10)..].join("\n"))
}

#[derive(Clone, Debug, clap::Args)]
pub struct SmokeOptions {
    /// Fail unless each GPU variant's kernel runs on a real GPU
    #[arg(long)]
    pub require_gpu: bool,

    /// Stop a container that has not finished after this long
    #[arg(long, env = "ARCHFIT_SMOKE_TIMEOUT", value_name = "SECONDS", default_value_t = 120)]
    pub smoke_timeout: u64,
}

impl SmokeOptions {
    pub fn tries_gpu(&self) -> bool {
        self.require_gpu || may_have_gpu()
    }

    /// An emulated CPU has no use for this machine's GPU.
    pub fn tries_gpu_if(&self, is_emulated: bool) -> bool {
        if is_emulated { self.require_gpu } else { self.tries_gpu() }
    }

    pub fn would_give(&self, evidence: &Evidence, is_emulated: bool) -> bool {
        match evidence {
            Evidence::Launched { .. } => self.tries_gpu_if(is_emulated),
            Evidence::Simulated => !self.tries_gpu_if(is_emulated),
            Evidence::Host | Evidence::Inspected => true,
        }
    }
}
