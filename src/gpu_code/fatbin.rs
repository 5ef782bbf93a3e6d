//! Walks a fatbin's headers. Targets and compression are all readable without decompressing.

use super::compression::Compression;
use super::cubin;
use super::module::{Container, Entry, Form, Kind};
use super::source::{LARGEST_VIEW, Source, field};
use super::toolkit::{Stored, Toolkits};
use crate::gpu::{Branch, Capability, CudaVersion, PtxIsa, Suffix, Target};

pub(super) const MAGIC: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const CONTAINER_HEADER: usize = 16;
const ENTRY_HEADER: usize = 64;
const ENTRY_VERSION: usize = 0x0101;

/// A real container has one for each target.
const MOST_ENTRIES: usize = 10_000;

const KIND_PTX: usize = 1;
const KIND_CUBIN: usize = 2;
const KIND_GROUP: usize = 0x100;

/// `nvcc --concat` came with this one.
const FIRST_WITH_GROUPS: CudaVersion = CudaVersion { major: 13, minor: 4 };

const FLAG_LZ4: usize = 0x2000;
const FLAG_ZSTD: usize = 0x8000;
const FLAG_SPECIFIC: usize = 0x10_0000;
const FLAG_FAMILY: usize = 0x20_0000;

/// Why bytes are not a whole fatbin.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FatbinError {
    /// The magic number is missing.
    #[error("it is not a fatbin")]
    NotAFatbin,
    /// The header claims more bytes than there are.
    #[error("it is cut off")]
    CutOff,
    /// The entry at this offset cannot be read.
    #[error("the entry at byte {0} is malformed")]
    BadEntry(usize),
    /// The fatbin ends before the bytes do.
    #[error("other bytes follow the fatbin")]
    TrailingBytes,
}

/// Where the walk through a container stopped.
pub(super) struct Failure {
    pub offset: usize,
    /// Whether an entry's header followed the magic number, which programs also hold as a constant.
    pub began_well: bool,
}

/// Reads the containers of one file.
#[derive(Default)]
pub(super) struct Reader {
    toolkits: Toolkits,
    /// Whether no cubin of the current container has had a function so far.
    is_hollow: bool,
}

/// The container that is all of `bytes`.
pub(super) fn read_exactly(mut bytes: &[u8]) -> Result<Container, FatbinError> {
    if !bytes.starts_with(&MAGIC) {
        return Err(FatbinError::NotAFatbin);
    }
    length(bytes).filter(|&length| length <= bytes.len()).ok_or(FatbinError::CutOff)?;
    match Reader::default().read(&mut bytes, 0) {
        Ok((container, end)) if end == bytes.len() => Ok(container),
        Ok(_) => Err(FatbinError::TrailingBytes),
        Err(failure) => Err(FatbinError::BadEntry(failure.offset)),
    }
}

impl Reader {
    /// The container whose magic number is at `start`, and the offset of its end.
    pub(super) fn read(
        &mut self,
        source: &mut impl Source,
        start: usize,
    ) -> Result<(Container, usize), Failure> {
        let first_entry = start + CONTAINER_HEADER;
        let headers = source.view(start, CONTAINER_HEADER + ENTRY_HEADER);
        let began_well = headers.get(CONTAINER_HEADER..).and_then(entry_sizes).is_some();
        let failure = |offset| Failure { offset, began_well };
        let end = length(headers).and_then(|length| start.checked_add(length));
        let end = end.ok_or(failure(first_entry))?;

        self.toolkits.start_container();
        self.is_hollow = true;
        let (mut entries, mut position) = (Vec::new(), first_entry);
        while position < end {
            match self.read_entry(source, position, end - position, &mut entries) {
                Some(length) if entries.len() <= MOST_ENTRIES => position += length,
                _ => return Err(failure(position)),
            }
        }
        let is_hollow = self.is_hollow && entries.iter().any(|entry| entry.kind == Kind::Sass);
        let has_content = end > first_entry;
        Ok((Container { entries, has_content, is_hollow, form: Form::Fatbin }, end))
    }

    /// Adds the code of the entry at `start`, which has `room` bytes before its container ends.
    /// Returns the entry's length.
    fn read_entry(
        &mut self,
        source: &mut impl Source,
        start: usize,
        room: usize,
        entries: &mut Vec<Entry>,
    ) -> Option<usize> {
        let (header_size, payload_size) = entry_sizes(source.view(start, ENTRY_HEADER))?;
        let length = header_size.checked_add(payload_size).filter(|&length| length <= room)?;
        let in_view = length.min(LARGEST_VIEW);
        let (header, payload) =
            source.view(start, in_view).get(..in_view)?.split_at_checked(header_size)?;
        let flags = field::<8>(header, 40)?;
        let compression = match (flags & FLAG_ZSTD != 0, flags & FLAG_LZ4 != 0) {
            (true, _) => Some(Compression::Zstd),
            (_, true) => Some(Compression::Lz4),
            _ => None,
        };
        if field::<2>(header, 0)? == KIND_GROUP {
            self.is_hollow = false;
            read_group(header, compression, entries)?;
        } else if let Some((kind, target)) = describe(header)? {
            let mut toolkit = None;
            if kind == Kind::Sass {
                let abi = field::<2>(header, 24)? as u32;
                let cubin = Stored { abi, target: target.capability, compression, payload };
                toolkit = self.toolkits.of(&cubin);
                self.is_hollow = self.is_hollow && is_hollow(&cubin, field::<8>(header, 56)?);
            }
            entries.push(entry(kind, target, toolkit, compression));
        }
        source.reaches(start + length).then_some(length)
    }
}

fn entry(
    kind: Kind,
    target: Target,
    toolkit: Option<CudaVersion>,
    compression: Option<Compression>,
) -> Entry {
    let floor = match kind {
        Kind::Ptx(isa) => Some(isa.floor()),
        Kind::Sass => toolkit.map(CudaVersion::sass_floor),
    };
    let is_zstd = compression == Some(Compression::Zstd);
    let min_driver = floor.map(|floor| if is_zstd { floor.max(Branch::ZSTD) } else { floor });
    Entry { kind, target, min_driver }
}

fn is_hollow(cubin: &Stored, unpacked_size: usize) -> bool {
    match cubin.compression {
        None => cubin::is_hollow(cubin.payload),
        Some(_) if unpacked_size > cubin::LARGEST_HOLLOW => false,
        Some(compression) => {
            let bytes = compression.unpack_start(cubin.payload, unpacked_size);
            bytes.len() == unpacked_size && cubin::is_hollow(&bytes)
        }
    }
}

/// The length that a container's header claims.
fn length(header: &[u8]) -> Option<usize> {
    field::<8>(header, 8)?.checked_add(CONTAINER_HEADER)
}

/// The sizes of an entry's header and payload, if `header` can be an entry's.
fn entry_sizes(header: &[u8]) -> Option<(usize, usize)> {
    let (header_size, payload_size) = (field::<4>(header, 4)?, field::<8>(header, 8)?);
    let is_valid = field::<2>(header, 2)? == ENTRY_VERSION
        && header_size >= ENTRY_HEADER
        && field::<4>(header, 16)? <= payload_size;
    is_valid.then_some((header_size, payload_size))
}

/// `nvcc --concat` compresses several entries as one, and lists their headers in a table.
fn read_group(
    header: &[u8],
    compression: Option<Compression>,
    entries: &mut Vec<Entry>,
) -> Option<()> {
    let table = header.get(field::<4>(header, 20)?..)?;
    let mut members = table.get(8..field::<4>(table, 4)?)?;
    for _ in 0..field::<4>(table, 0)? {
        if let Some((kind, target)) = describe(members)? {
            entries.push(entry(kind, target, Some(FIRST_WITH_GROUPS), compression));
        }
        members = members.get(member_length(members)?..)?;
    }
    Some(())
}

/// A member's header has no size field: it ends after the last string that it points to.
fn member_length(member: &[u8]) -> Option<usize> {
    let end_of_string = |pair: usize| -> Option<usize> {
        let (offset, length) = (field::<4>(member, pair)?, field::<4>(member, pair + 4)?);
        Some(if offset == 0 { 0 } else { offset + length + 1 })
    };
    let options_end = match field::<4>(member, 20)? {
        0 => 0,
        pair => end_of_string(pair)?,
    };
    Some(ENTRY_HEADER.max(end_of_string(32)?).max(options_end).next_multiple_of(8))
}

/// The outer `None` is a malformed header. The inner one is code that no driver runs as it is.
fn describe(header: &[u8]) -> Option<Option<(Kind, Target)>> {
    let (minor, major) = (field::<2>(header, 24)? as u32, field::<2>(header, 26)? as u32);
    let kind = match field::<2>(header, 0)? {
        KIND_PTX => Kind::Ptx(PtxIsa { major, minor }),
        KIND_CUBIN => Kind::Sass,
        _ => return Some(None),
    };
    let flags = field::<8>(header, 40)?;
    let suffix = match (flags & FLAG_SPECIFIC != 0, flags & FLAG_FAMILY != 0) {
        (true, _) => Suffix::Specific,
        (_, true) => Suffix::Family,
        _ => Suffix::None,
    };
    let capability = Capability::from_sm(field::<4>(header, 28)? as u32)?;
    Some(Some((kind, Target { capability, suffix })))
}
