//! What matters about one plain file.

use std::collections::BTreeSet;

use memchr::memmem;
use object::ReadRef;
use serde::{Deserialize, Serialize};

use super::amd;
use super::report::FileReport;
use crate::binary::gpu_libraries::{VersionedName, is_nvidias};
use crate::binary::rocm::{self, HipRuntime};
use crate::binary::{Binary, opened};
use crate::gpu::{Chip, CudaVersion, Gfx, Vendor};
use crate::gpu_code::{Bundle, Container, GpuCode, Opaque, Search, Support, Tally};
use crate::text::file_name;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Facts {
    /// NVIDIA's.
    pub code: GpuCode,
    /// AMD's code.
    pub bundles: Vec<Bundle>,
    /// Present if the file is the HIP runtime.
    pub hip: Option<HipRuntime>,
    /// Whether it is a part of ROCm's runtime, whose kernels and links say nothing of a program.
    pub is_rocm_runtime: bool,
    pub binary: Option<Binary>,
    /// The release that the file names, if it is NVRTC or ptxas.
    pub compiler_release: Option<CudaVersion>,
    /// Whether some of it is missing or malformed.
    pub is_damaged: bool,
    /// Whether it has more modules than are read.
    pub has_too_many: bool,
}

/// A file, and the path by which the user knows it.
#[derive(Debug)]
pub(super) struct File {
    pub path: String,
    pub facts: Facts,
    /// The indexes of the containers that are each needed, because the program is made of them.
    pub own_modules: Vec<usize>,
}

impl File {
    pub(super) fn tally(&self, gpu: Chip) -> Tally {
        let code = &self.facts.code;
        match gpu {
            Chip::Amd(gpu) => amd::tally(self, gpu),
            Chip::Nvidia(_) if code.is_empty() && !self.facts.bundles.is_empty() => {
                Tally::without_driver(Support::None, 0, 0)
            }
            Chip::Nvidia(gpu) if is_nvidias(&self.path) => code.tally(gpu),
            Chip::Nvidia(gpu) => code.wary_tally(gpu),
        }
    }

    pub(super) fn describe(&self, is_judged: bool) -> FileReport {
        let Facts { code, bundles, .. } = &self.facts;
        let vendors = [(Vendor::Nvidia, code.is_empty()), (Vendor::Amd, bundles.is_empty())];
        FileReport {
            path: self.path.clone(),
            containers: code.containers.len() + bundles.len(),
            archs: code.archs(),
            gfx: self.facts.targets(),
            vendors: vendors.into_iter().filter(|(_, is_empty)| !is_empty).map(|it| it.0).collect(),
            is_judged,
        }
    }

    pub(super) fn own_modules(&self) -> impl Iterator<Item = &Container> {
        self.own_modules.iter().filter_map(|&index| self.facts.code.containers.get(index))
    }
}

impl Facts {
    pub(super) fn of_bytes(path: &str, mut bytes: &[u8]) -> Self {
        Self::new(path, Search::run(&mut bytes), bytes, bytes)
    }

    /// `file` need only hold the headers and tables, and `start` is as much as there is of its start.
    pub(super) fn new<'a>(
        path: &str,
        mut search: Search,
        file: impl ReadRef<'a>,
        start: &[u8],
    ) -> Self {
        let mut binary = Binary::parse(file);
        if let Some(binary) = &mut binary {
            binary.opened = opened::named_in(path, start);
            binary.opened.retain(|soname| !binary.needed.contains(soname));
        }
        let is_compiler = file_name(path).starts_with("ptxas")
            || VersionedName::of(path).is_some_and(|library| library.stem == "nvrtc");
        let soname = binary.as_ref().and_then(|binary| binary.soname.as_deref());
        let is_rocm_runtime = soname.into_iter().chain([file_name(path)]).any(rocm::is_runtime);
        let mut bundles = std::mem::take(&mut search.bundles);
        if is_rocm_runtime {
            (bundles, search.found_damaged_bundle) = (Vec::new(), false);
        } else if binary.as_ref().is_some_and(|binary| binary.has_kpack) {
            bundles.push(Bundle::opaque(Opaque::Kpack));
        }
        Self {
            bundles,
            hip: HipRuntime::of(path, soname, start),
            is_rocm_runtime,
            is_damaged: search.found_damage
                || search.found_damaged_bundle
                || binary.as_ref().is_some_and(|file| file.is_damaged),
            has_too_many: search.has_too_many,
            code: GpuCode::found_by(search, file),
            compiler_release: is_compiler.then(|| release(start)).flatten(),
            binary,
        }
    }

    pub(super) fn is_of_interest(&self, path: &str) -> bool {
        !self.code.containers.is_empty()
            || !self.bundles.is_empty()
            || self.hip.is_some()
            || amd::is_index(path)
            || self.binary.is_some()
            || self.compiler_release.is_some()
            || VersionedName::of(path).is_some()
    }

    pub(super) fn size_in_memory(&self) -> usize {
        let containers = self.code.containers.iter();
        let code =
            containers.map(|container| size_of_val(container) + size_of_val(&*container.entries));
        let bundles = self.bundles.iter().map(|it| size_of_val(it) + size_of_val(&*it.targets));
        code.chain(bundles).chain(self.binary.as_ref().map(Binary::size_in_memory)).sum()
    }

    pub(super) fn links(&self) -> &[String] {
        self.binary.as_ref().map_or(&[], |binary| &binary.needed)
    }

    /// The newest of the CUDA libraries that it links.
    pub(super) fn linked_toolkit(&self) -> Option<(CudaVersion, &str)> {
        let links = self.links().iter();
        links.filter_map(|name| Some((VersionedName::of(name)?.toolkit, &name[..]))).max()
    }

    /// One of ROCm's libraries that it links, and the HIP runtime if it can be.
    pub(super) fn linked_rocm(&self) -> Option<&str> {
        let links = self.links().iter().filter(|name| rocm::is_rocm(name) && !self.is_rocm_runtime);
        links.max_by_key(|name| rocm::hip_version(name)).map(String::as_str)
    }

    pub(super) fn links_libraries_of(&self, vendor: Vendor) -> bool {
        match vendor {
            Vendor::Nvidia => self.linked_toolkit().is_some(),
            Vendor::Amd => self.linked_rocm().is_some(),
        }
    }

    /// Every target of AMD's that some module has.
    pub(super) fn targets(&self) -> BTreeSet<Gfx> {
        self.bundles.iter().flat_map(|bundle| &bundle.targets).copied().collect()
    }

    pub(super) fn has_code(&self) -> bool {
        !self.code.is_empty() || !self.bundles.is_empty()
    }

    pub(super) fn has_kernels(&self) -> bool {
        self.has_kernels_for(Vendor::Nvidia) || self.has_kernels_for(Vendor::Amd)
    }

    /// NVIDIA's device linker also leaves containers without any.
    pub(super) fn has_kernels_for(&self, vendor: Vendor) -> bool {
        let mut containers = self.code.containers.iter();
        match vendor {
            Vendor::Nvidia => containers.any(|it| it.is_runnable() || it.is_opaque()),
            Vendor::Amd => !self.bundles.is_empty(),
        }
    }
}

/// The folder of `path`, with its last slash.
pub(super) fn folder(path: &str) -> &str {
    &path[..path.len() - file_name(path).len()]
}

fn release(bytes: &[u8]) -> Option<CudaVersion> {
    const RELEASE: &[u8] = b"Cuda compilation tools, release ";
    memmem::find_iter(bytes, RELEASE).find_map(|at| {
        let mut words = bytes[at + RELEASE.len()..].split(|byte| !b"0123456789.".contains(byte));
        str::from_utf8(words.next()?).ok()?.parse().ok()
    })
}
