//! Finds every shared library that the binaries need, by following their links as the loader would.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use archfit::gpu::BUILDS_FOLDER;
use wildmatch::WildMatch;

use super::cargo::Artifacts;
use super::rust::Compiled;
use crate::config::{self, Variant};
use crate::image::conventions::{DRIVER_NEEDS, PRIVATE_LIBRARY_FOLDER, SYSTEM_LIBRARY_FOLDER};
use crate::oci::{Change, Content, Entry, Filesystem, Kind, Node, Tree};
use crate::support::hint::hinted;
use crate::toolchain::{Prefix, Toolchain};
use archfit::binary::Binary;
use archfit::binary::gpu_libraries::{companions, is_driver_library, plug_ins};

const SYSTEM_FOLDERS: [&str; 7] = [
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/local/lib",
    "/usr/local/lib64",
    "/usr/local/cuda",
];

/// Split by how widely they are shared.
#[derive(Default)]
pub(super) struct Libraries {
    /// Empty on a base, which brings its own.
    pub glibc: Tree,
    pub shared: Tree,
    pub own: Tree,
    /// What the build scripts of a build for one arch made, beside that build's programs.
    pub of_builds: Tree,
}

/// A library that cannot be found is left for the audit to report.
pub(super) fn collect(
    variant: &Variant,
    toolchain: &Toolchain,
    compiled: &Compiled,
    copied: [&Tree; 2],
) -> Result<Libraries> {
    let glibc_folder = toolchain.shared.glibc_folder();
    let prefixes =
        [&toolchain.shared].into_iter().chain(&toolchain.own).flat_map(Prefix::library_folders);
    let folders: Vec<PathBuf> = [glibc_folder.clone()]
        .into_iter()
        .chain(prefixes)
        .chain(
            compiled
                .common
                .library_folders
                .iter()
                .filter(|folder| !is_system_folder(folder))
                .cloned(),
        )
        .collect();
    let find = |soname: &str, nearby: &[PathBuf]| {
        folders.iter().chain(nearby).map(|folder| folder.join(soname)).find(|path| path.is_file())
    };
    let matching = |pattern: &str| -> Vec<(String, Vec<PathBuf>)> {
        let entries =
            folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let pattern = WildMatch::new(pattern);
        names.filter(|name| pattern.matches(name)).map(|name| (name, Vec::new())).collect()
    };
    let always = DRIVER_NEEDS.into_iter().chain([variant.target.loader]).chain(for_jetson(variant));
    let mut pending: Vec<(String, Vec<PathBuf>)> =
        always.map(|soname| (soname.to_owned(), Vec::new())).collect();
    for pattern in &variant.libraries {
        let named = matching(pattern);
        ensure!(
            !named.is_empty(),
            hinted(
                format!("no package of {} has the library {pattern}", variant.name),
                format!(
                    "in {}, `libraries` takes sonames such as libcudnn.so.9, from `packages`",
                    config::PATH
                )
            )
        );
        pending.extend(named);
    }
    for program in compiled.common.binaries.values() {
        pending.extend(needs(program)?);
    }
    for tree in copied {
        pending.extend(needs_beyond(tree)?);
    }
    let mut libraries = Libraries::default();
    for (arch, made) in &compiled.per_arch {
        let is_common = |soname: &str| find(soname, &[]).is_some();
        let folder = format!("{BUILDS_FOLDER}/{arch}");
        pending.extend(add_own(made, &is_common, &folder, &mut libraries.of_builds)?);
    }
    let mut found: BTreeMap<String, PathBuf> = BTreeMap::new();
    let mut seen = BTreeSet::new();
    while let Some((soname, nearby)) = pending.pop() {
        let is_wanted = !is_driver_library(&soname) && seen.insert(soname.clone());
        if is_wanted && let Some(path) = find(&soname, &nearby) {
            let path = path.canonicalize()?;
            pending.extend(needs(&path)?);
            pending.extend(companions(&soname).iter().flat_map(|pattern| matching(pattern)));
            pending.extend(plug_ins(&soname).iter().flat_map(|pattern| matching(pattern)));
            found.insert(soname, path);
        }
    }

    let folder =
        if variant.base.is_some() { PRIVATE_LIBRARY_FOLDER } else { SYSTEM_LIBRARY_FOLDER };
    let mut stored_as: BTreeMap<&Path, &str> = BTreeMap::new();
    for (soname, path) in &found {
        let tree = match path {
            _ if path.starts_with(&glibc_folder) && variant.base.is_some() => continue,
            _ if path.starts_with(&glibc_folder) => &mut libraries.glibc,
            _ if toolchain.shared.holds(path) => &mut libraries.shared,
            _ => &mut libraries.own,
        };
        // Several sonames can be one file, as with BLAS and LAPACK.
        let first = *stored_as.entry(path).or_insert(soname);
        let node = if first == soname {
            Node::program(path.clone())
        } else {
            Node::Symlink(first.to_owned())
        };
        tree.insert(format!("{folder}/{soname}"), node);
    }
    Ok(libraries)
}

/// Puts the libraries that one arch's build made in its `folder`, and returns what else it needs.
fn add_own(
    made: &Artifacts,
    is_common: &dyn Fn(&str) -> bool,
    folder: &str,
    tree: &mut Tree,
) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let mut pending: Vec<PathBuf> = made.binaries.values().cloned().collect();
    let mut others = Vec::new();
    while let Some(file) = pending.pop() {
        for (soname, nearby) in needs(&file)? {
            let mut candidates =
                made.library_folders.iter().chain(&nearby).map(|it| it.join(&soname));
            match candidates.find(|path| path.is_file()) {
                Some(path) if !is_common(&soname) && !is_driver_library(&soname) => {
                    let node = Node::program(path.canonicalize()?);
                    let is_new = tree.0.insert(format!("{folder}/{soname}"), node).is_none();
                    pending.extend(is_new.then_some(path));
                }
                _ => others.push((soname, nearby)),
            }
        }
    }
    Ok(others)
}

/// A Jetson's libcuda loads other libraries of its driver, and some of those are C++.
fn for_jetson(variant: &Variant) -> Option<&'static str> {
    (variant.gpu.is_some() && !variant.target.jetson_folders.is_empty()).then_some("libstdc++.so.6")
}

/// pkg-config sends build scripts to this machine's own libraries, which no lock covers.
fn is_system_folder(folder: &Path) -> bool {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let is_toolkit = folder.to_string_lossy().starts_with("/usr/local/cuda-");
    is_toolkit || SYSTEM_FOLDERS.iter().any(|system| folder.starts_with(system))
}

/// The files on this machine that a tree's nodes are copied from.
pub(super) fn files_of(tree: &Tree) -> impl Iterator<Item = &Path> {
    tree.0.values().filter_map(|node| match node {
        Node::File { content: Content::File(path), .. } => Some(path.as_path()),
        _ => None,
    })
}

/// What the files of `tree` need, without what their own RPATH finds in that tree.
fn needs_beyond(tree: &Tree) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let mut changes = Vec::new();
    for (path, node) in &tree.0 {
        let kind = match node {
            Node::Folder { .. } => Kind::Folder,
            Node::File { .. } => Kind::File(Arc::new(())),
            Node::Symlink(target) => Kind::Symlink(target.clone()),
        };
        changes.push(Change::Put(path.clone(), Arc::new(Entry { kind, mode: 0, uid: 0, gid: 0 })));
    }
    let mut shipped = Filesystem::default();
    shipped.apply(&changes);

    let mut missing = Vec::new();
    for (path, node) in &tree.0 {
        let Node::File { content: Content::File(source), .. } = node else { continue };
        let Some(linkage) = Binary::linked_elf(source)? else { continue };
        let folder = path.rsplit_once('/').unwrap_or_default().0;
        let is_shipped = |soname: &str| {
            let mut folders = linkage.search_folders(folder);
            folders.any(|folder| shipped.file(&format!("{folder}/{soname}")).is_some())
        };
        missing.extend(needs(source)?.into_iter().filter(|(soname, _)| !is_shipped(soname)));
    }
    Ok(missing)
}

/// Each soname that a file needs, with the folders that its own RPATH adds.
fn needs(path: &Path) -> Result<Vec<(String, Vec<PathBuf>)>> {
    let linkage = Binary::linked_elf(path)?.unwrap_or_default();
    let origin = path.parent().unwrap_or(path).display().to_string();
    // An absolute RPATH would reach this machine's own libraries, which no lock covers.
    let nearby: Vec<PathBuf> = linkage
        .search_folders(&origin)
        .filter(|folder| folder.starts_with(&origin))
        .map(PathBuf::from)
        .collect();
    Ok(linkage.needed.iter().map(|soname| (soname.clone(), nearby.clone())).collect())
}

#[cfg(test)]
mod tests {
    use super::is_system_folder;

    #[test]
    fn this_machines_libraries_are_told_from_a_build_scripts() {
        assert!(is_system_folder("/usr/lib".as_ref()));
        assert!(is_system_folder("/usr/bin/../lib".as_ref()));
        assert!(is_system_folder("/usr/local/cuda-12.6/lib64".as_ref()));
        for folder in ["/library/out", "/usr/libtorch/lib", "/usr/local/cudarc/out"] {
            assert!(!is_system_folder(folder.as_ref()), "{folder}");
        }
        assert!(!is_system_folder(tempfile::tempdir().unwrap().path()));
    }
}
