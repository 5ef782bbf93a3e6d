//! The part of a lock file that one variant installs: its platform, its extras and its groups.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, anyhow, bail};
use pep508_rs::MarkerTree;

use super::{Origin, marker};
use crate::config::OtherLock;
use crate::locks::normalise;
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::hint::hinted;

/// The group that images leave out, with `--no-dev` or `--without dev`, unless it is named.
pub(super) const DEV: &str = "dev";
const KINDS: [&str; 4] = ["extra", "group", "environment", "package"];

/// Normalised.
pub(super) type Names = BTreeSet<String>;

pub(super) struct Selection<'a> {
    pub file: &'a str,
    pub origin: Origin,
    pub target: System,
    pub extras: Names,
    pub groups: Names,
    pub environments: Names,
    pub packages: Names,
    /// Warnings of what the file left open.
    pub doubts: Vec<Finding>,
    /// Those of `groups` that were not named.
    pub default_groups: Names,
    wants_default_groups: bool,
    /// Not yet sorted into their kinds.
    parts: Vec<String>,
    platform: MarkerTree,
}

/// What a file has to choose from.
#[derive(Default)]
pub(super) struct Offer {
    pub extras: Names,
    pub groups: Names,
    pub environments: Names,
    pub packages: Names,
}

pub(super) fn names<'a>(names: impl IntoIterator<Item = &'a String>) -> Names {
    names.into_iter().map(|name| normalise(name)).collect()
}

pub(super) fn list(names: &Names) -> String {
    Vec::from_iter(names.iter().map(String::as_str)).join(", ")
}

impl Offer {
    pub fn new<'a>(
        extras: impl IntoIterator<Item = &'a String>,
        groups: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        Self { extras: names(extras), groups: names(groups), ..Self::default() }
    }

    fn by_kind(&self) -> [&Names; 4] {
        [&self.extras, &self.groups, &self.environments, &self.packages]
    }

    /// Which of `KINDS` a part of the command line is, and its name. `group=gpu` says so itself.
    fn kind_of(&self, part: &str) -> Result<(usize, String)> {
        if let Some((kind, name)) = part.split_once('=')
            && let Some(kind) = KINDS.iter().position(|known| *known == kind)
        {
            return Ok((kind, normalise(name)));
        }
        let name = normalise(part);
        if self.extras.contains(&name) && self.groups.contains(&name) {
            let hint = format!("write extra={name} or group={name}, or both");
            bail!(hinted(format!("`{name}` is both an extra and a group"), hint));
        }
        if let Some(kind) = self.by_kind().iter().position(|offered| offered.contains(&name)) {
            return Ok((kind, name));
        }
        let kinds = KINDS.into_iter().zip(self.by_kind()).filter(|(_, names)| !names.is_empty());
        let kinds = Vec::from_iter(kinds.map(|(kind, names)| format!("{kind}s: {}", list(names))));
        let hint = match kinds.join("; ") {
            all if all.is_empty() => "it has none, so name the file alone".to_owned(),
            all => format!("it has these {all}"),
        };
        bail!(hinted(format!("it has no extra, group or environment `{name}`"), hint))
    }
}

impl<'a> Selection<'a> {
    pub fn new(lock: &'a OtherLock, target: System, origin: Origin) -> Self {
        let platform = marker::variables(target).map(|(key, value)| format!("{key} == '{value}'"));
        let is_empty_list = lock.groups.as_ref().is_some_and(Vec::is_empty);
        Self {
            file: &lock.file,
            origin,
            target,
            extras: names(&lock.extras),
            groups: names(lock.groups.iter().flatten()),
            environments: names(&lock.environment),
            packages: names(&lock.package),
            doubts: Vec::new(),
            default_groups: Names::new(),
            wants_default_groups: lock.default_groups.unwrap_or(!is_empty_list),
            parts: lock.parts.clone(),
            platform: platform.join(" and ").parse().expect("it is a marker"),
        }
    }

    /// Fails unless the file offers all that was asked for.
    pub fn choose(&mut self, offer: &Offer) -> Result<()> {
        let wanted =
            [&mut self.extras, &mut self.groups, &mut self.environments, &mut self.packages];
        for part in self.parts.drain(..) {
            let (kind, name) = offer.kind_of(&part)?;
            wanted[kind].insert(name);
        }
        let keys = ["extras", "groups", "environment", "package"];
        for (kind, offered) in offer.by_kind().into_iter().enumerate() {
            if let Some(unknown) = wanted[kind].difference(offered).next() {
                let key = format!("`{}`", keys[kind]);
                let key = self.origin.choose(&key, "that part");
                let hint = match list(offered) {
                    all if all.is_empty() => format!("it has none, so leave {key} out"),
                    all => format!("{key} can name: {all}"),
                };
                bail!(hinted(format!("it has no {} `{unknown}`", KINDS[kind]), hint));
            }
        }
        Ok(())
    }

    /// Adds the groups that the tool installs unasked, unless they are turned off.
    pub fn add_default_groups<'b>(&mut self, groups: impl IntoIterator<Item = &'b String>) {
        for group in names(groups) {
            if self.wants_default_groups && self.groups.insert(group.clone()) {
                self.default_groups.insert(group);
            }
        }
    }

    /// For a lock without the pyproject.toml that says which of its groups are installed unasked.
    pub fn doubt_groups(&mut self, groups: &Names, assumed: &str) {
        let unsure = names(groups.iter().filter(|group| ![DEV, "main"].contains(&group.as_str())));
        if self.wants_default_groups && self.groups.is_empty() && !unsure.is_empty() {
            let off = self.origin.choose("write `groups: []`", "pass --no-default-groups");
            self.doubts.push(Finding::warning(
                format!(
                    "{} has no pyproject.toml beside it, so `{assumed}` is assumed, and these groups were not compared: {}",
                    self.file,
                    list(&unsure)
                ),
                format!("put that file there, name the groups that are installed, or {off}"),
            ));
        }
    }

    /// What is left of a marker on this platform, with the extras in `enabled` on and all others off.
    pub fn settle(&self, marker: &MarkerTree, enabled: &Names) -> MarkerTree {
        let mut settled = marker::settle(marker, self.target, enabled);
        settled.and(self.platform.clone());
        settled
    }

    /// The same for a marker as text, which is often absent.
    pub fn condition(&self, marker: Option<&str>, enabled: &Names) -> Result<MarkerTree> {
        let marker = match marker.filter(|marker| !marker.trim().is_empty()) {
            None => MarkerTree::TRUE,
            Some(text) => {
                text.parse().map_err(|_| anyhow!("an environment marker is malformed"))?
            }
        };
        Ok(self.settle(&marker, enabled))
    }
}

/// Such as `uv.lock (extra cpu; default group serve)`.
impl fmt::Display for Selection<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = &self.groups - &self.default_groups;
        let all = [&self.extras, &named, &self.environments, &self.packages, &self.default_groups];
        let kinds = KINDS.into_iter().chain(["default group"]).zip(all);
        let kinds = kinds.filter(|(_, names)| !names.is_empty());
        match Vec::from_iter(kinds.map(|(kind, names)| format!("{kind} {}", list(names))))
            .join("; ")
        {
            parts if parts.is_empty() => f.write_str(self.file),
            parts => write!(f, "{} ({parts})", self.file),
        }
    }
}
