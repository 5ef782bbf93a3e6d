//! Reads the target of a bare cubin: an ELF file of machine code for one GPU.

use memchr::memmem;

use super::module::{Entry, Kind};
use super::source::field;
use crate::gpu::{Capability, CudaVersion, Suffix, Target};
use crate::text::number;

pub(super) const MAGIC: &[u8] = b"\x7fELF\x02\x01\x01";
const MACHINE_CUDA: usize = 190;
const OSABI_7: u8 = 0x33;
const OSABI_8: u8 = 0x41;
pub(super) const HEADER: usize = 64;
const SECTION_HEADER: usize = 64;
const PROGRAM_HEADER: usize = 56;
/// No cubin without code comes near this size, and reading larger ones would cost page faults.
pub(super) const LARGEST_HOLLOW: usize = 4096;

/// The length of the cubin that has this header, unless it is some other ELF file.
pub(super) fn length(header: &[u8]) -> Option<usize> {
    if field::<2>(header, 18)? != MACHINE_CUDA || !matches!(header[7], OSABI_7 | OSABI_8) {
        return None;
    }
    elf_length(header)
}

/// An ELF file for a GPU ends with one of its tables.
pub(super) fn elf_length(header: &[u8]) -> Option<usize> {
    let table_end = |offset: usize, count: usize, size: usize| {
        field::<8>(header, offset)?.checked_add(field::<2>(header, count)? * size)
    };
    Some(table_end(40, 60, SECTION_HEADER)?.max(table_end(32, 56, PROGRAM_HEADER)?))
}

/// The code of a cubin, unless it holds none.
pub(super) fn parse(cubin: &[u8]) -> Option<Entry> {
    let flags = field::<4>(cubin, 48)? as u32;
    let (abi, sm, specific) = match cubin[7] {
        OSABI_7 => (7, flags & 0xff, flags & 0x800 != 0),
        OSABI_8 => (8, (flags >> 8) & 0xff, flags & 0x8 != 0),
        _ => return None,
    };
    let capability = Capability::from_sm(sm)?;
    // From CUDA 13 the flags omit the suffix, and only the recorded command line has `f`.
    let was_built_with = |suffix: char| {
        let option = format!("-arch sm_{sm}{suffix}");
        abi == 8 && memmem::find(cubin, option.as_bytes()).is_some()
    };
    let suffix = if specific || was_built_with('a') {
        Suffix::Specific
    } else if was_built_with('f') {
        Suffix::Family
    } else {
        Suffix::None
    };
    let entry = Entry {
        kind: Kind::Sass,
        target: Target { capability, suffix },
        min_driver: toolkit(cubin)
            .max(toolkit_of_abi(abi, capability))
            .map(CudaVersion::sass_floor),
    };
    (!is_hollow(cubin)).then_some(entry)
}

/// Whether a cubin has no functions.
pub(super) fn is_hollow(cubin: &[u8]) -> bool {
    cubin.len() <= LARGEST_HOLLOW
        && cubin.starts_with(MAGIC)
        && memmem::find(cubin, b".text.").is_none()
}

/// The toolkit that the start of an uncompressed cubin says it came from.
pub(super) fn toolkit(cubin: &[u8]) -> Option<CudaVersion> {
    const RELEASE: &[u8] = b"Cuda compilation tools, release ";
    let (major, minor) = match *cubin.strip_prefix(MAGIC)?.first()? {
        OSABI_7 => {
            field::<4>(cubin, 20).map(|version| (version as u32 / 10, version as u32 % 10))?
        }
        _ => {
            let version = &cubin[memmem::find(cubin, RELEASE)? + RELEASE.len()..];
            (number(str::from_utf8(version.get(..2)?).ok()?)?, 0)
        }
    };
    (9..100).contains(&major).then_some(CudaVersion { major, minor })
}

/// Only CUDA 13 and later write ABI 8 for GPUs up to 9.0.
pub(super) fn toolkit_of_abi(abi: u32, target: Capability) -> Option<CudaVersion> {
    (abi >= 8 && target.major() < 10).then_some(CudaVersion { major: 13, minor: 0 })
}
