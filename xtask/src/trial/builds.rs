//! With `cargo.per-arch`, every build is run, and the gate must have started the one that was meant.

use archfit::gpu::{Capability, Fit, Target, build_of};

use super::smoke::Subject;
use crate::engine::Output;
use crate::image::own_code::OwnFile;
use crate::support::finding::Finding;

/// Has the gate start this build, whatever the GPUs.
pub(super) const VARIABLE: &str = "ARCHFIT_BUILD";

/// The build that a machine with this one GPU is given.
pub(super) fn for_gpu(subject: &Subject, gpu: Capability) -> Option<Target> {
    let support = subject.support?;
    let mut builds = subject.catalog.builds.iter();
    let serving = builds.rfind(|build| build.fit(gpu, Some(support.floor(gpu))) != Fit::No);
    serving.map(|build| build.arch)
}

/// Whether the file is among what runs when `build` is started.
pub(super) fn is_part_of(file: &OwnFile, build: Option<Target>) -> bool {
    build_of(file.path).is_none_or(|(arch, _)| Some(arch) == build)
}

/// By the gate's log lines. The last one counts, since a script can start the program.
pub(super) fn check_started(build: Target, output: &Output, title: &str) -> Option<Finding> {
    let lines = output.stderr.lines().filter(|line| line.starts_with("archfit: "));
    let mut named =
        lines.flat_map(|line| line.split(';')).filter_map(|part| part.strip_prefix(" build sm_"));
    match named.next_back() {
        Some(started) if started.parse().ok() == Some(build) => None,
        Some(started) => Some(Finding::error(
            format!("{title}: the gate started the build sm_{started}"),
            format!("leave {VARIABLE} out of `image.env`, and of any script"),
        )),
        None => Some(Finding::warning(
            format!("{title}: nothing shows that the build was started"),
            "give `smoke` a command that runs the program, and leaves its stderr alone",
        )),
    }
}

pub(super) fn not_run(subject: &Subject) -> Option<Finding> {
    (!subject.catalog.builds.is_empty()).then(|| {
        Finding::warning(
            "no build of the program was started, because there is no `smoke` command",
            "give one that runs the program and ends, such as `smoke: [app, --version]`",
        )
    })
}
