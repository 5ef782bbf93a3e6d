//! Starts an image on a machine of the caller's choice. `images`, `verify` and `simulate` all use this.

use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use archfit::cli::batch::{self, Job};
use archfit::{Decision, State};

use super::emulator::{self, Emulator};
use super::simulator::{self, Host};
use crate::config::Variant;
use crate::engine::{Container, Engine, Output};
use crate::image::conventions::GATE;
use crate::image::platforms;
use crate::locks::Lock;
use crate::oci::Image;
use crate::platform::System;
use crate::toolchain::{Kit, Prefix};
use crate::workspace::Project;

const SIMULATOR_MOUNT: &str = "/run/archfit-simulator/lib";
const KEPT_PTX_MOUNT: &str = "/run/archfit-simulator/ptx";
const KIT_MOUNT: &str = "/run/archfit";
/// The gate's settings that an image's own environment could use to change a check's answer.
pub(super) const GATE_SETTINGS: [&str; 3] =
    ["ARCHFIT_FORCE", "ARCHFIT_REQUIRE_GPU", "ARCHFIT_MIN_FREE_MIB"];

#[derive(Clone, Debug)]
pub enum Machine {
    NoDriver,
    Simulated(Host),
    /// This one, with its GPUs.
    Real,
}

/// What is mounted into the images of one platform.
pub struct Rig {
    pub simulator: PathBuf,
    /// Where this machine's CPU cannot run them.
    pub emulator: Option<Emulator>,
    /// For images that have no gate and no probe of their own.
    kit: Option<PathBuf>,
}

pub struct Launcher<'a> {
    pub engine: &'a Engine,
    pub rig: &'a Rig,
    pub image: &'a Image,
    /// The engine's name for the image.
    pub id: &'a str,
}

/// A [`Launcher`] for containers that nobody watches.
pub struct Unattended<'a> {
    pub launcher: Launcher<'a>,
    /// Marks the containers, so that a later run can remove those of one that was killed.
    pub owner: &'a str,
    pub timeout: Duration,
}

/// One run of the gate.
pub(super) struct Question<'a> {
    pub machine: &'a Machine,
    /// `doctor` or `smoke`.
    pub command: &'a str,
    pub arguments: Vec<String>,
    /// Whether the image's own [`GATE_SETTINGS`] apply.
    pub is_as_shipped: bool,
}

pub(super) struct Answer {
    pub decision: Decision,
    pub output: Output,
}

impl Rig {
    /// Any variant of one platform gives the same.
    pub fn of_variant(project: &Project, variant: &Variant) -> Result<Self> {
        let (host, lock) = (System::host()?, Lock::read(&project.paths.lock(variant))?);
        let simulator = simulator::build(&Prefix::install_shared(host, variant, &lock)?)?;
        Ok(Self { simulator, emulator: Emulator::install(host, variant, &lock)?, kit: None })
    }

    pub(super) fn of_kit(kit: &Kit) -> Self {
        Self {
            simulator: kit.folder.join(Kit::SIMULATOR),
            emulator: None,
            kit: Some(kit.folder.clone()),
        }
    }
}

impl Launcher<'_> {
    /// Runs the image's entrypoint on the user's own terminal.
    pub fn run_attached(&self, machine: &Machine, arguments: &[String]) -> Result<ExitStatus> {
        let mut container = Container { arguments: arguments.to_vec(), ..self.container(machine) };
        container.env.extend(self.variables(machine));
        self.engine.run_attached(&self.for_this_cpu(container))
    }

    /// The simulator is mounted off the loader's path, so it takes [`Self::variables`] to use it.
    fn container(&self, machine: &Machine) -> Container {
        let mut container = Container { image: self.id.to_owned(), ..Container::default() };
        container.mounts.extend(self.rig.kit.clone().map(|kit| (kit, KIT_MOUNT.to_owned())));
        if let Machine::Real = machine {
            return Container { with_gpus: true, ..container };
        }
        // Even where the NVIDIA runtime is the default.
        container.env.push(("NVIDIA_VISIBLE_DEVICES".to_owned(), "void".to_owned()));
        container.mounts.push((self.rig.simulator.clone(), SIMULATOR_MOUNT.to_owned()));
        container.mounts.extend(self.kept_ptx().map(|folder| (folder, KEPT_PTX_MOUNT.to_owned())));
        container
    }

    fn variables(&self, machine: &Machine) -> Vec<(String, String)> {
        let Machine::Simulated(host) = machine else { return Vec::new() };
        let mut variables = host.variables(SIMULATOR_MOUNT);
        // A host's driver is found through the loader's cache, and so after the image's own folders.
        let library_path = match self.image.config.config.variables().get("LD_LIBRARY_PATH") {
            None | Some(&"") => SIMULATOR_MOUNT.to_owned(),
            Some(own) => format!("{own}:{SIMULATOR_MOUNT}"),
        };
        variables.push(("LD_LIBRARY_PATH".to_owned(), library_path));
        if self.kept_ptx().is_some() {
            variables.push(("ARCHFIT_SIM_PTX".to_owned(), KEPT_PTX_MOUNT.to_owned()));
        }
        variables
    }

    /// It lets the simulator run the machine code in the image's pack.
    fn kept_ptx(&self) -> Option<PathBuf> {
        let folder =
            platforms::kept_ptx_folder(&self.image.layout, platforms::system_of(self.image));
        folder.is_dir().then_some(folder)
    }

    fn for_this_cpu(&self, mut container: Container) -> Container {
        if let Some(emulator) = &self.rig.emulator {
            emulator.wrap(self.image, &mut container);
        }
        container
    }
}

impl Unattended<'_> {
    /// A container in which `command` runs behind `archfit exec`, for [`Self::run`].
    pub(super) fn behind_gate(&self, machine: &Machine, command: &[String]) -> Container {
        let mut container = self.launcher.container(machine);
        container
            .env
            .extend(self.launcher.variables(machine).into_iter().chain(cleared_settings()));
        container.entrypoint = Some(self.gate());
        container.arguments = [&["exec".to_owned(), "--".to_owned()], command].concat();
        container
    }

    pub(super) fn run(&self, container: Container) -> Result<Output> {
        let Launcher { engine, rig, .. } = self.launcher;
        let slowdown = if rig.emulator.is_some() { emulator::SLOWDOWN } else { 1 };
        engine.run(
            &self.launcher.for_this_cpu(container),
            self.owner,
            self.timeout.saturating_mul(slowdown),
        )
    }

    /// All in one container, so either every machine is real or none is.
    pub(super) fn ask(&self, questions: &[Question]) -> Result<Vec<Result<Answer>>> {
        let jobs = Vec::from_iter(questions.iter().map(|question| self.job(question)));
        let output = self.run(Container {
            entrypoint: Some(self.gate()),
            arguments: vec![batch::SUBCOMMAND.to_owned(), serde_json::to_string(&jobs)?],
            ..self.launcher.container(questions[0].machine)
        })?;
        let no_decision =
            |output: &Output| anyhow!("the container gave no decision ({})", summary(output));
        let outputs: Vec<Output> =
            serde_json::from_str(&output.stdout).map_err(|_| no_decision(&output))?;
        ensure!(outputs.len() == questions.len(), no_decision(&output));
        let answer = |output: Output| match serde_json::from_str(&output.stdout) {
            Ok(decision) => Ok(Answer { decision, output }),
            Err(_) => Err(no_decision(&output)),
        };
        Ok(outputs.into_iter().map(answer).collect())
    }

    /// `archfit smoke`, with `arguments`.
    pub(super) fn launch(&self, machine: &Machine, arguments: Vec<String>) -> Result<Answer> {
        self.ask(&[Question { machine, command: "smoke", arguments, is_as_shipped: false }])?
            .remove(0)
    }

    fn job(&self, question: &Question) -> Job {
        // An entrypoint of the user's passes only `doctor` on to the gate.
        let mut words = match &self.launcher.image.config.config.entrypoint {
            Some(own) if question.command == "doctor" && !own.is_empty() => own.clone(),
            _ => vec![self.gate()],
        };
        words.extend([question.command, "--json"].map(str::to_owned));
        words.extend(question.arguments.clone());

        let mut env = self.launcher.variables(question.machine);
        if !question.is_as_shipped {
            env.extend(cleared_settings());
        }
        // In place of a choice of GPUs that the image may make.
        if let Machine::Simulated(host) = question.machine {
            let all = Vec::from_iter((0..host.gpus.len()).map(|index| index.to_string()));
            env.push(("CUDA_VISIBLE_DEVICES".to_owned(), all.join(",")));
        }
        if self.launcher.rig.kit.is_some() {
            env.push(("ARCHFIT_PACK".to_owned(), format!("{KIT_MOUNT}/{}", Kit::PACK)));
        }
        Job { program: words.remove(0), arguments: words, env }
    }

    fn gate(&self) -> String {
        match self.launcher.rig.kit {
            Some(_) => format!("{KIT_MOUNT}/{}", Kit::GPU_GATE),
            None => GATE.to_owned(),
        }
    }
}

impl Answer {
    /// The real GPU that ran the probe, if one did.
    pub fn real_gpu(&self) -> Option<&archfit::Gpu> {
        let Decision { state: State::Ready, simulated: false, device, .. } = &self.decision else {
            return None;
        };
        device.as_ref()
    }

    pub fn ensure_every_gpu_ran(&self) -> Result<()> {
        let idle = self.decision.gpus.iter().filter(|gpu| gpu.kernel_arch.is_none());
        let idle = Vec::from_iter(idle.map(|gpu| &*gpu.name));
        ensure!(idle.is_empty(), "the kernel did not run on {}", idle.join(", "));
        Ok(())
    }
}

fn cleared_settings() -> [(String, String); 3] {
    GATE_SETTINGS.map(|name| (name.to_owned(), String::new()))
}

/// The exit code and the last lines.
pub(super) fn summary(output: &Output) -> String {
    let lines: Vec<&str> = output.stdout.lines().chain(output.stderr.lines()).collect();
    let code = output.code.map_or("killed".to_owned(), |code| format!("exit {code}"));
    format!("{code}: {}", lines[lines.len().saturating_sub(10)..].join("\n"))
}
