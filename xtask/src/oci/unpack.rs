//! Streams a layer or an image's archive, within the limits that `archfit inspect` has for any tar.

use std::io::{self, BufRead, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use archfit::inspect::{MOST_KEPT, TarMember};
use flate2::bufread::MultiGzDecoder;
use tar::EntryType;

use super::filesystem::{Change, Entry, Kind, normalise};

const GZIP: &[u8] = &[0x1f, 0x8b];
const ZSTD: &[u8] = &[0x28, 0xb5, 0x2f, 0xfd];
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

/// Goes by the first bytes, because media types and file names are often wrong.
pub(super) fn decompress<'a>(stored: &'a mut impl BufRead) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match stored.fill_buf()? {
        start if start.starts_with(GZIP) => Box::new(MultiGzDecoder::new(stored)),
        start if start.starts_with(ZSTD) => Box::new(zstd::Decoder::with_buffer(stored)?),
        _ => Box::new(stored),
    })
}

pub(super) fn is_compressed(start: &[u8]) -> bool {
    start.starts_with(GZIP) || start.starts_with(ZSTD)
}

/// Each member's path is absolute, without `.` and `..`.
pub(super) fn for_each_member(
    mut tar: impl Read,
    mut visit: impl FnMut(TarMember) -> Result<()>,
) -> Result<()> {
    let mut names = 0;
    // Some builders write no end marker, and a digest shows whether a layer is whole.
    archfit::inspect::for_each_tar_member(&mut tar, |member| {
        names += member.path.len() + member.target.len();
        ensure!(names <= MOST_KEPT, "the names of its files exceed {} MiB", MOST_KEPT >> 20);
        visit(TarMember { path: normalise("/", &member.path), ..member })
    })?;
    Ok(())
}

/// What a layer does to the ones below it. `read_file` gets each file's path, size and bytes.
pub(super) fn read_changes<T>(
    tar: impl Read,
    mut read_file: impl FnMut(&str, u64, &mut dyn Read) -> Result<T>,
) -> Result<Vec<Change<T>>> {
    let mut changes = Vec::new();
    for_each_member(tar, |member| {
        changes.push(change(member, &mut read_file)?);
        Ok(())
    })?;
    Ok(changes)
}

fn change<T>(
    TarMember { path, target, header, size, bytes }: TarMember,
    read_file: impl FnOnce(&str, u64, &mut dyn Read) -> Result<T>,
) -> Result<Change<T>> {
    let (folder, name) = path.rsplit_once('/').unwrap_or_default();
    if name == OPAQUE {
        return Ok(Change::Empty(folder.to_owned()));
    }
    if let Some(name) = name.strip_prefix(WHITEOUT) {
        return Ok(Change::Remove(format!("{folder}/{name}")));
    }
    let kind = match header.entry_type() {
        EntryType::Link => return Ok(Change::HardLink { path, target: normalise("/", &target) }),
        EntryType::Directory => Kind::Folder,
        EntryType::Symlink => Kind::Symlink(target),
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
            Kind::File(Arc::new(read_file(&path, size, bytes)?))
        }
        _ => Kind::Special,
    };
    let (uid, gid) = (header.uid().unwrap_or(0), header.gid().unwrap_or(0));
    Ok(Change::Put(path, Arc::new(Entry { kind, mode: header.mode()? & 0o7777, uid, gid })))
}
