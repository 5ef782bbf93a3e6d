//! The rules for an image that archfit did not build. It has no toolkit to be held to, and the
//! links of its programs are its maker's affair.

use archfit::catalog::GpuSupport;

use super::{Subject, gpu_code, libraries};
use crate::oci::file_name;
use crate::support::finding::{Finding, Severity};

/// The hints of these are the audit's, so the caller replaces them.
pub fn gpu_code(subject: &Subject) -> Vec<Finding> {
    let Some(claim) = subject.claim else { return gpu_code::check(subject) };
    gaps(subject, claim)
}

fn gaps(subject: &Subject, claim: &GpuSupport) -> Vec<Finding> {
    let mut findings = Vec::new();
    let files = subject.contents.files_but_test_data();
    for (path, file) in files.filter(|(_, file)| !file.gpu_code.is_empty()) {
        // NVIDIA's libraries would give a Python image twenty notes.
        let (own, _) = gpu_code::missing_code(
            path,
            &file.gpu_code,
            &claim.of_file(path),
            subject.target.platform,
        );
        findings.extend(own.into_iter().map(|finding| finding.about(path)));
    }
    findings
}

/// What would keep the host's driver from loading. Without glibc, nothing more is asked of it.
pub fn driver(subject: &Subject) -> Vec<Finding> {
    let search = libraries::search_path(subject);
    // A toolkit keeps stubs for the linker, which do no harm where the loader does not look.
    let is_out_of_reach = |path: &str| {
        let mut names = [file_name(path), "libcuda.so.1"].into_iter();
        let reaches = |folder: &String, name| {
            subject.contents.real_path(&format!("{folder}/{name}")).as_deref() == Some(path)
        };
        path.contains("/stubs/") && !names.any(|name| search.iter().any(|it| reaches(it, name)))
    };
    let has_glibc = has_glibc(subject);
    let mut findings = libraries::check(subject);
    findings.retain(|finding| finding.file.as_deref().map_or(has_glibc, |it| !is_out_of_reach(it)));
    for missing in
        findings.iter_mut().filter(|it| it.file.is_none() && it.severity == Severity::Error)
    {
        missing.hint = "use a base with a complete glibc".to_owned();
    }
    findings
}

/// Whether it has the loader, and a glibc that is new enough for the gate.
pub fn has_glibc(subject: &Subject) -> bool {
    let libc = libraries::resolve(subject, "libc.so.6", &libraries::search_path(subject));
    let mut loaders = ["/lib64", "/lib"].iter().map(|it| format!("{it}/{}", subject.target.loader));
    libc.is_some_and(|libc| libc.defined_versions.iter().any(|version| version == "GLIBC_2.17"))
        && loaders.any(|loader| subject.contents.file(&loader).is_some())
}
