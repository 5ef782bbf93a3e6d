//! What the compilers that an image ships for run time need of the host, and of the image.

use archfit::binary::gpu_libraries::{VersionedName, is_nvidias, is_tritons_ptxas};
use archfit::gpu::Branch;

use super::{Audited, Subject};
use crate::image::start;
use crate::support::finding::Finding;

/// Distributions that ask NVRTC for machine code, which any driver of its major loads.
const TAKE_MACHINE_CODE: [&str; 6] = ["torch", "cupy", "jax", "tensorflow", "onnxruntime", "numba"];

/// The bytes do not say whether a program asks NVRTC for PTX, so this is no error.
pub(super) fn check(subject: &Subject, audited: &Audited) -> Option<Finding> {
    let floor = audited.coverage.report.ptx_floors.iter().max_by_key(|floor| floor.driver)?;
    let is_nvrtc = |soname: &str| {
        VersionedName::of(soname)
            .is_some_and(|it| it.stem == "nvrtc" && it.toolkit.major == floor.release.major)
    };
    let may_take_ptx = |path: &str| {
        let name = subject.distribution_of(path).unwrap_or_default();
        !is_nvidias(path)
            && subject.is_run(path)
            && !path.contains("/libtorch")
            && !path.ends_with("/libcaffe2_nvrtc.so")
            && !TAKE_MACHINE_CODE.iter().any(|start| name.starts_with(start))
    };
    let mut files = subject.contents.files();
    if !files.any(|(path, file)| file.links().any(is_nvrtc) && may_take_ptx(path)) {
        return None;
    }
    let offered = audited.offered();
    let (oldest, step) = match subject.recipe.and_then(|recipe| recipe.variant.gpu.as_ref()) {
        Some(gpu) => (gpu.min_driver, format!("set `min-driver: {}` on the variant", floor.driver)),
        None => {
            let required = format!("cuda>={}", floor.release);
            let oldest = offered.values().copied().min();
            (
                oldest.unwrap_or(Branch(0)),
                subject.how_to_set("NVIDIA_REQUIRE_CUDA", Some(&required)),
            )
        }
    };
    (oldest < floor.driver).then(|| {
        let hint = format!("have the program ask NVRTC for a cubin, or {step}");
        Finding::warning(floor.to_string(), hint).about(&floor.path)
    })
}

/// Facts that matter only to a program that compiles kernels, which most images never do.
pub(super) fn notes(subject: &Subject, audited: &Audited) -> Vec<String> {
    let run = &subject.image.config.config;
    let floor = audited.coverage.report.ptx_floors.iter().max_by_key(|floor| floor.driver);
    let mut notes = Vec::from_iter(floor.map(|floor| {
        format!(
            "a program that loads the PTX of its NVRTC {} needs driver {}",
            floor.release, floor.driver
        )
    }));
    let named = run.variables().get("CC").and_then(|command| command.split(' ').next());
    let mut compilers = named.into_iter().chain(["gcc", "clang"]);
    if subject.contents.files().any(|(path, _)| is_tritons_ptxas(path))
        && !compilers.any(|name| start::find(subject.contents, run, name).is_some())
    {
        notes.push("it has no C compiler, which Triton and `torch.compile` need".to_owned());
    }
    notes
}
