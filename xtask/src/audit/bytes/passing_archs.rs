//! The arch list that an image's files would pass with, for when they fail with the declared one.

use archfit::catalog::GpuSupport;
use archfit::gpu::{ArchList, Claim, Fit, Suffix, Target, build_of, claims_on};
use archfit::gpu_code::Support;
use archfit::inspect::is_idle_on;
use archfit::pack::DEFAULT_FOLDER;

use super::Subject;
use crate::config;
use crate::oci::file_name;

pub(super) fn advice(subject: &Subject, declared: &GpuSupport) -> String {
    let passing = passing(subject, declared);
    let entry = |target: &Target| match passing.ptx.contains(target) {
        true => format!("{target}+PTX"),
        false => target.to_string(),
    };
    let entries: Vec<String> = passing.sass.iter().map(entry).collect();
    if entries.is_empty() {
        return "no part of the declared list would pass".to_owned();
    }
    format!("`archs: [{}]` would pass", entries.join(", "))
}

/// As much of the declared list as every file serves. A target that claims too much gives way to
/// narrower ones: 80 to 86, or 100 to 100a.
fn passing(subject: &Subject, declared: &GpuSupport) -> ArchList {
    let mut files: Vec<_> = subject.contents.files().collect();
    files.retain(|(path, file)| {
        let is_waived = subject.waivers.iter().any(|waiver| waiver.covers(path));
        !file.gpu_code.is_empty() && !is_waived && !path.starts_with(DEFAULT_FOLDER)
    });
    let is_served = |gpu| {
        files.iter().all(|(path, file)| {
            let lacks =
                matches!(file.gpu_code.tally(gpu).support, Support::None | Support::Doubtful);
            let is_for_others =
                || build_of(path).is_some() && declared.of_file(path).archs.fit(gpu) != Fit::Yes;
            !lacks || is_idle_on(file_name(path), gpu) || is_for_others()
        })
    };
    let passes = |archs: &ArchList| {
        claims_on(archs, subject.target.platform).iter().all(|claim| is_served(claim.gpu))
    };
    let alone = |target| ArchList { sass: [target].into(), ..ArchList::default() };

    let mut passing = ArchList::default();
    for &target in declared.archs.sass.iter().filter(|&&target| passes(&alone(target))) {
        passing.sass.insert(target);
        let with_ptx = ArchList { ptx: [target].into(), ..alone(target) };
        if declared.archs.ptx.contains(&target) && passes(&with_ptx) {
            passing.ptx.insert(target);
        }
    }
    for Claim { gpu: capability, .. } in claims_on(&declared.archs, subject.target.platform) {
        let narrower = [Suffix::None, Suffix::Specific].map(|suffix| Target { capability, suffix });
        let mut narrower =
            narrower.into_iter().filter(|&target| config::compiles(declared.toolkit, target));
        if passing.fit(capability) != Fit::Yes {
            passing.sass.extend(narrower.find(|&target| passes(&alone(target))));
        }
    }
    passing
}
