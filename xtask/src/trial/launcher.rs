//! Starts an image on a machine of the caller's choice. `images`, `verify` and `simulate` all use this.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use archfit::cli::batch::{self, Job};

use super::attempt::{Attempt, last_words};
use super::emulator::{self, Emulator};
use super::simulator::{self, Host, REPORT_VARIABLE, Report};
use crate::config::Variant;
use crate::engine::{Container, ContainerConfig, Engine, Output};
use crate::image::conventions::GATE;
use crate::image::platforms;
use crate::locks::Lock;
use crate::oci::Image;
use crate::oci::spec::RunConfig;
use crate::platform::System;
use crate::toolchain::{Kit, Prefix};
use crate::workspace::Project;

const SIMULATOR_FOLDER: &str = "/run/archfit-simulator/lib";
const KEPT_PTX_FOLDER: &str = "/run/archfit-simulator/ptx";
const REPORTS_FOLDER: &str = "/run/archfit-simulator/reports";
const KIT_FOLDER: &str = "/run/archfit";
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
/// For the engine to start a container, on top of what its commands may take.
const START_UP: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub enum Machine {
    NoDriver,
    Simulated(Host),
    /// This one, with its GPUs.
    Real,
}

/// What `docker run` would be given.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Command {
    /// Run this program in place of the image's entrypoint
    #[arg(long, value_name = "PROGRAM")]
    pub entrypoint: Option<String>,

    /// Set a variable for the command, as Docker's flag does; repeat it for several
    #[arg(short, long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,

    /// Mount a volume for the command, as Docker's flag does; repeat it for several
    #[arg(short, long = "volume", value_name = "SOURCE:TARGET")]
    pub volumes: Vec<String>,

    /// The command, as `docker run IMAGE` takes it
    #[arg(last = true, value_name = "ARGS")]
    pub arguments: Vec<String>,

    #[arg(skip = true)]
    pub has_network: bool,
}

/// One of several commands that share a container.
#[derive(Clone)]
pub(super) struct Step {
    pub machine: Machine,
    /// The program and its arguments.
    pub words: Vec<String>,
    pub env: Vec<(String, String)>,
}

/// What is copied into the images of one platform.
#[derive(Default)]
pub struct Rig {
    /// `None` will do where no machine is simulated.
    pub simulator: Option<PathBuf>,
    /// Where this machine's CPU cannot run them.
    pub emulator: Option<Emulator>,
    /// For images that have no gate and no probe of their own.
    pub kit: Option<Kit>,
}

pub struct Launcher<'a> {
    pub engine: &'a Engine,
    pub rig: &'a Rig,
    /// The engine's name for the image.
    pub id: &'a str,
    pub run: &'a RunConfig,
    /// The PTX with which the simulator can run the image's machine code.
    pub kept_ptx: Option<PathBuf>,
    /// Marks the containers, so that a later run can remove those of one that was killed.
    pub owner: &'a str,
    /// For each command.
    pub timeout: Duration,
}

impl Rig {
    /// Any variant of one platform gives the same.
    pub fn of_variant(project: &Project, variant: &Variant) -> Result<Self> {
        let (host, lock) = (System::host()?, Lock::read(&project.paths.lock(variant))?);
        let simulator = simulator::build(&Prefix::install_shared(host, variant, &lock)?)?;
        Ok(Self {
            simulator: Some(simulator),
            emulator: Emulator::install(host, variant, &lock)?,
            kit: None,
        })
    }

    pub fn of_kit(kit: Kit) -> Self {
        Self { simulator: Some(kit.folder.join(Kit::SIMULATOR)), emulator: None, kit: Some(kit) }
    }
}

impl<'a> Launcher<'a> {
    pub fn new(
        engine: &'a Engine,
        rig: &'a Rig,
        image: &'a Image,
        id: &'a str,
        owner: &'a str,
        timeout: Duration,
    ) -> Self {
        let folder = platforms::kept_ptx_folder(&image.layout, platforms::system_of(image));
        let kept_ptx = folder.is_dir().then_some(folder);
        Self { engine, rig, id, run: &image.config.config, kept_ptx, owner, timeout }
    }

    /// A container of its own for `command`, which has not started yet.
    pub fn create(&self, machine: &Machine, command: &Command) -> Result<Container<'a>> {
        let mut config = self.config(&[machine]);
        let own_path = command
            .env
            .iter()
            .rev()
            .find_map(|it| it.strip_prefix(LIBRARY_PATH)?.strip_prefix('='));
        let variables = self.variables(machine, 0, own_path).into_iter();
        config.env.extend(command.env.iter().cloned());
        config.env.extend(variables.map(|(name, value)| format!("{name}={value}")));
        self.create_for_this_cpu(ContainerConfig {
            entrypoint: command.entrypoint.clone(),
            arguments: command.arguments.clone(),
            volumes: command.volumes.clone(),
            has_network: command.has_network,
            ..config
        })
    }

    /// What the simulator has done so far in a container of [`Self::create`].
    pub fn report(&self, container: &Container, machine: &Machine) -> Result<Report> {
        Ok(reports(container, &[machine])?.remove(0))
    }

    pub(super) fn attempt(&self, machine: &Machine, command: &Command) -> Result<Attempt> {
        let container = self.create(machine, command)?;
        let output = container.run(self.deadline())?;
        Ok(Attempt { output, report: self.report(&container, machine)?, timeout: self.deadline() })
    }

    /// Runs `steps` in turn in one container, so either every machine is real or none is. The list
    /// ends with the first that hangs.
    pub(super) fn attempt_all(&self, steps: &[Step]) -> Result<Vec<Attempt>> {
        let timeout = self.deadline();
        let mut jobs = Vec::new();
        for (index, Step { machine, words, env }) in steps.iter().enumerate() {
            let mut env = [self.variables(machine, index, None), env.clone()].concat();
            if self.rig.kit.is_some() {
                env.push(("ARCHFIT_PACK".to_owned(), format!("{KIT_FOLDER}/{}", Kit::PACK)));
            }
            jobs.push(Job {
                program: words[0].clone(),
                arguments: words[1..].to_vec(),
                env,
                timeout,
            });
        }
        let machines = Vec::from_iter(steps.iter().map(|step| &step.machine));
        let mut config = self.config(&machines);
        config.entrypoint = Some(self.gate());
        config.arguments = vec![batch::SUBCOMMAND.to_owned(), serde_json::to_string(&jobs)?];
        if let Some(kit) = &self.rig.kit {
            for part in [Kit::GPU_GATE.split('/').next().unwrap_or_default(), Kit::PACK] {
                config.folders.push((kit.folder.join(part), format!("{KIT_FOLDER}/{part}")));
            }
        }

        let container = self.create_for_this_cpu(config)?;
        let all = timeout.saturating_mul(steps.len().try_into()?).saturating_add(START_UP);
        let output =
            container.run(all)?.with_context(|| format!("it had not finished after {all:?}"))?;
        let outputs = serde_json::from_str::<Vec<Output>>(&output.stdout).ok();
        let outputs =
            outputs.with_context(|| format!("the gate did not start ({})", last_words(&output)))?;
        let outputs = outputs.into_iter().map(Some).chain([None]);
        let attempts = outputs.zip(reports(&container, &machines)?);
        Ok(attempts.map(|(output, report)| Attempt { output, report, timeout }).collect())
    }

    /// Runs `words` in a container that is running.
    pub(super) fn exec(&self, container: &Container, words: &[String]) -> Result<Option<Output>> {
        let emulator = self.rig.emulator.iter().map(Emulator::launcher);
        container.exec(&Vec::from_iter(emulator.chain(words.iter().cloned())), self.deadline())
    }

    pub(super) fn deadline(&self) -> Duration {
        self.timeout.saturating_mul(if self.rig.emulator.is_some() {
            emulator::SLOWDOWN
        } else {
            1
        })
    }

    pub(super) fn gate(&self) -> String {
        match self.rig.kit {
            Some(_) => format!("{KIT_FOLDER}/{}", Kit::GPU_GATE),
            None => GATE.to_owned(),
        }
    }

    /// The simulator lies off the loader's path, so it takes [`Self::variables`] to use it.
    fn config(&self, machines: &[&Machine]) -> ContainerConfig {
        let mut config = ContainerConfig {
            image: self.id.to_owned(),
            owner: self.owner.to_owned(),
            with_gpus: matches!(machines, [Machine::Real, ..]),
            logs: simulated(machines).map(report_path).collect(),
            ..ContainerConfig::default()
        };
        if !config.with_gpus {
            // Even where the NVIDIA runtime is the default.
            config.env.push("NVIDIA_VISIBLE_DEVICES=void".to_owned());
        }
        if !config.logs.is_empty() {
            config
                .folders
                .extend(self.rig.simulator.clone().map(|it| (it, SIMULATOR_FOLDER.to_owned())));
            config.folders.extend(self.kept_ptx.clone().map(|it| (it, KEPT_PTX_FOLDER.to_owned())));
        }
        config
    }

    /// `own_path` takes the place of the image's `LD_LIBRARY_PATH`.
    fn variables(
        &self,
        machine: &Machine,
        index: usize,
        own_path: Option<&str>,
    ) -> Vec<(String, String)> {
        let Machine::Simulated(host) = machine else { return Vec::new() };
        // A host's driver is found through the loader's cache, and so after the image's own folders.
        let library_path = match own_path.or(self.run.variables().get(LIBRARY_PATH).copied()) {
            None | Some("") => SIMULATOR_FOLDER.to_owned(),
            Some(own) => format!("{own}:{SIMULATOR_FOLDER}"),
        };
        let mut variables = host.variables(SIMULATOR_FOLDER);
        variables.push((LIBRARY_PATH.to_owned(), library_path));
        variables.push((REPORT_VARIABLE.to_owned(), report_path(index)));
        if self.kept_ptx.is_some() {
            variables.push(("ARCHFIT_SIM_PTX".to_owned(), KEPT_PTX_FOLDER.to_owned()));
        }
        variables
    }

    fn create_for_this_cpu(&self, mut config: ContainerConfig) -> Result<Container<'a>> {
        if let Some(emulator) = &self.rig.emulator {
            emulator.wrap(self.run, &mut config);
        }
        self.engine.create(&config)
    }
}

/// The indexes of the machines that are simulated.
fn simulated(machines: &[&Machine]) -> impl Iterator<Item = usize> {
    (0..machines.len()).filter(|&index| matches!(machines[index], Machine::Simulated(_)))
}

fn report_path(index: usize) -> String {
    format!("{REPORTS_FOLDER}/{index}")
}

/// One for each machine. It is empty where the machine is not simulated.
fn reports(container: &Container, machines: &[&Machine]) -> Result<Vec<Report>> {
    let mut reports = vec![Report::default(); machines.len()];
    if simulated(machines).next().is_some() {
        container.read_files(REPORTS_FOLDER, |name, lines| {
            if let Some(report) = name.parse().ok().and_then(|index: usize| reports.get_mut(index))
            {
                *report = Report::read(lines)?;
            }
            Ok(())
        })?;
    }
    Ok(reports)
}
