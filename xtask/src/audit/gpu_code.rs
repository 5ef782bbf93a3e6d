//! Turns what `inspect` says of an image's files into findings about its claim.

use archfit::binary::gpu_libraries::is_cuda_wheel;
use archfit::gpu::{self, Chip, FUTURE_GPU, Vendor, claims_on};
use archfit::inspect::{Cause, Question, Reason, Report, Verdict};
use archfit::pack::PROBE_FILE;
use archfit::text::file_name;
use indexmap::IndexMap;

use super::coverage::{files_for, outermost};
use super::{Audited, Claim, Subject};
use crate::image::conventions::pack_name;
use crate::locks::Manager;
use crate::support::finding::Finding;

const VENDORS: [Vendor; 2] = [Vendor::Nvidia, Vendor::Amd];

pub(super) fn check(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    let Some(claim) = subject.claim else { return Vec::new() };
    let gpus: Vec<Chip> = match claim {
        Claim::Cpu => {
            return in_cpu_image(
                subject,
                &subject.whole.report(&Question::of_claim(None::<Chip>)),
                audited,
            );
        }
        _ if !audited.coverage.has_code() => return vec![no_code(audited)],
        Claim::Gpus(archs) => {
            claims_on(archs, subject.target.platform).iter().map(|it| it.gpu.into()).collect()
        }
        Claim::Amd(gpus) => gpus.iter().map(|&gpu| gpu.into()).collect(),
    };
    shortfalls(subject, claim, &gpus)
}

/// What fails a claim of any GPUs.
pub(super) fn doubts(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    let mut findings = Vec::new();
    if audited.is_for_gpus() {
        findings.extend(only_vendors(subject, audited));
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
pub(super) fn holds_gpu_software(subject: &Subject, audited: &Audited) -> bool {
    let held = held(subject, &audited.coverage.report);
    audited.coverage.stored_code.is_some()
        || held.keys().any(|it| !subject.is_waived(outermost(it)))
}

/// What has no place in a CPU image, by its path.
fn held<'a>(subject: &Subject<'a>, report: &'a Report) -> IndexMap<&'a str, String> {
    let mut held = IndexMap::new();
    for file in &report.files {
        held.insert(&*file.path, format!("GPU code in {} ({})", file.path, file.targets()));
    }
    for (path, file) in subject.contents.files().filter(|(_, file)| file.linked_elf().is_some()) {
        let name = file.soname().unwrap_or(file_name(path));
        let owner = VENDORS.into_iter().find(|vendor| vendor.has_library(name));
        if let Some(vendor) = owner
            && name.starts_with("lib")
            && name.contains(".so")
        {
            held.insert(path, format!("the {} library {path}", vendor.stack()));
        } else if let Some(library) = file.links().find(|name| Vendor::Amd.has_library(name)) {
            // MIGraphX compiles all its kernels at run time.
            held.entry(path).or_insert(format!("{path}, which links ROCm's {library}"));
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

fn check_the_build(vendor: Vendor) -> String {
    let stack = vendor.stack();
    format!(
        "check that it got a {stack} build; if it compiles all its kernels at run time, leave the claim out"
    )
}

fn no_code(audited: &Audited) -> Finding {
    let (vendor, report) = (audited.coverage.vendor, &audited.coverage.report);
    if let Some(file) = files_for(report, vendor.other()).next() {
        let message = format!(
            "it is claimed for {vendor}'s GPUs, and its GPU code is for {}'s, as in {}",
            vendor.other(),
            file.path
        );
        return Finding::error(message, check_the_build(vendor));
    }
    let what = match &audited.coverage.stored_code {
        Some(path) => format!("none of its GPU code is installed; it only stores {path}"),
        None if audited.coverage.report.files.is_empty() => {
            "no GPU code was found in it".to_owned()
        }
        None => "its only GPU code is in profilers or static archives".to_owned(),
    };
    Finding::error(format!("it is claimed for GPUs, and {what}"), check_the_build(vendor))
}

/// One finding for each file and cause, with all the claimed GPUs that it holds for.
fn shortfalls(subject: &Subject, claim: &Claim, gpus: &[Chip]) -> Vec<Finding> {
    let report = subject.whole.report(&Question::of_claim(gpus.iter().copied()));
    let has_own_code = report.files.iter().any(|file| pack_name(&file.path) != Some(PROBE_FILE));
    let mut grouped: IndexMap<_, (&Reason, Vec<Chip>)> = IndexMap::new();
    for row in &report.generations {
        for reason in &row.reasons {
            // Nobody can mend a library that is idle on old GPUs, or untuned for future ones.
            let is_normal = reason.verdict == Verdict::Partly
                && reason.cause != Cause::Compiler
                && (reason.cause != Cause::Fallback || row.gpu == FUTURE_GPU.into());
            if !is_normal && !matches!(reason.cause, Cause::Unread | Cause::Overwritten) {
                let is_error = is_error(claim, row.gpu, reason, has_own_code);
                let key = (&reason.file, reason.cause, is_error);
                grouped.entry(key).or_insert((reason, Vec::new())).1.push(row.gpu);
            }
        }
    }
    // Of one file and cause, the error says enough.
    let errors = Vec::from_iter(grouped.keys().copied().filter(|&(.., is_error)| is_error));
    grouped
        .retain(|&(file, cause, is_error), _| is_error || !errors.contains(&(file, cause, true)));

    let narrower = if errors.is_empty() { None } else { subject.how_to_claim_less(claim) };
    let mut findings = Vec::new();
    for ((path, cause, is_error), (reason, gpus)) in grouped {
        let path = path.as_deref().unwrap_or_default();
        let held = report.files.iter().find(|file| file.path == path);
        let name = |&gpu: &Chip| match gpu {
            Chip::Nvidia(gpu) => gpu::Claim { gpu, through_ptx: false }.to_string(),
            Chip::Amd(gpu) => gpu.to_string(),
        };
        let names = Vec::from_iter(gpus.iter().map(name));
        let sentence = format!("{path} {}", reason.text.replace(&gpus[0].to_string(), &names[0]));
        let message = match (cause, held) {
            (Cause::NoCode, Some(held)) => {
                format!("{path} has no code for {}; it holds {}", names.join(", "), held.targets())
            }
            _ if names.len() > 1 => format!("{sentence} (also {})", names[1..].join(", ")),
            _ => sentence,
        };
        let finding = if is_error {
            let (held, narrower) = (held.map(|file| &file.archs), narrower.as_deref());
            Finding::error(
                message,
                subject.how_to_cover(outermost(path), cause, held, claim, narrower),
            )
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
fn is_error(claim: &Claim, gpu: Chip, reason: &Reason, has_own_code: bool) -> bool {
    if reason.cause != Cause::Compiler || reason.verdict == Verdict::Unknown {
        return reason.verdict != Verdict::Partly;
    }
    let Claim::Gpus(archs) = claim else { return false };
    archs.sass.iter().any(|target| gpu == target.capability.into()) && !has_own_code
}

/// That is what a CPU build on one of NVIDIA's or AMD's bases looks like.
fn only_vendors(subject: &Subject, audited: &Audited) -> Option<Finding> {
    let (stored, vendor) = (&subject.stored, audited.coverage.vendor);
    let is_vendors = |path: &str| vendor.has_file(path);
    let paths = audited.coverage.files().map(|file| &*file.path);
    let installed = Vec::from_iter(paths.filter(|path| !stored.has(outermost(path))));
    let mut others = subject.contents.files().filter(|(path, _)| !is_vendors(path));
    if !installed.iter().all(|path| is_vendors(path))
        || others.any(|(path, file)| file.links().any(is_vendors) && !stored.has(path))
    {
        return None;
    }
    let path = installed.first()?;
    let message = format!(
        "its only GPU code is in {vendor}'s own files, such as {}, and nothing else links those",
        file_name(path)
    );
    let hint = format!(
        "{}; if it opens them by name, {}",
        check_the_build(vendor),
        subject.how_to_waive(path)
    );
    Some(Finding::error(message, hint).about(path))
}
