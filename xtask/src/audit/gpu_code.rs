//! Turns what `inspect` says of an image's files into findings about its claim.

use archfit::binary::gpu_libraries::{is_cuda, is_cuda_wheel, is_nvidias};
use archfit::gpu::{self, ArchList, FUTURE_GPU, claims_on};
use archfit::inspect::{Cause, Question, Reason, Report, Verdict};
use archfit::pack::PROBE_FILE;
use archfit::text::file_name;
use indexmap::IndexMap;

use super::coverage::outermost;
use super::{Audited, Claim, Subject};
use crate::image::conventions::pack_name;
use crate::locks::Manager;
use crate::support::finding::Finding;

const CHECK_THE_BUILD: &str = "check that it got a CUDA build; if it compiles all its kernels at run time, leave the claim out";

pub(super) fn check(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    let report = |gpus: &[gpu::Claim]| {
        subject.whole.report(&Question::of_claim(gpus.iter().map(|claim| claim.gpu)))
    };
    match subject.claim {
        Some(Claim::Cpu) => in_cpu_image(subject, &report(&[]), audited),
        Some(Claim::Gpus(_)) if !audited.coverage.has_code() => vec![no_code(audited)],
        Some(Claim::Gpus(archs)) => {
            let claimed = claims_on(archs, subject.target.platform);
            shortfalls(subject, archs, &claimed, &report(&claimed))
        }
        None => Vec::new(),
    }
}

/// What fails a claim of any GPUs.
pub(super) fn doubts(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    let mut findings = Vec::new();
    if audited.is_for_gpus() {
        findings.extend(only_nvidias(subject, audited));
        for reason in subject.whole.overwrites() {
            let path = reason.file.as_deref().unwrap_or_default();
            let hint = format!("install only one of them, or {}", subject.how_to_waive(path));
            findings.push(Finding::error(reason.to_string(), hint).about(path));
        }
    }
    // A claim is about every file, so one that was not read leaves it unproven.
    for skipped in subject.whole.skipped().iter().filter(|skipped| skipped.may_hide_code) {
        let (path, reason) = (&skipped.path, &skipped.reason);
        let message = format!("{path} was not read, so its GPU code is unknown: {reason}");
        let hint = format!("remove it, or {}", subject.how_to_waive(outermost(path)));
        findings.push(Finding::error(message, hint).about(outermost(path)));
    }
    findings
}

/// Whether it would fail as a CPU image.
pub(super) fn holds_cuda(subject: &Subject, audited: &Audited) -> bool {
    let held = held(subject, &audited.coverage.report);
    audited.coverage.stored_code.is_some()
        || held.keys().any(|it| !subject.is_waived(outermost(it)))
}

/// What has no place in a CPU image, by its path.
fn held<'a>(subject: &Subject<'a>, report: &'a Report) -> IndexMap<&'a str, String> {
    let mut held = IndexMap::new();
    for file in &report.files {
        held.insert(&*file.path, format!("GPU code in {} ({})", file.path, file.archs));
    }
    for (path, file) in subject.contents.files().filter(|(_, file)| file.linked_elf().is_some()) {
        let name = file.soname().unwrap_or(file_name(path));
        if name.starts_with("lib") && name.contains(".so") && is_cuda(name) {
            held.insert(path, format!("the CUDA library {path}"));
        }
    }
    held
}

fn in_cpu_image(subject: &Subject, report: &Report, audited: &Audited) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (path, what) in held(subject, report) {
        let hint = subject.how_to_keep_out_of_cpu_image(outermost(path));
        findings
            .push(Finding::error(format!("a CPU image holds {what}"), hint).about(outermost(path)));
    }
    let mut wheels = Vec::new();
    for ((manager, name), copies) in &audited.installed.packages {
        if *manager == Manager::Python && is_cuda_wheel(name, &copies[0].package.version) {
            wheels.push(&**name);
        }
    }
    if let (Some(first), [_, ..]) = (findings.first_mut(), &wheels[..]) {
        first.hint += &format!("; the image has the CUDA wheels {}", wheels.join(", "));
    }
    findings
}

fn no_code(audited: &Audited) -> Finding {
    let what = match &audited.coverage.stored_code {
        Some(path) => format!("none of its GPU code is installed; it only stores {path}"),
        None if audited.coverage.report.files.is_empty() => {
            "no GPU code was found in it".to_owned()
        }
        None => "its only GPU code is in profilers or static archives".to_owned(),
    };
    Finding::error(format!("it is claimed for GPUs, and {what}"), CHECK_THE_BUILD)
}

/// One finding for each file and cause, with all the claimed GPUs that it holds for.
fn shortfalls(
    subject: &Subject,
    archs: &ArchList,
    claimed: &[gpu::Claim],
    report: &Report,
) -> Vec<Finding> {
    let has_own_code = report.files.iter().any(|file| pack_name(&file.path) != Some(PROBE_FILE));
    let mut grouped: IndexMap<_, (&Reason, Vec<gpu::Claim>)> = IndexMap::new();
    for (&claim, row) in claimed.iter().zip(&report.generations) {
        for reason in &row.reasons {
            // Nobody can mend a library that is idle on old GPUs, or untuned for future ones.
            let is_normal = reason.verdict == Verdict::Partly
                && reason.cause != Cause::Compiler
                && (reason.cause != Cause::Fallback || claim.gpu == FUTURE_GPU);
            if !is_normal && !matches!(reason.cause, Cause::Unread | Cause::Overwritten) {
                let is_error = is_error(archs, claim, reason, has_own_code);
                let key = (&reason.file, reason.cause, is_error);
                grouped.entry(key).or_insert((reason, Vec::new())).1.push(claim);
            }
        }
    }
    // Of one file and cause, the error says enough.
    let errors = Vec::from_iter(grouped.keys().copied().filter(|&(.., is_error)| is_error));
    grouped
        .retain(|&(file, cause, is_error), _| is_error || !errors.contains(&(file, cause, true)));

    let narrower = if errors.is_empty() { None } else { subject.how_to_claim_less(archs) };
    let mut findings = Vec::new();
    for ((path, cause, is_error), (reason, gpus)) in grouped {
        let path = path.as_deref().unwrap_or_default();
        let held = report.files.iter().find(|file| file.path == path).map(|file| &file.archs);
        let names = Vec::from_iter(gpus.iter().map(ToString::to_string));
        let sentence =
            format!("{path} {}", reason.text.replace(&gpus[0].gpu.to_string(), &names[0]));
        let message = match (cause, held) {
            (Cause::NoCode, Some(held)) => {
                format!("{path} has no code for {}; it holds {held}", names.join(", "))
            }
            _ if names.len() > 1 => format!("{sentence} (also {})", names[1..].join(", ")),
            _ => sentence,
        };
        let finding = if is_error {
            let mut steps = vec![subject.how_to_mend(cause, held, archs).to_owned()];
            steps.extend(narrower.clone());
            steps.push(subject.how_to_waive(outermost(path)));
            Finding::error(message, steps.join("; or "))
        } else if cause == Cause::Fallback {
            Finding::warning(
                message,
                "some routines may be slow or fail there; install a newer cuBLAS",
            )
        } else if file_name(path).starts_with("ptxas") {
            let variable = file_name(path).to_uppercase().replace('-', "_");
            Finding::warning(
                message,
                format!(
                    "if the program uses Triton, set TRITON_{variable}_PATH to a ptxas that knows this GPU"
                ),
            )
        } else {
            Finding::warning(
                message,
                "if the program compiles kernels at run time, ship an NVRTC that knows this GPU",
            )
        };
        findings.push(finding.about(outermost(path)));
    }
    findings
}

/// `no` and `unknown` fail a claim. So does an NVRTC that lacks a listed GPU, where it is only
/// archfit's probe that makes the verdict `partly`.
fn is_error(archs: &ArchList, claim: gpu::Claim, reason: &Reason, has_own_code: bool) -> bool {
    if reason.cause != Cause::Compiler || reason.verdict == Verdict::Unknown {
        return reason.verdict != Verdict::Partly;
    }
    let is_listed = archs.sass.iter().any(|target| target.capability == claim.gpu);
    is_listed && !has_own_code
}

/// That is what a CPU build on one of NVIDIA's bases looks like.
fn only_nvidias(subject: &Subject, audited: &Audited) -> Option<Finding> {
    let stored = &subject.stored;
    let paths =
        audited.coverage.report.files.iter().filter(|file| file.is_judged).map(|file| &*file.path);
    let installed = Vec::from_iter(paths.filter(|path| !stored.has(outermost(path))));
    let mut others = subject.contents.files().filter(|(path, _)| !is_nvidias(path));
    if !installed.iter().all(|path| is_nvidias(path))
        || others.any(|(path, file)| file.links().any(is_nvidias) && !stored.has(path))
    {
        return None;
    }
    let message = format!(
        "its only GPU code is in NVIDIA's own files, such as {}, and nothing links those",
        file_name(installed.first()?)
    );
    Some(Finding::error(message, CHECK_THE_BUILD))
}
