//! The host's driver can load, and no library of the image takes its place.

use std::collections::BTreeSet;

use archfit::binary::gpu_libraries::{is_cuda, is_driver_library, is_forward_compat, is_renamed};
use archfit::text::file_name;

use super::Subject;
use crate::image::contents::FileFacts;
use crate::image::conventions::{DRIVER_NEEDS, LIBCUDA, driver_folders};
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let mut findings = shadows(subject);
    let is_missing = |soname: &&str| subject.loader.find(soname).is_none();
    // An image without any glibc is told so where it is launched.
    if !is_missing(&"libc.so.6") {
        for soname in DRIVER_NEEDS.into_iter().filter(is_missing) {
            let message =
                format!("{soname} is missing, so the driver's libcuda could not be loaded");
            findings.push(Finding::error(message, "use a base with a complete glibc"));
        }
    }
    findings
}

fn is_driver(path: &str, file: &FileFacts) -> bool {
    file.soname().into_iter().chain([file_name(path)]).any(is_driver_library)
}

/// The libraries of a driver that the image ships itself, where the loader reaches them.
fn shadows(subject: &Subject) -> Vec<Finding> {
    let contents = subject.contents;
    let shipped = Vec::from_iter(contents.files().filter(|(path, file)| is_driver(path, file)));
    if shipped.is_empty() {
        return Vec::new();
    }
    let linked = reached_by_files(subject);
    let mut searched = Vec::from_iter(subject.loader.common_folders());
    searched.extend(driver_folders(subject.target).into_iter().take(1).map(str::to_owned));

    let mut findings = Vec::new();
    for (path, file) in shipped {
        let names = [file_name(path), file.soname().unwrap_or(LIBCUDA), LIBCUDA];
        // No program asks for a renamed one, unless it links it.
        let is_found_in = |folder: &String| {
            let mut asked = names.iter().filter(|name| !is_renamed(name));
            asked.any(|it| contents.real_path(&format!("{folder}/{it}")).as_deref() == Some(path))
        };
        if !linked.contains(path) && !searched.iter().any(is_found_in) {
            continue;
        }
        let message = format!(
            "the image ships {path}, a driver library or its stub, which can shadow the host's"
        );
        let hint = if is_forward_compat(path) {
            "take its folder off LD_LIBRARY_PATH and ld.so.conf: the runtime adds it where it helps"
        } else if is_renamed(file_name(path)) {
            "build that wheel with `auditwheel repair --exclude libcuda.so.1`, or maturin's `--auditwheel skip`"
        } else {
            "leave it out: the container runtime mounts the host's own"
        };
        findings.push(Finding::error(message, hint).about(path));
    }
    findings
}

/// The real paths that the image's own files get when they ask for a library of the driver.
fn reached_by_files(subject: &Subject) -> BTreeSet<String> {
    let mut objects = Vec::new();
    for (path, file) in subject.contents.files() {
        let uses_gpu = file.has_gpu_code() || file.links().any(is_cuda);
        let is_root = uses_gpu || file.linked_elf().is_some_and(|elf| elf.interpreter.is_some());
        // The driver's own libraries link each other.
        if is_root
            && !is_driver(path, file)
            && !is_forward_compat(path)
            && !subject.stored.has(path)
        {
            objects.extend(subject.loader.open(path).map(|object| (object, uses_gpu)));
        }
    }
    let mut reached = Vec::new();
    for (object, uses_gpu) in objects {
        // CUDA's runtime opens the driver by name.
        if uses_gpu {
            reached.extend(subject.loader.find_for(&object, LIBCUDA));
        } else if object.elf.search_path.is_empty() {
            continue;
        }
        // Later links of a name get whatever the first got.
        let mut asked = BTreeSet::new();
        for link in subject.load(object).into_iter().filter(|link| asked.insert(link.soname)) {
            if is_driver_library(link.soname) && (!link.is_off_path || is_renamed(link.soname)) {
                reached.extend(link.to);
            }
        }
    }
    reached.iter().filter_map(|object| subject.contents.real_path(&object.path)).collect()
}
