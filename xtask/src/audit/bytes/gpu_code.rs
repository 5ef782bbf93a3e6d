//! A CPU image has nothing of CUDA. In a GPU image, every file with GPU code covers every declared arch.

use archfit::catalog::GpuSupport;
use archfit::cpu::Platform;
use archfit::gpu::{Claim, Suffix, claims_on};
use archfit::gpu_code::{GpuCode, Support};
use archfit::inspect::is_idle_on;
use archfit::pack::DEFAULT_FOLDER;

use super::{Subject, passing_archs, rebuild};
use crate::config;
use crate::image::contents::FileFacts;
use crate::image::cuda_names;
use crate::oci::file_name;
use crate::support::finding::{Finding, Severity};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let (mut findings, on) = (Vec::new(), subject.target.platform);
    for (path, file) in subject.contents.files_but_test_data() {
        let soname = file
            .linkage
            .as_ref()
            .map(|linkage| linkage.soname.as_deref().unwrap_or(file_name(path)));
        let library = soname.filter(|soname| soname.starts_with("lib") && soname.contains(".so"));
        let own = match subject.claim {
            None => in_cpu_image(path, library, &file.gpu_code),
            Some(_) if path.starts_with(&format!("{DEFAULT_FOLDER}/")) => Vec::new(),
            Some(_) if file.gpu_code.is_empty() && library.is_none() => Vec::new(),
            Some(gpu) => {
                let share = &gpu.of_file(path);
                let (mut own, note) = missing_code(path, &file.gpu_code, share, on);
                if let Some(note) = note {
                    crate::support::progress::status("Note", note);
                }
                for error in own.iter_mut().filter(|finding| finding.severity == Severity::Error) {
                    error.hint += &format!(
                        "; {}; if the program can do without this file there, list it under `waivers`",
                        passing_archs::advice(subject, gpu)
                    );
                }
                own.extend(floor(path, file, share, subject.advertised.unwrap_or(gpu), on));
                own.extend(library.and_then(|soname| other_toolkit(path, soname, gpu)));
                own
            }
        };
        findings.extend(own.into_iter().map(|finding| finding.about(path)));
    }
    findings
}

fn in_cpu_image(path: &str, library: Option<&str>, code: &GpuCode) -> Vec<Finding> {
    let hint = "move the feature, package or file that brings it under a GPU variant";
    let message = if library.is_some_and(cuda_names::is_cuda) {
        format!("a CPU image holds the CUDA library {path}")
    } else if !code.is_empty() {
        format!("a CPU image holds GPU code in {path} ({})", code.archs())
    } else {
        return Vec::new();
    };
    vec![Finding::error(message, hint)]
}

/// It is stricter than `inspect`: a module that nothing links may still be the one that matters.
/// The note counts the modules of a file that has only some for a GPU.
pub(super) fn missing_code(
    path: &str,
    code: &GpuCode,
    gpu: &GpuSupport,
    on: Platform,
) -> (Vec<Finding>, Option<String>) {
    let (mut lacking, mut doubtful, mut idle, mut partial) = (vec![], vec![], vec![], vec![]);
    for claim in claims_on(&gpu.archs, on) {
        let tally = code.tally(claim.gpu);
        let count = format!("{claim}: {} of {}", tally.matching, tally.total);
        match tally.support {
            Support::None | Support::Doubtful if is_idle_on(file_name(path), claim.gpu) => {
                idle.push(claim.to_string());
            }
            Support::None => lacking.push(claim.to_string()),
            Support::Doubtful => doubtful.push(count),
            Support::Partial => partial.push(count),
            _ => {}
        }
    }

    let mut findings = Vec::new();
    if !lacking.is_empty() {
        let message =
            format!("{path} has no code for {}; it holds {}", lacking.join(", "), code.archs());
        findings.push(Finding::error(message, hint_for_gap(code, gpu)));
    }
    if !doubtful.is_empty() {
        let message =
            format!("only stray modules of {path} reach some GPUs ({})", doubtful.join(", "));
        findings.push(Finding::error(message, "declare fewer `archs`"));
    }
    if !idle.is_empty() {
        let message = format!("{path} has no code for {}", idle.join(", "));
        findings.push(Finding::warning(message, "programs call it only on newer GPUs"));
    }
    let note = format!("{path} has some modules for each of {}", partial.join(", "));
    (findings, (!partial.is_empty()).then_some(note))
}

fn hint_for_gap(code: &GpuCode, gpu: &GpuSupport) -> &'static str {
    let archs = code.archs();
    let mut targets = archs.sass.union(&archs.ptx);
    if targets.clone().count() == 1 && gpu.archs.sass.len() > 1 {
        "if its build takes one arch only, as candle's does, set `cargo.per-arch` or `one-per-arch: true` on the variant; \
         otherwise make its build script read CUDAARCHS, and reuse no kernels of an earlier build"
    } else if targets.all(|target| target.suffix == Suffix::Specific) {
        "its code is for one GPU only, so declare that arch with its `a` suffix"
    } else {
        "build it for the variant's archs (build scripts get CUDAARCHS), or declare fewer `archs`"
    }
}

fn floor(
    path: &str,
    file: &FileFacts,
    declared: &GpuSupport,
    shipped: &GpuSupport,
    on: Platform,
) -> Option<Finding> {
    let need = |claim: Claim| Some((file.min_driver(claim.gpu)?, claim.gpu));
    let needs = claims_on(&declared.archs, on).into_iter().filter_map(need);
    let (needed, gpu) = needs.filter(|&(needed, gpu)| needed > declared.floor(gpu)).max()?;
    Some(if needed > shipped.floor(gpu) {
        rebuild(format!(
            "{path} needs driver {needed}, and the catalog says {}",
            shipped.floor(gpu)
        ))
    } else {
        Finding::warning(
            format!(
                "{path} raises this image's driver floor to {needed}, which the other images do not know"
            ),
            format!("set `min-driver: {needed}` on the variant in {}", config::PATH),
        )
    })
}

fn other_toolkit(path: &str, soname: &str, gpu: &GpuSupport) -> Option<Finding> {
    let major = cuda_names::toolkit_major(soname).filter(|&major| major != gpu.toolkit.major)?;
    Some(Finding::error(
        format!("{path} is from CUDA {major}, and the variant's toolkit is {}", gpu.toolkit),
        format!("use the library's build for CUDA {}, or change `toolkit`", gpu.toolkit.major),
    ))
}
