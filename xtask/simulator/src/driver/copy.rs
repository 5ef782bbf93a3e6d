//! Copying and filling memory.

use super::allocation::MEMORY;
use super::stream::{step, submit};
use crate::error::Code;
use crate::ffi::{Handle, Status, unserved};
use crate::memory::{Memory, pointer};
use crate::report;

/// Where an address must be, with the numbers of `CUmemorytype`.
#[derive(Clone, Copy)]
pub enum Side {
    /// It may be pinned, so it is checked if it is near an allocation.
    Host = 1,
    Device = 2,
    Either = 4,
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Rectangle {
    from: Corner,
    to: Corner,
    width: usize,
    height: usize,
}

#[repr(C)]
struct Corner {
    x: u64,
    y: u64,
    side: u32,
    on_host: u64,
    on_device: u64,
    array: Handle,
    pitch: u64,
}

impl Rectangle {
    /// Each end is an address, its side and its pitch.
    pub fn new(to: (u64, Side, u64), from: (u64, Side, u64), width: usize, height: usize) -> Self {
        let [to, from] = [to, from].map(|(address, side, pitch)| {
            let (on_host, on_device) = (address, address);
            Corner { x: 0, y: 0, side: side as u32, on_host, on_device, array: 0, pitch }
        });
        Self { from, to, width, height }
    }
}

impl Corner {
    fn row(&self, row: u64) -> Result<(u64, Side), Code> {
        let (start, side) = match self.side {
            1 => (self.on_host, Side::Host),
            2 => (self.on_device, Side::Device),
            4 => (self.on_device, Side::Either),
            _ => return Err(unserved("cuMemcpy2D for an array")),
        };
        let offset = self.y.saturating_add(row).saturating_mul(self.pitch).saturating_add(self.x);
        Ok((start.checked_add(offset).ok_or(Code::INVALID_VALUE)?, side))
    }
}

fn check(memory: &Memory, address: u64, side: Side, size: usize) -> Status {
    let is_valid = match side {
        Side::Host | Side::Either if memory.near(address).is_none() => address != 0,
        _ => memory.holds(address, size),
    };
    if is_valid || size == 0 {
        return Ok(());
    }
    report::say(&format!("a copy or a fill of {size} bytes at {address:#x} is out of bounds"));
    Err(Code::INVALID_VALUE)
}

/// # Safety
/// An address on the host must have `size` bytes, for as long as a graph may repeat the copy.
unsafe fn copy(to: (u64, Side), from: (u64, Side), size: usize, stream: Handle) -> Status {
    step("copy", stream)?;
    submit(stream, "copy", move || {
        let memory = MEMORY.read().unwrap();
        check(&memory, to.0, to.1, size)?;
        check(&memory, from.0, from.1, size)?;
        // SAFETY: the device's side was just checked, and the caller vouches for the host's.
        unsafe { pointer(to.0).copy_from(pointer(from.0), size) };
        Ok(())
    })
}

fn fill<const N: usize>(to: u64, value: [u8; N], count: usize, stream: Handle) -> Status {
    step("copy", stream)?;
    if !to.is_multiple_of(N as u64) {
        return Err(Code::INVALID_VALUE);
    }
    submit(stream, "fill", move || {
        let (mut memory, size) = (MEMORY.write().unwrap(), count.saturating_mul(N));
        check(&memory, to, Side::Device, size)?;
        memory.bytes(to, size).unwrap_or_default().as_chunks_mut().0.fill(value);
        Ok(())
    })
}

/// A copy and its asynchronous twin.
macro_rules! copies {
    ($($plain:ident $on_stream:ident: $from:ident to $to:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $plain(to: u64, from: u64, size: usize) -> Status {
            // SAFETY: the API asks the same of the caller.
            unsafe { $on_stream(to, from, size, 0) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $on_stream(to: u64, from: u64, size: usize, stream: Handle) -> Status {
            // SAFETY: the API asks the same of the caller.
            unsafe { copy((to, Side::$to), (from, Side::$from), size, stream) }
        }
    )*};
}

copies! {
    cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2: Host to Device;
    cuMemcpyDtoH_v2 cuMemcpyDtoHAsync_v2: Device to Host;
    cuMemcpyDtoD_v2 cuMemcpyDtoDAsync_v2: Device to Device;
    cuMemcpy cuMemcpyAsync: Either to Either;
}

/// A fill and its asynchronous twin.
macro_rules! fills {
    ($($plain:ident $on_stream:ident: $element:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $plain(to: u64, value: $element, count: usize) -> Status {
            $on_stream(to, value, count, 0)
        }

        #[unsafe(no_mangle)]
        extern "C" fn $on_stream(to: u64, value: $element, count: usize, stream: Handle) -> Status {
            fill(to, value.to_le_bytes(), count, stream)
        }
    )*};
}

fills! {
    cuMemsetD8_v2 cuMemsetD8Async: u8;
    cuMemsetD16_v2 cuMemsetD16Async: u16;
    cuMemsetD32_v2 cuMemsetD32Async: u32;
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeerAsync(
    to: u64,
    _: Handle,
    from: u64,
    _: Handle,
    size: usize,
    stream: Handle,
) -> Status {
    // SAFETY: neither side is the host's.
    unsafe { cuMemcpyDtoDAsync_v2(to, from, size, stream) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemcpyPeer(to: u64, _: Handle, from: u64, _: Handle, size: usize) -> Status {
    cuMemcpyPeerAsync(to, 0, from, 0, size, 0)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy2DAsync_v2(rectangle: Option<&Rectangle>, stream: Handle) -> Status {
    let Rectangle { from, to, width, height } = rectangle.ok_or(Code::INVALID_VALUE)?;
    if *height > 1 && *width as u64 > from.pitch.min(to.pitch) {
        return Err(Code::INVALID_VALUE);
    }
    // SAFETY: the API asks the same of the caller, for each row.
    (0..*height as u64)
        .try_for_each(|row| unsafe { copy(to.row(row)?, from.row(row)?, *width, stream) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuMemcpy2D_v2(rectangle: Option<&Rectangle>) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cuMemcpy2DAsync_v2(rectangle, 0) }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemsetD2D8Async(
    to: u64,
    pitch: u64,
    value: u8,
    width: usize,
    height: u64,
    stream: Handle,
) -> Status {
    let start = |row| to.saturating_add(pitch.saturating_mul(row));
    (0..height).try_for_each(|row| fill(start(row), [value], width, stream))
}
