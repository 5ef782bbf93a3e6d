//! Finds the CUDA libraries that a build will link and its lock lacks, before the long compile.

use crate::config::{self, Variant};
use crate::locks::Lock;
use crate::support::finding::Finding;
use crate::workspace::Project;
use crate::workspace::graph::{Graph, Linking};

/// With one of these in `cargo.env`, the libraries may come from somewhere else.
const OWN_SEARCH_PATHS: [&str; 5] =
    ["CUDA_HOME", "CUDA_PATH", "CUDA_ROOT", "LIBRARY_PATH", "RUSTFLAGS"];

/// What cannot be read here is left to the other checks, which say why.
pub fn check<'a>(
    project: &Project,
    variants: impl IntoIterator<Item = &'a Variant>,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for variant in variants {
        let cargo = &variant.cargo;
        let has_own_paths = OWN_SEARCH_PATHS.iter().any(|name| cargo.env.contains_key(*name));
        if variant.gpu.is_none() || has_own_paths {
            continue;
        }
        let lock = Lock::read(&project.paths.lock(variant));
        if let (Some(graph), Ok(lock)) = (project.graph(variant), lock) {
            findings.extend(unlinkable(variant, &graph, &lock));
        }
    }
    findings
}

fn unlinkable(variant: &Variant, graph: &Graph, lock: &Lock) -> Option<Finding> {
    let cudarc = graph.cudarc().filter(|cudarc| cudarc.linking != Linking::AtRunTime)?;
    let (mut flags, mut packages) = (Vec::new(), Vec::new());
    for library in &cudarc.libraries {
        let package = library.package_to_link(cudarc.linking == Linking::Static);
        let for_target = format!("{package}_{}", variant.target.conda_subdir);
        if lock.package(&package).or(lock.package(&for_target)).is_none() {
            flags.push(format!("-l{}", library.name));
            packages.push(package);
        }
    }
    packages.dedup();
    let message = format!("cudarc links {}, which no locked package has", flags.join(", "));
    let hint = config::how_to_add(&packages);
    (!flags.is_empty()).then(|| variant.mark(Finding::error(message, hint)))
}
