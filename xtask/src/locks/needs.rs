//! Holds each variant against what the crate table says that its crates need.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use wildmatch::WildMatch;

use super::Lock;
use crate::config::{self, Spec, Variant};
use crate::support::finding::{Finding, Severity};
use crate::support::hint::{hinted, hints_of};
use crate::support::tool;
use crate::workspace::crate_table::{self, Need, Row, Scope, SwitchedOff, Unmet};
use crate::workspace::{Project, cargo};

/// What cannot be read here is left to the other checks, which say why.
pub(super) fn check(project: &Project) -> Vec<Finding> {
    let mut findings: Vec<Finding> = Vec::new();
    for variant in &project.config.variants {
        findings
            .extend(left_off(project, variant).into_iter().flatten().map(|it| variant.mark(it)));
        let is_checked = |row: &Row| row.has_settings() && row.unmet != Unmet::Unchecked;
        for (need, finding) in unmet(project, variant, is_checked) {
            // One edit at the top level mends every variant.
            if need.row.scope != Scope::All {
                findings.push(variant.mark(finding));
            } else if !findings.iter().any(|earlier| earlier.message == finding.message) {
                findings.push(finding);
            }
        }
    }
    findings
}

/// The crates that a GPU variant compiles without their CUDA.
fn left_off(project: &Project, variant: &Variant) -> Option<Vec<Finding>> {
    variant.gpu.as_ref()?;
    let graph = crate_table::graph_of(project, variant, |row| row.switch.is_some())?;
    let metadata = project.metadata().ok()?;
    let package = *metadata.packages_for(&variant.cargo).ok()?.first()?;
    // Beside other GPU code, a crate may be meant for the CPU.
    let has_other = graph.uses_cuda()
        || variant.base.is_some()
        || !variant.kernels.is_empty()
        || metadata.packages.iter().any(cargo::compiles_kernels);
    let finding = |SwitchedOff { name, feature, why }| {
        let add = |name| {
            format!("add `{name}/{feature}` to this variant's `cargo.features` in {}", config::PATH)
        };
        let hint = match cargo::dependency_name(package, name) {
            Some(name) => add(name),
            None => format!("run `{}`, and {}", graph.how_to_depend_on(name, package), add(name)),
        };
        let severity = if has_other { Severity::Warning } else { Severity::Error };
        Finding { severity, ..Finding::error(format!("{name} {why}"), hint) }
    };
    Some(crate_table::switched_off(&graph).into_iter().map(finding).collect())
}

/// Adds the remedy to Cargo's `error`, if a crate whose build script is `unfinished` lacks something.
pub fn explain(
    project: &Project,
    variant: &Variant,
    unfinished: &BTreeSet<String>,
    error: anyhow::Error,
) -> anyhow::Error {
    let has_failed = |row: &Row| row.crates.iter().any(|name| unfinished.contains(name));
    let mut unmet = unmet(project, variant, has_failed);
    unmet.sort_by_key(|(need, _)| need.row.unmet == Unmet::Unchecked);
    match unmet.first() {
        Some((need, finding)) if hints_of(&error).next().is_none() => {
            hinted(error, format!("{}: {}", need.reason(), finding.hint)).into()
        }
        _ => error,
    }
}

/// The next step, where conda-forge lacks the `package` that a crate of `variant` needs.
pub fn other_release(project: &Project, variant: &Variant, package: &str) -> Option<String> {
    let needs = crate_table::rows_of(project, variant, |row| row.other_release.is_some());
    let with_spec = |need: &Need| {
        Some((need.name, need.row, need.packages().find(|it| it.package == package)?))
    };
    let (name, row, spec) = needs.iter().find_map(with_spec)?;
    let place = format!("each variant's `packages` in {}", config::PATH);
    Some(match variant.packages.contains(&spec) {
        true => format!("{}; then write that release in {place}", row.other_release.as_ref()?),
        false => format!("{name} needs `{}`, so write that in {place}", spec.text),
    })
}

/// A base may bring what a crate needs at run time, which only the assembled image shows.
pub fn check_image(
    project: &Project,
    variant: &Variant,
    has_library: impl Fn(&str) -> bool,
    has_files_in: impl Fn(&str) -> bool,
) -> Result<()> {
    if variant.base.is_none() {
        return Ok(());
    }
    for need in crate_table::rows_of(project, variant, Row::is_for_run_time) {
        let row = need.row;
        let is_there = row.libraries.iter().all(|glob| has_library(glob))
            && row.files.iter().all(|file| has_files_in(&file.to));
        if !is_there && !is_taken_over(row, variant) {
            let remedy = remedy(row, settings(&need, variant, |_| true), true);
            bail!(hinted(
                format!("{}: {}, and the base lacks that", variant.label(), need.reason()),
                remedy
            ));
        }
    }
    Ok(())
}

fn unmet(
    project: &Project,
    variant: &Variant,
    is_wanted: impl Fn(&Row) -> bool,
) -> Vec<(Need, Finding)> {
    let needs = crate_table::rows_of(project, variant, is_wanted);
    if needs.is_empty() {
        return Vec::new();
    }
    let Ok(lock) = Lock::read(&project.paths.lock(variant)) else { return Vec::new() };
    let with_finding = |need: Need| finding(&need, variant, &lock).map(|it| (need, it));
    needs.into_iter().filter_map(with_finding).collect()
}

fn finding(need: &Need, variant: &Variant, lock: &Lock) -> Option<Finding> {
    let row = need.row;
    if is_taken_over(row, variant) || variant.base.is_some() && row.is_for_run_time() {
        return None;
    }
    let locked = |spec: &Spec| lock.all_packages().find(|package| package.name == spec.package);
    for spec in need.packages() {
        if let Some(package) = locked(&spec).filter(|package| !package.satisfies(&spec)) {
            let message =
                format!("{} needs `{}`, and {} is locked", need.name, spec.text, package.file);
            let hint = format!(
                "write that in the variant's `packages` in {}, then run `{} lock`",
                config::PATH,
                tool::name()
            );
            return Some(Finding::error(message, hint));
        }
    }
    let lacks = |spec: &Spec| locked(spec).is_none();
    let missing = settings(need, variant, lacks);
    if missing.is_empty() {
        return None;
    }
    let is_certain = row.unmet == Unmet::Error && variant.base.is_none();
    let severity = if is_certain { Severity::Error } else { Severity::Warning };
    let remedy = remedy(row, missing, need.packages().any(|spec| lacks(&spec)));
    Some(Finding { severity, ..Finding::error(need.reason(), remedy) })
}

/// Whether a variable points the crate somewhere else than at the locked packages.
fn is_taken_over(row: &Row, variant: &Variant) -> bool {
    row.unless.iter().any(|name| {
        let at_run_time = variant.image.env.get(name).and_then(Option::as_ref);
        variant.cargo.env.get(name).or(at_run_time).is_some_and(|value| !value.contains("prefix}"))
    })
}

/// Each key that the variant lacks something under, as the config would have it.
fn settings(need: &Need, variant: &Variant, lacks: impl Fn(&Spec) -> bool) -> Vec<String> {
    let row = need.row;
    let packages = need.packages().filter(lacks).map(|spec| format!("{:?}", spec.text));
    let env = row.env.iter().filter(|(name, _)| !variant.cargo.env.contains_key(*name));
    let env = env.map(|(name, value)| format!("{name}: {value:?}"));
    let has_library = |wanted: &String| {
        // Either may be the glob.
        let matches = |one: &str, other: &str| WildMatch::new(one).matches(other);
        let copied = variant.image.files.iter().flat_map(|file| [&file.from, &file.to.path]);
        let mut names =
            variant.libraries.iter().chain(copied).map(|it| archfit::text::file_name(it));
        names.any(|name| matches(name, wanted) || matches(wanted, name))
    };
    let libraries = row.libraries.iter().filter(|it| !has_library(it)).map(|it| format!("{it:?}"));
    let has_file = |to: &str| {
        variant
            .image
            .files
            .iter()
            .any(|file| format!("{to}/").starts_with(&format!("{}/", file.to.path)))
    };
    let files = row.files.iter().filter(|file| !has_file(&file.to));
    let files = files.map(ToString::to_string);

    let lists: [(&str, Vec<String>); 4] = [
        ("packages", packages.collect()),
        ("cargo.env", env.collect()),
        ("libraries", libraries.collect()),
        ("image.files", files.collect()),
    ];
    let lists = lists.into_iter().filter(|(_, items)| !items.is_empty());
    lists.map(|(key, items)| format!("`{}` to `{key}`", items.join(", "))).collect()
}

fn remedy(row: &Row, settings: Vec<String>, needs_lock: bool) -> String {
    let place = if row.scope == Scope::All { "at the top level of" } else { "for this variant in" };
    let then =
        if needs_lock { format!(", then run `{} lock`", tool::name()) } else { String::new() };
    format!("{place} {}, add {}{then}", config::PATH, settings.join(" and "))
}
