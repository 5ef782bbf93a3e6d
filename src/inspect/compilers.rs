//! Whether a shipped compiler for run time, NVRTC or Triton's ptxas, knows a GPU.

use std::collections::BTreeMap;

use super::facts::{File, folder};
use super::report::{Cause, PtxFloor, Reason, Verdict};
use crate::binary::gpu_libraries::{VersionedName, is_tritons_ptxas};
use crate::gpu::{Capability, CudaVersion};
use crate::text::file_name;

/// Triton takes this one for Blackwell, where it ships one.
const FOR_BLACKWELL: &str = "ptxas-blackwell";
/// Stands in where a ptxas names no release.
const OLDEST_PTXAS: CudaVersion = CudaVersion { major: 12, minor: 0 };

#[derive(Debug)]
pub(super) struct Compiler<'a> {
    path: &'a str,
    role: Role,
    /// Without `is_exact`, it is this or any later minor.
    release: CudaVersion,
    is_exact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    Nvrtc,
    Ptxas,
    PtxasBeforeBlackwell,
    PtxasFromBlackwell,
}

/// `replacements` has, for the name of one of Triton's own, the path that it is told to use.
pub(super) fn shipped<'a>(
    files: &'a [File],
    replacements: &BTreeMap<String, String>,
) -> Vec<Compiler<'a>> {
    let mut found = nvrtcs(files);
    let own = Vec::from_iter(files.iter().filter(|file| is_tritons_ptxas(&file.path)));
    for &file in &own {
        let name = file_name(&file.path);
        let is_second = |other: &&File| other.path == folder(&file.path).to_owned() + FOR_BLACKWELL;
        let role = match name {
            FOR_BLACKWELL => Role::PtxasFromBlackwell,
            _ if own.iter().any(is_second) => Role::PtxasBeforeBlackwell,
            _ => Role::Ptxas,
        };
        let used = match replacements.get(name) {
            Some(path) => files.iter().find(|file| file.path == *path),
            None => Some(file),
        };
        let Some(used) = used else { continue };
        let release = used.facts.compiler_release;
        found.push(Compiler {
            path: &used.path,
            role,
            release: release.unwrap_or(OLDEST_PTXAS),
            is_exact: release.is_some(),
        });
    }
    found
}

fn nvrtcs(files: &[File]) -> Vec<Compiler<'_>> {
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
        let exact = (file.facts.compiler_release)
            .or(library.is_exact.then_some(library.toolkit))
            .or(builtins.map(|(_, builtins)| builtins.toolkit));
        found.push(Compiler {
            path: &file.path,
            role: Role::Nvrtc,
            release: exact.unwrap_or(library.toolkit),
            is_exact: exact.is_some(),
        });
    }
    found
}

impl Compiler<'_> {
    /// `None` if it surely compiles for `gpu`, or is not asked to.
    pub(super) fn objection(&self, gpu: Capability) -> Option<Reason> {
        let name = match (self.role, gpu.major()) {
            (Role::PtxasBeforeBlackwell, 10..) | (Role::PtxasFromBlackwell, ..10) => return None,
            (Role::Nvrtc, _) => "NVRTC",
            _ => "Triton's ptxas",
        };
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
        let text = format!("is {name} {version}, which {text}");
        Some(Reason::new(verdict, Cause::Compiler, self.path, text))
    }

    /// Where its PTX needs a newer driver than its machine code does. Triton loads no PTX.
    pub(super) fn ptx_floor(&self) -> Option<PtxFloor> {
        let (release, driver) = (self.release, self.release.ptx_floor());
        (self.role == Role::Nvrtc && driver > release.sass_floor()).then(|| PtxFloor {
            path: self.path.to_owned(),
            release,
            driver,
        })
    }
}
