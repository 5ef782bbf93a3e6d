use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{self, Child};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use archfit::gpu::{self, Branch, Capability, LookupError};
use wait_timeout::ChildExt;

use super::{Global, OnlyPlatform, checks, open_built};
use crate::engine::{EngineChoice, Output};
use crate::image::Opener;
use crate::image::conventions::CATALOG_LABEL;
use crate::image::program::Reach;
use crate::oci::Layout;
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted};
use crate::support::{cache, files, progress};
use crate::trial::attempt::{self, Attempt, Judgement};
use crate::trial::simulator::{DEFAULT_DRIVER, Host, REPORT_VARIABLE, Report};
use crate::trial::{Command, Launcher, Machine, Rig, kit};
use crate::workspace::{Paths, Project};

const OWNER: &str = "simulate";

#[derive(clap::Args)]
pub(super) struct Args {
    /// A variant of this workspace, or any image as `inspect` takes it. Without one, ARGS is a
    /// command to run on this machine
    #[arg(required_unless_present = "arguments")]
    image: Option<String>,

    /// A GPU, as 8.6, sm_86 or a name such as "GTX 1080"; repeat it for several
    #[arg(long = "gpu", value_name = "GPU", value_parser = parse_gpu)]
    gpus: Vec<(String, Capability)>,

    /// Run a variant's image for linux/amd64 or linux/arm64 [default: what --gpu implies, or this machine's]
    #[arg(long)]
    platform: Option<System>,

    /// The driver's version
    #[arg(long, value_name = "VERSION", default_value_t = DEFAULT_DRIVER)]
    driver: Branch,

    /// Stop after this long if a kernel has been skipped, since the command may wait for its result for ever
    #[arg(long, env = "ARCHFIT_SMOKE_TIMEOUT", value_name = "SECONDS", default_value_t = 120)]
    smoke_timeout: u64,

    #[command(flatten)]
    engine: EngineChoice,

    #[command(flatten)]
    command: Command,
}

/// Returns the command's exit code.
pub(super) fn run(global: &Global, args: &Args) -> Result<u8> {
    for (name, gpu) in &args.gpus {
        if let Some(first) = Branch::first_for(*gpu).filter(|&first| first > args.driver) {
            let message =
                format!("driver {} is older than {name}, so no machine has both", args.driver);
            bail!(hinted(message, format!("give --driver {first} or later")));
        }
    }
    let host = Host { driver: args.driver, gpus: args.gpus.clone() };
    let Some(name) = &args.image else { return on_this_machine(&host, args, &global.workspace) };
    if Paths::find(&global.workspace).is_ok() {
        let project = global.project()?;
        if project.config.platforms_of(name).next().is_some() {
            return in_variant(&project, name, host, args);
        }
    }
    in_image(name, host, args, &global.workspace)
}

fn in_variant(project: &Project, name: &str, host: Host, args: &Args) -> Result<u8> {
    let only = OnlyPlatform { platform: Some(platform(project, name, args)?) };
    let (variant, built) = open_built(project, &[name.to_owned()], only)?.remove(0);
    let engine = args.engine.find()?;
    let (id, rig) = (checks::load(engine, &built)?, Rig::of_variant(project, variant)?);
    if let Some(emulator) = &rig.emulator {
        progress::status("Emulating", format_args!("{} with {}", variant.target, emulator.name));
    }
    in_container(&Launcher::new(engine, &rig, &built.image, &id, OWNER, args.timeout()), host, args)
}

fn in_image(name: &str, host: Host, args: &Args, folder: &Path) -> Result<u8> {
    let (engine, system) = (args.engine.find()?, System::host()?);
    let opener = Opener { folder, engine: &args.engine, platform: system.into() };
    let ensure_native = |platform| {
        let hint = "only the variants of a workspace run under an emulator";
        ensure!(
            platform == system.into(),
            hinted(format!("{name} is for {platform}, and this machine is {system}"), hint)
        );
        Ok(())
    };
    args.platform.map_or(Ok(()), |wanted| ensure_native(wanted.into()))?;
    let rig = || anyhow::Ok(Rig { simulator: Some(kit::simulator()?), ..Rig::default() });
    if opener.engine_with(name).is_some() {
        let (platform, run) = engine.describe(name)?;
        ensure_native(platform)?;
        let (rig, timeout) = (&rig()?, args.timeout());
        let launcher =
            Launcher { engine, rig, id: name, run: &run, kept_ptx: None, owner: OWNER, timeout };
        return in_container(&launcher, host, args);
    }
    let scratch = cache::scratch()?;
    let image = opener.open(name, &Layout::at(scratch.path()));
    let image = image
        .with_context(|| format!("{name} is no variant here, and cannot be read as an image"))?;
    ensure_native(image.config.platform.clone())?;
    let (rig, borrowed) = (rig()?, engine.borrow(&image)?);
    in_container(
        &Launcher::new(engine, &rig, &image, &borrowed.tag, OWNER, args.timeout()),
        host,
        args,
    )
}

fn in_container(launcher: &Launcher, host: Host, args: &Args) -> Result<u8> {
    let machine = Machine::Simulated(host);
    let container = launcher.create(&machine, &args.command)?;
    announce(args);
    let (mut client, _stop) = container.start_attached()?;
    let mut attempt = watch(&mut client, args, || launcher.report(&container, &machine))?;
    if launcher.run.labels.contains_key(CATALOG_LABEL) {
        // The gate tries its probe even where it expects a refusal, and then says so itself.
        attempt.report.refusal = None;
    }
    Ok(conclude(&attempt, args))
}

fn on_this_machine(host: &Host, args: &Args, folder: &Path) -> Result<u8> {
    let Command { entrypoint, env, volumes, arguments, .. } = &args.command;
    ensure!(
        entrypoint.is_none() && env.is_empty() && volumes.is_empty() && args.platform.is_none(),
        hinted(
            "--entrypoint, -e, -v and --platform are for an image, and none was named",
            "name one before --, or leave them out"
        )
    );
    let (simulator, scratch) = (kit::simulator()?, cache::scratch()?);
    let report = scratch.path().join("report");
    files::write(&report, b"")?;
    // Before any real driver that this machine's own path has.
    let mut library_path = OsString::from(&simulator);
    if let Some(own) = std::env::var_os("LD_LIBRARY_PATH").filter(|own| !own.is_empty()) {
        library_path.extend([":".as_ref(), &*own]);
    }
    announce(args);
    let mut child = process::Command::new(&arguments[0])
        .args(&arguments[1..])
        .current_dir(folder)
        .envs(host.variables(&simulator.to_string_lossy()))
        .env("LD_LIBRARY_PATH", library_path)
        .env(REPORT_VARIABLE, &report)
        .spawn()
        .explain(|| {
            hinted(format!("cannot run {}", arguments[0]), "check its name, and that it is on PATH")
        })?;
    let attempt = watch(&mut child, args, || Report::read(&files::read(&report)?[..]))?;
    Ok(conclude(&attempt, args))
}

fn announce(args: &Args) {
    progress::status("Simulating", format_args!("driver {}; no real GPU is used", args.driver));
}

/// Waits for `child` for as long as its results can mean something.
fn watch(child: &mut Child, args: &Args, report: impl Fn() -> Result<Report>) -> Result<Attempt> {
    let timeout = args.timeout();
    loop {
        if let Some(status) = child.wait_timeout(timeout)? {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            let output = Output { code, stdout: String::new(), stderr: String::new() };
            return Ok(Attempt { output: Some(output), report: report()?, timeout });
        }
        let report = report()?;
        if !report.skipped.is_empty() {
            child.kill()?;
            child.wait()?;
            return Ok(Attempt { output: None, report, timeout });
        }
    }
}

/// Says how far the command got, and returns the exit code.
fn conclude(attempt: &Attempt, args: &Args) -> u8 {
    let code = attempt.output.as_ref().and_then(|it| it.code?.try_into().ok()).unwrap_or(1);
    if args.gpus.is_empty() {
        return code;
    }
    let report = &attempt.report;
    let fault =
        attempt.fault().or_else(|| (code == 0 && !report.has_redirect).then(attempt::no_redirect));
    if let Some(fault) = fault {
        progress::line(Finding::error(fault.reason, fault.hint));
        return code.max(1);
    }
    let mut summary = match attempt.judge() {
        Judgement::Passed(Reach::Executed) => {
            format!(
                "executed: every launch was computed (launches: {})",
                report.executed.values().sum::<u64>()
            )
        }
        Judgement::Passed(_) => format!(
            "checked: each kernel has code for the GPU, but the results mean nothing (kernels skipped: {})",
            report.skipped.len()
        ),
        Judgement::Idle => "no kernel of yours was launched".to_owned(),
        Judgement::Inconclusive(cause) => {
            progress::line(Finding::warning(format!("inconclusive: {}", cause.reason), cause.hint));
            return code;
        }
        Judgement::Failed(_) => return code,
    };
    if !report.stand_ins.is_empty() {
        summary += &format!(
            "; stand-ins for {}",
            Vec::from_iter(report.stand_ins.iter().cloned()).join(", ")
        );
    }
    progress::status("Simulated", summary);
    code
}

/// A GPU that comes only with Arm asks for that image, and so does a variant that has no other.
fn platform(project: &Project, name: &str, args: &Args) -> Result<System> {
    let (host, own) = (System::host()?, project.config.platforms_of(name));
    let targets: Vec<System> = own.map(|variant| variant.target).collect();
    let needs_arm = |(name, _): &(String, _)| gpu::identify(name).is_ok_and(|card| card.needs_arm);
    let wants_arm = args.gpus.iter().any(needs_arm) || !targets.contains(&host);
    let implied = if wants_arm && targets.contains(&System::ARM64) { System::ARM64 } else { host };
    Ok(args.platform.unwrap_or(implied))
}

fn parse_gpu(text: &str) -> Result<(String, Capability), LookupError> {
    Ok((text.to_owned(), gpu::lookup(text)?))
}

impl Args {
    fn timeout(&self) -> Duration {
        Duration::from_secs(self.smoke_timeout.max(1))
    }
}
