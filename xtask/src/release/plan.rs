//! Holds a release against what the registry has, and decides what to write. It only reads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;

use super::attestation::Attested;
use super::{Release, TagSet, VariantImages, moving};
use crate::oci::Digest;
use crate::oci::spec::Descriptor;
use crate::registry::{Document, Repository};
use crate::support::finding::Finding;
use crate::support::reference::Reference;

pub struct Plan {
    pub(super) blobs: Vec<Blob>,
    /// In the order of writing.
    pub(super) tags: Vec<TagStep>,
    /// An error among them forbids the push.
    pub findings: Vec<Finding>,
}

pub(super) struct Blob {
    pub descriptor: Descriptor,
    pub path: PathBuf,
    pub is_present: bool,
}

impl Plan {
    /// Without a `registry`, it is the plan for an empty one.
    pub fn new(
        release: &Release,
        registry: Option<&Repository>,
        overrides: Overrides,
    ) -> Result<Self> {
        let (mut tags, mut findings) = (Vec::new(), Vec::new());
        let (moving, pinned): (Vec<&TagSet>, _) =
            release.tag_sets.iter().partition(|set| set.template.is_moving());
        for set in pinned {
            for (variant, tag) in release.variants.iter().zip(&set.tags) {
                let existing = registry.map_or(Ok(None), |it| it.document(tag.tag()))?;
                let from = existing.as_ref().map(|document| document.descriptor.digest.clone());
                let step = TagStep::new(tag, from, variant);
                if let Some(existing) = existing
                    && step.action == Action::Move
                {
                    findings.push(conflict(set, tag, variant, &existing, overrides.force));
                }
                tags.push(step);
            }
        }
        for set in moving {
            tags.extend(moving::steps(release, set, registry, overrides, &mut findings)?);
        }
        if tags.iter().all(|step| step.action == Action::Leave) {
            findings.push(Finding::error(
                "this release moves no tag, and has no tag of its own",
                "publish it under a template with {version} or {sha}",
            ));
        }
        Ok(Self { blobs: blobs(release, registry)?, tags, findings })
    }
}

fn conflict(
    set: &TagSet,
    tag: &Reference,
    variant: &VariantImages,
    existing: &Document,
    force: bool,
) -> Finding {
    let has_same_image = existing.index().is_ok_and(|index| {
        let has = |digest: &Digest| index.manifests.iter().any(|entry| entry.digest == *digest);
        variant.images.iter().all(|it| has(it.candidate.image.digest()))
    });
    let what =
        if has_same_image { "the same image with other attestations" } else { "another image" };
    let message =
        format!("{tag} exists with other content: {what}, {}", existing.descriptor.digest);
    if force {
        Finding::warning(message, "--force overwrites it")
    } else if set.template.names_commit() {
        Finding::error(
            message,
            "name only the other templates with --tag, or overwrite it with --force",
        )
    } else {
        Finding::error(message, "raise the version, or overwrite it with --force")
    }
}

/// Each once, however many variants share it.
fn blobs(release: &Release, registry: Option<&Repository>) -> Result<Vec<Blob>> {
    let mut distinct = BTreeMap::new();
    for Attested { candidate, blobs, .. } in
        release.variants.iter().flat_map(|variant| &variant.images)
    {
        let of_image = candidate.image.blobs().map(|blob| (blob, &candidate.image.layout));
        for (blob, layout) in of_image.chain(blobs.iter().map(|blob| (blob, &release.staging))) {
            distinct.insert(&blob.digest, (blob, layout));
        }
    }
    (distinct.into_par_iter())
        .map(|(digest, (descriptor, layout))| {
            Ok(Blob {
                descriptor: descriptor.clone(),
                path: layout.blob_path(digest),
                is_present: registry.map_or(Ok(false), |registry| registry.has_blob(digest))?,
            })
        })
        .collect()
}

#[derive(Clone, Copy, clap::Args)]
pub struct Overrides {
    /// Overwrite a version tag that exists with other content
    #[arg(long)]
    pub force: bool,

    /// Go on although a tag stops working for a GPU, driver, CPU or platform, changes its UID or is dropped
    #[arg(long)]
    pub allow_breaking: bool,

    /// Publish images that were built from files which no commit holds
    #[arg(long)]
    pub allow_dirty: bool,
}

#[derive(Clone, Serialize)]
pub(super) struct TagStep {
    pub tag: Reference,
    pub action: Action,
    /// What it points at before the release, and what this variant's index is.
    pub from: Option<Digest>,
    /// Whether this run wrote it. `None` where the registry failed before it said.
    pub written: Option<bool>,
    #[serde(skip)]
    pub index: Descriptor,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Action {
    Create,
    Move,
    /// It already points at this release.
    Keep,
    /// A moving tag that this release must not touch.
    Leave,
}

impl TagStep {
    pub fn new(tag: &Reference, from: Option<Digest>, variant: &VariantImages) -> Self {
        let index = variant.index.clone();
        let action = match &from {
            None => Action::Create,
            Some(digest) if *digest == index.digest => Action::Keep,
            Some(_) => Action::Move,
        };
        Self { tag: tag.clone(), action, from, written: Some(false), index }
    }
}
