//! SLSA v1 provenance, from the image and its record alone. It never reads the environment.

use serde_json::{Value, json};

use super::candidate::Candidate;
use crate::config;
use crate::oci::Digest;
use crate::support::url::Url;

pub(super) const PREDICATE_TYPE: &str = "https://slsa.dev/provenance/v1";
/// docs/releasing.md says what the parameters of this type mean.
const BUILD_TYPE: &str = "urn:archfit:build-type:images:v1";

pub(super) fn predicate(candidate: &Candidate) -> Value {
    let Candidate { catalog, source, variant, .. } = candidate;
    let mut versions = json!({ "archfit": catalog.archfit, "rustc": source.rustc });
    if let Some(rustc) = &candidate.gate_rustc {
        versions["gate-rustc"] = json!(rustc);
    }
    json!({
        "buildDefinition": {
            "buildType": BUILD_TYPE,
            "externalParameters": {
                "config": config::PATH,
                "repository": catalog.repository,
                "version": catalog.version,
                "variant": variant.name,
                "platform": candidate.settings.target.platform,
                "source": { "commit": source.commit, "dirty": source.dirty },
            },
            "internalParameters": {
                "gpu": variant.gpu,
                "waivers": candidate.waived,
                "gates": { "audit": candidate.audit, "smoke": candidate.smoke },
                "program": candidate.program,
            },
            "resolvedDependencies": dependencies(candidate),
        },
        "runDetails": {
            "builder": {
                "id": format!("pkg:cargo/{}@{}", env!("CARGO_PKG_NAME"), catalog.archfit),
                "version": versions,
            },
        },
    })
}

fn dependencies(candidate: &Candidate) -> Vec<Value> {
    let source = &candidate.source;
    let commit = source.commit.iter().map(|commit| {
        let mut resource = json!({ "name": "source", "digest": { "gitCommit": commit } });
        if let Some(url) = candidate.standard_label("source") {
            resource["uri"] = format!("git+{}", Url::new(url)).into();
        }
        resource
    });
    let inputs = source.inputs.iter().map(|(path, digest)| resource(path, digest));
    let base_digest = candidate.standard_label("base.digest").and_then(|text| text.parse().ok());
    let base = base_digest.map(|digest| resource("base", &digest));
    // A base from a Dockerfile has no name or digest, so its layers are what identifies it.
    let base_layers = candidate.base_layers().map(|layer| resource("base layer", &layer.digest));
    let base = base.into_iter().chain(base_layers).map(|mut resource| {
        if let Some(name) = candidate.standard_label("base.name") {
            resource["uri"] = format!("docker://{name}").into();
        }
        resource
    });
    commit.chain(inputs).chain(base).collect()
}

fn resource(name: &str, digest: &Digest) -> Value {
    json!({ "name": name, "digest": { "sha256": digest.hex() } })
}
