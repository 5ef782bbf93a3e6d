//! Launches the probe in an image that has no gate, by mounting the kit into it. That shows that a
//! driver can load there. It says nothing about the image's own kernels.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use archfit::gpu::{Branch, Capability, Fit};
use archfit::{Decision, State};

use super::{self as smoke, SmokeOptions, kit};
use crate::audit::family::Member;
use crate::engine::{Container, Engine, EngineChoice};
use crate::image::record::Evidence;
use crate::oci::Image;
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted, message_of};
use crate::support::progress;
use crate::toolchain::Kit;
use crate::trial::simulator::Host;

const MOUNT: &str = "/run/archfit";
const OWNER: &str = "verify";

#[derive(Clone, Debug)]
pub enum Launch {
    /// It is no GPU image.
    NotNeeded,
    Skipped(String),
    Failed,
    Passed(Evidence),
}

pub struct Launcher<'a> {
    pub engine: &'a EngineChoice,
    pub options: &'a SmokeOptions,
    pub is_off: bool,
}

/// One image, ready to be run.
struct Run<'a> {
    engine: &'a Engine,
    kit: &'a Kit,
    image: &'a Image,
    /// The engine's name for it.
    id: &'a str,
    timeout: Duration,
}

impl Launcher<'_> {
    /// `in_engine` is the image's name there, if that is where it was read from.
    pub fn launch(
        &self,
        member: &Member,
        image: &Image,
        in_engine: Option<&str>,
        has_glibc: bool,
    ) -> (Launch, Option<Finding>) {
        let platform = &image.config.platform;
        let (why, hint) = if !member.is_for_gpus() {
            return (Launch::NotNeeded, None);
        } else if self.is_off {
            ("--no-smoke was given".to_owned(), "leave it out to show that a driver loads there")
        } else if System::host().ok().is_none_or(|host| *platform != host.into()) {
            let why = format!("the image is for {platform}, and a launch needs linux/amd64");
            (why, "its bytes were still checked")
        } else if !has_glibc {
            let why = "it has no glibc of 2.17 or later, which the gate needs".to_owned();
            (why, "NVIDIA's driver needs glibc too, so use a base that has it")
        } else {
            return match self.run(member, image, in_engine) {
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
        let finding = self.shortfall(format!("no kernel was launched: {why}"), hint);
        (Launch::Skipped(why), Some(finding))
    }

    fn run(
        &self,
        member: &Member,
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
        let _step = progress::step("Launching", format_args!("the probe in {}", member.name));
        let timeout = Duration::from_secs(self.options.smoke_timeout);
        let run = Run { engine, kit: &kit, image, id, timeout };
        run.simulated(member)?;
        if !self.options.tries_gpu() {
            return Ok((Evidence::Simulated, None));
        }
        let why = match run.ask_gate(smoke::with_real_gpus(id)) {
            Ok(Decision { state: State::Ready, simulated: false, device: Some(gpu), .. }) => {
                if gpu.capability.is_some_and(|gpu| member.offered().contains_key(&gpu)) {
                    return Ok((Evidence::Launched { gpu: gpu.name }, None));
                }
                format!("the image does not serve this machine's {}", gpu.name)
            }
            Ok(decision) => decision.reason,
            Err(error) => message_of(&error),
        };
        let message = format!("the launch was only simulated, because no real GPU ran it: {why}");
        let hint = "a real launch needs a GPU that fits, and the NVIDIA Container Toolkit";
        Ok((Evidence::Simulated, Some(self.shortfall(message, hint))))
    }

    fn shortfall(&self, message: String, hint: &str) -> Finding {
        if self.options.require_gpu {
            Finding::error(message, hint)
        } else {
            Finding::warning(message, hint)
        }
    }
}

impl Run<'_> {
    /// On one machine with every GPU that the image offers, as far as the probe has code for it.
    fn simulated(&self, member: &Member) -> Result<()> {
        let probe = self.kit.support()?;
        let mut gpus: Vec<Capability> = member.offered().into_keys().collect();
        gpus.retain(|&gpu| probe.archs.sass_fit(gpu) == Fit::Yes);
        if gpus.is_empty() {
            gpus.extend(probe.archs.sass.last().map(|target| target.capability));
        }
        // The last driver that has both the oldest and the newest of the probe's GPUs.
        let oldest = probe.archs.sass.first().and_then(|it| Branch::last_for(it.capability));
        let host = Host {
            driver: oldest.unwrap_or(probe.ptx_min_driver),
            gpus: gpus.iter().map(|&gpu| (format!("Simulated sm_{}", gpu.sm()), gpu)).collect(),
        };

        // A host's driver is found through the loader's cache, and so after the image's own folders.
        let (mut container, folder) =
            (smoke::without_gpu(self.id), format!("{MOUNT}/{}", Kit::SIMULATOR));
        container.env.extend(host.variables());
        container.env.extend(smoke::neutral_settings());
        container.env.push(("CUDA_VISIBLE_DEVICES".to_owned(), all_of(gpus.len())));
        container.env.push(self.library_path(&folder));
        let decision = self.ask_gate(container)?;
        ensure!(decision.state == State::Ready && decision.simulated, "{}", decision.reason);
        match decision.gpus.iter().find(|gpu| gpu.kernel_arch.is_none()) {
            Some(idle) => bail!("the kernel did not run on {}", idle.name),
            None => Ok(()),
        }
    }

    fn library_path(&self, last: &str) -> (String, String) {
        const NAME: &str = "LD_LIBRARY_PATH";
        let own = self.image.config.config.variables().get(NAME).copied().unwrap_or_default();
        (NAME.to_owned(), if own.is_empty() { last.to_owned() } else { format!("{own}:{last}") })
    }

    fn ask_gate(&self, mut container: Container) -> Result<Decision> {
        container.mounts.push((self.kit.folder.clone(), MOUNT.to_owned()));
        container.entrypoint = Some(format!("{MOUNT}/{}", Kit::GPU_GATE));
        container.arguments = ["smoke", "--json"].map(str::to_owned).into();
        container.env.push(("ARCHFIT_PACK".to_owned(), format!("{MOUNT}/{}", Kit::PACK)));
        Ok(smoke::decision_of(self.engine.run(&container, OWNER, self.timeout)?)?.0)
    }
}

/// In place of a choice of GPUs that the image may make.
fn all_of(count: usize) -> String {
    Vec::from_iter((0..count).map(|index| index.to_string())).join(",")
}
