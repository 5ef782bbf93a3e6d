//! Runs the audit and the smoke test over built images, and records what passed.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread;

use anyhow::{Context, Result, anyhow};

use super::Report;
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
use crate::report::summary::Summary;
use crate::support::finding::{self, Finding};
use crate::support::{cache, progress, tool};
use crate::trial::{self, Launcher, Outcome, Rig, SmokeOptions};
use crate::workspace::Project;

const MOST_CONTAINERS: usize = 16;

/// Whether an earlier pass of the same check on the same digest may stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    Allowed,
    Never,
}

/// The checks to run on each image.
pub struct Checks<'a> {
    pub project: &'a Project,
    pub reader: &'a Reader,
    pub reuse: Reuse,
    pub audits: bool,
    /// `None` leaves the smoke test out.
    pub smoke: Option<(&'a Engine, &'a SmokeOptions)>,
}

/// The images, and what each check found in them.
#[derive(Default)]
pub struct Checked<'a> {
    pub images: Vec<(&'a Variant, Built)>,
    audit: Vec<Finding>,
    smoke: Vec<Finding>,
}

/// For each platform, once it is needed.
type Rigs = BTreeMap<System, OnceLock<Result<Rig>>>;

impl<'a> Checks<'a> {
    /// Checks each image as `images` yields it, so that the next is being built meanwhile.
    pub fn run(
        &self,
        images: impl Iterator<Item = Result<(&'a Variant, Built)>>,
    ) -> Result<Checked<'a>> {
        let rigs: Rigs = System::ALL.into_iter().map(|target| (target, OnceLock::new())).collect();
        let (sender, receiver) = mpsc::channel();
        let (receiver, leftovers) = (Mutex::new(receiver), OnceLock::new());
        let next = || receiver.lock().expect("no worker panics").recv().ok();
        let work = || {
            let mut done = Vec::new();
            while let Some((index, variant, built)) = next() {
                if let Some((engine, _)) = self.smoke {
                    leftovers.get_or_init(|| engine.remove_leftovers(self.owner().short()).is_ok());
                }
                done.push((index, self.check(variant, built, &rigs)));
            }
            done
        };
        let mut results = thread::scope(|scope| {
            let workers = Vec::from_iter((0..self.workers()).map(|_| scope.spawn(work)));
            let sender = sender;
            for (index, image) in images.enumerate() {
                let (variant, built) = image?;
                sender.send((index, variant, built)).expect("the receiver outlives it");
            }
            drop(sender);
            anyhow::Ok(Vec::from_iter(
                workers.into_iter().flat_map(|it| it.join().expect("no worker panics")),
            ))
        })?;

        results.sort_by_key(|(index, _)| *index);
        let mut all = Checked::default();
        for (_, result) in results {
            let Checked { images, audit, smoke } = result?;
            all.images.extend(images);
            all.audit.extend(audit);
            all.smoke.extend(smoke);
        }
        if self.audits {
            all.audit.extend(self.compare(&all.images));
        }
        Ok(all)
    }

    /// Variants take turns at a real GPU, which may admit one process only. Otherwise a container
    /// spends about half of its time waiting for the engine.
    fn workers(&self) -> usize {
        match self.smoke {
            Some((_, options)) if !options.tries_gpu() => {
                (2 * rayon::current_num_threads()).min(MOST_CONTAINERS)
            }
            _ => 1,
        }
    }

    /// Marks this workspace's containers.
    fn owner(&self) -> Digest {
        Digest::of_debug(&self.project.paths.work())
    }

    fn check(&self, variant: &'a Variant, mut built: Built, rigs: &Rigs) -> Result<Checked<'a>> {
        let audit = if self.audits { self.audit(variant, &mut built)? } else { Vec::new() };
        let smoke = match self.smoke {
            Some((engine, options)) if !audit.iter().any(Finding::is_error) => {
                self.smoke_test(variant, &mut built, engine, options, &rigs[&variant.target])?
            }
            _ => Vec::new(),
        };
        Ok(Checked { images: vec![(variant, built)], audit, smoke })
    }

    fn audit(&self, variant: &Variant, built: &mut Built) -> Result<Vec<Finding>> {
        let fingerprint = fingerprint(self.project, variant)?;
        if let Some(pass) = &built.record.audit
            && self.reuse == Reuse::Allowed
            && pass.fingerprint == fingerprint
        {
            return Ok(pass.warnings.clone());
        }
        let _step = progress::step("Auditing", variant.label());
        let findings = audit::variant(self.project, variant, &built.image, self.reader)?;
        let program =
            self.reader.image(&built.image).ok().map(|contents| Program::inspect(&contents));
        built.record.audit = pass(variant, fingerprint, Evidence::Inspected, program, &findings);
        built.record.withdraw_outdated(variant);
        built.save().map(|()| findings)
    }

    fn compare(&self, images: &[(&Variant, Built)]) -> Vec<Finding> {
        // An image that cannot be read has been reported.
        let read = Vec::from_iter(images.iter().filter_map(|(variant, built)| {
            Some((*variant, &built.image, self.reader.image(&built.image).ok()?))
        }));
        let family = Vec::from_iter(
            read.iter().map(|(variant, image, contents)| (*variant, *image, contents)),
        );
        audit::compare_variants(&family, &self.project.config.may_differ)
    }

    fn smoke_test(
        &self,
        variant: &Variant,
        built: &mut Built,
        engine: &Engine,
        options: &SmokeOptions,
        rig: &OnceLock<Result<Rig>>,
    ) -> Result<Vec<Finding>> {
        let id = load(engine, built)?;
        let fingerprint = fingerprint(self.project, variant)?;
        let is_emulated = variant.target != System::host()?;
        if let Some(pass) = &built.record.smoke
            && self.reuse == Reuse::Allowed
            && pass.fingerprint == fingerprint
            && options.would_give(&pass.evidence, is_emulated)
            && pass.emulated.is_some() == is_emulated
        {
            progress::status(
                "Reusing",
                format_args!("the smoke test of {}: same digest", variant.label()),
            );
            return Ok(pass.warnings.clone());
        }
        // Saved first, so that a run which dies here leaves no older pass standing.
        (built.record.smoke, built.record.run) = (None, None);
        built.save()?;
        let rig = rig.get_or_init(|| Rig::of_variant(self.project, variant));
        let (rig, owner) = (rig.as_ref().map_err(|error| anyhow!("{error:#}"))?, self.owner());
        let launcher =
            Launcher::new(engine, rig, &built.image, &id, owner.short(), options.timeout());
        let contents = self.reader.image(&built.image)?;
        let Outcome { evidence, program, run, findings } =
            trial::smoke(&launcher, variant, &built.image, &contents, options)?;
        let emulated = rig.emulator.as_ref().map(|emulator| emulator.name.clone());
        let passed = pass(variant, fingerprint, evidence, Some(program), &findings);
        (built.record.smoke, built.record.run) =
            (passed.map(|pass| Pass { emulated, ..pass }), run);
        built.save().map(|()| findings)
    }
}

impl Checked<'_> {
    /// Prints the findings and puts them in the report, with the summary. Fails if any is an error.
    pub(super) fn conclude(
        &mut self,
        project: &Project,
        reader: &Reader,
        report: &mut Report,
    ) -> Result<()> {
        // An image too broken to summarise has findings, which say more.
        let summarised = Summary::new(project, &self.images, reader)
            .map(|summary| report.summary = Some(summary));
        report.warnings.extend(finding::conclude("the audit", std::mem::take(&mut self.audit))?);
        report
            .warnings
            .extend(finding::conclude("the smoke test", std::mem::take(&mut self.smoke))?);
        summarised
    }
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
    Ok(cache::key(&tool::identity()?, &(variant, project.catalog()?)))
}
