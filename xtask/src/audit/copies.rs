//! Where an image has several versions of CUDA's libraries, a file gets the one that it needs.

use std::cmp::Ordering;
use std::collections::HashSet;

use archfit::binary::gpu_libraries::{
    VersionedName, is_cuda, is_driver_library, is_nvidias, library_name,
};
use archfit::text::file_name;

use super::Subject;
use super::libraries::folder;
use crate::image::loader::{Link, Object};
use crate::support::finding::Finding;

/// `links` are those that loading `root` follows.
pub(super) fn check(subject: &Subject, root: &Object, links: &[Link]) -> Vec<Finding> {
    let mut findings = Vec::from_iter(two_majors(subject, root, links));
    findings.extend(links.iter().filter_map(|link| shadowed(subject, link)));
    findings
}

/// Such as an extension for CUDA 12 on a PyTorch for CUDA 13.
fn two_majors(subject: &Subject, root: &Object, links: &[Link]) -> Option<Finding> {
    let versioned = links.iter().filter(|link| !is_nvidias(&link.from.path));
    let versioned = versioned.filter_map(|link| Some((link, VersionedName::of(link.soname)?)));
    let (own, others): (Vec<_>, Vec<_>) = versioned.partition(|(it, _)| it.from.path == root.path);
    let (own, other) = own.iter().find_map(|(own, name)| {
        let is_rival =
            |it: &VersionedName| it.stem == name.stem && it.toolkit.major != name.toolkit.major;
        Some((own, others.iter().find(|(_, other)| is_rival(other))?.0))
    })?;
    let (path, host) = (&root.path, file_name(&other.from.path));
    let message = format!(
        "{path} links {}, and loads {host}, which links {}: they are built for two CUDA majors",
        own.soname, other.soname
    );
    let hint = format!("install both from one CUDA's index, or {}", subject.how_to_waive(path));
    Some(Finding::error(message, hint).about(path))
}

/// LD_LIBRARY_PATH comes before a RUNPATH, so a base's library can win over a wheel's own.
fn shadowed(subject: &Subject, link: &Link) -> Option<Finding> {
    let Link { from, soname, .. } = link;
    if link.is_off_path || !from.elf.has_runpath || !is_cuda(soname) || is_driver_library(soname) {
        return None;
    }
    let (loader, taken) = (&subject.loader, link.to.as_ref()?);
    let folders = loader.own_folders(from);
    let own = folders.iter().find_map(|folder| loader.open(&format!("{folder}/{soname}")))?;
    let digest = |object: &Object| Some(&subject.contents.file(&object.path)?.digest);
    let is_on_path = loader.find(soname).is_some_and(|found| found.path == taken.path);
    if !is_on_path || digest(taken) == digest(&own) {
        return None;
    }
    let (has, wanted): (HashSet<_>, HashSet<_>) =
        (taken.elf.cuda_exports.iter().collect(), own.elf.cuda_exports.iter().collect());
    let called = from.elf.cuda_imports.iter().find(|it| wanted.contains(it) && !has.contains(it));
    let lacking = called.map(String::as_str).or(from.lacking_versions(soname, taken.elf).pop());
    let order = match (version(subject, taken), version(subject, &own)) {
        (Some(taken), Some(own)) => taken
            .iter()
            .zip(&own)
            .map(|(a, b)| a.cmp(b))
            .find(|it| it.is_ne())
            .or(Some(Ordering::Equal)),
        _ if has == wanted => None,
        _ if has.is_superset(&wanted) => Some(Ordering::Greater),
        _ => Some(Ordering::Less),
    };
    let (path, own) = (subject.real(taken), subject.real(&own));
    let hint = format!(
        "take {} off LD_LIBRARY_PATH, or put {} before it",
        folder(&taken.path),
        folder(&own)
    );
    let finding = match (lacking, order) {
        (Some(symbol), _) => Finding::error(
            format!(
                "{path} shadows {own}, and is older: it lacks {symbol}, which {} needs",
                file_name(&from.path)
            ),
            hint,
        ),
        (None, Some(Ordering::Less)) => {
            Finding::warning(format!("{path} shadows {own}, and is older"), hint)
        }
        (None, None) => Finding::warning(format!("{path} shadows {own}, and may be older"), hint),
        (None, Some(_)) => return None,
    };
    Some(finding.about(&path))
}

/// From the file's full name, or else from that of NVIDIA's wheel.
fn version(subject: &Subject, library: &Object) -> Option<Vec<u32>> {
    let path = subject.real(library);
    let (_, numbers) = library_name(file_name(&path))?;
    if numbers.len() > 1 {
        return Some(numbers);
    }
    let record = file_name(subject.whole.distribution_of(&path)?).strip_prefix("nvidia_")?;
    Some(record.split_once('-')?.1.split('.').map_while(|it| it.parse().ok()).collect())
}
