//! Walks a fatbin's headers. Targets and compression are all readable without decompressing.

use super::{Container, Entry, Kind, cubin, field};
use crate::arch::{Capability, Suffix, Target};
use crate::driver::{Branch, PtxIsa};

pub(super) const MAGIC: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
const CONTAINER_HEADER: usize = 16;
const ENTRY_HEADER: usize = 64;
const ENTRY_VERSION: usize = 0x0101;

const KIND_PTX: usize = 1;
const KIND_CUBIN: usize = 2;
const KIND_GROUP: usize = 0x100;

const FLAG_LZ4: usize = 0x2000;
const FLAG_ZSTD: usize = 0x8000;
const FLAG_SPECIFIC: usize = 0x10_0000;
const FLAG_FAMILY: usize = 0x20_0000;

/// Why bytes are not a whole fatbin.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FatbinError {
    #[error("it is not a fatbin")]
    NotAFatbin,
    #[error("it is cut off")]
    CutOff,
    #[error("the entry at byte {0} is malformed")]
    BadEntry(usize),
    #[error("other bytes follow the fatbin")]
    TrailingBytes,
}

/// The length that the header at the start of `bytes` claims, if there are that many.
pub(super) fn length(bytes: &[u8]) -> Option<usize> {
    field::<8>(bytes, 8)?.checked_add(CONTAINER_HEADER).filter(|&length| length <= bytes.len())
}

/// The container at the start of `bytes`, and its length.
pub(super) fn parse(bytes: &[u8]) -> Result<(Container, usize), FatbinError> {
    if !bytes.starts_with(&MAGIC) {
        return Err(FatbinError::NotAFatbin);
    }
    let bytes = &bytes[..length(bytes).ok_or(FatbinError::CutOff)?];
    let (mut entries, mut hollow_cubins) = (Vec::new(), 0);
    let mut position = CONTAINER_HEADER;
    while position < bytes.len() {
        let entry = read_entry(&bytes[position..], &mut entries);
        let (length, is_hollow) = entry.ok_or(FatbinError::BadEntry(position))?;
        position += length;
        hollow_cubins += usize::from(is_hollow);
    }
    let cubins = entries.iter().filter(|entry| entry.kind == Kind::Sass).count();
    let is_hollow = cubins > 0 && cubins == hollow_cubins;
    Ok((Container { entries, has_content: bytes.len() > CONTAINER_HEADER, is_hollow }, bytes.len()))
}

/// Adds the code of the entry at the start of `bytes`, and returns the entry's length and
/// whether it is a hollow cubin.
fn read_entry(bytes: &[u8], entries: &mut Vec<Entry>) -> Option<(usize, bool)> {
    let header_size = field::<4>(bytes, 4).filter(|&size| size >= ENTRY_HEADER)?;
    let length = header_size.checked_add(field::<8>(bytes, 8)?)?;
    let (header, payload) = bytes.get(..length)?.split_at(header_size);
    if field::<2>(header, 2)? != ENTRY_VERSION || field::<4>(header, 16)? > payload.len() {
        return None;
    }
    let flags = field::<8>(header, 40)?;
    let zstd = flags & FLAG_ZSTD != 0;
    let is_raw = flags & (FLAG_LZ4 | FLAG_ZSTD) == 0;
    match field::<2>(header, 0)? {
        KIND_GROUP => read_group(header, zstd, entries)?,
        _ => entries.extend(describe(header, zstd)?.map(|entry| {
            let from_payload = is_raw.then(|| cubin::toolkit_floor(payload)).flatten();
            Entry { min_driver: entry.min_driver.max(from_payload), ..entry }
        })),
    }
    Some((length, is_raw && cubin::is_hollow(payload)))
}

/// `nvcc --concat` compresses several entries as one, and lists their headers in a table.
fn read_group(header: &[u8], zstd: bool, entries: &mut Vec<Entry>) -> Option<()> {
    let table = header.get(field::<4>(header, 20)?..)?;
    let mut members = table.get(8..field::<4>(table, 4)?)?;
    for _ in 0..field::<4>(table, 0)? {
        entries.extend(describe(members, zstd)?);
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
fn describe(header: &[u8], zstd: bool) -> Option<Option<Entry>> {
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
    let format_floor = match kind {
        Kind::Ptx(isa) => Some(isa.floor()),
        Kind::Sass => cubin::abi_floor(minor, capability),
    };
    let min_driver = format_floor.max(zstd.then_some(Branch::ZSTD));
    Some(Some(Entry { kind, target: Target { capability, suffix }, min_driver }))
}
