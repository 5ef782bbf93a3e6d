//! The labels that say which release of the program an image holds.

use std::collections::BTreeMap;

use archfit::text::printable;
use indexmap::IndexMap;

use super::{MayDiffer, Sibling};
use crate::oci::spec::RunConfig;
use crate::support::finding::Finding;

const VERSION: &str = "org.opencontainers.image.version";
const REVISION: &str = "org.opencontainers.image.revision";

pub type Labels = BTreeMap<&'static str, String>;

pub(super) fn of(run: &RunConfig) -> Labels {
    let label = |name| Some((name, run.labels.get(name).filter(|it| !it.is_empty())?.clone()));
    let mut labels = Labels::from_iter([VERSION, REVISION].into_iter().filter_map(label));
    // Ubuntu's base leaves its own version there.
    let is_ubuntus = |version: &String| {
        version.len() == 5 && [".04", ".10"].iter().any(|it| version.ends_with(it))
    };
    let base = run.labels.get("org.opencontainers.image.ref.name");
    if base.is_some_and(|name| name == "ubuntu") && labels.get(VERSION).is_some_and(is_ubuntus) {
        labels.remove(VERSION);
    }
    labels
}

pub(super) fn compare(siblings: &[Sibling], may_differ: &MayDiffer) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in [VERSION, REVISION] {
        let mut by_release: IndexMap<&str, Vec<String>> = IndexMap::new();
        for sibling in siblings {
            let Some(value) = sibling.labels.get(name) else { continue };
            let key = if name == VERSION { release(value) } else { value.get(..7).or(Some(value)) };
            let Some(key) = key else { continue };
            by_release.entry(key).or_default().push(format!("{value} in {}", sibling.name));
        }
        if by_release.len() > 1 && !may_differ.patterns.iter().any(|pattern| pattern == name) {
            let places = Vec::from_iter(by_release.into_values().flatten()).join("; ");
            findings.push(Finding::warning(
                printable(&format!("the label {name} is {places}")),
                format!(
                    "build every tag from one commit, or add \"{name}\" to {}",
                    may_differ.setting
                ),
            ));
        }
    }
    findings
}

/// `2.4.0` of `v2.4.0-cuda12`, since the label is often the whole tag.
fn release(version: &str) -> Option<&str> {
    let words = version.split(['-', '+', '_']).map(|word| word.trim_start_matches(['v', 'b']));
    words.into_iter().find(|word| word.starts_with(|c: char| c.is_ascii_digit()))
}
