//! Has the gate hand each of the user's modules to the driver, and judges what the driver said.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use archfit::gpu::{Capability, claims_on};
use archfit::pack::PROBE_FILE;
use serde::Deserialize;

use super::smoke::{Outcome, Subject};
use crate::audit;
use crate::image::contents::Contents;
use crate::image::conventions::pack_name;
use crate::image::own_code::{Listing, OwnFile};
use crate::image::program::Reach;
use crate::oci::Image;
use crate::support::finding::Finding;

/// The part of `archfit smoke --json` that is about modules.
#[derive(Default, Deserialize)]
pub(super) struct Loads {
    #[serde(default)]
    loads: Vec<Load>,
}

/// One file on one GPU.
#[derive(Deserialize)]
struct Load {
    gpu: String,
    capability: Option<Capability>,
    file: String,
    refused: Vec<Refusal>,
    /// Why the rest of the file was not loaded.
    error: Option<String>,
}

#[derive(Deserialize)]
struct Refusal {
    offset: usize,
    error: String,
}

pub(super) fn own_files<'a>(image: &Image, contents: &'a Contents) -> Vec<OwnFile<'a>> {
    let is_kernel = |path: &str| pack_name(path).is_some_and(|name| name != PROBE_FILE);
    let kernels = contents.files().filter(|(path, _)| is_kernel(path));
    let compiled = Listing::of(&image.config.config).unwrap_or_default().files(contents);
    kernels.filter_map(|(path, file)| OwnFile::whole(path, file)).chain(compiled).collect()
}

/// For `archfit smoke`, which loads the pack unasked.
pub(super) fn arguments(subject: &Subject) -> Vec<String> {
    let outside = subject.own_files.iter().filter(|file| pack_name(file.path).is_none());
    outside.map(|file| format!("--load={}", file.path)).collect()
}

impl Loads {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).context("the gate's list of loaded modules cannot be read")
    }

    pub fn add(&mut self, more: Self) {
        self.loads.extend(more.loads);
    }

    pub fn has_refusal(&self) -> bool {
        self.loads.iter().any(|load| !load.refused.is_empty() || load.error.is_some())
    }

    /// For a run on one GPU of each claimed kind. A GPU or a file that the gate left out is no pass.
    pub fn conclude(&self, subject: &Subject, outcome: &mut Outcome) {
        let was_tried_everywhere = |file: &OwnFile| {
            let claims = subject
                .support
                .map(|all| {
                    claims_on(&all.of_file(file.path).archs, subject.variant.target.platform)
                })
                .unwrap_or_default();
            claims.iter().all(|claim| self.of(file).any(|load| load.capability == Some(claim.gpu)))
        };
        if !subject.own_files.is_empty() && subject.own_files.iter().all(was_tried_everywhere) {
            outcome.program.reach = Reach::Loaded;
            outcome.program.modules_loaded =
                subject.own_files.iter().map(|file| file.modules.len()).sum();
        }
        self.report_refusals(subject, outcome);
    }

    pub fn report_refusals(&self, subject: &Subject, outcome: &mut Outcome) {
        for file in &subject.own_files {
            let (mut gpus, mut reasons) = (Vec::new(), BTreeSet::new());
            for load in self.of(file) {
                let own = load.refused.iter().filter(|refusal| file.has_module_at(refusal.offset));
                let own: Vec<&str> =
                    own.map(|refusal| &*refusal.error).chain(load.error.as_deref()).collect();
                if !own.is_empty() {
                    gpus.push(format!("{} ({} of {})", load.gpu, own.len(), file.modules.len()));
                    reasons.extend(own);
                }
            }
            if gpus.is_empty() {
                continue;
            }
            let (gpus, reasons) = (gpus.join(", "), Vec::from_iter(reasons).join("; "));
            let finding = Finding::error(
                format!("the driver refuses modules of {} on {gpus}: {reasons}", file.path),
                "build them for the variant's archs, raise `min-driver`, or accept the gap under `waivers`",
            );
            outcome.findings.extend(audit::apply_waivers(
                &subject.variant.waivers,
                vec![finding.about(file.path)],
            ));
            (outcome.program.reach, outcome.program.modules_loaded) = (Reach::Inspected, 0);
        }
    }

    fn of(&self, file: &OwnFile) -> impl Iterator<Item = &Load> {
        let is_named = |name: &str| name == file.path || Some(name) == pack_name(file.path);
        self.loads.iter().filter(move |load| is_named(&load.file))
    }
}
