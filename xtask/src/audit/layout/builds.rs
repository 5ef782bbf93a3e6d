//! With `cargo.per-arch`, each declared arch has its whole build, compiled for that very arch.

use std::collections::BTreeSet;

use archfit::gpu::{BUILDS_FOLDER, Target, build_of};
use archfit::gpu_code::GpuCode;

use super::{Recipe, Subject, pack::catalog, rebuild};
use crate::image::conventions::{BIN_FOLDER, OWN_CODE_LABEL};
use crate::image::own_code::{Listing, OwnFile, is_compiled_for};
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let declared: BTreeSet<Target> =
        recipe.variant.builds().into_iter().map(|(arch, _)| arch).collect();
    let held: BTreeSet<(Target, &str)> =
        recipe.own_contents.files().filter_map(|(path, _)| build_of(path)).collect();
    let is_program = |name: &&str| subject.contents.file(&format!("{BIN_FOLDER}/{name}")).is_some();
    let programs: BTreeSet<&str> = held.iter().map(|&(_, name)| name).filter(is_program).collect();

    let mut problems = Vec::new();
    if !declared.is_empty() && programs.is_empty() {
        problems.push(format!("no program in {BIN_FOLDER} has a build in {BUILDS_FOLDER}"));
    }
    for &arch in &declared {
        let missing = programs.iter().filter(|&&name| !held.contains(&(arch, name)));
        problems.extend(missing.map(|name| format!("{name} has no build for sm_{arch}")));
    }
    if let Some((arch, name)) = held.iter().find(|(arch, _)| !declared.contains(arch)) {
        problems
            .push(format!("{name} has a build for sm_{arch}, which the config does not declare"));
    }
    let listed = catalog(subject).map(|catalog| catalog.builds.iter().map(|it| it.arch).collect());
    if listed.is_ok_and(|listed: BTreeSet<Target>| listed != declared) {
        problems.push("the catalog lists other builds than the config declares".to_owned());
    }
    let own = match Listing::of(&subject.image.config.config) {
        Some(listing) if listing.is_true_of(subject.contents) => listing.files(subject.contents),
        _ => {
            problems
                .push(format!("the label {OWN_CODE_LABEL} does not describe the image's files"));
            Vec::new()
        }
    };
    problems.into_iter().map(rebuild).chain(own.iter().filter_map(stale_modules)).collect()
}

/// PTX for an older arch runs too, so only this rule sees that a build script ignored the arch.
fn stale_modules(file: &OwnFile) -> Option<Finding> {
    let (arch, _) = build_of(file.path)?;
    let mut stale = GpuCode::default();
    let modules = file.modules.iter().copied();
    stale.containers.extend(modules.filter(|module| !is_compiled_for(module, arch)).cloned());
    let message = format!(
        "{} of the {} modules in {} were not compiled for sm_{arch}; they hold {}",
        stale.containers.len(),
        file.modules.len(),
        file.path,
        stale.archs()
    );
    let hint = "have its build script read CUDA_COMPUTE_CAP and write only to OUT_DIR; if that arch is \
                meant, accept it under `waivers`";
    (!stale.containers.is_empty()).then(|| Finding::error(message, hint).about(file.path))
}
