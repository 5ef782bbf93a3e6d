//! Walks a fatbin's headers. A payload is decompressed only when a kernel in it is asked for.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use super::{Entry, number, toolkit_major};

pub const MAGIC: &[u8] = b"\x50\xed\x55\xba";
pub const CONTAINER_BYTES: usize = 16;
const ENTRY_BYTES: usize = 64;
const MOST_UNPACKED_BYTES: usize = 1 << 31;

const KIND_PTX: usize = 1;
const KIND_CUBIN: usize = 2;
const KIND_GROUP: usize = 0x100;

const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;
const SUFFIX_A: usize = 0x10_0000;
const SUFFIX_F: usize = 0x20_0000;

/// Where an entry's code is in the image, and how it is packed.
#[derive(Clone)]
pub struct Payload {
    stored: Range<usize>,
    flags: usize,
    unpacked_bytes: usize,
    /// A member of a group has only this part of the unpacked bytes.
    part: Option<Range<usize>>,
}

struct Header {
    kind: usize,
    /// For a member of a group, the offset of its code instead.
    header_bytes: usize,
    stored_bytes: usize,
    compressed_bytes: usize,
    options: usize,
    version: u32,
    arch: u32,
    name: Range<usize>,
    flags: usize,
    unpacked_bytes: usize,
}

/// The size of the whole fatbin, from its first 16 bytes.
pub fn container_size(header: &[u8]) -> Option<usize> {
    let is_known = number(header, 4, 2)? == 1 && number(header, 6, 2)? == CONTAINER_BYTES as u64;
    if is_known { (number(header, 8, 8)? as usize).checked_add(CONTAINER_BYTES) } else { None }
}

/// The PTX and the cubins, or `None` if the fatbin is malformed.
pub fn entries(image: &[u8]) -> Option<Vec<Entry>> {
    let image = image.get(..container_size(image)?)?;
    let (mut entries, mut at) = (Vec::new(), CONTAINER_BYTES);
    while at < image.len() {
        let header =
            Header::read(&image[at..]).filter(|header| header.header_bytes >= ENTRY_BYTES)?;
        let start = at + header.header_bytes;
        let stored = image.get(start..)?.get(..header.stored_bytes)?;
        let is_packed = header.flags & (LZ4 | ZSTD) != 0;
        let length = if is_packed { header.compressed_bytes } else { stored.len() };
        let Header { flags, unpacked_bytes, .. } = header;
        let payload = Payload { stored: start..start + length, flags, unpacked_bytes, part: None };
        match header.kind {
            KIND_GROUP => {
                add_members(image[at..start].get(header.options..)?, &payload, &mut entries)?
            }
            KIND_CUBIN if !is_packed => {
                entries
                    .push(Entry { toolkit_major: toolkit_major(stored)?, ..header.entry(payload) });
            }
            KIND_CUBIN | KIND_PTX => entries.push(header.entry(payload)),
            _ => {}
        }
        at = start + stored.len();
    }
    Some(entries)
}

/// The table is a count, its own size, and then the members' headers.
fn add_members(table: &[u8], group: &Payload, entries: &mut Vec<Entry>) -> Option<()> {
    let mut rest = table.get(8..)?;
    for _ in 0..number(table, 0, 4)? {
        let member = Header::read(rest)?;
        if let KIND_CUBIN | KIND_PTX = member.kind {
            let part = member.header_bytes..member.header_bytes.checked_add(member.stored_bytes)?;
            entries.push(member.entry(Payload { part: Some(part), ..group.clone() }));
        }
        let mut end = ENTRY_BYTES.max(member.name.end + 1);
        if member.options != 0 {
            let (start, length) =
                (number(rest, member.options, 4)?, number(rest, member.options + 4, 4)?);
            end = if start == 0 { end } else { end.max((start + length) as usize + 1) };
        }
        rest = rest.get(end.next_multiple_of(8)..).unwrap_or_default();
    }
    Some(())
}

impl Header {
    fn read(bytes: &[u8]) -> Option<Self> {
        let field = |at, length| number(bytes, at, length).map(|field| field as usize);
        Some(Self {
            kind: field(0, 2)?,
            header_bytes: field(4, 4)?,
            stored_bytes: field(8, 8)?,
            compressed_bytes: field(16, 4)?,
            options: field(20, 4)?,
            version: (field(26, 2)? * 10 + field(24, 2)?) as u32,
            arch: field(28, 4)? as u32,
            name: field(32, 4)?..field(32, 4)? + field(36, 4)?,
            flags: field(40, 8)?,
            unpacked_bytes: field(56, 8)?,
        })
    }

    fn entry(&self, payload: Payload) -> Entry {
        Entry {
            arch: self.arch,
            suffix: match self.flags & (SUFFIX_A | SUFFIX_F) {
                0 => "",
                SUFFIX_F => "f",
                _ => "a",
            },
            ptx_version: (self.kind == KIND_PTX).then_some(self.version),
            toolkit_major: 0,
            payload,
        }
    }
}

impl Payload {
    pub fn whole(image: &[u8]) -> Self {
        Self { stored: 0..image.len(), flags: 0, unpacked_bytes: 0, part: None }
    }

    pub fn is_zstd(&self) -> bool {
        self.flags & ZSTD != 0
    }

    pub fn unpack<'a>(&self, image: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let stored = image.get(self.stored.clone())?;
        let size = self.unpacked_bytes.min(MOST_UNPACKED_BYTES);
        let whole: Cow<[u8]> = if self.is_zstd() {
            let (decoder, mut bytes) =
                (ruzstd::decoding::StreamingDecoder::new(stored).ok()?, Vec::new());
            decoder.take(size as u64).read_to_end(&mut bytes).ok()?;
            bytes.into()
        } else if self.flags & LZ4 != 0 {
            lz4_flex::block::decompress(stored, size).ok()?.into()
        } else {
            stored.into()
        };
        match &self.part {
            Some(part) => Some(whole.get(part.clone())?.to_vec().into()),
            None => Some(whole),
        }
    }
}
