//! Tells archives and compressed files by their first bytes, because names are often wrong.

use std::io::{self, BufRead, BufReader, Read};

use memchr::memmem;

use super::zstd::ZstdReader;

/// Enough for every format's signature.
pub(super) const START: usize = 512;
const LARGEST_DICTIONARY_KIB: u32 = 160 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Plain,
    Zip,
    Tar,
    Compressed(Codec),
    /// The few lines that a checkout has in place of a file that Git LFS has not fetched.
    LfsPointer,
    /// What it is, in words that can follow "it is".
    Unsupported(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Codec {
    Deflate,
    Gzip,
    Zstd,
    Bzip2,
    Xz,
}

pub(super) const LZ4: &str = "compressed with LZ4";
const SIGNATURES: &[(&[u8], Format)] = &[
    (b"PK\x03\x04", Format::Zip),
    (b"PK\x05\x06", Format::Zip),
    (b"\x1f\x8b\x08", Format::Compressed(Codec::Gzip)),
    (b"\x28\xb5\x2f\xfd", Format::Compressed(Codec::Zstd)),
    // pzstd starts with a frame that is skipped.
    (b"\x50\x2a\x4d\x18", Format::Compressed(Codec::Zstd)),
    (b"\xfd7zXZ\0", Format::Compressed(Codec::Xz)),
    (b"\x04\x22\x4d\x18", Format::Unsupported(LZ4)),
    (b"LZIP\x01", Format::Unsupported("compressed with lzip")),
    (b"7z\xbc\xaf\x27\x1c", Format::Unsupported("a 7z archive")),
    (b"Rar!\x1a\x07", Format::Unsupported("a RAR archive")),
    (b"MSCF\0\0\0\0", Format::Unsupported("a cabinet archive")),
    (b"!<arch>\ndebian-binary", Format::Unsupported("a Debian package")),
    (b"\xed\xab\xee\xdb", Format::Unsupported("an RPM package")),
    (b"version https://git-lfs.github.com/spec/", Format::LfsPointer),
    (b"hsqs", Format::Unsupported("a SquashFS image")),
    (b"#!/usr/bin/env run-singularity", Format::Unsupported("an Apptainer image")),
];

impl Format {
    pub(super) fn of(start: &[u8]) -> Self {
        let start = &start[..start.len().min(START)];
        let has =
            |offset: usize, bytes: &[u8]| start.get(offset..offset + bytes.len()) == Some(bytes);
        if has(257, b"ustar\0") || has(257, b"ustar ") || is_old_tar_header(start) {
            Self::Tar
        } else if let Some(&(_, format)) = SIGNATURES.iter().find(|(bytes, _)| has(0, bytes)) {
            format
        } else if has(0, b"BZh") && has(4, b"1AY&SY") {
            Self::Compressed(Codec::Bzip2)
        } else if has(0, b"\x7fELF") && has(8, b"AI\x02") {
            Self::Unsupported("an AppImage")
        } else if has(0, b"#!") && memmem::find(start, b"generated using Makeself").is_some() {
            Self::Unsupported("a self-extracting installer")
        } else {
            Self::Plain
        }
    }
}

/// The oldest tar format has no signature, only a checksum.
fn is_old_tar_header(start: &[u8]) -> bool {
    start.len() == START && {
        let mut header = tar::Header::from_byte_slice(start).clone();
        let stored = header.cksum().ok();
        header.set_cksum();
        stored == header.cksum().ok()
    }
}

/// Whether a file's name promises an archive, as that of a failed download still does.
pub(super) fn is_named_as_archive(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_tarball = name.rsplit_once('.').is_some_and(|(stem, end)| {
        stem.ends_with(".tar") && !["sig", "asc", "sha256", "json"].contains(&end)
    });
    is_tarball || [".whl", ".zip", ".conda", ".tar", ".tgz"].iter().any(|end| name.ends_with(end))
}

/// Whether a file's name promises GPU code, or something that could hold some.
pub(super) fn is_named_as_code(name: &str) -> bool {
    let ends = [
        ".so", ".dll", ".pyd", ".exe", ".a", ".o", ".cubin", ".fatbin", ".ptx", ".hsaco", ".co",
        ".kpack",
    ];
    let name = name.to_ascii_lowercase();
    name.contains(".so.")
        || ends.iter().any(|end| name.ends_with(end))
        || is_named_as_archive(&name)
}

impl Codec {
    pub(super) fn reader<'a>(self, stored: impl Read + 'a) -> Box<dyn Read + 'a> {
        // Boxed, so that each decoder is compiled once.
        let stored: Box<dyn BufRead + 'a> = Box::new(BufReader::with_capacity(64 << 10, stored));
        match self {
            Self::Deflate => Box::new(flate2::bufread::DeflateDecoder::new(stored)),
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
            Self::Zstd => Box::new(ZstdReader::new(stored)),
            Self::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
            Self::Xz => {
                Box::new(lzma_rust2::XzReader::new_mem_limit(stored, true, LARGEST_DICTIONARY_KIB))
            }
        }
    }
}

/// Up to `length` bytes from the start of `stream`.
pub(super) fn read_start(stream: &mut dyn Read, length: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(length as u64).read_to_end(&mut start)?;
    Ok(start)
}
