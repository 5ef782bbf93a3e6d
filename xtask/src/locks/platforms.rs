//! Checks the tools in each lock, and that the platforms agree on versions.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::native::relock;
use crate::config::{Config, Role, Variant};
use crate::locks::{Lock, LockedTools, Package};
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::tool;

/// A package that has another version on amd64.
pub struct Difference<'a> {
    /// Without a platform's ending.
    pub name: &'a str,
    variant: &'a Variant,
    pub package: &'a Package,
    other_variant: &'a Variant,
    pub other: &'a Package,
}

/// A variant is held against its own amd64 image or, if it has none, against every other's.
pub fn differences<'a>(locks: &'a [(&Variant, Lock)]) -> Vec<Difference<'a>> {
    let (defaults, others): (Vec<_>, Vec<_>) =
        locks.iter().partition(|(variant, _)| variant.target == System::DEFAULT);
    let mut found = Vec::new();
    for (variant, lock) in others {
        let has_twin = defaults.iter().any(|(other, _)| other.name == variant.name);
        let mut references = BTreeMap::new();
        for (other, lock) in
            defaults.iter().filter(|(other, _)| !has_twin || other.name == variant.name)
        {
            references.extend(lock.comparable().map(|(name, package)| (name, (*other, package))));
        }
        for (name, package) in lock.comparable() {
            if let Some((other_variant, other)) =
                references.remove(name).filter(|(_, other)| other.version != package.version)
            {
                found.push(Difference { name, variant, package, other_variant, other });
            }
        }
    }
    found
}

/// Adds the `may-differ` patterns that excuse something to `used`.
pub(super) fn agreement<'a>(
    config: &'a Config,
    locks: &[(&Variant, Lock)],
    used: &mut BTreeSet<&'a String>,
) -> Vec<Finding> {
    let mut findings = same_tools(locks);
    for Difference { name, variant, package, other_variant, other } in differences(locks) {
        used.extend(
            config.may_differ.iter().filter(|pattern| WildMatch::new(pattern).matches(name)),
        );
        if !config.lets_differ(name) {
            let message = format!(
                "{name} is {} here, and {} in {} for {}",
                package.version, other.version, other_variant.name, other_variant.target
            );
            let hint = format!(
                "run `{} lock`; if no version is on both platforms, add it to `may-differ`",
                tool::name()
            );
            findings.push(variant.mark(Finding::error(message, hint)));
        }
    }
    findings
}

/// Tools that were asked for in the same words are the same files in every lock.
fn same_tools(locks: &[(&Variant, Lock)]) -> Vec<Finding> {
    let mut first_seen: BTreeMap<_, (&Variant, &LockedTools)> = BTreeMap::new();
    let mut findings = Vec::new();
    for (variant, lock) in locks {
        for tools in &lock.tools {
            let &mut (holder, first) = first_seen
                .entry((tools.role, &tools.host, &tools.specs))
                .or_insert((variant, tools));
            if let Some(package) = tools.packages.iter().find(|it| !first.packages.contains(it)) {
                let message = format!(
                    "{} has {} here, which differs in {}",
                    tools.role,
                    package.file,
                    holder.label()
                );
                findings.push(variant.mark(relock(message)));
            }
        }
    }
    findings
}

/// Whether the lock has exactly the tools that the config asks for, and all that they need.
pub(super) fn tools(variant: &Variant, lock: &Lock) -> Vec<Finding> {
    let mut problems = Vec::new();
    for wanted in &variant.tools {
        let what = format!("{}, to run on {},", wanted.role, wanted.host);
        let Some(locked) = lock.tools.iter().find(|locked| locked.is_for(wanted)) else {
            problems.push(format!("the lock is stale: {what} is missing or for other specs"));
            continue;
        };
        let closure = locked.closure(&wanted.specs);
        problems
            .extend(closure.missing.keys().map(|name| format!("{what} lacks the pin for {name}")));
        if closure.missing.is_empty() && closure.packages.len() != locked.packages.len() {
            problems.push(format!("{what} has a package twice, or one that nothing needs"));
        }
        for spec in &wanted.specs {
            let unmet = locked.package(&spec.package).filter(|it| !it.satisfies(spec));
            problems.extend(unmet.map(|it| {
                format!("{what} has {}, and the config asks for `{}`", it.file, spec.text)
            }));
        }
        problems.extend(misplaced(&locked.packages, wanted.host));
    }
    let asked_for = lock.tools.iter().filter(|tools| tools.role != Role::Certificates);
    if problems.is_empty() && asked_for.count() != variant.tools.len() {
        problems
            .push("the lock is stale: it has tools that the config no longer asks for".to_owned());
    }
    if lock.platform == variant.target.conda_subdir {
        problems.extend(misplaced(&lock.packages, variant.target));
    }
    problems.into_iter().map(relock).collect()
}

fn misplaced(packages: &[Package], system: System) -> Option<String> {
    let package =
        packages.iter().find(|it| ![system.conda_subdir, "noarch"].contains(&&*it.subdir))?;
    Some(format!(
        "{} is for {}, where one for {} belongs",
        package.file, package.subdir, system.conda_subdir
    ))
}
