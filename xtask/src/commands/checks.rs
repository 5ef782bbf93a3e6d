//! Runs the audit and the smoke test over built images, and records what passed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::thread;

use anyhow::{Context, Result, anyhow};
use rayon::ThreadPoolBuilder;
use rayon::prelude::*;

use crate::audit;
use crate::config::Tags;
use crate::config::Variant;
use crate::engine::Engine;
use crate::image::contents::Reader;
use crate::image::conventions;
use crate::image::platforms;
use crate::image::program::Program;
use crate::image::record::{Built, Evidence, Pass};
use crate::oci::Digest;
use crate::platform::System;
use crate::support::finding::{self, Finding};
use crate::support::{progress, tool};
use crate::trial::{self, Launcher, Outcome, Rig, SmokeOptions};
use crate::workspace::Project;

const MOST_CONTAINERS: usize = 16;

/// Whether an earlier pass of the same check on the same digest may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Allowed,
    Never,
}

pub fn audit_all(
    project: &Project,
    images: &mut [(&Variant, Built)],
    reader: &Reader,
    reuse: Reuse,
) -> Result<Vec<Finding>> {
    let mut findings = Vec::new();
    for (variant, built) in images.iter_mut() {
        let fingerprint = fingerprint(project, variant)?;
        if let Some(pass) = built
            .record
            .audit
            .as_ref()
            .filter(|pass| reuse == Reuse::Allowed && pass.fingerprint == fingerprint)
        {
            findings.extend(pass.warnings.clone());
            continue;
        }
        let _step = progress::step("Auditing", variant.label());
        let own = audit::variant(variant, &project.catalog_for(variant)?, &built.image, reader);
        let program = reader.image(&built.image).ok().map(|contents| Program::inspect(&contents));
        built.record.audit = pass(variant, fingerprint, Evidence::Inspected, program, &own);
        built.record.withdraw_outdated(variant);
        built.save()?;
        findings.extend(own);
    }
    // An image that cannot be read has been reported.
    let read = Vec::from_iter(images.iter().filter_map(|(variant, built)| {
        Some((*variant, &built.image, reader.image(&built.image).ok()?))
    }));
    let family =
        Vec::from_iter(read.iter().map(|(variant, image, contents)| (*variant, *image, contents)));
    findings.extend(audit::compare_variants(&family, &project.config.may_differ));
    finding::conclude("the audit", findings)
}

/// Makes the image's tags name it in the engine, and returns its id there. The tags of an image for
/// another CPU end in that CPU's name, so that they leave this machine's own image alone.
pub fn load(engine: &Engine, built: &Built) -> Result<String> {
    let (mut tags, target) =
        (Tags::of(&conventions::own_variant(&built.image)?)?, platforms::system_of(&built.image));
    if target != System::host()? {
        tags = tags.ending_in(&format!("-{}", target.oci_architecture))?;
    }
    engine.load(&built.image, &tags)
}

pub fn smoke_all(
    project: &Project,
    images: &mut [(&Variant, Built)],
    reader: &Reader,
    engine: &Engine,
    options: &SmokeOptions,
    reuse: Reuse,
) -> Result<Vec<Finding>> {
    let owner = Digest::of_debug(&project.paths.work());
    // Built outside the pool, whose threads would wait for each other's lock. A failure is raised
    // inside it, once the older pass is withdrawn.
    let mut rigs = BTreeMap::new();
    thread::scope(|scope| {
        let removal = scope.spawn(|| engine.remove_leftovers(owner.short()));
        for (variant, _) in images.iter() {
            rigs.entry(variant.target).or_insert_with(|| Rig::of_variant(project, variant));
        }
        removal.join().expect("it does not panic")
    })?;
    // A container spends about half of its time waiting for the engine.
    let pool = ThreadPoolBuilder::new()
        .num_threads((2 * rayon::current_num_threads()).min(MOST_CONTAINERS))
        .build()?;
    let test = |(variant, built): &mut (&Variant, Built)| {
        let id = load(engine, built)?;
        let fingerprint = fingerprint(project, variant)?;
        let is_emulated = variant.target != System::host()?;
        let earlier = built.record.smoke.take().filter(|pass| {
            reuse == Reuse::Allowed
                && pass.fingerprint == fingerprint
                && options.would_give(&pass.evidence, is_emulated)
                && pass.emulated.is_some() == is_emulated
        });
        if let Some(pass) = earlier {
            progress::status(
                "Reusing",
                format_args!("the smoke test of {}: same digest", variant.label()),
            );
            return Ok(built.record.smoke.insert(pass).warnings.clone());
        }
        built.record.run = None;
        // Saved first, so that a run which dies here leaves no older pass standing.
        built.save()?;
        let rig = rigs[&variant.target].as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let launcher =
            Launcher::new(engine, rig, &built.image, &id, owner.short(), options.timeout());
        let Outcome { evidence, program, run, findings } =
            trial::smoke(&launcher, variant, &built.image, &reader.image(&built.image)?, options)?;
        built.record.run = run;
        let emulated = rig.emulator.as_ref().map(|emulator| emulator.name.clone());
        let passed = pass(variant, fingerprint, evidence, Some(program), &findings);
        built.record.smoke = passed.map(|pass| Pass { emulated, ..pass });
        built.save().map(|()| findings)
    };
    // Variants take turns at a real GPU, which may admit one process only.
    let findings: Vec<Vec<Finding>> = pool.install(|| {
        if options.tries_gpu() {
            images.iter_mut().map(test).collect::<Result<_>>()
        } else {
            images.par_iter_mut().map(test).collect()
        }
    })?;
    finding::conclude("the smoke test", findings.concat())
}

pub fn simulator_for(project: &Project, variant: &Variant) -> Result<PathBuf> {
    Rig::of_variant(project, variant)?.simulator.context("there is no simulator")
}

fn pass(
    variant: &Variant,
    fingerprint: Digest,
    evidence: Evidence,
    program: Option<Program>,
    findings: &[Finding],
) -> Option<Pass> {
    (!findings.iter().any(Finding::is_error)).then(|| Pass {
        fingerprint,
        settings: Some(Pass::settings_of(variant)),
        evidence,
        emulated: None,
        program,
        warnings: findings.to_vec(),
    })
}

/// Changes with this very binary, and with any setting that a check reads.
fn fingerprint(project: &Project, variant: &Variant) -> Result<Digest> {
    Ok(Digest::of_debug(&(tool::identity()?, variant, project.catalog()?)))
}
