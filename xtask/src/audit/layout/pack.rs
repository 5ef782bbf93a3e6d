//! The pack holds exactly the declared kernels, for exactly the declared archs, with a true catalog.

use archfit::catalog::{self, Catalog, GpuSupport};
use archfit::cpu::Platform;
use archfit::pack::{CATALOG_FILE, DEFAULT_FOLDER, NO_DRIVER_FOLDER};

use super::{Recipe, Subject, rebuild};
use crate::image::conventions;
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let catalog = match catalog(subject) {
        Ok(catalog) => catalog,
        Err(problem) => return vec![rebuild(problem)],
    };
    let problems =
        [catalog_problems(subject, recipe, &catalog), fatbin_problems(subject, recipe, &catalog)]
            .concat();
    problems.into_iter().map(rebuild).collect()
}

pub(super) fn catalog(subject: &Subject) -> Result<Catalog, String> {
    let path = format!("{DEFAULT_FOLDER}/{CATALOG_FILE}");
    let json = subject
        .contents
        .file(&path)
        .and_then(|file| file.bytes.as_ref())
        .ok_or(format!("{path} is missing"))?;
    Catalog::from_json(json).map_err(|error| format!("{path} is damaged: {error}"))
}

fn catalog_problems(subject: &Subject, recipe: &Recipe, catalog: &Catalog) -> Vec<String> {
    let mut problems = Vec::new();
    match conventions::labelled_catalog(subject.image) {
        Ok(labelled) if labelled == *catalog => {}
        Ok(_) => problems.push(format!(
            "the label {} differs from the pack's catalog",
            conventions::CATALOG_LABEL
        )),
        Err(error) => problems.push(format!("{error:#}")),
    }
    let name = catalog.variant.as_deref().unwrap_or("none");
    if name != recipe.variant.name {
        problems.push(format!("the catalog is for the variant {name}"));
    }
    let platforms = |catalog: &Catalog| -> Vec<Vec<Platform>> {
        catalog.variants.iter().map(|it| it.platforms.keys().copied().collect()).collect()
    };
    let is_same_list = catalog.variants.len() == recipe.declared.variants.len();
    if is_same_list && platforms(catalog) != platforms(recipe.declared) {
        problems.push("the catalog lists other platforms than the config does".to_owned());
    }
    let [catalog, declared] =
        [catalog, recipe.declared].map(|it| it.for_platform(subject.target.platform));
    let describe = |variants: &[catalog::Variant]| -> Vec<String> {
        let code = |gpu: &GpuSupport| format!("CUDA {}, {}", gpu.toolkit, gpu.archs);
        let line = |variant: &catalog::Variant| {
            format!(
                "{} ({}; {})",
                variant.name,
                variant.tags.join(", "),
                variant.gpu.as_ref().map_or("CPU".to_owned(), code)
            )
        };
        variants.iter().map(line).collect()
    };
    let (held, declared) = (describe(&catalog.variants), describe(&declared.variants));
    if let Some(index) =
        (0..held.len().max(declared.len())).find(|&index| held.get(index) != declared.get(index))
    {
        let [held, declared] =
            [&held, &declared].map(|lines| lines.get(index).map_or("nothing", String::as_str));
        problems.push(format!("the catalog lists {held} where the config has {declared}"));
    }
    let floor = |gpu: Option<&GpuSupport>| gpu.map(|gpu| gpu.min_driver);
    let held = floor(catalog.current().and_then(|own| own.gpu.as_ref()));
    if let Some((held, declared)) =
        held.zip(floor(recipe.variant.gpu.as_ref())).filter(|(held, declared)| held < declared)
    {
        problems
            .push(format!("the catalog asks for driver {held}, and the variant needs {declared}"));
    }
    problems
}

fn fatbin_problems(subject: &Subject, recipe: &Recipe, catalog: &Catalog) -> Vec<String> {
    let expected: Vec<String> =
        recipe.variant.fatbins().into_iter().map(|(name, _)| name).collect();
    let mut problems = Vec::new();
    for (name, gpu) in expected.iter().zip(recipe.variant.gpu.iter().cycle()) {
        let path = format!("{DEFAULT_FOLDER}/{name}");
        let Some(file) = subject.contents.file(&path) else {
            problems.push(format!("{path} is missing"));
            continue;
        };
        let code = file.findings.gpu_code().cloned().unwrap_or_default();
        let archs = code.archs();
        if code.containers.len() != 1 {
            problems.push(format!("{path} is not one whole fatbin"));
        } else if archs != gpu.archs {
            problems.push(format!("{path} holds {archs}, and the config declares {}", gpu.archs));
        }
        if catalog.kernels.get(name).map(String::as_str) != Some(file.digest.hex()) {
            problems.push(format!("{path} does not have the SHA-256 that the catalog lists"));
        }
    }
    let held = subject.contents.files().filter_map(|(path, _)| conventions::pack_name(path));
    let stand_in = format!("{NO_DRIVER_FOLDER}/{}", conventions::LIBCUDA);
    let stray = held
        .filter(|&name| name != stand_in)
        .filter(|&name| name != CATALOG_FILE && !expected.iter().any(|expected| expected == name));
    problems.extend(
        stray.map(|name| format!("the pack holds {name}, which the config does not declare")),
    );
    problems
}
