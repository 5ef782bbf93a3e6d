//! Every needed library resolves inside the image, and none of the driver's is shipped.

use archfit::gpu::build_of;

use super::Subject;
use crate::image::contents::FileFacts;
use crate::image::conventions::{
    DRIVER_NEEDS, LIBCUDA, LOADER_CACHE, PRIVATE_LIBRARY_FOLDER, SYSTEM_LIBRARY_FOLDER,
    has_stand_in, stand_in_folder,
};
use crate::image::cuda_names::{companions, is_driver_library, is_forward_compat};
use crate::image::elf::Linkage;
use crate::oci::{Digest, Kind, file_name};
use crate::support::finding::Finding;

const ADD_IT: &str =
    "add the package that has it to `packages`; on a base, also name it in `libraries`";

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let search = search_path(subject);
    let mut findings = driver_libraries(subject, &search);
    // A base's own programs are its maker's affair, and many have optional dependencies.
    for (path, file) in subject.own_contents.files() {
        // The runtime adds the folder of forward compatibility, whose libraries need each other.
        if is_forward_compat(path) {
            continue;
        }
        if let Some(other) = foreign_cpu(subject, file).filter(|_| file.linkage.is_some()) {
            let own = subject.target.oci_architecture;
            let message = format!("{path} is built for {other}, and the image is for linux/{own}");
            let hint = format!("ship its build for linux/{own}, or leave it out");
            findings.push(Finding::error(message, hint).about(path));
        } else if let Some(linkage) = &file.linkage {
            findings.extend(
                unresolved(subject, path, linkage, &search)
                    .into_iter()
                    .map(|finding| finding.about(path)),
            );
        }
    }
    for soname in
        DRIVER_NEEDS.into_iter().filter(|soname| resolve(subject, soname, &search).is_none())
    {
        let message = format!("{soname} is missing, so the driver's libcuda could not be loaded");
        findings.push(Finding::error(message, "use a base with a complete glibc, or none"));
    }
    for (path, file) in subject.own_contents.files() {
        let wanted = file.linkage.as_ref().and_then(|linkage| companions(linkage.soname.as_ref()?));
        if let Some(pattern) = wanted.filter(|pattern| !subject.contents.has_library(pattern)) {
            let message = format!("{path} loads {pattern} at run time, and the image has none");
            findings
                .push(Finding::error(message, "add them as that library was added").about(path));
        }
    }
    findings
}

fn driver_libraries(subject: &Subject, search: &[String]) -> Vec<Finding> {
    let is_driver = |path: &str, kind: &Kind<FileFacts>| match kind {
        Kind::File(file) => {
            let soname = file.linkage.as_ref().and_then(|linkage| linkage.soname.as_deref());
            soname.is_some_and(is_driver_library) || is_driver_library(file_name(path))
        }
        _ => false,
    };
    // Off the search path, these are used only where the runtime finds the host's driver older,
    // or where the gate finds none.
    let searched: Vec<String> =
        search.iter().filter_map(|it| subject.contents.real_path(it)).collect();
    let is_dormant = |path: &str| {
        let folder = path.rsplit_once('/').unwrap_or_default().0;
        let is_stand_in = folder == stand_in_folder() && file_name(path) == LIBCUDA;
        (is_forward_compat(path) || is_stand_in)
            && !searched.iter().any(|searched| searched == folder)
    };
    let found = subject.contents.entries().filter(|(path, entry)| is_driver(path, &entry.kind));
    found
        .filter(|(path, _)| !is_dormant(path))
        .map(|(path, _)| {
            let message = format!(
                "the image ships {path}, a driver library or its stub, which can shadow the host's"
            );
            let hint = if is_forward_compat(path) {
                "take its folder off LD_LIBRARY_PATH and ld.so.conf: the runtime adds it where it helps"
            } else {
                "leave it out: the container runtime mounts the host's own"
            };
            Finding::error(message, hint).about(path)
        })
        .collect()
}

fn unresolved(subject: &Subject, path: &str, linkage: &Linkage, search: &[String]) -> Vec<Finding> {
    let folder = path.rsplit_once('/').unwrap_or_default().0;
    // What is in these folders is loaded through an RPATH, which its own dependencies inherit.
    let inherited = match build_of(path) {
        Some(_) => vec![PRIVATE_LIBRARY_FOLDER.to_owned(), folder.to_owned()],
        None => Vec::from_iter((folder == PRIVATE_LIBRARY_FOLDER).then(|| folder.to_owned())),
    };
    let search: Vec<String> =
        linkage.search_folders(folder).chain(inherited).chain(search.iter().cloned()).collect();
    let mut findings = Vec::new();
    if let Some(loader) =
        linkage.interpreter.as_ref().filter(|loader| subject.contents.file(loader).is_none())
    {
        let message = format!("{path} needs the loader {loader}, which is not in the image");
        findings.push(Finding::error(message, "use a base with glibc, or none"));
    }
    for soname in &linkage.needed {
        match resolve(subject, soname, &search) {
            None if has_stand_in(subject.contents, soname) => {}
            None if is_driver_library(soname) => findings.push(Finding::warning(
                format!("{path} links {soname}, so it cannot start on a machine without the driver"),
                "load the driver at run time, as cudarc's `dynamic-loading` does, to keep a CPU fallback",
            )),
            None => findings.push(Finding::error(format!("{path} needs {soname}, which is not in the image"), ADD_IT)),
            Some(library) => {
                let wanted = linkage.needed_versions.iter().filter(|(from, _)| from == soname).map(|(_, version)| &**version);
                let mut lacking: Vec<&str> = wanted.filter(|version| !library.defined_versions.iter().any(|own| own == version)).collect();
                lacking.sort_unstable();
                // The loader checks versions only against a library that has some.
                if !lacking.is_empty() && !library.defined_versions.is_empty() {
                    findings.push(Finding::error(
                        format!("{path} needs {} of {soname}, and the image's is older", lacking.join(", ")),
                        "use a newer base, or an older sysroot in `packages`, such as `sysroot_linux-64 2.28.*`",
                    ));
                }
            }
        }
    }
    findings
}

pub(super) fn resolve<'a>(
    subject: &'a Subject,
    soname: &str,
    search: &[String],
) -> Option<&'a Linkage> {
    // The loader passes over a library for another CPU.
    let open = |path: &str| {
        let file = subject.contents.file(path)?;
        file.linkage.as_ref().filter(|_| foreign_cpu(subject, file).is_none())
    };
    if soname.contains('/') {
        open(soname)
    } else {
        search.iter().find_map(|folder| open(&format!("{folder}/{soname}")))
    }
}

fn foreign_cpu<'a>(subject: &Subject, file: &'a FileFacts) -> Option<&'a str> {
    file.executable.as_ref()?.foreign_to(subject.target)
}

/// The folders that the loader tries after a file's own, in order.
pub(super) fn search_path(subject: &Subject) -> Vec<String> {
    let variables = subject.run.variables();
    let from_environment =
        variables.get("LD_LIBRARY_PATH").into_iter().flat_map(|list| list.split(':'));
    let mut folders: Vec<String> = from_environment.map(str::to_owned).collect();
    // ld.so.conf counts only once ldconfig has turned it into a cache.
    if subject.contents.file(LOADER_CACHE).is_some_and(|cache| cache.digest != Digest::of(b"")) {
        let confs =
            subject.contents.files().filter(|(path, _)| path.starts_with("/etc/ld.so.conf"));
        for text in confs.filter_map(|(_, file)| str::from_utf8(file.bytes.as_ref()?).ok()) {
            folders.extend(
                text.lines().map(str::trim).filter(|line| line.starts_with('/')).map(str::to_owned),
            );
        }
    }
    folders.extend([SYSTEM_LIBRARY_FOLDER, "/lib64"].map(str::to_owned));
    if subject.has_base {
        let multiarch = subject.target.multiarch_folder.trim_start_matches("/usr");
        folders.extend(
            [subject.target.multiarch_folder, multiarch, "/lib", "/usr/lib"].map(str::to_owned),
        );
    }
    folders
}
