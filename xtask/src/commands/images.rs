use std::thread;

use anyhow::Result;

use super::Report;
use super::checks::{self, Checks, Reuse};
use crate::build::{Builder, Plan};
use crate::engine::EngineChoice;
use crate::image::contents::Reader;
use crate::locks;
use crate::platform::System;
use crate::support::hint::{Explain, hinted};
use crate::support::{finding, progress};
use crate::trial::SmokeOptions;
use crate::workspace::Project;

#[derive(clap::Args)]
pub(super) struct Args {
    /// The variants to build [default: all]
    #[arg(value_name = "VARIANT")]
    variants: Vec<String>,

    #[command(flatten)]
    only: super::OnlyPlatform,

    /// Skip the smoke test, so that no engine is needed; such images cannot be published
    #[arg(long, conflicts_with = "require_gpu")]
    no_smoke: bool,

    #[command(flatten)]
    smoke: SmokeOptions,

    #[command(flatten)]
    engine: EngineChoice,
}

pub(super) fn run(project: &Project, args: &Args, report: &mut Report) -> Result<()> {
    let variants = project.config.images(&args.variants, args.only.platform)?;
    progress::status("Checking", "the locks");
    // This costs a call to Cargo, so after a first build it is left to the linker's own message.
    let unbuilt = variants.iter().filter(|variant| !project.paths.pack(variant).exists());
    let findings = [locks::check(project), locks::links::check(project, unbuilt.copied())].concat();
    report.warnings = finding::conclude("the lock check", findings)?;

    let _exclusive = project.paths.exclusive()?;
    let reader = Reader::remembering()?;
    let mut builder = Builder::new(project, &reader, &args.engine)?;
    let prepare = |variant| Plan::prepare(project, variant, System::host()?);
    let plans: Vec<Plan> = variants.iter().copied().map(prepare).collect::<Result<_>>()?;
    let (kernels, engine) = thread::scope(|scope| {
        // The engine takes a while to answer.
        let engine = scope.spawn(|| args.engine.find());
        (builder.kernels(&plans), engine.join().expect("it does not panic"))
    });
    let smoke = match &engine {
        Ok(engine) if !args.no_smoke => Some((*engine, &args.smoke)),
        _ => None,
    };
    let images = plans
        .iter()
        .zip(kernels?)
        .map(|(plan, kernels)| Ok((plan.variant, builder.build_with(plan, &kernels)?)));
    let mut checked =
        Checks { project, reader: &reader, reuse: Reuse::Allowed, audits: true, smoke }
            .run(images)?;
    report.warnings.extend(builder.finish()?);
    checked.conclude(project, &reader, report)?;

    if args.no_smoke {
        progress::line("warning: the smoke test did not run, because of --no-smoke");
        return engine.map_or(Ok(()), |engine| {
            checked.images.iter().try_for_each(|(_, built)| checks::load(engine, built).map(drop))
        });
    }
    let message = "the images were built and audited, but the smoke test did not run";
    engine.map(drop).explain(|| hinted(message, "--no-smoke accepts that"))
}
