//! pylock.toml, the format of PEP 751: a flat list of packages, each with its marker.

use std::sync::LazyLock;

use anyhow::{Result, ensure};
use regex::{Captures, Regex};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pin::{Pin, at_commit};
use super::selection::{Offer, Selection};
use crate::locks::normalise;
use crate::support::hint::hinted;

/// The two tests that PEP 751 adds to PEP 508's markers.
static MEMBERSHIP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"['"]([^'"]+)['"]\s*(not\s+)?in\s+(extras|dependency_groups)"#)
        .expect("the pattern is valid")
});

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Lock {
    lock_version: String,
    extras: Vec<String>,
    dependency_groups: Vec<String>,
    default_groups: Vec<String>,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: Option<String>,
    marker: Option<String>,
    index: Option<String>,
    vcs: Option<Repository>,
    archive: Option<Archive>,
    directory: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Repository {
    commit_id: String,
}

#[derive(Deserialize)]
struct Archive {
    url: Option<String>,
    hashes: std::collections::BTreeMap<String, String>,
}

pub(super) fn read(lock: Lock, selection: &mut Selection) -> Result<Vec<Pin>> {
    let message = format!("its `lock-version` is {:?}, and only 1 is known", lock.lock_version);
    let is_known = lock.lock_version.split('.').next() == Some("1");
    ensure!(is_known, hinted(message, "upgrade cargo-archfit"));
    let offered = lock.dependency_groups.iter().chain(&lock.default_groups);
    selection.choose(&Offer::new(&lock.extras, offered))?;
    selection.add_default_groups(&lock.default_groups);
    let extras = selection.extras.iter().map(|name| as_extra("extras", name));
    let groups = selection.groups.iter();
    let enabled = extras.chain(groups.map(|name| as_extra("dependency_groups", name))).collect();

    let mut pins = Vec::new();
    for package in lock.packages.into_iter().filter(|package| package.directory.is_none()) {
        let marker = package.marker.as_deref().map(|marker| {
            MEMBERSHIP.replace_all(marker, |parts: &Captures| {
                let operator = if parts.get(2).is_some() { "!=" } else { "==" };
                format!("extra {operator} '{}'", as_extra(&parts[3], &parts[1]))
            })
        });
        let condition = selection.condition(marker.as_deref(), &enabled)?;
        let url =
            package.index.or(package.archive.as_ref().and_then(|archive| archive.url.clone()));
        let hash = package.archive.and_then(|archive| archive.hashes.into_values().next());
        let version = match package.vcs {
            Some(vcs) => Some(at_commit(package.version.as_deref(), &vcs.commit_id)),
            None => package.version.or(hash),
        };
        pins.push(
            Pin::new(&package.name, version, condition, selection.file).served_by(url.as_ref()),
        );
    }
    Ok(pins)
}

/// A member of either set as the name of a plain extra, which the marker parser knows.
fn as_extra(set: &str, name: &str) -> String {
    normalise(&format!("{set}-{name}"))
}
