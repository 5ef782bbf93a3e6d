//! Runs an image that has no gate: the probe, which shows that a driver can load there, and the
//! user's command if there is one.

use anyhow::{Result, ensure};
use archfit::State;
use archfit::gpu::{Branch, Capability, Fit, Vendor, claims_on};

use super::attempt::cause;
use super::runs::{Runs, one_gpu_for_each_set_of_code};
use super::simulator::{DEFAULT_DRIVER, Host};
use super::{Command, Launcher, Machine, Rig, SmokeOptions, kit};
use crate::audit::{Audited, Claim};
use crate::engine::EngineChoice;
use crate::image::Opened;
use crate::image::program::{Program, Reach, Run};
use crate::image::record::Evidence;
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted, message_of};
use crate::support::progress;
use crate::toolchain::Kit;

#[derive(Clone, Debug)]
pub enum Launch {
    /// It is no GPU image.
    NotNeeded,
    Skipped(String),
    Failed,
    Passed(Evidence),
}

pub struct Trial<'a> {
    pub engine: &'a EngineChoice,
    pub options: &'a SmokeOptions,
    pub is_off: bool,
    pub command: Option<&'a Command>,
}

pub struct Tried {
    /// Of the probe.
    pub launch: Launch,
    pub program: Program,
    pub run: Option<Run>,
    pub findings: Vec<Finding>,
}

impl Trial<'_> {
    /// `name` is the image's in the engine, if that is where it was read from.
    pub fn run(&self, audited: &Audited, opened: &Opened, name: &str) -> Tried {
        let reach = if audited.coverage.has_code() { Reach::Inspected } else { Reach::None };
        let program = Program { reach, ..Program::default() };
        let mut tried =
            Tried { launch: Launch::NotNeeded, program, run: None, findings: Vec::new() };
        if !audited.is_for_gpus() && self.command.is_none() {
            return tried;
        }
        let mut runs = Runs::new(&Vec::from_iter(
            self.command.iter().flat_map(|it| it.entrypoint.iter().chain(&it.arguments)).cloned(),
        ));
        let obstacle = match self.obstacle(audited) {
            Some((why, hint)) => {
                if let Some(vendor) = audited.vendor() {
                    // For AMD's GPUs there is nothing to mend.
                    if vendor == Vendor::Nvidia || self.options.require_gpu {
                        let message = format!("no kernel was launched: {why}");
                        tried.findings.push(self.options.shortfall(message, hint));
                    }
                    tried.launch = Launch::Skipped(why.clone());
                }
                Some(cause(why, hint))
            }
            None => self.start(audited, opened, name, &mut tried, &mut runs).err().map(|error| {
                tried.launch = Launch::Failed;
                let error = error.context("the launch failed");
                tried.findings.push(Finding::of_error(
                    &error,
                    "check that the engine runs and has free space",
                ));
                cause("no container could be started", "see the error above")
            }),
        };
        if self.command.is_some() {
            if let Some(cause) = obstacle {
                runs.add_inconclusive(machines(audited, opened).swap_remove(0), cause);
            }
            runs.count_into(&mut tried.program);
            tried.program.reach = runs.reach().unwrap_or(reach);
            let (run, findings) = runs.conclude(false);
            tried.run = Some(run);
            tried.findings.extend(findings);
        }
        tried
    }

    /// Why nothing is started, with a hint.
    fn obstacle(&self, audited: &Audited) -> Option<(String, &'static str)> {
        let platform = &audited.platform;
        if audited.vendor() == Some(Vendor::Amd) {
            let why = "archfit runs nothing on AMD's GPUs, simulated or real".to_owned();
            Some((
                why,
                "verify this image in a run of its own, with no command and no --require-gpu",
            ))
        } else if self.is_off {
            Some((
                "--no-smoke was given".to_owned(),
                "leave it out to show that a driver loads there",
            ))
        } else if System::host().ok().is_none_or(|host| *platform != host.into()) {
            let why = format!("the image is for {platform}, and a launch needs linux/amd64");
            Some((why, "its bytes were still checked"))
        } else if audited.is_for_gpus() && !audited.has_glibc {
            let why = "it has no glibc of 2.17 or later, which the gate needs".to_owned();
            Some((why, "NVIDIA's driver needs glibc too, so use a base that has it"))
        } else {
            None
        }
    }

    fn start(
        &self,
        audited: &Audited,
        opened: &Opened,
        name: &str,
        tried: &mut Tried,
        runs: &mut Runs,
    ) -> Result<()> {
        let skip = "--no-smoke checks the bytes alone";
        let engine = self.engine.find().explain(|| hinted("it needs an engine", skip))?;
        let rig = match audited.is_for_gpus() {
            true => Rig::of_kit(
                kit::get().explain(|| hinted("cannot prepare the gate and the simulator", skip))?,
            ),
            false => Rig::default(),
        };
        let borrowed = if opened.is_in_engine { None } else { Some(engine.borrow(&opened.image)?) };
        let id = borrowed.as_ref().map_or(name, |borrowed| &borrowed.tag);
        let launcher =
            Launcher::new(engine, &rig, &opened.image, id, "verify", self.options.timeout());

        if let Some(kit) = &rig.kit {
            let _step = progress::step("Launching", format_args!("the probe in {}", audited.name));
            tried.launch = match self.probe(&launcher, audited, kit, &mut tried.findings) {
                Ok(evidence) => Launch::Passed(evidence),
                Err(error) => {
                    let hint = "something in the image, such as LD_LIBRARY_PATH or LD_PRELOAD, keeps the driver from loading";
                    tried
                        .findings
                        .push(Finding::of_error(&error.context("the launch failed"), hint));
                    Launch::Failed
                }
            };
        }
        let Some(command) = self.command else { return Ok(()) };
        let mut machines = machines(audited, opened);
        if let Launch::Passed(Evidence::Launched { .. }) = tried.launch {
            machines.push(Machine::Real);
        }
        let title = runs.title.clone();
        runs.run_on(
            &machines,
            |_| false,
            |machine| {
                let _step = progress::step(
                    "Running",
                    format_args!("{title} on {} in {}", machine.name(), audited.name),
                );
                let attempt = launcher.attempt(machine, command)?;
                let judgement = machine.judge(&attempt);
                Ok((attempt, judgement))
            },
        );
        Ok(())
    }

    fn probe(
        &self,
        launcher: &Launcher,
        audited: &Audited,
        kit: &Kit,
        findings: &mut Vec<Finding>,
    ) -> Result<Evidence> {
        let answer = launcher.launch_probe(&every_gpu_offered(audited, kit)?, &[])?;
        let decision = &answer.decision;
        ensure!(decision.state == State::Ready && decision.simulated, "{}", decision.reason);
        answer.ensure_every_gpu_ran()?;
        if !self.options.tries_gpu() {
            return Ok(Evidence::Simulated);
        }
        let why = match launcher.launch_probe(&Machine::Real, &[]) {
            Ok(answer) => match answer.real_gpu() {
                Some(gpu)
                    if gpu.capability.is_some_and(|it| audited.offered().contains_key(&it)) =>
                {
                    return Ok(Evidence::Launched { gpu: gpu.name.clone() });
                }
                Some(gpu) => format!("the image does not serve this machine's {}", gpu.name),
                None => answer.decision.reason,
            },
            Err(error) => message_of(&error),
        };
        findings.push(self.options.only_simulated(&why));
        Ok(Evidence::Simulated)
    }
}

/// Where the user's command runs: never nowhere.
fn machines(audited: &Audited, opened: &Opened) -> Vec<Machine> {
    if audited.vendor() != Some(Vendor::Nvidia) {
        return vec![Machine::NoDriver];
    }
    let archs = match &audited.claim {
        Some(Claim::Gpus(archs)) => archs,
        _ => &audited.coverage.archs,
    };
    let claimed = claims_on(archs, audited.target.platform).into_iter().map(|claim| claim.gpu);
    let mut gpus =
        one_gpu_for_each_set_of_code(&opened.contents, archs, claimed.collect(), |_| None);
    if gpus.is_empty() {
        gpus.extend("8.0".parse::<Capability>());
    }
    // Where the bytes name no driver, it gets the one that knows the most GPUs.
    let floor = |gpu| {
        audited
            .coverage
            .served
            .get(&gpu)
            .copied()
            .or(Branch::last_for(gpu))
            .unwrap_or(DEFAULT_DRIVER)
    };
    gpus.into_iter()
        .map(|gpu| Machine::Simulated(Host::with_oldest_driver(gpu, floor(gpu))))
        .collect()
}

/// As far as the probe has code for them.
fn every_gpu_offered(audited: &Audited, kit: &Kit) -> Result<Machine> {
    let probe = kit.support()?;
    let mut gpus: Vec<Capability> = audited.offered().into_keys().collect();
    gpus.retain(|&gpu| probe.archs.sass_fit(gpu) == Fit::Yes);
    if gpus.is_empty() {
        gpus.extend(probe.archs.sass.last().map(|target| target.capability));
    }
    // The last driver that has both the oldest and the newest of the probe's GPUs.
    let oldest = probe.archs.sass.first().and_then(|it| Branch::last_for(it.capability));
    Ok(Machine::Simulated(Host::with(oldest.unwrap_or(probe.ptx_min_driver), gpus)))
}
