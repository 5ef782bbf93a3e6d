//! A GPU variant's files suit its toolkit and the driver that it advertises, and can use a GPU.

use archfit::binary::gpu_libraries::{VersionedName, is_cuda};
use archfit::catalog::GpuSupport;
use archfit::gpu::claims_on;
use archfit::inspect::Question;
use archfit::text::file_name;

use super::{Recipe, Subject, pack, rebuild};
use crate::config;
use crate::image::conventions::{BIN_FOLDER, GATE, is_in_pack};
use crate::image::program;
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let Some(declared) = &recipe.variant.gpu else { return Vec::new() };
    let mut findings = Vec::from_iter(driver_floor(subject, declared));
    for (path, file) in subject.contents.files().filter(|(_, file)| file.linked_elf().is_some()) {
        let toolkit = declared.toolkit;
        if let Some(name) = VersionedName::of(file.soname().unwrap_or(path))
            && name.toolkit.major != toolkit.major
        {
            let message = format!(
                "{path} is from CUDA {}, and the variant's toolkit is {toolkit}",
                name.toolkit.major
            );
            let hint =
                format!("use the library's build for CUDA {}, or change `toolkit`", toolkit.major);
            findings.push(Finding::error(message, hint).about(path));
        }
    }
    findings.extend(idle_gpu(subject, recipe));
    findings
}

fn driver_floor(subject: &Subject, declared: &GpuSupport) -> Option<Finding> {
    let platform = subject.target.platform;
    let gpus = claims_on(&declared.archs, platform).into_iter().map(|claim| claim.gpu);
    let inspection = subject.inspection(|path| !is_in_pack(path) && !subject.is_waived(path));
    let rows = inspection.report(&Question::of_claim(gpus)).generations;
    let needs = rows.iter().filter_map(|row| {
        Some((row.min_driver?, row.gpu.capability()?, row.min_driver_set_by.as_ref()?))
    });
    let raised = Vec::from_iter(needs.filter(|&(needed, gpu, _)| needed > declared.floor(gpu)));

    let catalog = pack::catalog(subject).ok()?.for_platform(platform);
    let advertised = catalog.current()?.gpu.as_ref()?;
    if let Some((needed, gpu, path)) =
        raised.iter().filter(|it| it.0 > advertised.floor(it.1)).max()
    {
        let floor = advertised.floor(*gpu);
        return Some(rebuild(format!(
            "{path} needs driver {needed}, and the catalog says {floor}"
        )));
    }
    let (needed, _, path) = raised.into_iter().max()?;
    Some(Finding::warning(
        format!("{path} raises this image's driver floor to {needed}, which the other images do not know"),
        format!("set `min-driver: {needed}` on the variant in {}", config::PATH),
    ).about(path))
}

/// The probe proves the driver, and would make such an image look like a GPU image.
fn idle_gpu(subject: &Subject, Recipe { variant, .. }: &Recipe) -> Option<Finding> {
    let contents = subject.contents;
    let is_program =
        |path: &str| path.strip_prefix(BIN_FOLDER).is_some_and(|name| name != format!("/{GATE}"));
    let started = variant.image.entrypoint.first().or(variant.image.command.first());
    let has_program = variant.base.is_some()
        || started.is_some_and(|program| program != GATE)
        || contents.files().any(|(path, _)| is_program(path));
    let reaches_cuda = contents.files().any(|(path, file)| {
        let mut names = file.links().chain([file_name(path)]);
        file.linked_elf().is_some() && names.any(|name| name.starts_with("lib") && is_cuda(name))
    });
    (has_program && !reaches_cuda && !program::has_gpu_code(contents)).then(|| {
        Finding::warning(
            "nothing in this image can use a GPU: it has no GPU code but archfit's probe, and no CUDA library",
            "turn on the program's CUDA feature under `cargo.features`, or install its CUDA build in the base",
        )
    })
}
