//! What matters about one plain file.

use memchr::memmem;
use object::ReadRef;
use serde::{Deserialize, Serialize};

use crate::binary::gpu_libraries::{VersionedName, is_nvidias};
use crate::binary::{Binary, opened};
use crate::gpu::{Capability, CudaVersion};
use crate::gpu_code::{Container, GpuCode, Search, Tally};
use crate::text::file_name;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Facts {
    pub code: GpuCode,
    pub binary: Option<Binary>,
    /// The release that the file names, if it is NVRTC or ptxas.
    pub compiler_release: Option<CudaVersion>,
    /// Whether some of it is missing or malformed.
    pub is_damaged: bool,
    /// Whether it has more modules than are read.
    #[serde(default)]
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
    pub(super) fn tally(&self, gpu: Capability) -> Tally {
        let code = &self.facts.code;
        if is_nvidias(&self.path) { code.tally(gpu) } else { code.wary_tally(gpu) }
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
        search: Search,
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
        Self {
            is_damaged: search.found_damage || binary.as_ref().is_some_and(|file| file.is_damaged),
            has_too_many: search.has_too_many,
            code: GpuCode::found_by(search, file),
            compiler_release: is_compiler.then(|| release(start)).flatten(),
            binary,
        }
    }

    pub(super) fn is_of_interest(&self, path: &str) -> bool {
        !self.code.containers.is_empty()
            || self.binary.is_some()
            || self.compiler_release.is_some()
            || VersionedName::of(path).is_some()
    }

    pub(super) fn size_in_memory(&self) -> usize {
        let containers = self.code.containers.iter();
        let code =
            containers.map(|container| size_of_val(container) + size_of_val(&*container.entries));
        code.chain(self.binary.as_ref().map(Binary::size_in_memory)).sum()
    }

    pub(super) fn links(&self) -> &[String] {
        self.binary.as_ref().map_or(&[], |binary| &binary.needed)
    }

    /// The newest of the CUDA libraries that it links.
    pub(super) fn linked_toolkit(&self) -> Option<(CudaVersion, &str)> {
        let links = self.links().iter();
        links.filter_map(|name| Some((VersionedName::of(name)?.toolkit, &name[..]))).max()
    }

    /// Whether it has kernels. The device linker also leaves containers without any.
    pub(super) fn has_kernels(&self) -> bool {
        let mut containers = self.code.containers.iter();
        containers.any(|container| container.is_runnable() || container.is_opaque())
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
