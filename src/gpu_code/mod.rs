//! Finds the GPU code in a file's bytes: fatbins anywhere in it, bare cubins and PTX as text.
//! AMD's code is found by the same search, and only `inspect` is told of it.

mod bundle;
mod compression;
mod cubin;
mod fatbin;
mod module;
mod ptx;
mod search;
mod source;
mod tally;
mod toolkit;
mod window;

use object::ReadRef;
use serde::{Deserialize, Serialize};

use crate::binary;
use crate::gpu::ArchList;

pub(crate) use bundle::{Bundle, Opaque};
pub(crate) use search::{MOST_ENTRIES, Search};
pub(crate) use source::LARGEST_VIEW;
pub(crate) use window::Window;

pub use fatbin::FatbinError;
pub use module::{Container, Entry, Form, Kind, Module};
pub use tally::{Support, Tally};

/// All the GPU code in one file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpuCode {
    /// In the order of the file. Loose code that is there several times is listed once.
    pub containers: Vec<Container>,
}

/// Each module in `bytes` that a program could load, in the order of the file and without copies
/// of loose code. Some hold nothing to run: see [`Container::is_runnable`].
pub fn modules(mut bytes: &[u8]) -> Vec<Module> {
    loadable(Search::run(&mut bytes), bytes)
}

impl GpuCode {
    /// Searches all of `bytes`, so code embedded with `include_bytes!` is found too.
    pub fn scan(mut bytes: &[u8]) -> Self {
        Self::found_by(Search::run(&mut bytes), bytes)
    }

    /// Of `file`, only the ELF headers are read.
    pub(crate) fn found_by<'a>(search: Search, file: impl ReadRef<'a>) -> Self {
        let modules = loadable(search, file);
        Self { containers: modules.into_iter().map(|module| module.container).collect() }
    }

    /// Reads `bytes` as exactly one fatbin. The driver takes no length, so this guards it.
    pub fn from_fatbin(bytes: &[u8]) -> Result<Self, FatbinError> {
        Ok(Self { containers: vec![fatbin::read_exactly(bytes)?] })
    }

    /// Whether the file has no GPU code of any kind.
    pub fn is_empty(&self) -> bool {
        !self.containers.iter().any(|container| container.has_content)
    }

    /// Every target that some container holds.
    pub fn archs(&self) -> ArchList {
        let mut archs = ArchList::default();
        for entry in self.containers.iter().flat_map(|container| &container.entries) {
            match entry.kind {
                Kind::Sass => archs.sass.insert(entry.target),
                Kind::Ptx(_) => archs.ptx.insert(entry.target),
            };
        }
        archs
    }
}

fn loadable<'a>(search: Search, file: impl ReadRef<'a>) -> Vec<Module> {
    let Search { mut modules, copies, .. } = search;
    if !modules.is_empty() {
        // What the device linker was given never runs.
        let linker_input = binary::section(file, "__nv_relfatbin").unwrap_or_default();
        modules.retain(|Module { range, .. }| {
            !copies.contains(&range.start) && !linker_input.contains(&(range.start as u64))
        });
    }
    modules
}
