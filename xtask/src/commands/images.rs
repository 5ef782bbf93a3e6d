use std::thread;

use anyhow::Result;

use super::Report;
use super::checks::{self, Reuse};
use crate::build::{Builder, Plan};
use crate::config::Variant;
use crate::engine::EngineChoice;
use crate::image::contents::Reader;
use crate::image::record::Built;
use crate::locks;
use crate::platform::System;
use crate::report::summary::Summary;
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
    let built = thread::scope(|scope| {
        // The engine takes a while to answer, and the answer is kept for the checks.
        scope.spawn(|| args.engine.find().is_ok());
        builder.build_all(&plans)
    })?;
    let mut images = Vec::from_iter(variants.into_iter().zip(built));
    report.warnings.extend(builder.finish()?);

    let result = run_checks(project, args, &mut images, &reader, report);
    report.summary = Some(Summary::new(project, &images, &reader)?);
    result
}

fn run_checks(
    project: &Project,
    args: &Args,
    images: &mut [(&Variant, Built)],
    reader: &Reader,
    report: &mut Report,
) -> Result<()> {
    report.warnings.extend(checks::audit_all(project, images, reader, Reuse::Allowed)?);
    let engine = args.engine.find();
    if args.no_smoke {
        progress::line("warning: the smoke test did not run, because of --no-smoke");
        return engine.map_or(Ok(()), |engine| {
            images.iter().try_for_each(|(_, built)| checks::load(engine, built).map(drop))
        });
    }
    let engine = engine.explain(|| {
        hinted(
            "the images were built and audited, but the smoke test did not run",
            "--no-smoke accepts that",
        )
    })?;
    report.warnings.extend(checks::smoke_all(
        project,
        images,
        reader,
        engine,
        &args.smoke,
        Reuse::Allowed,
    )?);
    Ok(())
}
