//! Starting the driver, and what each visible device is.

use std::env;
use std::ffi::c_int;
use std::sync::OnceLock;

use crate::error::Code;
use crate::ffi::{Out, Status, give, give_text};
use crate::host::{Gpu, HOST, leading_number};

pub const MOST_THREADS: u32 = 1024;
pub const MOST_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MOST_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const USUAL_SHARED_BYTES: usize = 48 << 10;
pub const MULTIPROCESSORS: u32 = 16;

/// Set once `cuInit` has succeeded.
static VISIBLE: OnceLock<Vec<&'static Gpu>> = OnceLock::new();

pub fn visible() -> Result<&'static [&'static Gpu], Code> {
    VISIBLE.get().map(Vec::as_slice).ok_or(Code::NOT_INITIALIZED)
}

pub fn gpu(device: c_int) -> Result<&'static Gpu, Code> {
    visible()?.get(device as usize).copied().ok_or(Code::INVALID_DEVICE)
}

/// The first item that names no GPU ends the list, and one that repeats a GPU empties it.
fn read_visible() -> Vec<&'static Gpu> {
    let Some(list) = env::var_os("CUDA_VISIBLE_DEVICES") else { return HOST.gpus.iter().collect() };
    let mut gpus: Vec<&Gpu> = Vec::new();
    for gpu in list.to_string_lossy().split(',').map_while(find_gpu) {
        if gpus.iter().any(|earlier| earlier.number == gpu.number) {
            return Vec::new();
        }
        gpus.push(gpu);
    }
    gpus
}

fn find_gpu(item: &str) -> Option<&'static Gpu> {
    if let Some(number) = leading_number(item) {
        return HOST.gpus.get(number as usize);
    }
    let is_named =
        |gpu: &&Gpu| gpu.uuid_text(gpu.is_mig_slice && item.starts_with('M')).starts_with(item);
    let mut named = HOST.gpus.iter().filter(is_named);
    match (named.next(), named.next()) {
        (Some(only), None) if item.len() > "GPU-".len() => Some(only),
        _ => None,
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuDriverGetVersion(version: Out<u32>) -> Status {
    give(version, HOST.cuda_version)
}

#[unsafe(no_mangle)]
extern "C" fn cuInit(flags: u32) -> Status {
    if flags != 0 {
        return Err(Code::INVALID_VALUE);
    }
    HOST.fault("init", None)?;
    let gpus = read_visible();
    if !gpus.is_empty() {
        _ = VISIBLE.set(gpus);
    }
    visible().map(drop).map_err(|_| Code::NO_DEVICE)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetCount(count: Out<c_int>) -> Status {
    give(count, visible()?.len() as c_int)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGet(device: Out<c_int>, ordinal: c_int) -> Status {
    HOST.fault("device", Some(gpu(ordinal)?))?;
    give(device, ordinal)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetName(name: *mut u8, size: c_int, device: c_int) -> Status {
    // SAFETY: the caller gives a buffer of this size.
    unsafe { give_text(name, size.max(0) as usize, &gpu(device)?.name) }
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid(uuid: Out<[u8; 16]>, device: c_int) -> Status {
    give(uuid, gpu(device)?.uuid(false))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetUuid_v2(uuid: Out<[u8; 16]>, device: c_int) -> Status {
    let gpu = gpu(device)?;
    give(uuid, gpu.uuid(gpu.is_mig_slice))
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceTotalMem_v2(bytes: Out<usize>, device: c_int) -> Status {
    give(bytes, gpu(device)?.total_bytes)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceComputeCapability(major: Out<u32>, minor: Out<u32>, device: c_int) -> Status {
    give(major, gpu(device)?.major)?;
    give(minor, gpu(device)?.minor)
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceCanAccessPeer(can: Out<c_int>, device: c_int, peer: c_int) -> Status {
    gpu(device).and(gpu(peer))?;
    give(can, 0)
}

/// The numbers are those of `CUdevice_attribute`. Every feature that is not listed is absent.
#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetAttribute(value: Out<u32>, attribute: u32, device: c_int) -> Status {
    let gpu = gpu(device)?;
    let answer = match attribute {
        1 | 39 => MOST_THREADS, // A block's, and a multiprocessor's.
        2..=4 => MOST_BLOCK[attribute as usize - 2],
        5..=7 => MOST_GRID[attribute as usize - 5],
        8 => USUAL_SHARED_BYTES as u32,
        9 | 12 | 82 => 1 << 16, // Constant memory, and registers.
        10 => 32,               // The size of a warp.
        13 | 36 => 1_000_000,   // The clocks, in kHz.
        16 => MULTIPROCESSORS,
        18 => gpu.is_integrated.into(),
        19 | 41 | 83 => 1, // Mapped host memory, unified addresses and managed memory.
        20 => gpu.compute_mode as u32,
        75 => gpu.major,
        76 => gpu.minor,
        81 | 97 => gpu.most_shared_bytes() as u32,
        106 => 16, // Blocks on a multiprocessor.
        115 => (gpu.major >= 6 && HOST.cuda_version >= 11020).into(), // Memory pools.
        _ => 0,
    };
    give(value, answer)
}
