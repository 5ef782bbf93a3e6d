//! The host's driver can load, nothing shadows it, and GPU code has the CUDA libraries that it links.

use std::collections::BTreeSet;

use archfit::binary::gpu_libraries::{is_cuda, is_driver_library, is_forward_compat};
use archfit::text::file_name;

use super::{Audited, Subject};
use crate::image::caches::Stored;
use crate::image::conventions::{DRIVER_NEEDS, LIBCUDA, stand_in_folder};
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    let mut findings = shadows(subject);
    let is_missing = |soname: &&str| subject.loader.find(soname, &[]).is_none();
    // An image without any glibc is told so where it is launched.
    if !is_missing(&"libc.so.6") {
        for soname in DRIVER_NEEDS.into_iter().filter(is_missing) {
            let message =
                format!("{soname} is missing, so the driver's libcuda could not be loaded");
            findings.push(Finding::error(message, "use a base with a complete glibc"));
        }
    }
    if audited.is_for_gpus() {
        findings.extend(unloadable(subject));
    }
    findings
}

/// The libraries of a driver that the image ships itself.
fn shadows(subject: &Subject) -> Vec<Finding> {
    let contents = subject.contents;
    let mut searched = subject.loader.search_path.clone();
    for (path, file) in contents.files().filter(|(_, file)| file.links().any(is_driver_library)) {
        // The libraries of forward compatibility link each other.
        if let Some(elf) = file.linked_elf()
            && !is_forward_compat(path)
        {
            searched.extend(elf.search_folders(folder(path)));
        }
    }
    let is_reached = |path: &str| {
        let leads_there = |folder: &String, name| {
            contents.real_path(&format!("{folder}/{name}")).as_deref() == Some(path)
        };
        [file_name(path), LIBCUDA]
            .iter()
            .any(|name| searched.iter().any(|it| leads_there(it, name)))
    };
    // Off the loader's path, these serve the linker, a host with an older driver, and one with none.
    let has_other_use = |path: &str| {
        path.contains("/stubs/")
            || is_forward_compat(path)
            || path == format!("{}/{LIBCUDA}", stand_in_folder())
    };

    let mut findings = Vec::new();
    for (path, file) in contents.files() {
        let is_driver = file.soname().into_iter().chain([file_name(path)]).any(is_driver_library);
        if !is_driver || has_other_use(path) && !is_reached(path) {
            continue;
        }
        let message = format!(
            "the image ships {path}, a driver library or its stub, which can shadow the host's"
        );
        let hint = if is_forward_compat(path) {
            "take its folder off LD_LIBRARY_PATH and ld.so.conf: the runtime adds it where it helps"
        } else {
            "leave it out: the container runtime mounts the host's own"
        };
        findings.push(Finding::error(message, hint).about(path));
    }
    findings
}

/// A library counts in any folder, because Python packages load theirs by path.
fn unloadable(subject: &Subject) -> Vec<Finding> {
    let (contents, stored) = (subject.contents, Stored::among(subject.contents));
    // A toolkit's stubs have the real libraries' names.
    let is_real = |path: &str| !stored.has(path) && !path.contains("/stubs/");
    let mut present = BTreeSet::new();
    for (path, entry) in contents.entries() {
        let soname = entry.file().and_then(|file| file.soname());
        if (path.contains(".so") || soname.is_some())
            && is_real(path)
            && contents.file(path).is_some()
        {
            present.extend(soname.into_iter().chain([file_name(path)]));
        }
    }
    // Every link of a file that archfit put there has a stricter rule.
    let is_archfits = |path| subject.recipe.is_some_and(|it| it.own_contents.file(path).is_some());

    let mut findings = Vec::new();
    for (path, _) in contents.gpu_code().filter(|(path, _)| is_real(path) && !is_archfits(path)) {
        let links = contents.file(path).into_iter().flat_map(|file| file.links());
        let missing =
            Vec::from_iter(links.filter(|name| {
                is_cuda(name) && !is_driver_library(name) && !present.contains(name)
            }));
        if !missing.is_empty() {
            let message =
                format!("{path} cannot load, because the image has no {}", missing.join(", "));
            let hint = format!(
                "install those, or a build for the CUDA that the image has, or {}",
                subject.how_to_waive(path)
            );
            findings.push(subject.against_claim(message, hint).about(path));
        }
    }
    findings
}

pub(super) fn folder(path: &str) -> &str {
    path.rsplit_once('/').unwrap_or_default().0
}
