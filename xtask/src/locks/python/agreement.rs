//! Holds each variant's pins against those of the variants before it.

use std::collections::{BTreeMap, BTreeSet};

use super::Origin;
use super::pin::Pin;
use crate::locks::may_differ;
use crate::support::finding::Finding;

/// One variant's pins of one package. There are several where the lock forks by Python version.
type Pins<'a> = Vec<&'a Pin>;

pub(super) fn check<'a>(
    locked: &[(&str, Vec<Pin>)],
    patterns: &'a [String],
    origin: Origin,
    used: &mut BTreeSet<&'a String>,
) -> Vec<Finding> {
    let mut earlier: BTreeMap<String, Vec<(&str, Pins)>> = BTreeMap::new();
    let mut findings = Vec::new();
    for (variant, pins) in locked {
        let mut by_name: BTreeMap<String, Pins> = BTreeMap::new();
        for pin in pins.iter().filter(|pin| pin.version.is_some()) {
            by_name.entry(pin.common_name()).or_default().push(pin);
        }
        for (name, own) in by_name {
            let holders = earlier.entry(name).or_default();
            let mut found = Vec::new();
            for (holder, theirs) in holders.iter() {
                for (ours, other) in differences(&own, theirs) {
                    let versions = [ours, other].map(|pin| pin.version.as_deref().unwrap_or(""));
                    let excuses = |pattern: &&String| {
                        let covers = |pin: &&Pin| {
                            may_differ::excuses(pattern, pin.manager, &pin.name, versions)
                        };
                        [ours, other].iter().any(covers)
                    };
                    used.extend(patterns.iter().filter(excuses));
                    if !patterns.iter().any(|pattern| excuses(&pattern)) {
                        let message =
                            format!("{} is {ours} here, and {other} in {holder}", ours.name);
                        let is_fork = forks_to(&own, ours, other) || forks_to(theirs, other, ours);
                        found.push(finding(message, [ours, other], versions, is_fork, origin));
                    }
                }
            }
            let worst = found.into_iter().min_by_key(|finding| !finding.is_error());
            findings.extend(worst.map(|finding| finding.in_variant(variant)));
            holders.push((variant, own));
        }
    }
    findings
}

/// The pairs that differ, of those that one environment could be given. Locks for different
/// Pythons have no such pair, and then every pair counts.
fn differences<'a>(own: &Pins<'a>, theirs: &Pins<'a>) -> Vec<(&'a Pin, &'a Pin)> {
    let mut pairs: Vec<(&Pin, &Pin)> =
        own.iter().flat_map(|&ours| theirs.iter().map(move |&other| (ours, other))).collect();
    pairs.retain(|(ours, other)| ours.is_comparable(other));
    if pairs.iter().any(|(ours, other)| ours.overlaps(other)) {
        pairs.retain(|(ours, other)| ours.overlaps(other));
    }
    // Both variants may list two files, for two environments, that differ from each other.
    let has = |pins: &Pins, pin: &Pin| {
        pins.iter().any(|twin| twin.agrees_with(pin) && twin.condition == pin.condition)
    };
    pairs
        .retain(|(ours, other)| !(ours.agrees_with(other) || has(theirs, ours) && has(own, other)));
    pairs
}

/// Whether the lock of `pin` has `other`'s version too, in its place, for some Python that both serve.
fn forks_to(pins: &Pins, pin: &Pin, other: &Pin) -> bool {
    pins.iter().any(|fork| fork.agrees_with(other) && fork.overlaps(other) && !fork.overlaps(pin))
}

fn finding(
    message: String,
    pins: [&Pin; 2],
    versions: [&str; 2],
    is_fork: bool,
    origin: Origin,
) -> Finding {
    if is_fork {
        return Finding::warning(
            format!("{message}; they agree for some versions of Python only"),
            "lock both for the Python that the images have",
        );
    }
    let pin = std::cmp::min_by_key(pins[0], pins[1], |pin| pin.manager);
    let pattern = may_differ::narrowest(pin.manager, &pin.name, versions);
    let setting = origin.setting("may-differ");
    let hint =
        format!("lock both to one version; if they must differ, add \"{pattern}\" to {setting}");
    Finding::error(message, hint)
}
