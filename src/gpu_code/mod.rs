//! Finds the GPU code in a file's bytes: fatbins anywhere in it, bare cubins and PTX as text.

mod coverage;
mod cubin;
mod fatbin;
mod ptx;

use std::ops::Range;

use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectKind, ObjectSection};
use serde::{Deserialize, Serialize};

use crate::arch::{ArchList, Target};
use crate::driver::{Branch, PtxIsa};

pub use coverage::{Coverage, Support};
pub use fatbin::FatbinError;

/// How often damaged containers may cover a file. Without a limit, a crafted one takes quadratic time.
const MOST_PASSES: usize = 8;

/// The form of one piece of GPU code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    Sass,
    Ptx(PtxIsa),
}

/// Code for one target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    pub kind: Kind,
    pub target: Target,
    /// The oldest driver that can read it, where its bytes say so.
    pub min_driver: Option<Branch>,
}

/// One module, in each form that the driver may choose from. Bare code is a container of one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Container {
    /// The code that a driver can run as it is.
    pub entries: Vec<Entry>,
    /// False for a bare header. True also for code that `entries` leaves out, such as LTO-IR.
    pub has_content: bool,
    /// Its cubins hold no function, as in the container that the device linker adds for nvcc's
    /// default target. It says nothing about which GPUs the file runs on.
    pub is_hollow: bool,
}

/// All the GPU code in one file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpuCode {
    pub containers: Vec<Container>,
}

impl GpuCode {
    /// Searches all of `bytes`, so code embedded with `include_bytes!` is found too.
    pub fn scan(bytes: &[u8]) -> Self {
        let mut containers = Vec::new();
        let mut position = 0;
        let linker_input = linker_input(bytes).unwrap_or_default();
        let magic = memmem::Finder::new(&fatbin::MAGIC);
        let mut unclaimed_from = 0;
        let mut bytes_to_retry = bytes.len().saturating_mul(MOST_PASSES);
        while let Some(found) = magic.find(&bytes[position..]) {
            let start = position + found;
            let Ok((container, length)) = fatbin::parse(&bytes[start..]) else {
                // A cut-off container can cover whole ones, so the search goes on inside it.
                let claimed = fatbin::length(&bytes[start..]).unwrap_or(1);
                bytes_to_retry = bytes_to_retry.saturating_sub(claimed);
                position = start + if bytes_to_retry > 0 { 1 } else { claimed };
                continue;
            };
            scan_bare(&bytes[unclaimed_from..start], &mut containers);
            if !linker_input.contains(&start) {
                containers.push(container);
            }
            position = start + length;
            unclaimed_from = position;
        }
        scan_bare(&bytes[unclaimed_from..], &mut containers);
        Self { containers }
    }

    /// Reads `bytes` as exactly one fatbin. The driver takes no length, so this guards it.
    pub fn from_fatbin(bytes: &[u8]) -> Result<Self, FatbinError> {
        let (container, length) = fatbin::parse(bytes)?;
        if length != bytes.len() {
            return Err(FatbinError::TrailingBytes);
        }
        Ok(Self { containers: vec![container] })
    }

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

fn scan_bare(bytes: &[u8], containers: &mut Vec<Container>) {
    let mut last_end = 0;
    let cubins = memmem::find_iter(bytes, cubin::MAGIC).filter_map(|at| {
        let (entry, length) = (at >= last_end).then(|| cubin::parse(&bytes[at..]))??;
        last_end = at + length;
        Some(entry)
    });
    let modules = memmem::find_iter(bytes, ptx::MAGIC).filter_map(|at| ptx::parse(&bytes[at..]));
    containers.extend(cubins.chain(modules).map(|entry| Container {
        entries: vec![entry],
        has_content: true,
        is_hollow: false,
    }));
}

/// In a linked file, `__nv_relfatbin` is what the device linker was given: it never runs.
fn linker_input(bytes: &[u8]) -> Option<Range<usize>> {
    let elf = ElfFile64::<Endianness>::parse(bytes).ok()?;
    if elf.kind() == ObjectKind::Relocatable {
        return None;
    }
    let (start, length) = elf.section_by_name("__nv_relfatbin")?.file_range()?;
    Some(usize::try_from(start).ok()?..usize::try_from(start.checked_add(length)?).ok()?)
}

/// A little-endian field of `N` bytes.
fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(bytes.get(offset..offset.checked_add(N)?)?);
    usize::try_from(u64::from_le_bytes(wide)).ok()
}
