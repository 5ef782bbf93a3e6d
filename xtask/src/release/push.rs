//! Carries out a plan. Each step can be repeated, and no tag moves before all content is verified.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::attestation::Attested;
use super::plan::{Action, TagStep};
use super::plan::{Blob, Plan};
use super::{Release, VariantImages};
use crate::oci::Layout;
use crate::oci::spec::Descriptor;
use crate::registry::{Document, Repository};
use crate::support::hint::{Explain, hinted};
use crate::support::progress;
use crate::support::size::ByteSize;

/// Notes in `plan` each tag that it writes, also if it then fails.
pub fn push(release: &Release, plan: &mut Plan, registry: &Repository) -> Result<()> {
    let resume = "the same command, run again, carries on from here";
    let explain = |what: &str| hinted(format!("{}: {what}", registry.name()), resume);
    push_by_digest(release, plan, registry)
        .explain(|| explain("the push stopped before any tag was changed"))?;
    write_tags(release, plan, registry)
        .explain(|| explain("every image is pushed, but not every tag is set"))
}

fn push_by_digest(release: &Release, plan: &Plan, registry: &Repository) -> Result<()> {
    let missing: Vec<&Blob> = plan.blobs.iter().filter(|blob| !blob.is_present).collect();
    for_each_blob("Pushing", &missing, |blob| registry.upload(&blob.descriptor, &blob.path))?;

    let mut documents = Vec::new();
    for VariantImages { images, index } in &release.variants {
        // A registry takes an index only after the manifests that it lists.
        for Attested { candidate, manifest, .. } in images {
            documents.push(read(&candidate.image.layout, &candidate.image.descriptor)?);
            documents.push(read(&release.staging, manifest)?);
        }
        documents.push(read(&release.staging, index)?);
    }
    for document in &documents {
        registry.put_document(&document.descriptor.digest.to_string(), document)?;
    }

    let all: Vec<&Blob> = plan.blobs.iter().collect();
    for_each_blob("Verifying", &all, |blob| verify_or_send_again(registry, blob))?;
    documents.iter().try_for_each(|Document { descriptor, .. }| {
        verify(registry, &descriptor.digest.to_string(), descriptor)
    })
}

/// A damaged blob still counts as present, so no later run would upload it.
fn verify_or_send_again(registry: &Repository, blob: &Blob) -> Result<()> {
    let digest = &blob.descriptor.digest;
    if registry.serves_intact(&blob.descriptor)? {
        return Ok(());
    }
    progress::status("Pushing", format_args!("{digest} again, since it did not read back"));
    registry.upload(&blob.descriptor, &blob.path)?;
    ensure!(
        registry.serves_intact(&blob.descriptor)?,
        hinted(
            format!("blob {digest} was sent again, and its bytes still do not match its digest"),
            "if the registry keeps its first copy of a blob, delete that one there"
        )
    );
    Ok(())
}

/// Each tag is read back before the next is written, so moving tags follow only true pinned ones.
fn write_tags(release: &Release, plan: &mut Plan, registry: &Repository) -> Result<()> {
    for step in plan.tags.iter_mut().filter(|step| step.action != Action::Leave) {
        if step.action != Action::Keep {
            ensure_unmoved(registry, step)?;
            progress::status("Tagging", &step.tag);
            let sent = registry.put_document(step.tag.tag(), &read(&release.staging, &step.index)?);
            // A registry can take a tag and lose its answer, or answer and drop the tag.
            let now = registry.document(step.tag.tag());
            step.written = now.as_ref().ok().map(|now| {
                now.as_ref().is_some_and(|now| now.descriptor.digest == step.index.digest)
            });
            sent?;
            ensure_same(step.tag.tag(), &step.index, now?)?;
        } else {
            verify(registry, step.tag.tag(), &step.index)?;
        }
    }
    Ok(())
}

/// The upload can take long, and another release may have moved the tag since it was compared.
fn ensure_unmoved(registry: &Repository, step: &TagStep) -> Result<()> {
    let now = registry.document(step.tag.tag())?.map(|document| document.descriptor.digest);
    let is_expected = now == step.from || now.as_ref() == Some(&step.index.digest);
    ensure!(is_expected, "something else changed {} during this run", step.tag);
    Ok(())
}

fn for_each_blob(
    verb: &str,
    blobs: &[&Blob],
    act: impl Fn(&Blob) -> Result<()> + Sync,
) -> Result<()> {
    let size = ByteSize(blobs.iter().map(|blob| blob.descriptor.size).sum());
    let step = progress::step(verb, format_args!("{} blobs, {size}", blobs.len()));
    let (report, done) = (step.reporter(), AtomicUsize::new(0));
    blobs.par_iter().try_for_each(|blob| {
        act(blob).map(|()| report(format!("{} done", done.fetch_add(1, Relaxed) + 1)))
    })
}

fn read(layout: &Layout, descriptor: &Descriptor) -> Result<Document> {
    Ok(Document { descriptor: descriptor.clone(), bytes: layout.read_blob(descriptor)? })
}

fn verify(registry: &Repository, tag_or_digest: &str, expected: &Descriptor) -> Result<()> {
    ensure_same(tag_or_digest, expected, registry.document(tag_or_digest)?)
}

fn ensure_same(tag_or_digest: &str, expected: &Descriptor, actual: Option<Document>) -> Result<()> {
    let actual = actual.map(|document| document.descriptor.digest);
    ensure!(
        actual.as_ref() == Some(&expected.digest),
        "{tag_or_digest} was pushed as {}, but reads back as {}",
        expected.digest,
        actual.map_or("missing".to_owned(), |digest| digest.to_string())
    );
    Ok(())
}
