//! Each module that the workspace compiled covers every claimed GPU, and something can use a GPU.

use archfit::gpu::claims_on;
use archfit::gpu_code::{GpuCode, Support};

use super::Subject;
use crate::image::conventions::{BIN_FOLDER, GATE};
use crate::image::own_code::{Listing, OwnFile};
use crate::image::{cuda_names, program};
use crate::oci::file_name;
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let own = Listing::files_of(&subject.image.config.config, &subject.own_contents);
    own.iter().filter_map(|file| gaps(subject, file)).chain(idle_gpu(subject)).collect()
}

fn gaps(subject: &Subject, file: &OwnFile) -> Option<Finding> {
    let whole = &subject.contents.file(file.path)?.gpu_code;
    let (mut counts, mut held) = (Vec::new(), GpuCode::default());
    for claim in claims_on(
        &subject.variant.gpu.as_ref()?.of_file(file.path).archs,
        subject.variant.target.platform,
    ) {
        let gaps = file.gaps(claim.gpu);
        // A file with nothing at all for the GPU has been reported by the rule for any file.
        if !gaps.is_empty() && whole.tally(claim.gpu).support != Support::None {
            counts.push(format!("{claim} ({} of {})", gaps.len(), file.modules.len()));
            held.containers.extend(gaps.into_iter().cloned());
        }
    }
    let message = format!(
        "some of the modules that were compiled into {} have no code for {}; those hold {}",
        file.path,
        counts.join(", "),
        held.archs()
    );
    let hint = "if its build takes one arch only, as candle's does, set `cargo.per-arch` or \
                `one-per-arch: true` on the variant; otherwise declare fewer `archs`, or accept the gap under `waivers`";
    (!counts.is_empty()).then(|| Finding::error(message, hint).about(file.path))
}

/// The probe proves the driver, and would make such an image look like a GPU image.
fn idle_gpu(subject: &Subject) -> Option<Finding> {
    let (variant, contents) = (subject.variant, &subject.contents);
    variant.gpu.as_ref()?;
    let is_program =
        |path: &str| path.strip_prefix(BIN_FOLDER).is_some_and(|name| name != format!("/{GATE}"));
    let started = variant.image.entrypoint.first().or(variant.image.command.first());
    let has_program = variant.base.is_some()
        || started.is_some_and(|program| program != GATE)
        || contents.files().any(|(path, _)| is_program(path));
    let reaches_cuda = contents.files().any(|(path, file)| {
        let Some(linkage) = &file.linkage else { return false };
        let is_cuda_library = |name: &str| name.starts_with("lib") && cuda_names::is_cuda(name);
        is_cuda_library(file_name(path)) || linkage.needed.iter().any(|name| is_cuda_library(name))
    });
    (has_program && !reaches_cuda && !program::has_gpu_code(contents)).then(|| {
        Finding::warning(
            "nothing in this image can use a GPU: it has no GPU code but archfit's probe, and no CUDA library",
            "turn on the program's CUDA feature under `cargo.features`, or install its CUDA build in the base",
        )
    })
}
