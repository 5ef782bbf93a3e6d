//! Starting the driver, and what each visible device is.

use std::env;
use std::ffi::c_int;
use std::sync::{LazyLock, OnceLock};

use crate::error::Code;
use crate::ffi::{Out, Status, give, give_text};
use crate::host::{Gpu, HOST, branch_with, leading_number};
use crate::report;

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

/// The GPUs that the driver knows. It does not list a card that came out after it.
fn known_gpus() -> Vec<&'static Gpu> {
    let is_known = |gpu: &&Gpu| HOST.accepts_all || gpu.first_cuda_version() <= HOST.cuda_version;
    let (known, too_new) = HOST.gpus.iter().partition::<Vec<_>, _>(is_known);
    for gpu in too_new {
        let (name, first) = (&gpu.name, branch_with(gpu.first_cuda_version()));
        report::say(&format!("driver {} is older than {name}, which needs {first}", HOST.driver));
        report::refused(gpu, Code::NO_DEVICE, None);
    }
    known
}

/// The first item that names no GPU ends the list, and one that repeats a GPU empties it.
fn read_visible() -> Vec<&'static Gpu> {
    static KNOWN: LazyLock<Vec<&Gpu>> = LazyLock::new(known_gpus);
    let Some(list) = env::var_os("CUDA_VISIBLE_DEVICES") else { return KNOWN.clone() };
    let mut gpus: Vec<&Gpu> = Vec::new();
    for gpu in list.to_string_lossy().split(',').map_while(|item| find_gpu(&KNOWN, item)) {
        if gpus.iter().any(|earlier| earlier.number == gpu.number) {
            return Vec::new();
        }
        gpus.push(gpu);
    }
    gpus
}

fn find_gpu(gpus: &[&'static Gpu], item: &str) -> Option<&'static Gpu> {
    if let Some(number) = leading_number(item) {
        return gpus.get(number as usize).copied();
    }
    let is_named =
        |gpu: &&Gpu| gpu.uuid_text(gpu.is_mig_slice && item.starts_with('M')).starts_with(item);
    let mut named = gpus.iter().copied().filter(is_named);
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

#[unsafe(no_mangle)]
unsafe extern "C" fn cuDeviceGetPCIBusId(text: *mut u8, size: c_int, device: c_int) -> Status {
    let id = format!("0000:{:02X}:00.0", gpu(device)?.pci_bus());
    // SAFETY: the caller gives a buffer of this size.
    unsafe { give_text(text, size.max(0) as usize, &id) }
}
