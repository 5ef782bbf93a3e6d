//! Where the dynamic loader of an image looks for libraries.

use archfit::binary::Binary;

use super::contents::{Contents, FileFacts};
use super::conventions::{LOADER_CACHE, SYSTEM_LIBRARY_FOLDER, driver_folders};
use crate::oci::Digest;
use crate::oci::spec::RunConfig;
use crate::platform::System;

/// NVIDIA's forward compatibility: an image holds a newer libcuda here, and the container runtime
/// puts this folder first in the loader's cache on a host whose driver is older.
const FORWARD_COMPAT_FOLDER: &str = "/usr/local/cuda/compat";

pub struct Loader<'a> {
    contents: &'a Contents,
    target: System,
    /// The folders that it tries after a file's own, in order.
    pub search_path: Vec<String>,
}

impl<'a> Loader<'a> {
    /// A distribution's loader searches more folders than the one in an image without a base.
    pub fn new(contents: &'a Contents, run: &RunConfig, target: System, has_base: bool) -> Self {
        let variables = run.variables();
        let mut folders = Vec::from_iter(
            variables.get("LD_LIBRARY_PATH").into_iter().flat_map(|list| list.split(':')),
        );
        // ld.so.conf counts only once ldconfig has turned it into a cache.
        if contents.file(LOADER_CACHE).is_some_and(|cache| cache.digest != Digest::of(b"")) {
            let confs = contents.files().filter(|(path, _)| path.starts_with("/etc/ld.so.conf"));
            for text in confs.filter_map(|(_, file)| str::from_utf8(file.bytes.as_ref()?).ok()) {
                folders.extend(text.lines().map(str::trim).filter(|line| line.starts_with('/')));
            }
        }
        folders.extend([SYSTEM_LIBRARY_FOLDER, "/lib64"]);
        if has_base {
            let multiarch = target.multiarch_folder;
            folders.extend([multiarch, multiarch.trim_start_matches("/usr"), "/lib", "/usr/lib"]);
        }
        Self { contents, target, search_path: folders.into_iter().map(str::to_owned).collect() }
    }

    /// The library that it takes for `soname`, looking in `own_folders` first.
    pub fn find(&self, soname: &str, own_folders: &[String]) -> Option<&'a Binary> {
        // It passes over a library for another CPU.
        let open = |path: &str| {
            let file = self.contents.file(path).filter(|file| self.foreign_system(file).is_none());
            file?.linked_elf()
        };
        if soname.contains('/') {
            return open(soname);
        }
        let mut folders = own_folders.iter().chain(&self.search_path);
        folders.find_map(|folder| open(&format!("{folder}/{soname}")))
    }

    /// The system that `file` is built for, if it is not the image's.
    pub fn foreign_system<'f>(&self, file: &'f FileFacts) -> Option<&'f str> {
        let system = &file.findings.binary()?.system;
        (*system != self.target.to_string()).then_some(system)
    }

    /// Whether the image has the loader itself, and a glibc that is new enough for the gate.
    pub fn has_glibc(&self) -> bool {
        let is_new_enough =
            |libc: &Binary| libc.defined_versions.iter().any(|it| it == "GLIBC_2.17");
        let mut loaders =
            ["/lib64", "/lib"].iter().map(|it| format!("{it}/{}", self.target.loader));
        self.find("libc.so.6", &[]).is_some_and(is_new_enough)
            && loaders.any(|loader| self.contents.file(&loader).is_some())
    }
}

pub fn offers_forward_compat(contents: &Contents) -> bool {
    let Some(folder) = contents.real_path(FORWARD_COMPAT_FOLDER) else { return false };
    let library = format!("{folder}/libcuda.so.");
    contents.files().any(|(path, _)| path.starts_with(&library))
}

/// What an image needs on `LD_LIBRARY_PATH`. That comes before the loader's cache, so with forward
/// compatibility it must not name the folder where the runtime mounts the host's own libcuda.
pub fn driver_path(contents: &Contents, target: System) -> Vec<&'static str> {
    let mut folders = driver_folders(target);
    if offers_forward_compat(contents) {
        folders.retain(|&folder| folder != target.multiarch_folder);
    }
    folders
}
