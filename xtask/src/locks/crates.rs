//! Checks that Cargo.lock is current, and that no CPU variant compiles a CUDA crate.

use std::collections::BTreeSet;

use crate::config::Variant;
use crate::support::finding::Finding;
use crate::workspace::Project;
use crate::workspace::graph::{Graph, GraphError};

pub(super) fn check(project: &Project) -> Vec<Finding> {
    let built =
        || project.config.variants.iter().filter(|variant| variant.cargo.builds_something());
    let has_cpu = built().any(|variant| variant.gpu.is_none());
    let mut seen = BTreeSet::new();
    let mut findings = Vec::new();
    for variant in built() {
        let own =
            match project.metadata().and_then(|metadata| metadata.packages_for(&variant.cargo)) {
                Ok(packages) => {
                    // Any graph proves that Cargo.lock is current, and only the CPU variants' are read.
                    let is_needed = variant.gpu.is_none() || !has_cpu && seen.is_empty();
                    let selection = variant.cargo.selection(&packages, variant.target);
                    if is_needed && seen.insert(selection.clone()) {
                        graph_findings(project, variant, &selection)
                    } else {
                        Vec::new()
                    }
                }
                Err(error) => vec![Finding::of_error(&error, "fix Cargo.toml")],
            };
        findings.extend(own.into_iter().map(|finding| finding.in_variant(&variant.name)));
    }
    findings
}

fn graph_findings(project: &Project, variant: &Variant, selection: &[String]) -> Vec<Finding> {
    let graph = match Graph::read(&project.paths.root, selection) {
        Ok(graph) => graph,
        Err(GraphError::StaleLock) => {
            let message = "Cargo.lock is missing or stale: it does not match Cargo.toml";
            return vec![Finding::error(
                message,
                "run `cargo update --workspace`, and commit Cargo.lock",
            )];
        }
        Err(GraphError::Other(error)) => {
            let hint = "check `cargo.features`; without a network, run `cargo fetch` beforehand";
            return vec![Finding::error(
                format!("Cargo cannot resolve the crates:\n{error}"),
                hint,
            )];
        }
    };
    let members: Vec<&str> = project
        .metadata()
        .into_iter()
        .flat_map(|all| &all.packages)
        .map(|own| own.name.as_str())
        .collect();
    // The workspace's own crates may be called anything; the audit reads what they compile to.
    let found =
        graph.cuda_crates().filter(|(name, _)| variant.gpu.is_none() && !members.contains(name));
    found
        .map(|(name, version)| {
            let command =
                format!("cargo tree --edges=features --invert={name} {}", selection.join(" "));
            let hint = format!(
                "`{command}` shows what enables it; leave that feature to the GPU variants"
            );
            Finding::error(format!("a CPU variant compiles the CUDA crate {name} {version}"), hint)
        })
        .collect()
}
