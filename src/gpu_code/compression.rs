//! Unpacks the start of compressed code, which is where a cubin names its toolkit and a bundle
//! lists its targets.

use std::io::{self, Read};

use ruzstd::decoding::StreamingDecoder;

use super::source::field;

const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// A frame's header with a window of 8 MiB, and no length, dictionary or checksum.
const PLAIN_FRAME: &[u8] = b"\x28\xb5\x2f\xfd\x00\x68";
const EMPTY_LAST_BLOCK: &[u8] = b"\x01\0\0";
/// Each holds up to 128 KiB.
const MOST_FIRST_BLOCKS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Compression {
    Lz4,
    Zstd,
}

impl Compression {
    /// The first `length` bytes of what `payload` holds, or as many as are intact.
    pub(super) fn unpack_start(self, payload: &[u8], length: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        match self {
            Self::Lz4 => drop(lz4_start(payload, length, &mut bytes)),
            Self::Zstd => drop(zstd_start(payload, length, &mut bytes)),
        }
        bytes
    }
}

/// How an offload bundle is compressed.
#[derive(Clone, Copy)]
pub(super) enum Packing {
    Zlib,
    Zstd,
}

pub(super) struct Unpacked {
    pub bytes: Vec<u8>,
    /// The length of the stream, if that was asked for and it is whole.
    pub stored: Option<usize>,
}

impl Packing {
    pub(super) fn starts(self, stream: &[u8]) -> bool {
        stream.starts_with(match self {
            Self::Zlib => b"\x78",
            Self::Zstd => ZSTD_MAGIC,
        })
    }

    /// At most the first `length` bytes, and fewer if they are enough.
    pub(super) fn unpack(
        self,
        stream: &[u8],
        length: usize,
        is_enough: impl Fn(&[u8]) -> bool,
        finds_end: bool,
    ) -> Unpacked {
        let mut bytes = Vec::new();
        if let Self::Zlib = self {
            let mut decoder = flate2::bufread::ZlibDecoder::new(stream);
            let _ = decoder.by_ref().take(length as u64).read_to_end(&mut bytes);
            let is_whole = finds_end && io::copy(&mut decoder, &mut io::sink()).is_ok();
            return Unpacked { bytes, stored: is_whole.then(|| decoder.total_in() as usize) };
        }
        // ruzstd yields nothing until it has filled a window, which can be 128 MiB. So the first
        // blocks are given to it as a frame of their own.
        let mut frame = PLAIN_FRAME.to_vec();
        for (_, block) in zstd_blocks(stream).take(MOST_FIRST_BLOCKS) {
            frame.push(block[0] & !1);
            frame.extend(&block[1..]);
            bytes.clear();
            zstd_start(&[&frame, EMPTY_LAST_BLOCK].concat(), length, &mut bytes);
            if is_enough(&bytes) {
                break;
            }
        }
        let last = if finds_end { zstd_blocks(stream).last() } else { None };
        let checksum = if stream.get(4).is_some_and(|flags| flags & 4 != 0) { 4 } else { 0 };
        let last = last.filter(|(_, block)| block[0] & 1 == 1);
        Unpacked { bytes, stored: last.map(|(at, block)| at + block.len() + checksum) }
    }
}

/// The offset and the bytes of each whole block of a frame, with its header.
fn zstd_blocks(frame: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = frame.strip_prefix(ZSTD_MAGIC).and_then(<[u8]>::first).map(|&flags| {
        let is_one_segment = usize::from(flags & 0x20 != 0);
        let dictionary = [0, 1, 2, 4][usize::from(flags & 3)];
        let length = [is_one_segment, 2, 4, 8][usize::from(flags >> 6)];
        6 - is_one_segment + dictionary + length
    });
    std::iter::from_fn(move || {
        let at = next.take()?;
        let header = field::<3>(frame, at)?;
        let is_one_byte_repeated = header >> 1 & 3 == 1;
        let block = frame.get(at..at + 3 + if is_one_byte_repeated { 1 } else { header >> 3 })?;
        next = (header & 1 == 0).then_some(at + block.len());
        Some((at, block))
    })
}

fn zstd_start(frame: &[u8], length: usize, bytes: &mut Vec<u8>) -> Option<usize> {
    StreamingDecoder::new(frame).ok()?.take(length as u64).read_to_end(bytes).ok()
}

/// The LZ4 crates unpack only whole blocks, and a block here can be many megabytes.
fn lz4_start(mut block: &[u8], length: usize, bytes: &mut Vec<u8>) -> Option<()> {
    while bytes.len() < length {
        let token = *block.split_off_first()?;
        let literals = lz4_count(token >> 4, &mut block)?.min(length - bytes.len());
        bytes.extend_from_slice(block.split_off(..literals)?);
        let distance = u16::from_le_bytes(block.split_off(..2)?.try_into().ok()?);
        let from = bytes.len().checked_sub(distance.into())?;
        let repeated = (lz4_count(token & 15, &mut block)? + 4).min(length - bytes.len());
        for offset in from..from + repeated {
            bytes.push(*bytes.get(offset)?);
        }
    }
    Some(())
}

/// A count of 15 goes on in the next bytes, for as long as they are 255.
fn lz4_count(start: u8, block: &mut &[u8]) -> Option<usize> {
    let (mut count, mut goes_on) = (usize::from(start), start == 15);
    while goes_on {
        let more = *block.split_off_first()?;
        count += usize::from(more);
        goes_on = more == u8::MAX;
    }
    Some(count)
}
