//! A device's limits and features. Those that only say how fast it is are the same for every GPU.

use std::ffi::c_int;

use super::device::{
    self, MOST_BLOCK, MOST_GRID, MOST_THREADS, MULTIPROCESSORS, USUAL_SHARED_BYTES,
};
use crate::ffi::{Out, Status, give};
use crate::host::{Gpu, HOST};

/// What each block takes from its multiprocessor's shared memory, beside what it asks for.
pub fn reserved_shared_bytes(gpu: &Gpu) -> usize {
    if gpu.major >= 8 { 1024 } else { 0 }
}

pub fn has_memory_pools(gpu: &Gpu) -> bool {
    gpu.major >= 6 && HOST.cuda_version >= 11020
}

fn threads_per_multiprocessor(gpu: &Gpu) -> u32 {
    match gpu.arch() {
        75 => 1024,
        86..90 | 110.. => 1536,
        _ => 2048,
    }
}

/// The numbers are those of `CUdevice_attribute`. Every feature that is not listed is absent.
#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: c_int) -> Status {
    let gpu = device::gpu(device)?;
    let answer = match attribute {
        1 => MOST_THREADS,
        2..=4 => MOST_BLOCK[attribute as usize - 2],
        5..=7 => MOST_GRID[attribute as usize - 5],
        8 => USUAL_SHARED_BYTES as u32,
        9 | 12 | 82 => 1 << 16, // Constant memory, and registers.
        10 => 32,               // The size of a warp.
        11 => i32::MAX as u32,  // The longest pitch.
        13 | 36 => 1_000_000,   // The clocks, in kHz.
        14 | 30 => 256,         // The alignment of textures and surfaces.
        15 | 31 | 40 => 1,      // Copies and kernels at the same time.
        16 => MULTIPROCESSORS,
        18 => gpu.is_integrated.into(),
        19 | 41 | 83 | 99 => 1, // Mapped, unified, managed and registered memory.
        20 => gpu.compute_mode as u32,
        // The sizes of textures, so that a program gets as far as a call that is reported.
        21..=29 | 42 | 43 | 45..=49 | 52..=74 | 77 => 1 << 14,
        33 => gpu.pci_bus(),
        37 => 256,     // The memory's bus, in bits.
        38 => 4 << 20, // The L2 cache.
        39 => threads_per_multiprocessor(gpu),
        51 => 32, // The alignment of a texture's pitch.
        75 => gpu.major,
        76 => gpu.minor,
        78..=80 => 1, // Stream priorities, and the L1 cache.
        81 => (gpu.most_shared_bytes() + reserved_shared_bytes(gpu)) as u32,
        87 => 32, // How much slower `double` is.
        97 => gpu.most_shared_bytes() as u32,
        106 => 16, // Blocks on a multiprocessor.
        111 => reserved_shared_bytes(gpu) as u32,
        115 => has_memory_pools(gpu).into(),
        _ => 0,
    };
    give(value, answer)
}
