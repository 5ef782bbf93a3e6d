//! Scans a file through a memory map, so that a library of gigabytes costs little time or memory.
#![allow(unsafe_code)]

use std::fs::File;
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{io, thread};

use memmap2::{Mmap, UncheckedAdvice};

use crate::gpu_code::GpuCode;

/// Pages that were read count as ours until they are released, and memory limits see them.
const LARGEST_KEPT_MAPPED: usize = 64 << 20;
const RELEASE_INTERVAL: Duration = Duration::from_millis(5);

/// The GPU code in a file of any size.
pub fn scan_file(path: &Path) -> io::Result<GpuCode> {
    // SAFETY: the bytes are only searched, with bounds checks. If another process shortens the
    // file meanwhile, we die of SIGBUS, as every tool that maps files does.
    let map = &unsafe { Mmap::map(&File::open(path)?) }?;
    if map.len() <= LARGEST_KEPT_MAPPED {
        return Ok(GpuCode::scan(map));
    }
    Ok(thread::scope(|scope| {
        let (_until_done, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(RELEASE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                // SAFETY: the map is a read-only view of a file, so a released page reads the same.
                let _ = unsafe { map.unchecked_advise(UncheckedAdvice::DontNeed) };
            }
        });
        GpuCode::scan(map)
    }))
}
