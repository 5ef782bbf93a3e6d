//! Holds one image's bytes against its claim.

use std::collections::{BTreeMap, BTreeSet};

use archfit::catalog::GpuSupport;
use archfit::gpu::{ArchList, CudaVersion, Fit, claims};
use archfit::inspect::Verdict;

use super::claim::Claim;
use super::coverage::outermost;
use super::member::Member;
use super::runtime;
use super::usable::CHECK_THE_BUILD;
use crate::audit::apply_waivers;
use crate::audit::bytes::{Subject, foreign};
use crate::config::Waiver;
use crate::image::contents::Contents;
use crate::image::cuda_names::is_cuda_wheel;
use crate::image::packages::Manager;
use crate::oci::{Image, file_name};
use crate::platform::System;
use crate::support::finding::Finding;

/// A claim names no toolkit, and no rule for foreign images reads one.
const ANY_TOOLKIT: CudaVersion = CudaVersion { major: 0, minor: 0 };

impl Member {
    /// Every finding about this image alone, and whether it has the glibc that a launch needs.
    pub fn audit(
        &self,
        image: &Image,
        contents: &Contents,
        waivers: &[Waiver],
    ) -> (Vec<Finding>, bool) {
        let support = match &self.claim {
            Some(Claim::Gpus(archs)) => Some(GpuSupport::new(ANY_TOOLKIT, archs.clone())),
            Some(Claim::Cpu) | None => None,
        };
        let subject = Subject {
            contents,
            own_contents: &Contents::default(),
            run: &image.config.config,
            target: System::DEFAULT,
            has_base: true,
            claim: support.as_ref(),
            advertised: None,
            waivers,
        };
        let mut findings = match &self.claim {
            Some(Claim::Cpu) => self.as_cpu_image(&subject),
            Some(Claim::Gpus(archs)) => self.as_gpu_image(&subject, archs),
            None => Vec::new(),
        };
        if self.is_for_gpus() {
            findings.extend(self.unusable(contents));
            findings.extend(foreign::driver(&subject));
            findings.extend(runtime::check(subject.run, &self.offered()));
        }
        findings.extend(self.unread());
        findings.extend(self.user.check());
        let findings = apply_waivers(waivers, findings).into_iter();
        (
            findings.map(|finding| finding.in_variant(&self.name)).collect(),
            foreign::has_glibc(&subject),
        )
    }

    fn as_cpu_image(&self, subject: &Subject) -> Vec<Finding> {
        let mut findings = foreign::gpu_code(subject);
        for member in self.coverage.report.files.iter().filter(|file| file.path.contains("!/")) {
            let message =
                format!("a CPU image holds GPU code in {} ({})", member.path, member.archs);
            findings.push(Finding::error(message, "").about(outermost(&member.path)));
        }
        let mut wheels = Vec::new();
        for ((manager, name), copies) in &self.installed.packages {
            let is_cuda = is_cuda_wheel(name, &copies[0].package.version);
            wheels.extend((*manager == Manager::Python && is_cuda).then_some(&**name));
        }
        for (index, finding) in findings.iter_mut().enumerate() {
            finding.hint = format!("install a CPU build instead, or {}", waiver_for(finding));
            if index == 0 && !wheels.is_empty() {
                finding.hint += &format!("; the image has the CUDA wheels {}", wheels.join(", "));
            }
        }
        findings
    }

    fn as_gpu_image(&self, subject: &Subject, archs: &ArchList) -> Vec<Finding> {
        if !self.coverage.has_code() {
            let message = match &self.stored_code {
                Some(path) => format!("none of its GPU code is installed; it only stores {path}"),
                None => "no GPU code was found in it".to_owned(),
            };
            let message = format!("it is claimed for GPUs, and {message}");
            return vec![Finding::error(message, CHECK_THE_BUILD)];
        }
        let mut findings = foreign::gpu_code(subject);
        let audited: BTreeSet<String> = findings.iter().filter_map(|it| it.file.clone()).collect();
        // What the audit does not see: archives, NVRTC, and drivers that have dropped a GPU.
        let mut further: BTreeMap<_, (String, Vec<String>)> = BTreeMap::new();
        for claim in claims(archs) {
            for reason in self.coverage.row(claim.gpu).iter().flat_map(|row| &row.reasons) {
                let file = reason.file.as_ref();
                let is_unread =
                    self.coverage.report.skipped.iter().any(|it| Some(&it.path) == file);
                let has_own_finding = is_unread || self.coverage.overwrites.contains(reason);
                if !has_own_finding && !file.is_some_and(|file| audited.contains(file)) {
                    let entry = further.entry((file, reason.verdict));
                    entry.or_insert((reason.to_string(), Vec::new())).1.push(claim.to_string());
                }
            }
        }
        for ((file, verdict), (sentence, gpus)) in further {
            let others = if gpus.len() > 1 {
                format!(" (also {})", gpus[1..].join(", "))
            } else {
                String::new()
            };
            let new = if verdict == Verdict::No { Finding::error } else { Finding::warning };
            let finding = new(sentence + &others, "test the image on such a GPU".to_owned());
            findings.push(Finding { file: file.map(|file| outermost(file).to_owned()), ..finding });
        }

        // `covers` takes no notice of optional modules, or of all but one of a library's builds.
        let covers = &self.coverage.archs;
        let is_narrower = claims(archs).iter().any(|claim| covers.fit(claim.gpu) != Fit::Yes);
        let covered = match is_narrower && *covers != ArchList::default() {
            true => format!(", claim only what it covers ({})", Claim::Gpus(covers.clone())),
            false => String::new(),
        };
        for error in findings.iter_mut().filter(|finding| finding.is_error()) {
            error.hint =
                format!("install a build for those GPUs{covered}, or {}", waiver_for(error));
        }
        findings
    }

    /// A claim is about every file, so one that was not read leaves it unproven.
    fn unread(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for skipped in self.coverage.report.skipped.iter().filter(|it| it.may_hide_code) {
            let (path, reason) = (&skipped.path, &skipped.reason);
            let message = format!("{path} was not read, so its GPU code is unknown: {reason}");
            let finding = self.against_claim(message).about(outermost(path));
            let hint = format!("remove it, or {}", waiver_for(&finding));
            findings.push(Finding { hint, ..finding });
        }
        findings
    }

    /// An error where there is a claim, and otherwise a warning. It has no hint yet.
    pub(super) fn against_claim(&self, message: String) -> Finding {
        let new = if self.claim.is_some() { Finding::error } else { Finding::warning };
        new(message, "")
    }
}

pub(super) fn waiver_for(finding: &Finding) -> String {
    match &finding.file {
        Some(path) => format!("excuse it with --waive '{}=REASON'", file_name(path)),
        None => "drop them from the claim".to_owned(),
    }
}
