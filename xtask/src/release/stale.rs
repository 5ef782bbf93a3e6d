//! Holds each image's record against the checkout as it is now.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;

use crate::config;
use crate::image::record::{Built, Source, first_few};
use crate::support::finding::Finding;
use crate::support::tool;
use crate::workspace::{Project, Uncommitted};

/// Variants that are stale in the same way share a finding.
pub fn check<'a>(
    project: &Project,
    variants: impl IntoIterator<Item = &'a config::Variant>,
    outputs: &[PathBuf],
) -> Result<Vec<Finding>> {
    let now = Uncommitted::read(project)?;
    let mut stale: IndexMap<String, Vec<String>> = IndexMap::new();
    for variant in variants {
        // An image that does not open is reported where it is admitted.
        let Ok(Built { record, .. }) = Built::open(&project.paths, variant) else { continue };
        let difference = match other_commit(&record.source, project.commit()) {
            None => other_files(project, variant, &record.source, &now, outputs)?,
            difference => difference,
        };
        if let Some(difference) = difference {
            stale.entry(difference).or_default().push(variant.label());
        }
    }
    let hint =
        format!("run `{} images`, so that what goes out is what is checked out", tool::name());
    let finding = |(difference, variants): (String, Vec<String>)| {
        Finding::error(format!("{}: {difference}", variants.join(", ")), &hint)
    };
    Ok(stale.into_iter().map(finding).collect())
}

fn other_commit(source: &Source, now: Option<&str>) -> Option<String> {
    let name = |commit: Option<&str>| match commit {
        Some(commit) => format!("commit {commit:.12}"),
        None => "no commit that git can name".to_owned(),
    };
    let then = source.commit.as_deref();
    if source.uncommitted.is_none() {
        Some("no record says what it was built from".to_owned())
    } else if then != now {
        Some(format!("it was built from {}, and the checkout is at {}", name(then), name(now)))
    } else {
        source.change_during_build()
    }
}

fn other_files(
    project: &Project,
    variant: &config::Variant,
    source: &Source,
    now: &Uncommitted,
    outputs: &[PathBuf],
) -> Result<Option<String>> {
    let mut changed =
        BTreeSet::from_iter(source.uncommitted.iter().flat_map(|it| it.changed_in(now)));
    let inputs = Source::inputs(&project.paths, variant)?;
    let names = source.inputs.keys().chain(inputs.keys());
    changed.extend(names.filter(|it| source.inputs.get(*it) != inputs.get(*it)).map(|it| &**it));
    changed.retain(|name| {
        let path = project.paths.root.join(name).canonicalize().unwrap_or_default();
        !outputs.iter().flat_map(|it| it.canonicalize()).any(|output| path == output)
    });
    Ok(first_few(changed).map(|paths| format!("{paths} changed after it was built")))
}
