//! What must hold between the images of one release.

use std::collections::BTreeSet;

use archfit::catalog::Variant;
use archfit::decision;
use archfit::facts::Device;
use archfit::gpu::{Branch, Capability};

use super::candidate::Candidate;
use super::{TagSet, breaking};
use crate::config;
use crate::image::record::{Source, first_few};
use crate::support::finding::Finding;
use crate::support::size::ByteSize;
use crate::support::tool;
use crate::workspace::Uncommitted;

const GHCRS_LARGEST_LAYER: u64 = 10_000_000_000;

pub(super) fn check(
    candidates: &[Candidate],
    tag_sets: &[TagSet],
    allow_dirty: bool,
) -> Vec<Finding> {
    let mut findings = different_sources(candidates);
    for sibling in candidates {
        let mut advisers =
            candidates.iter().filter(|it| it.settings.target == sibling.settings.target);
        findings.extend(advisers.find_map(|adviser| false_advice(adviser, &sibling.variant)));
    }
    findings.extend(candidates.iter().find_map(|it| unwritten_advice(it, tag_sets)));
    findings.extend(candidates.iter().find_map(unlinked));
    for Candidate { catalog, image, settings, .. } in candidates {
        let largest = image.manifest.layers.iter().map(|layer| layer.size).max().unwrap_or(0);
        findings.extend(ghcr_size(&catalog.repository, largest).map(|it| settings.mark(it)));
    }
    findings.extend(candidates.iter().find_map(|it| uncommitted(&it.source, allow_dirty)));
    findings
}

fn uncommitted(source: &Source, is_allowed: bool) -> Option<Finding> {
    if !source.dirty {
        return None;
    }
    let which = match source.commit {
        None => Some("git names no commit".to_owned()),
        Some(_) => first_few(source.uncommitted.iter().flat_map(Uncommitted::dirty).collect()),
    };
    let which = which.map(|which| format!(": {which}")).unwrap_or_default();
    let message = format!("the images were built from files that no commit holds{which}");
    Some(if is_allowed {
        Finding::warning(message, "--allow-dirty accepts that, and the provenance says so")
    } else {
        let hint = "commit them or list them in .gitignore, and build again; or pass --allow-dirty";
        Finding::error(message, hint)
    })
}

fn different_sources(candidates: &[Candidate]) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (one, other) in candidates.iter().zip(candidates.iter().skip(1)) {
        let changed_input = one.source.inputs.iter().find(|(path, digest)| {
            other.source.inputs.get(*path).is_some_and(|theirs| theirs != *digest)
        });
        let what = match changed_input {
            _ if one.source.commit != other.source.commit => "commits".to_owned(),
            Some((path, _)) => format!("versions of {path}"),
            None => continue,
        };
        let (one, other) = (one.settings.label(), other.settings.label());
        findings.push(Finding::error(
            format!("{one} and {other} were built from different {what}"),
            format!("run `{} images`, to build them together", tool::name()),
        ));
    }
    findings
}

/// An image raises its own driver floor by what it holds, and the others cannot know of that.
fn false_advice(adviser: &Candidate, sibling: &Variant) -> Option<Finding> {
    let entries = &adviser.catalog.variants;
    let believed = entries.iter().find(|entry| entry.name == sibling.name && *entry != sibling)?;
    // Advice changes only at a floor.
    let floors = entries.iter().filter_map(|entry| entry.gpu.as_ref());
    let drivers: BTreeSet<Branch> =
        floors.flat_map(|it| [it.min_driver, it.ptx_min_driver]).collect();
    let mut refused = Vec::new();
    for gpu in breaking::gpus_to_compare(believed, adviser.settings.target.platform) {
        let sent = drivers.iter().filter_map(|&driver| sent_to(adviser, believed, gpu, driver));
        if let Some(driver) = sent.min()
            && sibling.driver_needed(gpu).is_none_or(|needed| needed > driver)
        {
            refused.push((sibling.gpu.as_ref()?.floor(gpu), gpu, driver));
        }
    }
    let (needed, gpu, driver) = refused.into_iter().min()?;
    let (from, to, gpu) = (
        adviser.settings.label(),
        &sibling.name,
        breaking::describe(gpu, adviser.settings.target.platform),
    );
    Some(Finding::error(
        format!(
            "{from} sends {gpu} on driver {driver} to {to}, which refuses it: it needs driver {needed}"
        ),
        format!("set `min-driver: {needed}` on {to} in {}, and build again", config::PATH),
    ))
}

/// The driver with which `adviser` sends this machine to `variant`, if it does.
fn sent_to(
    adviser: &Candidate,
    variant: &Variant,
    gpu: Capability,
    driver: Branch,
) -> Option<Branch> {
    let device = Device { capability: Some(gpu), ..Device::default() };
    let pick = decision::pick(&adviser.catalog, &[device], Some(driver))?;
    let is_sent = pick.switch_to.variant == variant.name && variant.gpu.is_some();
    is_sent.then_some(pick.min_driver.unwrap_or(driver))
}

fn unwritten_advice(candidate: &Candidate, tag_sets: &[TagSet]) -> Option<Finding> {
    let advised = candidate.tags.advised(&candidate.catalog);
    tag_sets.iter().all(|set| !set.tags.contains(advised)).then(|| {
        Finding::warning(
            format!("the images advise tags such as {advised}, which this run does not write"),
            format!(
                "for images that advise only these tags, give `{} images` the same --tag",
                tool::name()
            ),
        )
    })
}

fn unlinked(candidate: &Candidate) -> Option<Finding> {
    ghcr_link(&candidate.catalog.repository, candidate.standard_label("source"))
}

fn ghcr_link(repository: &str, source: Option<&str>) -> Option<Finding> {
    (repository.starts_with("ghcr.io/") && source.is_none_or(str::is_empty)).then(|| {
        Finding::warning(
            "the images have no org.opencontainers.image.source label, so GHCR will not link them \
             to a repository, and a workflow's token may be refused",
            "set `repository` in Cargo.toml, or the label under `image.labels`",
        )
    })
}

fn ghcr_size(repository: &str, layer: u64) -> Option<Finding> {
    (repository.starts_with("ghcr.io/") && layer > GHCRS_LARGEST_LAYER).then(|| {
        Finding::warning(
            format!(
                "a layer has {}, and GHCR takes {}",
                ByteSize(layer),
                ByteSize(GHCRS_LARGEST_LAYER)
            ),
            "mount large models when the container starts, or use another registry",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::{ghcr_link, ghcr_size};

    #[test]
    fn only_ghcr_limits_a_layer_to_ten_gigabytes() {
        assert!(ghcr_size("ghcr.io/you/app", 10_000_000_001).is_some());
        assert!(ghcr_size("ghcr.io/you/app", 10_000_000_000).is_none());
        assert!(ghcr_size("quay.io/you/app", u64::MAX).is_none());
    }

    #[test]
    fn only_ghcr_needs_the_source_label() {
        assert!(ghcr_link("ghcr.io/you/app", None).is_some());
        assert!(ghcr_link("ghcr.io/you/app", Some("https://github.com/you/app")).is_none());
        assert!(ghcr_link("quay.io/you/app", None).is_none());
    }
}
