use anyhow::Result;
use archfit::gpu::{self, Branch, Capability, LookupError};

use super::checks;
use super::{OnlyPlatform, open_built};
use crate::engine::EngineChoice;
use crate::platform::System;
use crate::support::progress;
use crate::trial::simulator::Host;
use crate::trial::{Launcher, Machine, Rig};
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    variant: String,

    /// A GPU, as 8.6, sm_86 or a name such as "GTX 1080"; repeat it for several
    #[arg(long = "gpu", value_name = "GPU", value_parser = parse_gpu)]
    gpus: Vec<(String, Capability)>,

    /// Run the image for linux/amd64 or linux/arm64 [default: what --gpu implies, or this machine's]
    #[arg(long)]
    platform: Option<System>,

    /// The driver's version
    #[arg(long, value_name = "VERSION", default_value = "580")]
    driver: Branch,

    #[command(flatten)]
    engine: EngineChoice,

    /// Arguments for the image's entrypoint [default: the image's command]
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// Returns the container's exit code.
pub(super) fn run(project: &Project, args: &Args) -> Result<u8> {
    let only = OnlyPlatform { platform: Some(platform(project, args)?) };
    let (variant, built) =
        open_built(project, std::slice::from_ref(&args.variant), only)?.remove(0);
    let engine = args.engine.find()?;
    let (id, rig) = (checks::load(engine, &built)?, Rig::of_variant(project, variant)?);
    progress::status("Simulating", format_args!("driver {}; no real GPU is used", args.driver));
    if let Some(emulator) = &rig.emulator {
        progress::status("Emulating", format_args!("{} with {}", variant.target, emulator.name));
    }
    let machine = Machine::Simulated(Host { driver: args.driver, gpus: args.gpus.clone() });
    let launcher = Launcher { engine, rig: &rig, image: &built.image, id: &id };
    let status = launcher.run_attached(&machine, &args.arguments)?;
    Ok(status.code().and_then(|code| code.try_into().ok()).unwrap_or(1))
}

/// A GPU that comes only with Arm asks for that image, and so does a variant that has no other.
fn platform(project: &Project, args: &Args) -> Result<System> {
    let (host, own) = (System::host()?, project.config.platforms_of(&args.variant));
    let targets: Vec<System> = own.map(|variant| variant.target).collect();
    let needs_arm = |(name, _): &(String, _)| gpu::identify(name).is_ok_and(|card| card.needs_arm);
    let wants_arm = args.gpus.iter().any(needs_arm) || !targets.contains(&host);
    let implied = if wants_arm && targets.contains(&System::ARM64) { System::ARM64 } else { host };
    Ok(args.platform.unwrap_or(implied))
}

fn parse_gpu(text: &str) -> Result<(String, Capability), LookupError> {
    Ok((text.to_owned(), gpu::lookup(text)?))
}
