//! Finds versions that every platform has.
//!
//! Each platform is solved alone. Where two differ, the older version becomes a limit for both, and
//! they are solved again. Limits only fall, so this ends at the newest version that they share.

use anyhow::Result;

use super::solve::{Request, Solved};
use crate::config::{Config, Spec, Variant};
use crate::locks::platforms::{Difference, differences};
use crate::locks::{self, Lock};
use crate::platform::System;
use crate::support::cache;
use crate::toolchain::{Solver, older};
use crate::workspace::Project;

/// The locks of `current` are not solved again, if the others can be fitted to them. Where no
/// versions agree, it gives the locks that do not, for their check to name the packages.
pub(super) fn solve<'a>(
    project: &'a Project,
    mut earlier: Vec<(&'a Variant, Lock)>,
    current: &[(&'a Variant, Lock)],
) -> Result<Solved<'a>> {
    let (config, solver) = (&project.config, &Solver::new(&cache::folder()?, System::DEFAULT)?);
    let request = Request { project, solver, earlier: &earlier, kept: &[], limits: &[] };
    if !current.is_empty()
        && let Ok(solved) = (Request { kept: current, ..request }).solve()
        && locks::agree(config, &solved)
    {
        return Ok(solved);
    }
    let first = request.solve()?;
    let differing: Vec<String> = unexcused(config, &first).map(|it| it.name.to_owned()).collect();
    if differing.is_empty() {
        return Ok(first);
    }
    if let Some(solved) = lower(&request, &first) {
        return Ok(solved);
    }
    // A pin can be older than anything that the other platform has.
    for (_, lock) in &mut earlier {
        lock.packages.retain(|package| !differing.contains(&package.name));
    }
    let request = Request { project, solver, earlier: &earlier, kept: &[], limits: &[] };
    let fresh = request.solve()?;
    if unexcused(config, &fresh).next().is_none() {
        return Ok(fresh);
    }
    Ok(lower(&request, &fresh).unwrap_or(first))
}

fn lower<'a>(request: &Request<'a, '_>, start: &Solved) -> Option<Solved<'a>> {
    let mut limits = Vec::new();
    let mut more = limits_for(&request.project.config, start);
    // Tools obey no limit, so a difference can outlast its own.
    while more.iter().any(|limit| !limits.contains(limit)) {
        limits.append(&mut more);
        let solved = Request { limits: &limits, ..*request }.solve().ok()?;
        more = limits_for(&request.project.config, &solved);
        if more.is_empty() {
            return Some(solved);
        }
    }
    None
}

fn limits_for(config: &Config, solved: &Solved) -> Vec<Spec> {
    let limit = |Difference { name, package, other, .. }: Difference| {
        Spec::new(&format!("{name} <={}", older(package, other).version)).ok()
    };
    unexcused(config, solved).filter_map(limit).collect()
}

fn unexcused<'a>(config: &Config, solved: &'a Solved) -> impl Iterator<Item = Difference<'a>> {
    differences(solved).into_iter().filter(|it| !config.lets_differ(it.name))
}
