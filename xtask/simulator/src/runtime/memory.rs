//! Allocating memory, and saying what an address is.

use std::ffi::c_int;

use super::registry::variable;
use super::{forward, with_context, with_driver};
use crate::error::Code;
use crate::ffi::{Handle, Out, Status, call, give};

forward! { with_context:
    cudaFree(address: u64) = cuMemFree_v2;
    cudaFreeHost(address: u64) = cuMemFreeHost;
    cudaMallocAsync(address: usize, size: usize, stream: Handle) = cuMemAllocAsync;
    cudaFreeAsync(address: u64, stream: Handle) = cuMemFreeAsync;
    cudaMemGetInfo(free: usize, total: usize) = cuMemGetInfo_v2;
    cudaHostRegister(address: u64, size: usize, flags: u32) = cuMemHostRegister_v2;
    cudaHostUnregister(address: u64) = cuMemHostUnregister;
    cudaHostGetDevicePointer(out: usize, address: u64, flags: u32) = cuMemHostGetDevicePointer_v2;
    cudaDeviceGetDefaultMemPool(pool: usize, device: c_int) = cuDeviceGetDefaultMemPool;
    cudaDeviceGetMemPool(pool: usize, device: c_int) = cuDeviceGetMemPool;
    cudaMemPoolSetAttribute(pool: Handle, attribute: u32, value: usize) = cuMemPoolSetAttribute;
    cudaMemPoolTrimTo(pool: Handle, bytes_to_keep: usize) = cuMemPoolTrimTo;
}

/// Unlike the driver, the runtime takes a size of 0, and gives null for it.
macro_rules! allocations {
    ($($name:ident($($flags:ident)?) = $target:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(address: Out<u64>, size: usize $(, $flags: u32)?) -> Status {
            with_context(|driver| match size {
                0 => give(address, 0),
                // SAFETY: see the top of mod.rs.
                _ => unsafe { call!(driver, $target(address, size $(, $flags)?)) },
            })
        }
    )*};
}

allocations! {
    cudaMalloc() = cuMemAlloc_v2;
    cudaMallocHost() = cuMemAllocHost_v2;
    cudaHostAlloc(flags) = cuMemHostAlloc;
    cudaMallocManaged(flags) = cuMemAllocManaged;
}

#[unsafe(no_mangle)]
extern "C" fn cudaMallocPitch(
    address: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
) -> Status {
    // SAFETY: see the top of mod.rs.
    with_context(|driver| unsafe {
        call!(driver, cuMemAllocPitch_v2(address, pitch, width, height, 4_u32))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetSymbolAddress(address: Out<u64>, symbol: usize) -> Status {
    with_context(|driver| give(address, variable(driver, symbol)?.0))
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetSymbolSize(size: Out<usize>, symbol: usize) -> Status {
    with_context(|driver| give(size, variable(driver, symbol)?.1))
}

/// The start of `cudaPointerAttributes`.
#[repr(C)]
struct Pointer {
    /// Unknown, host, device or managed.
    kind: c_int,
    device: c_int,
    on_device: u64,
    on_host: u64,
}

#[unsafe(no_mangle)]
extern "C" fn cudaPointerGetAttributes(out: Out<Pointer>, address: u64) -> Status {
    const NO_DEVICE: c_int = -2;
    with_driver(|driver| {
        let attribute = |attribute: u32| {
            let mut value: c_int = 0;
            // SAFETY: see the top of mod.rs.
            unsafe { call!(driver, cuPointerGetAttribute(&raw mut value, attribute, address)) }
                .map(|()| value)
        };
        let pointer = match attribute(2) {
            Err(Code::INVALID_VALUE) => {
                Pointer { kind: 0, device: NO_DEVICE, on_device: 0, on_host: address }
            }
            kind => {
                let kind = if attribute(8)? == 1 { 3 } else { kind? };
                let on_host = if kind == 2 { 0 } else { address };
                Pointer { kind, device: attribute(9)?, on_device: address, on_host }
            }
        };
        give(out, pointer)
    })
}

/// Calls that say where managed memory should be. Here it is in one place, so only the range matters,
/// and the parameters after it, which differ between the majors, are not read.
macro_rules! hints {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(address: u64, size: usize) -> Status {
            with_context(|driver| {
                let mut is_managed: c_int = 0;
                let last = address.saturating_add(size.saturating_sub(1) as u64);
                // SAFETY: see the top of mod.rs.
                unsafe { call!(driver, cuPointerGetAttribute(&raw mut is_managed, 8_u32, last)) }?;
                if is_managed == 1 { Ok(()) } else { Err(Code::INVALID_VALUE) }
            })
        }
    )*};
}

hints!(cudaMemPrefetchAsync cudaMemPrefetchAsync_v2 cudaMemAdvise cudaMemAdvise_v2);
