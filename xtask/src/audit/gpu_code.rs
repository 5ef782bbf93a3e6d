//! Turns what `inspect` says of an image's files into findings about its claim.

use archfit::binary::gpu_libraries::{is_cuda, is_cuda_wheel, is_nvidias};
use archfit::gpu::{self, ArchList, claims_on};
use archfit::inspect::{Cause, Inspection, Question, Reason, Report, Verdict};
use archfit::text::file_name;
use indexmap::IndexMap;

use super::coverage::outermost;
use super::{Audited, Claim, Subject};
use crate::image::caches::Stored;
use crate::image::program;
use crate::locks::Manager;
use crate::support::finding::Finding;

const CHECK_THE_BUILD: &str = "check that it got a CUDA build; if it compiles all its kernels at run time, leave the claim out";

pub(super) fn check(subject: &Subject, inspection: &Inspection, audited: &Audited) -> Vec<Finding> {
    let claimed = match subject.claim {
        Some(Claim::Gpus(archs)) => claims_on(archs, subject.target.platform),
        Some(Claim::Cpu) | None => Vec::new(),
    };
    let report = inspection.report(&Question::of_claim(claimed.iter().map(|claim| claim.gpu)));
    let mut findings = match subject.claim {
        Some(Claim::Cpu) => in_cpu_image(subject, &report, audited),
        Some(Claim::Gpus(_)) if !audited.coverage.has_code() => vec![no_code(audited)],
        Some(Claim::Gpus(archs)) => shortfalls(subject, archs, &claimed, &report),
        None => Vec::new(),
    };
    if audited.is_for_gpus() {
        findings.extend(only_nvidias(subject, audited));
        for reason in inspection.overwrites() {
            let path = reason.file.as_deref().unwrap_or_default();
            let hint = format!("install only one of them, or {}", subject.how_to_waive(path));
            findings.push(subject.against_claim(reason.to_string(), hint).about(path));
        }
    }
    // A claim is about every file, so one that was not read leaves it unproven.
    for skipped in report.skipped.iter().filter(|skipped| skipped.may_hide_code) {
        let (path, reason) = (&skipped.path, &skipped.reason);
        let message = format!("{path} was not read, so its GPU code is unknown: {reason}");
        let hint = format!("remove it, or {}", subject.how_to_waive(outermost(path)));
        findings.push(subject.against_claim(message, hint).about(outermost(path)));
    }
    findings
}

fn in_cpu_image(subject: &Subject, report: &Report, audited: &Audited) -> Vec<Finding> {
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
    let mut findings = Vec::new();
    for (path, what) in held {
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
        None => "no GPU code was found in it".to_owned(),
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
    let mut grouped: IndexMap<_, (&Reason, Vec<gpu::Claim>)> = IndexMap::new();
    for (&claim, row) in claimed.iter().zip(&report.generations) {
        for reason in &row.reasons {
            if !matches!(reason.cause, Cause::Unread | Cause::Overwritten) {
                let key = (&reason.file, reason.cause, is_error(subject, archs, claim, reason));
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
        } else if cause == Cause::Compiler {
            Finding::warning(message, "code that is compiled at run time can fail there")
        } else {
            Finding::warning(message, "programs call it only on newer GPUs")
        };
        findings.push(finding.about(outermost(path)));
    }
    findings
}

/// `no` and `unknown` fail a claim. So does an NVRTC that lacks a listed GPU, where it is only
/// archfit's probe that makes the verdict `partly`.
fn is_error(subject: &Subject, archs: &ArchList, claim: gpu::Claim, reason: &Reason) -> bool {
    if reason.cause != Cause::Compiler || reason.verdict == Verdict::Unknown {
        return reason.verdict != Verdict::Partly;
    }
    let is_listed = archs.sass.iter().any(|target| target.capability == claim.gpu);
    is_listed && !program::has_gpu_code(subject.contents)
}

/// That is what a CPU build on one of NVIDIA's bases looks like.
fn only_nvidias(subject: &Subject, audited: &Audited) -> Option<Finding> {
    let stored = Stored::among(subject.contents);
    let paths = audited.coverage.report.files.iter().map(|file| &*file.path);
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
    Some(subject.against_claim(message, CHECK_THE_BUILD.to_owned()))
}
