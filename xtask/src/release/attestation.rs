//! Wraps a variant's images and their attestations in an index, in BuildKit's older form.
//!
//! The newer one has a `subject`, which needs the referrers API or its fallback tags, and an empty
//! config, which `crane validate` rejects.
//!
//! Nothing here depends on the clock or the machine. A second run arrives at the same digests, and
//! so can finish a first one that was cut off.

use anyhow::Result;
use serde_json::{Value, json};

use super::candidate::Candidate;
use super::{provenance, sbom};
use crate::oci::Layout;
use crate::oci::spec::{self, Descriptor, Index, Manifest, Platform};

const STATEMENT: &str = "application/vnd.in-toto+json";
/// Copied from the labels to the index, which is where registries look for them.
const INDEX_ANNOTATIONS: [&str; 5] = ["description", "licenses", "revision", "source", "version"];

/// One image, and what was written to the staging layout for it.
pub(super) struct Attested {
    pub candidate: Candidate,
    pub manifest: Descriptor,
    pub blobs: Vec<Descriptor>,
}

pub(super) fn attest(candidate: Candidate, staging: &Layout) -> Result<Attested> {
    let image = &candidate.image;
    let statements = vec![
        write_statement(&candidate, sbom::PREDICATE_TYPE, sbom::document(&candidate), staging)?,
        write_statement(
            &candidate,
            provenance::PREDICATE_TYPE,
            provenance::predicate(&candidate),
            staging,
        )?,
    ];
    // No engine picks this platform, so none tries to run the attestations.
    let platform = Platform::new("unknown", "unknown");
    let diff_ids: Vec<_> = statements.iter().map(|statement| &statement.digest).collect();
    let config = json!({
        "architecture": platform.architecture,
        "os": platform.os,
        "config": {},
        "rootfs": { "type": "layers", "diff_ids": diff_ids },
    });
    let attestations = Manifest::new(staging.write_json(spec::CONFIG, &config)?, statements);

    let mut manifest = staging.write_json(spec::MANIFEST, &attestations)?;
    manifest.platform = Some(platform);
    manifest.annotations.extend([
        ("vnd.docker.reference.type".to_owned(), "attestation-manifest".to_owned()),
        ("vnd.docker.reference.digest".to_owned(), image.digest().to_string()),
    ]);
    let blobs = attestations.layers.into_iter().chain([attestations.config]).collect();
    Ok(Attested { candidate, manifest, blobs })
}

/// The images come first, and then their attestations in the same order.
pub(super) fn index(images: &[Attested], staging: &Layout) -> Result<Descriptor> {
    let runnable = |Attested { candidate: Candidate { image, .. }, .. }: &Attested| Descriptor {
        platform: Some(image.config.platform.clone()),
        ..Descriptor::new(spec::MANIFEST, image.digest().clone(), image.descriptor.size)
    };
    let attestations = images.iter().map(|image| image.manifest.clone());
    let mut index = Index::new(images.iter().map(runnable).chain(attestations).collect());
    for name in INDEX_ANNOTATIONS {
        if let Some(value) = images.iter().find_map(|it| it.candidate.standard_label(name)) {
            index.annotations.insert(format!("org.opencontainers.image.{name}"), value.to_owned());
        }
    }
    staging.write_json(spec::INDEX, &index)
}

fn write_statement(
    candidate: &Candidate,
    predicate_type: &str,
    predicate: Value,
    staging: &Layout,
) -> Result<Descriptor> {
    let Platform { os, architecture, .. } = &candidate.image.config.platform;
    let name = format!(
        "pkg:docker/{}@{}?platform={os}%2F{architecture}",
        candidate.catalog.repository.replace(':', "%3A"),
        candidate.tags.pinned.tag()
    );
    let statement = json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [{ "name": name, "digest": { "sha256": candidate.image.digest().hex() } }],
        "predicateType": predicate_type,
        "predicate": predicate,
    });
    let mut layer = staging.write_json(STATEMENT, &statement)?;
    layer.annotations.insert("in-toto.io/predicate-type".to_owned(), predicate_type.to_owned());
    Ok(layer)
}
