//! Whether a shipped NVRTC, CUDA's compiler for run time, knows a GPU.

use super::facts::{File, folder};
use super::report::{Cause, Reason, Verdict};
use crate::binary::gpu_libraries::VersionedName;
use crate::gpu::{Capability, CudaVersion};

#[derive(Debug)]
pub(super) struct Nvrtc<'a> {
    path: &'a str,
    /// Without `is_exact`, it is this or any later minor.
    release: CudaVersion,
    is_exact: bool,
}

pub(super) fn shipped(files: &[File]) -> Vec<Nvrtc<'_>> {
    let libraries: Vec<_> =
        files.iter().filter_map(|file| Some((file, VersionedName::of(&file.path)?))).collect();
    let mut found = Vec::new();
    for (file, library) in libraries.iter().filter(|(_, library)| library.stem == "nvrtc") {
        // NVRTC's own name keeps one minor through a major, but that of its companion does not.
        let builtins = libraries.iter().find(|(other, builtins)| {
            builtins.stem == "nvrtc-builtins"
                && builtins.toolkit.major == library.toolkit.major
                && folder(&other.path) == folder(&file.path)
        });
        let exact = (file.facts.nvrtc_release)
            .or(library.is_exact.then_some(library.toolkit))
            .or(builtins.map(|(_, builtins)| builtins.toolkit));
        let release = exact.unwrap_or(library.toolkit);
        found.push(Nvrtc { path: &file.path, release, is_exact: exact.is_some() });
    }
    found
}

impl Nvrtc<'_> {
    /// `None` if it surely compiles for `gpu`.
    pub(super) fn objection(&self, gpu: Capability) -> Option<Reason> {
        let release = self.release;
        let version = if self.is_exact { release.to_string() } else { release.major.to_string() };
        let (verdict, text) = match CudaVersion::first_for(gpu).filter(|&first| first > release) {
            _ if release.has_dropped(gpu) => (Verdict::No, format!("no longer compiles for {gpu}")),
            Some(first) if self.is_exact || first.major > release.major => {
                (Verdict::No, format!("cannot compile for {gpu}; that needs {first}"))
            }
            Some(first) => (Verdict::Unknown, format!("names no minor, and {gpu} needs {first}")),
            None => return None,
        };
        let text = format!("is NVRTC {version}, which {text}");
        Some(Reason::new(verdict, Cause::Compiler, self.path, text))
    }
}
