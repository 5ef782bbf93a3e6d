//! Finds the archs that a crate, such as candle's cudaforge, will compile for fewer GPUs than the
//! config declares. The audit would find that too, but only after the long compile.

use archfit::gpu::{ArchList, Fit, Suffix, Target, claims_on};

use crate::config::Variant;
use crate::support::finding::{Finding, Severity};
use crate::support::progress;
use crate::workspace::{Project, cargo, crate_table};

const CUDAFORGE: &str = "cudaforge";

/// What cannot be read here is left to the other checks, which say why.
pub(super) fn check(project: &Project) -> Vec<Finding> {
    let mut findings = Vec::new();
    for variant in project.config.variants.iter().filter(|it| it.cargo.uses_toolkit) {
        let Some(gpu) = &variant.gpu else { continue };
        let (env, narrowed) = (&variant.cargo.env, narrowed_archs(variant));
        if !narrowed.is_empty()
            && !env.contains_key("CUDA_COMPUTE_CAP")
            && cargo::has_locked(&project.paths.root, CUDAFORGE)
            && project.graph(variant).is_some_and(|graph| graph.has(CUDAFORGE))
        {
            let report =
                |(declared, to): &(ArchList, Target)| report(variant, CUDAFORGE, declared, *to);
            findings.extend(narrowed.iter().filter_map(report));
        }
        if env.contains_key("CMAKE_CUDA_ARCHITECTURES") {
            continue;
        }
        for need in crate_table::rows_of(project, variant, |row| !row.narrows.is_empty()) {
            for &arch in gpu.archs.sass.iter().filter(|arch| arch.suffix == Suffix::None) {
                if need.row.narrows.contains(&arch.capability.sm()) {
                    let to = Target { suffix: Suffix::Specific, ..arch };
                    findings.extend(report(variant, need.name, &gpu.archs, to));
                }
            }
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

fn report(variant: &Variant, name: &str, declared: &ArchList, narrowed: Target) -> Option<Finding> {
    let arch = narrowed.capability.sm();
    let mut compiled = declared.clone();
    compiled.sass.retain(|target| target.capability != narrowed.capability);
    compiled.ptx.retain(|target| target.capability != narrowed.capability);
    compiled.sass.insert(narrowed);
    let claims = claims_on(declared, variant.target.platform).into_iter();
    let lost = claims.filter(|claim| compiled.fit(claim.gpu) != Fit::Yes);
    let lost: Vec<String> = lost.map(|claim| claim.to_string()).collect();
    let message = format!("{name} will compile {arch} as {narrowed}");
    if lost.is_empty() {
        progress::status("Note", format_args!("{}: {message}, which loses no GPU", variant.name));
        return None;
    }
    let family = if name == CUDAFORGE && arch >= 100 && declared.ptx.is_empty() {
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
