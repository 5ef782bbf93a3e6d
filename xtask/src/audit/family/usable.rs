//! GPU code of the right arch is of no use unless it is the program's own, installed, and can load.

use std::collections::BTreeSet;

use super::coverage::outermost;
use super::member::Member;
use super::rules::waiver_for;
use crate::image::caches::Stored;
use crate::image::contents::{Contents, FileFacts};
use crate::image::cuda_names::{is_cuda, is_driver_library, is_nvidias};
use crate::oci::file_name;
use crate::support::finding::Finding;

pub(super) const CHECK_THE_BUILD: &str = "check that it got a CUDA build; if it compiles all its kernels at run time, leave the claim out";

type Files<'a> = [(&'a str, &'a FileFacts)];

impl Member {
    pub(super) fn unusable(&self, contents: &Contents) -> Vec<Finding> {
        let stored = Stored::among(contents);
        // A toolkit's stubs have the real libraries' names.
        let is_real = |path: &str| !stored.has(path) && !path.contains("/stubs/");
        let paths = contents.entries().map(|(path, _)| path).filter(|path| is_real(path));
        let names = paths.filter(|path| path.contains(".so") && contents.file(path).is_some());
        let files = Vec::from_iter(contents.files().filter(|(path, _)| is_real(path)));

        let mut findings = Vec::from_iter(self.only_nvidias(&files, &stored));
        findings.extend(self.unloadable(&files, names.map(file_name).collect()));
        for reason in &self.coverage.overwrites {
            let finding = self.against_claim(reason.to_string());
            let finding = Finding { file: reason.file.clone(), ..finding };
            let hint = format!("install only one of them, or {}", waiver_for(&finding));
            findings.push(Finding { hint, ..finding });
        }
        findings
    }

    /// That is what a CPU build on one of NVIDIA's bases looks like.
    fn only_nvidias(&self, files: &Files, stored: &Stored<FileFacts>) -> Option<Finding> {
        let with_code = self.coverage.report.files.iter().map(|file| &*file.path);
        let (nvidias, own): (Vec<&str>, Vec<&str>) = with_code
            .filter(|path| !stored.has(outermost(path)))
            .partition(|path| is_nvidias(path));
        let calls_them =
            files.iter().any(|(path, file)| !is_nvidias(path) && file.links().any(is_nvidias));
        let example = file_name(nvidias.first().filter(|_| own.is_empty() && !calls_them)?);
        let message = format!(
            "its only GPU code is in NVIDIA's own files, such as {example}, and nothing links those"
        );
        Some(Finding { hint: CHECK_THE_BUILD.to_owned(), ..self.against_claim(message) })
    }

    /// A library counts in any folder, because Python packages load theirs by path.
    fn unloadable<'a>(&self, files: &Files<'a>, mut present: BTreeSet<&'a str>) -> Vec<Finding> {
        present.extend(files.iter().filter_map(|(_, it)| it.linkage.as_ref()?.soname.as_deref()));
        let mut findings = Vec::new();
        for (path, file) in files.iter().filter(|(_, file)| !file.gpu_code.is_empty()) {
            let is_missing = |soname: &&str| {
                is_cuda(soname) && !is_driver_library(soname) && !present.contains(soname)
            };
            let missing = Vec::from_iter(file.links().filter(is_missing)).join(", ");
            if !missing.is_empty() {
                let message = format!("{path} cannot load, because the image has no {missing}");
                let finding = self.against_claim(message).about(path);
                let hint = format!(
                    "install those, or a build for the CUDA that the image has, or {}",
                    waiver_for(&finding)
                );
                findings.push(Finding { hint, ..finding });
            }
        }
        findings
    }
}
