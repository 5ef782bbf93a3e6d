//! Checks the lock files of Python environments, conda's among them: each is pinned, holds the
//! builds that suit its variant, and agrees with those of the other variants.

mod agreement;
mod build;
mod conda;
mod flavour;
mod format;
mod location;
mod marker;
mod open;
mod pin;
mod pixi;
mod poetry;
mod pylock;
mod pyproject;
mod requirements;
mod selection;
mod suitability;
mod uv;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use crate::config::{Config, OtherLock};
use crate::platform::System;
use crate::support::finding::Finding;
use pin::Listing;
use selection::Selection;

pub use flavour::Flavour;

const REGENERATE: &str = "write it again with the tool that made it";

/// A variant, as far as this check knows it.
pub struct Locked<'a> {
    pub name: &'a str,
    pub flavour: Flavour,
    pub target: System,
    pub locks: Vec<OtherLock>,
}

/// Where the locks were named, so that a hint can name the setting to change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Config,
    Flags,
}

pub struct Comparison {
    pub findings: Vec<Finding>,
    /// For each file of each variant, what was counted.
    pub read: Vec<String>,
}

impl Origin {
    fn setting(self, name: &str) -> String {
        self.choose(&format!("`{name}`"), &format!("--{name}")).to_owned()
    }

    fn choose<'a>(self, in_config: &'a str, as_flag: &'a str) -> &'a str {
        if self == Self::Config { in_config } else { as_flag }
    }
}

/// Adds the `may-differ` patterns that were needed to `used`.
pub(super) fn check<'a>(
    config: &'a Config,
    root: &Path,
    used: &mut BTreeSet<&'a String>,
) -> Vec<Finding> {
    let variants = Vec::from_iter(config.one_of_each().map(|variant| Locked {
        name: &variant.name,
        flavour: if variant.gpu.is_some() { Flavour::Cuda } else { Flavour::Cpu },
        target: variant.target,
        locks: variant.locks.clone(),
    }));
    compare(&variants, root, &config.may_differ, Origin::Config, used).findings
}

/// Adds those of `patterns` that were needed to `used`. Paths start at `root`.
pub fn compare<'a>(
    variants: &[Locked],
    root: &Path,
    patterns: &'a [String],
    origin: Origin,
    used: &mut BTreeSet<&'a String>,
) -> Comparison {
    let (mut findings, mut read, mut locked) = (Vec::new(), Vec::new(), Vec::new());
    let mut known: HashMap<(&OtherLock, System), Option<Listing>> = HashMap::new();
    for variant in variants {
        let (mut all, mut own, mut is_whole) = (Listing::default(), Vec::new(), true);
        for lock in &variant.locks {
            // A file that several variants share has its faults reported once.
            let listing = known.entry((lock, variant.target)).or_insert_with(|| {
                let mut selection = Selection::new(lock, variant.target, origin);
                let listing = format::read(root, &mut selection);
                own.append(&mut selection.doubts);
                listing.map_err(|error| own.push(Finding::of_error(&error, REGENERATE))).ok()
            });
            let Some(listing) = listing else {
                is_whole = false;
                continue;
            };
            read.push(format!("{}: {}", variant.name, listing.summary));
            all.pins.extend(listing.pins.iter().cloned());
            all.indexes.extend(listing.indexes.iter().cloned());
        }
        if !is_whole {
            // The file that was not read may be what needs a pattern.
            used.extend(patterns);
        } else if all.pins.is_empty() && origin == Origin::Flags {
            own = vec![Finding::error(
                "it locks no package, so nothing was compared",
                "check the file, and the parts that follow its name",
            )];
        }
        own.extend(suitability::check(variant, &all, origin));
        findings.extend(own.into_iter().map(|finding| finding.in_variant(variant.name)));
        locked.push((variant.name, all.pins));
    }
    findings.extend(agreement::check(&locked, patterns, origin, used));
    findings.extend(open::check(&locked));
    Comparison { findings, read }
}
