//! Launches the probe in an image that has no gate, by mounting the kit into it. That shows that a
//! driver can load there. It says nothing about the image's own kernels.

use std::time::Duration;

use anyhow::{Result, ensure};
use archfit::State;
use archfit::gpu::{Branch, Capability, Fit};

use super::simulator::Host;
use super::{Launcher, Machine, Rig, SmokeOptions, Unattended, kit};
use crate::audit::Audited;
use crate::engine::EngineChoice;
use crate::image::record::Evidence;
use crate::oci::Image;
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

pub struct Probe<'a> {
    pub engine: &'a EngineChoice,
    pub options: &'a SmokeOptions,
    pub is_off: bool,
}

impl Probe<'_> {
    /// `in_engine` is the image's name there, if that is where it was read from.
    pub fn launch(
        &self,
        audited: &Audited,
        image: &Image,
        in_engine: Option<&str>,
    ) -> (Launch, Option<Finding>) {
        let platform = &audited.platform;
        let (why, hint) = if !audited.is_for_gpus() {
            return (Launch::NotNeeded, None);
        } else if self.is_off {
            ("--no-smoke was given".to_owned(), "leave it out to show that a driver loads there")
        } else if System::host().ok().is_none_or(|host| *platform != host.into()) {
            let why = format!("the image is for {platform}, and a launch needs linux/amd64");
            (why, "its bytes were still checked")
        } else if !audited.has_glibc {
            let why = "it has no glibc of 2.17 or later, which the gate needs".to_owned();
            (why, "NVIDIA's driver needs glibc too, so use a base that has it")
        } else {
            return match self.run(audited, image, in_engine) {
                Ok((evidence, finding)) => (Launch::Passed(evidence), finding),
                Err(error) => {
                    let hint = "something in the image, such as LD_LIBRARY_PATH or LD_PRELOAD, keeps the driver from loading";
                    (
                        Launch::Failed,
                        Some(Finding::of_error(&error.context("the launch failed"), hint)),
                    )
                }
            };
        };
        let finding = self.options.shortfall(format!("no kernel was launched: {why}"), hint);
        (Launch::Skipped(why), Some(finding))
    }

    fn run(
        &self,
        audited: &Audited,
        image: &Image,
        in_engine: Option<&str>,
    ) -> Result<(Evidence, Option<Finding>)> {
        let skip = "--no-smoke checks the bytes alone";
        let engine = self.engine.find().explain(|| hinted("it needs an engine", skip))?;
        let kit =
            kit::get().explain(|| hinted("cannot prepare the gate and the simulator", skip))?;
        let borrowed;
        let id = match in_engine {
            Some(name) => name,
            None => {
                borrowed = engine.borrow(image)?;
                &borrowed.tag
            }
        };
        let _step = progress::step("Launching", format_args!("the probe in {}", audited.name));
        let containers = Unattended {
            launcher: Launcher { engine, rig: &Rig::of_kit(&kit), image, id },
            owner: "verify",
            timeout: Duration::from_secs(self.options.smoke_timeout),
        };
        let answer = containers.launch(&every_gpu_offered(audited, &kit)?, Vec::new())?;
        let decision = &answer.decision;
        ensure!(decision.state == State::Ready && decision.simulated, "{}", decision.reason);
        answer.ensure_every_gpu_ran()?;
        if !self.options.tries_gpu() {
            return Ok((Evidence::Simulated, None));
        }

        let why = match containers.launch(&Machine::Real, Vec::new()) {
            Ok(answer) => match answer.real_gpu() {
                Some(gpu)
                    if gpu.capability.is_some_and(|it| audited.offered().contains_key(&it)) =>
                {
                    return Ok((Evidence::Launched { gpu: gpu.name.clone() }, None));
                }
                Some(gpu) => format!("the image does not serve this machine's {}", gpu.name),
                None => answer.decision.reason,
            },
            Err(error) => message_of(&error),
        };
        Ok((Evidence::Simulated, Some(self.options.only_simulated(&why))))
    }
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
