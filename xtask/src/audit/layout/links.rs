//! Every library that a file of archfit's layers needs is where the loader looks. A base's own
//! programs are its maker's affair, and many have optional dependencies.

use std::collections::BTreeSet;

use archfit::binary::gpu_libraries::{companions, is_driver_library, is_forward_compat};
use archfit::gpu::build_of;

use super::programs::{is_of_a_tool, is_on_path};
use super::{Recipe, Subject};
use crate::audit::libraries::folder;
use crate::image::conventions::{PRIVATE_LIBRARY_FOLDER, has_stand_in};
use crate::image::loader::Object;
use crate::support::finding::Finding;

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let (mut findings, used_by_tools) = (Vec::new(), used_by_tools(subject, recipe));
    // The runtime adds the folder of forward compatibility, whose libraries need each other.
    for (path, file) in recipe.own_contents.files().filter(|(path, _)| !is_forward_compat(path)) {
        if file.linked_elf().is_none() || is_of_a_tool(path) && !used_by_tools.contains(path) {
            continue;
        }
        let mut own = match subject.loader.foreign_system(file) {
            Some(other) => vec![Finding::error(
                format!("{path} is built for {other}, and the image is for {}", subject.target),
                format!("ship its build for {}, or leave it out", subject.target),
            )],
            None => {
                subject.loader.open(path).map(|it| unresolved(subject, &it)).unwrap_or_default()
            }
        };
        if let Some(pattern) = file.soname().and_then(companions)
            && !subject.contents.has_library(&pattern)
        {
            let message = format!("{path} loads {pattern} at run time, and the image has none");
            own.push(Finding::error(message, "add them as that library was added"));
        }
        findings.extend(own.into_iter().map(|finding| finding.about(path)));
    }
    findings
}

/// The tools on `PATH`, and what they link. The rest of their packages is optional, as Python's Tk is.
fn used_by_tools(subject: &Subject, recipe: &Recipe) -> BTreeSet<String> {
    let paths = recipe.own_contents.files().map(|(path, _)| path);
    let programs = paths.filter(|path| is_of_a_tool(path) && is_on_path(subject, path));
    let mut used = BTreeSet::new();
    for program in programs.filter_map(|path| subject.loader.open(path)) {
        used.insert(subject.real(&program));
        used.extend(subject.load(program).iter().flat_map(|it| &it.to).map(|it| subject.real(it)));
    }
    used
}

fn unresolved(subject: &Subject, object: &Object) -> Vec<Finding> {
    let (path, elf, mut folders) = (&*object.path, object.elf, Vec::new());
    // What is in these folders is loaded through an RPATH, which its own dependencies inherit.
    if build_of(path).is_some() || folder(path) == PRIVATE_LIBRARY_FOLDER {
        folders.extend([PRIVATE_LIBRARY_FOLDER, folder(path)]);
    }
    let mut findings = Vec::new();
    if let Some(loader) = &elf.interpreter
        && subject.contents.file(loader).is_none()
    {
        let message = format!("{path} needs the loader {loader}, which is not in the image");
        findings.push(Finding::error(message, "use a base with glibc, or none"));
    }
    for soname in &elf.needed {
        let inherited =
            folders.iter().find_map(|it| subject.loader.open(&format!("{it}/{soname}")));
        findings.extend(match inherited.or_else(|| subject.loader.find_for(object, soname)) {
            Some(library) => too_old(object, soname, &library),
            None if has_stand_in(subject.contents, soname) => None,
            None if is_driver_library(soname) => Some(Finding::warning(
                format!("{path} links {soname}, so it cannot start on a machine without the driver"),
                "load the driver at run time, as cudarc's `dynamic-loading` does, to keep a CPU fallback",
            )),
            None => Some(Finding::error(
                format!("{path} needs {soname}, which is not in the image"),
                "add the package that has it to `packages`; on a base, also name it in `libraries`",
            )),
        });
    }
    findings
}

fn too_old(object: &Object, soname: &str, library: &Object) -> Option<Finding> {
    let (path, lacking) = (&object.path, object.lacking_versions(soname, library.elf));
    (!lacking.is_empty()).then(|| {
        Finding::error(
            format!("{path} needs {} of {soname}, and the image's is older", lacking.join(", ")),
            "use a newer base, or an older sysroot in `packages`, such as `sysroot_linux-64 2.28.*`",
        )
    })
}
