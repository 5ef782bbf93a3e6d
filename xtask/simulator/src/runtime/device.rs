//! Versions, and choosing, describing and resetting a device.

use std::ffi::c_int;

use super::error::{PEER_ACCESS_UNSUPPORTED, remember};
use super::{DEVICE, activate, current_device, forward, with_context, with_driver};
use crate::error::Code;
use crate::ffi::{Handle, Library, Out, Status, Text, call, give, offer};
use crate::host::HOST;
use crate::stand_in::real;

forward! { with_driver:
    cudaDeviceGetAttribute(value: usize, attribute: u32, device: c_int) = cuDeviceGetAttribute;
    cudaDeviceGetPCIBusId(text: usize, size: c_int, device: c_int) = cuDeviceGetPCIBusId;
    cudaDeviceCanAccessPeer(can: usize, device: c_int, peer: c_int) = cuDeviceCanAccessPeer;
    cudaLogsRegisterCallback(function: usize, data: usize, handle: usize) = cuLogsRegisterCallback;
    cudaLogsUnregisterCallback(handle: Handle) = cuLogsUnregisterCallback;
}

forward! { with_context:
    cudaDeviceSynchronize() = cuCtxSynchronize;
    cudaThreadSynchronize() = cuCtxSynchronize;
    cudaDeviceGetStreamPriorityRange(least: usize, greatest: usize) = cuCtxGetStreamPriorityRange;
    cudaDeviceGetLimit(value: usize, limit: u32) = cuCtxGetLimit;
    cudaDeviceSetLimit(limit: u32, value: usize) = cuCtxSetLimit;
    cudaDeviceSetCacheConfig(config: u32) = cuCtxSetCacheConfig;
    cudaSetDeviceFlags(flags: u32) = cuCtxSetFlags;
    cudaProfilerStart() = cuProfilerStart;
    cudaProfilerStop() = cuProfilerStop;
}

fn chosen_device(driver: Library) -> c_int {
    current_device(driver).unwrap_or(DEVICE.get())
}

/// It succeeds with a driver that is too old, and gives 0 with none.
#[unsafe(no_mangle)]
extern "C" fn cudaDriverGetVersion(version: Out<u32>) -> Status {
    remember(give(version, Library::open("libcuda.so.1").map_or(0, |_| HOST.cuda_version)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaRuntimeGetVersion(version: Out<u32>) -> Status {
    remember(give(version, real::major() * 1000 + real::minor() * 10))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceCount(count: Out<c_int>) -> Status {
    let Some(count) = count else { return remember(Err(Code::INVALID_VALUE)) };
    let count = count.write(0);
    // SAFETY: see the top of mod.rs.
    with_driver(|driver| unsafe { call!(driver, cuDeviceGetCount(count)) })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetDevice(device: Out<c_int>) -> Status {
    with_driver(|driver| give(device, chosen_device(driver)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaSetDevice(device: c_int) -> Status {
    with_driver(|driver| activate(driver, device).map(|()| DEVICE.set(device)))
}

#[unsafe(no_mangle)]
extern "C" fn cudaInitDevice(device: c_int, _device_flags: u32, _flags: u32) -> Status {
    let mut context: Handle = 0;
    // SAFETY: see the top of mod.rs.
    with_driver(|driver| unsafe {
        call!(driver, cuDevicePrimaryCtxRetain(&raw mut context, device))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaDeviceReset() -> Status {
    with_driver(|driver| {
        DEVICE.set(chosen_device(driver));
        // SAFETY: see the top of mod.rs.
        unsafe { call!(driver, cuDevicePrimaryCtxReset_v2(DEVICE.get())) }
    })
}

/// No simulated GPU reaches another.
#[unsafe(no_mangle)]
extern "C" fn cudaDeviceEnablePeerAccess(_peer: c_int, _flags: u32) -> Status {
    with_context(|_| Err(PEER_ACCESS_UNSUPPORTED))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDriverEntryPointByVersion(
    name: Text,
    function: usize,
    version: u32,
    flags: u64,
    result: Out<u32>,
) -> Status {
    with_driver(|driver| {
        let mut is_missing = 0_u32;
        // SAFETY: see the top of mod.rs.
        unsafe {
            call!(driver, cuGetProcAddress_v2(name, function, version, flags, &raw mut is_missing))
        }?;
        offer(result, is_missing);
        Ok(())
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDriverEntryPoint(
    name: Text,
    function: usize,
    flags: u64,
    result: Out<u32>,
) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaGetDriverEntryPointByVersion(name, function, real::major() * 1000, flags, result) }
}
