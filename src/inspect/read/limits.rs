//! Limits against a decompression bomb. The largest real archives are about a tenth of these.

use std::cell::Cell;
use std::io::{self, Read};

/// The most bytes that one archive may unpack to.
pub const LARGEST_ARCHIVE: u64 = 128 << 30;
pub(super) const MOST_MEMBERS: usize = 4_000_000;
/// Linux's `PATH_MAX`.
pub(super) const LONGEST_PATH: usize = 4096;
/// Each archive and each compression counts: a wheel in a tarball in a conda package is at 6.
pub(super) const DEEPEST: usize = 8;
/// The most bytes of names and other facts, which stay in memory until the verdict.
pub const MOST_KEPT: usize = 128 << 20;

/// What one archive has used so far, with all archives inside it.
#[derive(Default)]
pub(super) struct Usage {
    unpacked: Cell<u64>,
    members: Cell<usize>,
    kept: Cell<usize>,
}

impl Usage {
    pub(super) fn count_member(&self, path: &str) -> io::Result<()> {
        self.members.set(self.members.get() + 1);
        check_path(path.len())?;
        self.check()
    }

    pub(super) fn keep(&self, bytes: usize) {
        self.kept.set(self.kept.get().saturating_add(bytes));
    }

    pub(super) fn check(&self) -> io::Result<()> {
        check_totals(self.unpacked.get(), self.members.get())?;
        require(self.kept.get() <= MOST_KEPT, || {
            format!("the list of what it holds exceeds {} MiB", MOST_KEPT >> 20)
        })
    }

    /// Counts the bytes that are read from `stream`.
    pub(super) fn meter<R: Read>(&self, stream: R) -> Metered<'_, R> {
        Metered { stream, usage: self }
    }
}

pub(super) struct Metered<'a, R> {
    stream: R,
    usage: &'a Usage,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.usage.unpacked.set(self.usage.unpacked.get() + count as u64);
        self.usage.check().map(|()| count)
    }
}

pub(super) fn check_totals(bytes: u64, members: usize) -> io::Result<()> {
    require(bytes <= LARGEST_ARCHIVE, || {
        format!("it unpacks to more than {} GiB", LARGEST_ARCHIVE >> 30)
    })?;
    require(members <= MOST_MEMBERS, || format!("it has more than {MOST_MEMBERS} files"))
}

pub(super) fn check_path(length: usize) -> io::Result<()> {
    require(length <= LONGEST_PATH, || format!("it has a path of more than {LONGEST_PATH} bytes"))
}

pub(super) fn require(holds: bool, otherwise: impl FnOnce() -> String) -> io::Result<()> {
    if holds { Ok(()) } else { Err(refusal(otherwise())) }
}

/// An error whose message says all there is to say, unlike that of a decoder.
pub(super) fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::Unsupported, message.into())
}
