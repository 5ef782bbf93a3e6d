//! Streams the tar archives of strangers, within limits. Nothing is written under a name that an
//! archive chose, so a hostile one can reach nothing.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::sync::Arc;

use anyhow::{Result, ensure};
use flate2::bufread::MultiGzDecoder;
use tar::{EntryType, Header};

use super::filesystem::{Change, Entry, Kind, normalise};

/// Limits against a decompression bomb. The largest real layers are about a tenth of these.
pub(super) const LARGEST_ARCHIVE: u64 = 128 << 30;
const MOST_MEMBERS: usize = 4_000_000;
/// The tar crate holds a member's long names and extended headers in memory, whatever their size.
const LARGEST_HEADERS: u64 = 1 << 20;
/// Linux's `PATH_MAX`.
const LONGEST_PATH: usize = 4096;
const WHITEOUT: &str = ".wh.";
const OPAQUE: &str = ".wh..wh..opq";

pub(super) struct Member<'a> {
    /// Absolute, without `.` and `..`.
    pub path: String,
    /// A link's, as it is written.
    pub target: String,
    pub header: &'a Header,
    pub size: u64,
    pub bytes: &'a mut dyn Read,
}

/// Goes by the first bytes, because media types and file names are often wrong.
pub(super) fn decompress<'a>(stored: &'a mut impl BufRead) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match stored.fill_buf()? {
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(stored)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(zstd::Decoder::with_buffer(stored)?),
        _ => Box::new(stored),
    })
}

pub(super) fn for_each_member(
    tar: impl Read,
    mut visit: impl FnMut(Member) -> Result<()>,
) -> Result<()> {
    let allowance = Cell::new(LARGEST_HEADERS);
    let mut tar = tar::Archive::new(Rationed { inner: tar, allowance: &allowance });
    let mut total: u64 = 0;
    for (count, entry) in tar.entries()?.enumerate() {
        let mut entry = entry?;
        let (header, size) = (entry.header().clone(), entry.size());
        // Declared sizes, because a sparse file's holes are not in the stream.
        total = total.saturating_add(size);
        ensure!(total <= LARGEST_ARCHIVE, "it unpacks to more than {} GiB", LARGEST_ARCHIVE >> 30);
        ensure!(count < MOST_MEMBERS, "it has more than {MOST_MEMBERS} files");
        let [path, target] = [entry.path_bytes(), entry.link_name_bytes().unwrap_or_default()]
            .map(|name| String::from_utf8_lossy(&name).into_owned());
        ensure!(
            path.len().max(target.len()) <= LONGEST_PATH,
            "it has a path of more than {LONGEST_PATH} bytes"
        );
        let is_sparse = header.entry_type().is_gnu_sparse();
        // It would override the stored size, which the tar crate then does not reveal.
        ensure!(!is_sparse || entry.pax_extensions()?.is_none(), "{path} mixes two tar formats");
        allowance.set(if is_sparse { header.entry_size()? } else { size } + LARGEST_HEADERS);
        let path = normalise("/", &path);
        visit(Member { path, target, header: &header, size, bytes: &mut entry })?;
    }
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
    Member { path, target, header, size, bytes }: Member,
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

/// Fails once it has given as many bytes as it is allowed.
struct Rationed<'a, R> {
    inner: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64).ok_or_else(|| {
            io::Error::other(format!("a file's headers exceed {} MiB", LARGEST_HEADERS >> 20))
        })?;
        self.allowance.set(left);
        Ok(count)
    }
}
