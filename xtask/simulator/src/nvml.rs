//! A simulated libnvidia-ml. Like the real one, it ignores `CUDA_VISIBLE_DEVICES`.
#![allow(unsafe_code)]

use std::ffi::c_char;

use crate::error::Code;
use crate::ffi::{Handle, Out, Status, Text, give, give_text};
use crate::host::{Gpu, HOST};

const INVALID_ARGUMENT: Code = Code::new(2);
const NOT_SUPPORTED: Code = Code::new(3);
const NO_PERMISSION: Code = Code::new(4);
const NOT_FOUND: Code = Code::new(6);

#[derive(Default)]
#[repr(C)]
struct MemoryInfo {
    version: u32,
    total: usize,
    reserved: usize,
    free: usize,
    used: usize,
}

/// A handle is the GPU's number plus one.
fn gpu(handle: Handle) -> Result<&'static Gpu, Code> {
    HOST.gpus.get(handle.wrapping_sub(1)).ok_or(INVALID_ARGUMENT)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> Status {
    // NVIDIA's stub prints on stdout when it fails, which corrupts careless JSON output.
    HOST.fault("nvml-init", None)
        .inspect_err(|_| println!("WARNING: the simulated NVML did not start"))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlShutdown() -> Status {
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(_status: Status) -> *const c_char {
    c"simulated error".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn nvmlSystemGetCudaDriverVersion_v2(version: Out<u32>) -> Status {
    give(version, HOST.cuda_version)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlSystemGetDriverVersion(version: *mut u8, size: u32) -> Status {
    // SAFETY: the caller gives a buffer of this size.
    unsafe { give_text(version, size as usize, &HOST.driver) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCount_v2(count: Out<u32>) -> Status {
    give(count, HOST.gpus.len() as u32)
}

/// In reverse, so that code which joins NVML to CUDA by index gets the wrong GPU.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByIndex_v2(index: u32, device: Out<Handle>) -> Status {
    let gpu = HOST.gpus.iter().nth_back(index as usize).ok_or(INVALID_ARGUMENT)?;
    give(device, gpu.number + 1)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetName(device: Handle, name: *mut u8, size: u32) -> Status {
    // SAFETY: the caller gives a buffer of this size.
    unsafe { give_text(name, size as usize, &gpu(device)?.name) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetUUID(device: Handle, uuid: *mut u8, size: u32) -> Status {
    // SAFETY: the caller gives a buffer of this size.
    unsafe { give_text(uuid, size as usize, &gpu(device)?.uuid_text(false)) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetCudaComputeCapability(
    device: Handle,
    major: Out<u32>,
    minor: Out<u32>,
) -> Status {
    give(major, gpu(device)?.major)?;
    give(minor, gpu(device)?.minor)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeMode(device: Handle, mode: Out<u32>) -> Status {
    give(mode, gpu(device)?.compute_mode as u32)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo_v2(device: Handle, info: Option<&mut MemoryInfo>) -> Status {
    let (gpu, info) = (gpu(device)?, info.ok_or(INVALID_ARGUMENT)?);
    if gpu.is_mig_slice {
        return Err(NO_PERMISSION);
    }
    if gpu.is_integrated {
        return Err(NOT_SUPPORTED);
    }
    let (total, free) = (gpu.total_bytes, gpu.free_bytes);
    *info = MemoryInfo {
        version: info.version,
        total,
        reserved: 0,
        free,
        used: total.saturating_sub(free),
    };
    HOST.fault("nvml-memory", Some(gpu))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo(device: Handle, info: Out<[usize; 3]>) -> Status {
    let mut new = MemoryInfo::default();
    nvmlDeviceGetMemoryInfo_v2(device, Some(&mut new))?;
    give(info, [new.total, new.free, new.used])
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInitWithFlags(_flags: u32) -> Status {
    nvmlInit_v2()
}

/// The ID is `DOMAIN:BUS:DEVICE.FUNCTION`, and may lack its domain.
#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByPciBusId_v2(id: Text, device: Out<Handle>) -> Status {
    let bus = id.read()?.rsplit(':').nth(1).and_then(|bus| u32::from_str_radix(bus, 16).ok());
    give(
        device,
        HOST.gpus.iter().find(|gpu| Some(gpu.pci_bus()) == bus).ok_or(NOT_FOUND)?.number + 1,
    )
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetHandleByUUID(uuid: Text, device: Out<Handle>) -> Status {
    let uuid = uuid.read()?;
    give(
        device,
        HOST.gpus.iter().find(|gpu| gpu.uuid_text(false) == uuid).ok_or(NOT_FOUND)?.number + 1,
    )
}

/// As in a container, no process is seen.
macro_rules! processes {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(device: Handle, count: Out<u32>, _processes: usize) -> Status {
            gpu(device).and(give(count, 0))
        }
    )*};
}

processes! {
    nvmlDeviceGetComputeRunningProcesses
    nvmlDeviceGetComputeRunningProcesses_v2
    nvmlDeviceGetComputeRunningProcesses_v3
}

/// The first names of calls, which PyTorch and other bindings still ask for.
macro_rules! first_names {
    ($($name:ident($($parameter:ident: $kind:ty),*) = $later:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($parameter: $kind),*) -> Status {
            $later($($parameter),*)
        }
    )*};
}

first_names! {
    nvmlInit() = nvmlInit_v2;
    nvmlSystemGetCudaDriverVersion(version: Out<u32>) = nvmlSystemGetCudaDriverVersion_v2;
    nvmlDeviceGetCount(count: Out<u32>) = nvmlDeviceGetCount_v2;
    nvmlDeviceGetHandleByIndex(index: u32, device: Out<Handle>) = nvmlDeviceGetHandleByIndex_v2;
}
