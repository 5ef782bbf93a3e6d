//! Copying and filling memory.

use std::ffi::c_int;

use super::error::{INVALID_MEMCPY_DIRECTION, INVALID_PITCH_VALUE};
use super::registry::variable;
use super::with_context;
use crate::driver::Rectangle;
use crate::driver::Side::{self, Device, Either, Host};
use crate::error::Code;
use crate::ffi::{Handle, Library, Status, call};

/// The sides of a `cudaMemcpyKind`: where to, and where from.
fn sides(kind: u32) -> Result<(Side, Side), Code> {
    let kinds = [(Host, Host), (Device, Host), (Host, Device), (Device, Device), (Either, Either)];
    kinds.get(kind as usize).copied().ok_or(INVALID_MEMCPY_DIRECTION)
}

/// # Safety
/// What is on the host must be there to copy.
unsafe fn copy(
    driver: Library,
    to: u64,
    from: u64,
    size: usize,
    kind: u32,
    stream: Handle,
) -> Status {
    let (to_side, from_side) = sides(kind)?;
    let rectangle = Rectangle::new((to, to_side, 0), (from, from_side, 0), size, 1);
    // SAFETY: see the top of mod.rs.
    unsafe { call!(driver, cuMemcpy2DAsync_v2(&raw const rectangle, stream)) }
}

/// The address of these bytes of a variable, on the side of a copy that `side` is for.
fn part_of(
    driver: Library,
    symbol: usize,
    offset: usize,
    size: usize,
    side: Side,
) -> Result<u64, Code> {
    let (address, whole) = variable(driver, symbol)?;
    match side {
        Host => Err(INVALID_MEMCPY_DIRECTION),
        _ if offset.saturating_add(size) > whole => Err(Code::INVALID_VALUE),
        _ => Ok(address + offset as u64),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyAsync(
    to: u64,
    from: u64,
    size: usize,
    kind: u32,
    stream: Handle,
) -> Status {
    // SAFETY: the API asks the same of the caller.
    with_context(|driver| unsafe { copy(driver, to, from, size, kind, stream) })
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpy2DAsync(
    to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: usize, height: usize,
    kind: u32, stream: Handle,
) -> Status {
    with_context(|driver| {
        let (to_side, from_side) = sides(kind)?;
        if height > 1 && width as u64 > to_pitch.min(from_pitch) {
            return Err(INVALID_PITCH_VALUE);
        }
        let (to, from) = ((to, to_side, to_pitch), (from, from_side, from_pitch));
        let rectangle = Rectangle::new(to, from, width, height);
        // SAFETY: see the top of mod.rs.
        unsafe { call!(driver, cuMemcpy2DAsync_v2(&raw const rectangle, stream)) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyToSymbolAsync(
    symbol: usize,
    from: u64,
    size: usize,
    offset: usize,
    kind: u32,
    stream: Handle,
) -> Status {
    with_context(|driver| {
        let to = part_of(driver, symbol, offset, size, sides(kind)?.0)?;
        // SAFETY: the API asks the same of the caller.
        unsafe { copy(driver, to, from, size, kind, stream) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyFromSymbolAsync(
    to: u64,
    symbol: usize,
    size: usize,
    offset: usize,
    kind: u32,
    stream: Handle,
) -> Status {
    with_context(|driver| {
        let from = part_of(driver, symbol, offset, size, sides(kind)?.1)?;
        // SAFETY: the API asks the same of the caller.
        unsafe { copy(driver, to, from, size, kind, stream) }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemcpyPeerAsync(
    to: u64,
    _to_device: c_int,
    from: u64,
    _from_device: c_int,
    size: usize,
    stream: Handle,
) -> Status {
    const DEVICE_TO_DEVICE: u32 = 3;
    // SAFETY: neither side is the host's.
    unsafe { cudaMemcpyAsync(to, from, size, DEVICE_TO_DEVICE, stream) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemset2DAsync(
    to: u64,
    pitch: u64,
    value: c_int,
    width: usize,
    height: usize,
    stream: Handle,
) -> Status {
    // SAFETY: see the top of mod.rs.
    with_context(|driver| unsafe {
        call!(driver, cuMemsetD2D8Async(to, pitch, value as u8, width, height, stream))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaMemsetAsync(to: u64, value: c_int, size: usize, stream: Handle) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaMemset2DAsync(to, 0, value, size, 1, stream) }
}

/// Each is its asynchronous twin on the default stream.
macro_rules! waiting {
    ($($name:ident($($parameter:ident: $kind:ty),*) = $twin:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> Status {
            // SAFETY: the API asks the same of the caller.
            unsafe { $twin($($parameter,)* 0) }
        }
    )*};
}

waiting! {
    cudaMemcpy(to: u64, from: u64, size: usize, kind: u32) = cudaMemcpyAsync;
    cudaMemcpy2D(to: u64, to_pitch: u64, from: u64, from_pitch: u64, width: usize, height: usize, kind: u32)
        = cudaMemcpy2DAsync;
    cudaMemcpyPeer(to: u64, to_device: c_int, from: u64, from_device: c_int, size: usize)
        = cudaMemcpyPeerAsync;
    cudaMemcpyToSymbol(symbol: usize, from: u64, size: usize, offset: usize, kind: u32)
        = cudaMemcpyToSymbolAsync;
    cudaMemcpyFromSymbol(to: u64, symbol: usize, size: usize, offset: usize, kind: u32)
        = cudaMemcpyFromSymbolAsync;
    cudaMemset(to: u64, value: c_int, size: usize) = cudaMemsetAsync;
    cudaMemset2D(to: u64, pitch: u64, value: c_int, width: usize, height: usize) = cudaMemset2DAsync;
}
