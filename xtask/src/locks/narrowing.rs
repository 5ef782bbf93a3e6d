//! Finds the archs that cudaforge, which builds candle's kernels, will compile for fewer GPUs than
//! the config declares. The audit would find that too, but only after the long compile.

use std::collections::BTreeMap;

use archfit::gpu::{ArchList, Fit, Suffix, Target, claims_on};

use crate::config::Variant;
use crate::support::finding::{Finding, Severity};
use crate::support::progress;
use crate::workspace::graph::Graph;
use crate::workspace::{Project, cargo};

const CRATE: &str = "cudaforge";

/// What cannot be read here is left to the other checks, which say why.
pub(super) fn check(project: &Project) -> Vec<Finding> {
    if !cargo::has_locked(&project.paths.root, CRATE) {
        return Vec::new();
    }
    let mut uses_it: BTreeMap<Vec<String>, bool> = BTreeMap::new();
    let mut findings = Vec::new();
    for variant in &project.config.variants {
        let (cargo, narrowed) = (&variant.cargo, narrowed_archs(variant));
        let is_told_otherwise = !cargo.uses_toolkit || cargo.env.contains_key("CUDA_COMPUTE_CAP");
        if narrowed.is_empty() || is_told_otherwise || !cargo.builds_something() {
            continue;
        }
        let Ok(packages) = project.metadata().and_then(|it| it.packages_for(cargo)) else {
            continue;
        };
        let has_crate = |selection: &Vec<String>| {
            Graph::read(&project.paths.root, selection).is_ok_and(|graph| graph.has(CRATE))
        };
        if *uses_it.entry(cargo.selection(&packages, variant.target)).or_insert_with_key(has_crate)
        {
            findings.extend(
                narrowed.iter().filter_map(|(declared, to)| report(variant, declared, *to)),
            );
        }
    }
    findings
}

/// Each one-arch list that a build is given, with the target that cudaforge makes of it.
fn narrowed_archs(variant: &Variant) -> Vec<(ArchList, Target)> {
    let Some(gpu) = &variant.gpu else { return Vec::new() };
    // Without `cargo.per-arch`, it is given the lowest alone.
    let count = if variant.cargo.per_arch { usize::MAX } else { 1 };
    let mut narrowed = Vec::new();
    for &arch in gpu.archs.sass.iter().take(count) {
        let suffix = match arch.capability.sm() {
            _ if arch.suffix != Suffix::None => continue,
            ..90 => continue,
            90..=120 => Suffix::Specific,
            _ => Suffix::Family,
        };
        narrowed.push((gpu.of_build(arch).archs, Target { suffix, ..arch }));
    }
    narrowed
}

fn report(variant: &Variant, declared: &ArchList, narrowed: Target) -> Option<Finding> {
    let arch = narrowed.capability.sm();
    let lost = claims_on(declared, variant.target.platform)
        .into_iter()
        .filter(|claim| narrowed.sass_fit(claim.gpu) != Fit::Yes);
    let lost: Vec<String> = lost.map(|claim| claim.to_string()).collect();
    let message = format!("{CRATE} will compile {arch} as {narrowed}");
    if lost.is_empty() {
        progress::status("Note", format_args!("{}: {message}, which loses no GPU", variant.name));
        return None;
    }
    let family = if arch >= 100 && declared.ptx.is_empty() {
        format!(", or as {arch}f, with toolkit 12.9 or later, to keep its family")
    } else {
        String::new()
    };
    let finding = Finding::error(
        format!("{message}, which leaves out {}", lost.join(", ")),
        format!("write it in `archs` as {narrowed}{family}"),
    );
    // Whether a waiver covers the file is known only once there is one.
    let severity = if variant.waivers.is_empty() { Severity::Error } else { Severity::Warning };
    Some(Finding { severity, ..finding }.in_variant(&variant.name))
}
