//! Reports the requirements that have no pin.

use std::collections::BTreeSet;

use super::pin::Pin;
use crate::support::finding::Finding;

const HINT: &str =
    "pin it with `==`, or name the file that `uv pip compile` or `pip-compile` makes of this one";

/// The lines that the variants have alike make one finding, so that they do not bury the rest.
pub(super) fn check(locked: &[(&str, Vec<Pin>)]) -> Vec<Finding> {
    let (mut findings, mut alike, mut seen) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
    for (variant, pins) in locked {
        for pin in pins.iter().filter(|pin| pin.version.is_none()) {
            let others = locked.iter().filter(|(other, _)| other != variant);
            let namesakes = others.flat_map(|(_, pins)| pins).filter(|it| it.name == pin.name);
            let namesakes = Vec::from_iter(namesakes);
            let is_same = |other: &&Pin| other.version.is_none() && other.range == pin.range;
            if !namesakes.is_empty() && namesakes.iter().all(is_same) {
                alike.insert(&*pin.name);
            } else if seen.insert(&pin.place) {
                let message =
                    format!("{}: {} is not pinned, so it cannot be compared", pin.place, pin.name);
                findings.push(Finding::error(message, HINT).in_variant(variant));
            }
        }
    }
    if !alike.is_empty() {
        findings.push(Finding::error(
            format!(
                "the variants ask for these alike, but with no pin, so two builds can differ: {}",
                Vec::from_iter(alike).join(", ")
            ),
            "pin them with `==`, or name the files that `uv pip compile` or `pip-compile` makes of these",
        ));
    }
    findings
}
