//! Reads the targets of AMD's code: clang's offload bundles, plain or compressed, and bare objects.

use serde::{Deserialize, Serialize};

use super::compression::{Packing, Unpacked};
use super::source::{LARGEST_VIEW, Source, field};
use crate::gpu::Gfx;

pub(super) const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(super) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const KPACK_MAGIC: &[u8] = b"KPAK";
const MACHINE_AMDGPU: usize = 224;
const OSABI_HSA: u8 = 64;
const ET_DYN: usize = 3;
/// Real bundles have up to 30 entries, with ids of up to 60 bytes.
const MOST_IDS: usize = 256;
const LONGEST_ID: usize = 200;
const LONGEST_HEAD: usize = 32 + MOST_IDS * (24 + LONGEST_ID);
/// The linker starts each bundle on a page.
const ALIGNMENT: usize = 4096;

/// One module of AMD's code, for each target that the runtime may choose from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub targets: Vec<Gfx>,
    /// What else it holds, whose targets are not read.
    pub opaque: Option<Opaque>,
    /// The version of its compression.
    pub compression: Option<u8>,
    /// Whether it is a bare code object.
    pub is_loose: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Opaque {
    SpirV,
    Kpack,
    Unlinked,
    OtherVersion,
}

pub(super) enum Found {
    /// The magic number is there for another reason.
    Nothing,
    Damaged,
    /// With the offset at which it ends.
    Whole(Bundle, usize),
}

/// The list at the start of a bundle.
struct Head {
    bundle: Bundle,
    length: usize,
    /// Of the entries that are for AMD.
    offsets: Vec<usize>,
}

enum Fault {
    NoBundle,
    CutOff,
}

impl Bundle {
    pub(crate) fn opaque(kind: Opaque) -> Self {
        Self { opaque: Some(kind), ..Self::default() }
    }

    pub(super) fn is_amds(&self) -> bool {
        !self.targets.is_empty() || self.opaque.is_some()
    }
}

impl Opaque {
    /// Words that can follow "holds".
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::SpirV => "SPIR-V, which only some HIP runtimes compile",
            Self::Kpack => "code that kpack has packed, whose targets are not read",
            Self::Unlinked => "code that is not linked yet",
            Self::OtherVersion => "code in a format or for a chip that archfit does not know",
        }
    }
}

/// Whether a file that starts so is an archive of kpack's.
pub(super) fn is_kpack(start: &[u8]) -> bool {
    start.starts_with(KPACK_MAGIC) && field::<4>(start, 4).is_some_and(|version| version < 256)
}

pub(super) fn read_plain(source: &mut impl Source, start: usize) -> Found {
    let view = source.view(start, LONGEST_HEAD.min(LARGEST_VIEW));
    // An object from `-fgpu-rdc` has a section of this name for each target.
    if view.strip_prefix(MAGIC).is_some_and(|rest| rest.starts_with(b"hip-amdgcn-amd-amdhsa-")) {
        return Found::Whole(Bundle::opaque(Opaque::Unlinked), start + MAGIC.len());
    }
    let Head { mut bundle, length, offsets } = match head(view) {
        Ok(head) if head.bundle.is_amds() => head,
        Err(Fault::CutOff) => return Found::Damaged,
        Err(Fault::NoBundle) if start == 0 => return Found::Damaged,
        _ => return Found::Nothing,
    };
    let first = offsets.into_iter().min().unwrap_or(0);
    if source.view(start.saturating_add(first), 4).starts_with(b"BC\xc0\xde") {
        bundle = Bundle::opaque(Opaque::Unlinked);
    }
    whole(source, bundle, start.saturating_add(length))
}

pub(super) fn read_compressed(source: &mut impl Source, start: usize) -> Found {
    let view = source.view(start, LARGEST_VIEW);
    let view = &view[..view.len().min(LARGEST_VIEW)];
    let (Some(version), Some(method)) = (field::<2>(view, 4), field::<2>(view, 6)) else {
        return Found::Nothing;
    };
    let packing = [Packing::Zlib, Packing::Zstd].get(method);
    let (packing, header, length) = match (version, packing) {
        (1, Some(packing)) => (packing, 20, None),
        (2, Some(packing)) => (packing, 24, field::<4>(view, 8)),
        (3, Some(packing)) => (packing, 32, field::<8>(view, 8)),
        (1..16, _) if method < 16 && start.is_multiple_of(ALIGNMENT) => {
            return Found::Whole(Bundle::opaque(Opaque::OtherVersion), start + 8);
        }
        _ => return Found::Nothing,
    };
    let stream = view.get(header..length.unwrap_or(usize::MAX).min(view.len())).unwrap_or_default();
    // A compiler has the magic number too, and a program may have a small number after it.
    if !packing.starts(stream) && !start.is_multiple_of(ALIGNMENT) {
        return Found::Nothing;
    }
    let is_enough = |bytes: &[u8]| !matches!(head(bytes), Err(Fault::CutOff));
    let Unpacked { bytes, stored } =
        packing.unpack(stream, LONGEST_HEAD, is_enough, length.is_none());
    match (head(&bytes), length.or(stored.map(|stored| header + stored))) {
        (Ok(head), Some(length)) => {
            let bundle = Bundle { compression: Some(version as u8), ..head.bundle };
            whole(source, bundle, start.saturating_add(length))
        }
        _ => Found::Damaged,
    }
}

/// Whether an ELF file with this header is one of AMD's code objects.
pub(super) fn is_object(header: &[u8]) -> bool {
    field::<2>(header, 18) == Some(MACHINE_AMDGPU) && header[7] == OSABI_HSA
}

pub(super) fn read_object(source: &mut impl Source, start: usize) -> Found {
    let header = source.view(start, super::cubin::HEADER);
    let (Some(length), Some(flags)) = (super::cubin::elf_length(header), field::<4>(header, 48))
    else {
        return Found::Damaged;
    };
    // ABI versions 2 to 4 are code objects 4 to 6. The others lay their flags out otherwise.
    let bundle = match Gfx::from_elf_flags(flags as u32) {
        _ if field::<2>(header, 16) != Some(ET_DYN) => Bundle::opaque(Opaque::Unlinked),
        Some(target) if (2..=4).contains(&header[8]) => {
            Bundle { targets: vec![target], ..Bundle::default() }
        }
        _ => Bundle::opaque(Opaque::OtherVersion),
    };
    whole(source, Bundle { is_loose: true, ..bundle }, start.saturating_add(length))
}

fn whole(source: &mut impl Source, bundle: Bundle, end: usize) -> Found {
    if source.reaches(end) { Found::Whole(bundle, end) } else { Found::Damaged }
}

fn head(bytes: &[u8]) -> Result<Head, Fault> {
    if !MAGIC.starts_with(&bytes[..bytes.len().min(MAGIC.len())]) {
        return Err(Fault::NoBundle);
    }
    let number = |at: usize| field::<8>(bytes, at).ok_or(Fault::CutOff);
    let count = number(MAGIC.len())?;
    if !(1..=MOST_IDS).contains(&count) {
        return Err(Fault::NoBundle);
    }
    let mut head = Head { bundle: Bundle::default(), length: 0, offsets: Vec::new() };
    let mut at = MAGIC.len() + 8;
    for _ in 0..count {
        let (offset, size, id_length) = (number(at)?, number(at + 8)?, number(at + 16)?);
        if !(1..=LONGEST_ID).contains(&id_length) {
            return Err(Fault::NoBundle);
        }
        let id = bytes.get(at + 24..at + 24 + id_length).ok_or(Fault::CutOff)?;
        at += 24 + id_length;
        head.length = head.length.max(at).max(offset.saturating_add(size));
        let id = String::from_utf8_lossy(id);
        let Some((_, name)) = id.split_once("-amd-amdhsa-") else { continue };
        if size == 0 {
            continue;
        }
        // The triple may have an environment, which is empty or `unknown`.
        match name.trim_start_matches("unknown").trim_start_matches('-').parse() {
            Ok(target) => head.bundle.targets.push(target),
            Err(_) if name.contains("spirv") => head.bundle.opaque = Some(Opaque::SpirV),
            Err(_) => head.bundle.opaque = Some(Opaque::OtherVersion),
        }
        head.offsets.push(offset);
    }
    Ok(head)
}
