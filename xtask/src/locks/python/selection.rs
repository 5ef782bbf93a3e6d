//! The part of a lock file that one variant installs: its platform, its extras and its groups.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};
use pep508_rs::{ExtraOperator, MarkerExpression, MarkerTree};

use crate::config::OtherLock;
use crate::locks::normalise;
use crate::platform::System;
use crate::support::hint::hinted;

#[derive(Clone)]
pub(super) struct Selection<'a> {
    pub file: &'a str,
    /// Normalised, as the groups are.
    pub extras: BTreeSet<String>,
    pub groups: BTreeSet<String>,
    platform: MarkerTree,
}

impl<'a> Selection<'a> {
    pub fn new(lock: &'a OtherLock, target: System) -> Self {
        let machine = target.rust_target.split('-').next().unwrap_or_default();
        let platform = format!(
            "sys_platform == 'linux' and platform_system == 'Linux' and os_name == 'posix' \
             and platform_machine == '{machine}'"
        );
        Self {
            file: &lock.file,
            extras: lock.extras.iter().map(|name| normalise(name)).collect(),
            groups: lock.groups.iter().map(|name| normalise(name)).collect(),
            platform: platform.parse().expect("it is a marker"),
        }
    }

    /// Fails unless the file offers every extra and group that was asked for.
    pub fn ensure_offered<'b>(
        &self,
        extras: impl IntoIterator<Item = &'b String>,
        groups: impl IntoIterator<Item = &'b String>,
    ) -> Result<()> {
        let extras: BTreeSet<String> = extras.into_iter().map(|name| normalise(name)).collect();
        let groups: BTreeSet<String> = groups.into_iter().map(|name| normalise(name)).collect();
        for (key, wanted, offered) in
            [("extra", &self.extras, extras), ("group", &self.groups, groups)]
        {
            if let Some(unknown) = wanted.difference(&offered).next() {
                let hint = match Vec::from_iter(offered.iter().map(String::as_str)).join(", ") {
                    list if list.is_empty() => format!("it has none, so leave `{key}s` out"),
                    list => format!("`{key}s` can name: {list}"),
                };
                bail!(hinted(format!("it has no {key} `{unknown}`"), hint));
            }
        }
        Ok(())
    }

    /// What is left of a marker on this platform, with the extras in `enabled` on and all others off.
    pub fn settle(&self, marker: &MarkerTree, enabled: &BTreeSet<String>) -> MarkerTree {
        let mut settled = if marker.is_true() { MarkerTree::TRUE } else { MarkerTree::FALSE };
        for clause in marker.to_dnf() {
            let mut rest = MarkerTree::TRUE;
            for term in clause {
                rest.and(match term {
                    MarkerExpression::Extra { operator, name } => {
                        let is_on = enabled.contains(&name.to_string());
                        let holds = is_on == (operator == ExtraOperator::Equal);
                        if holds { MarkerTree::TRUE } else { MarkerTree::FALSE }
                    }
                    other => MarkerTree::expression(other),
                });
            }
            settled.or(rest);
        }
        settled.and(self.platform.clone());
        settled
    }

    /// The same for a marker as text, which is often absent.
    pub fn condition(
        &self,
        marker: Option<&str>,
        enabled: &BTreeSet<String>,
    ) -> Result<MarkerTree> {
        let marker = match marker.filter(|marker| !marker.trim().is_empty()) {
            None => MarkerTree::TRUE,
            Some(text) => text.parse().map_err(|error: pep508_rs::Pep508Error| {
                anyhow!("{text:?} is not a marker: {}", error.message)
            })?,
        };
        Ok(self.settle(&marker, enabled))
    }
}
