//! Reads a file through a memory map, so that a library of gigabytes costs little time or memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use memmap2::Mmap;

pub(super) fn with_bytes<T>(file: &File, read: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    // SAFETY: the bytes are only searched, with bounds checks. If another process shortens the
    // file meanwhile, we die of SIGBUS, as every tool that maps files does.
    let map = unsafe { Mmap::map(file) }?;
    Ok(releasing_pages(&map, read))
}

/// Pages that were read count as ours until they are released, and memory limits see them.
#[cfg(unix)]
fn releasing_pages<T>(map: &Mmap, read: impl FnOnce(&[u8]) -> T) -> T {
    use std::sync::mpsc::{self, RecvTimeoutError};
    use std::thread;
    use std::time::Duration;

    const LARGEST_KEPT_MAPPED: usize = 64 << 20;
    const RELEASE_INTERVAL: Duration = Duration::from_millis(5);

    if map.len() <= LARGEST_KEPT_MAPPED {
        return read(map);
    }
    thread::scope(|scope| {
        let (_until_done, done) = mpsc::channel::<()>();
        // Where no thread can start, the file is still read.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            while done.recv_timeout(RELEASE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: the map is a read-only view of a file, so a released page reads the same.
                let _ = unsafe { map.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
            }
        });
        read(map)
    })
}

#[cfg(not(unix))]
fn releasing_pages<T>(map: &Mmap, read: impl FnOnce(&[u8]) -> T) -> T {
    read(map)
}
