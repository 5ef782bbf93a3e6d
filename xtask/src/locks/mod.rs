//! Everything that pins a build: reading and writing the locks, and checking them offline.

pub mod certificates;
mod conda;
mod crates;
pub mod links;
mod manager;
pub mod may_differ;
mod narrowing;
mod native;
pub mod needs;
pub mod platforms;
pub mod python;
mod tools;

use std::collections::BTreeSet;

use crate::config::{self, Config, Variant};
use crate::support::finding::Finding;
use crate::workspace::Project;

pub use conda::{Closure, Lock, LockedBase, Package, spec_texts};
pub use manager::{Manager, normalise};
pub use native::how_to_agree;
pub use tools::LockedTools;

/// All findings about the native and Python locks, Cargo.lock and the files that the config names.
pub fn check(project: &Project) -> Vec<Finding> {
    let ours = || {
        let mut used = BTreeSet::new();
        let python = python::check(&project.config, &project.paths.root, &mut used);
        [native::check(&project.config, &project.paths, used), python].concat()
    };
    let (locks, crates) = rayon::join(ours, || crates::check(project));
    [locks, crates, needs::check(project), narrowing::check(project), missing_inputs(project)]
        .concat()
}

/// Whether solving `variant` again would change nothing that its own settings ask for.
pub fn is_current(project: &Project, variant: &Variant, lock: &Lock) -> bool {
    native::check_one(variant, lock).is_empty()
        && certificates::to_pin(&project.paths.root, variant, lock).is_none()
}

/// Whether a set of native locks fit each other.
pub fn agree(config: &Config, locks: &[(&Variant, Lock)]) -> bool {
    !native::check_together(config, locks, BTreeSet::new()).iter().any(Finding::is_error)
}

/// Found here, so that nothing is downloaded for a build that cannot finish.
fn missing_inputs(project: &Project) -> Vec<Finding> {
    let mut paths: BTreeSet<&String> = BTreeSet::new();
    for variant in &project.config.variants {
        let files =
            variant.image.files.iter().map(|file| &file.from).filter(|from| !from.contains("${"));
        let dockerfile = variant.base.iter().filter_map(|base| base.dockerfile.as_ref());
        paths.extend(variant.kernels.iter().chain(files).chain(dockerfile));
    }
    let missing = |path: &String| {
        Finding::error(
            format!("{} names {path}, which does not exist", config::PATH),
            "paths start at the workspace's root, and each names one file or folder, with no wildcard",
        )
    };
    paths.into_iter().filter(|path| !project.paths.root.join(path).exists()).map(missing).collect()
}
