//! cuDNN's handles, which a program may create whether it needs them or not. Nothing is computed.

use std::ffi::{c_char, c_void};
use std::mem::transmute;
use std::sync::Mutex;

use super::{Device, real};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Library, Out, Status, call, give, give_text};
use crate::report;

/// Each with its stream.
static HANDLES: Handles<Mutex<Handle>> = Handles::new();

/// cuDNN 9 numbered its errors anew.
fn code(in_8: u32, in_9: u32) -> Code {
    Code::new(if real::major() < 9 { in_8 } else { in_9 })
}

fn not_initialized() -> Code {
    code(1, 1001)
}

fn bad_parameter() -> Code {
    code(3, 2000)
}

/// The real library, which knows its version. Programs refuse a cuDNN that is older than theirs.
fn real_library() -> Option<Library> {
    real::open().inspect_err(|error| report::say(error)).ok()
}

/// The calls that return a `size_t`, with 0 for a failure.
macro_rules! versions {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() -> usize {
            let Some(address) = real_library().and_then(|it| it.symbol(stringify!($name))) else { return 0 };
            // SAFETY: this is its signature in cudnn.h.
            unsafe { transmute::<*mut c_void, extern "C" fn() -> usize>(address)() }
        }
    )*};
}

versions!(cudnnGetVersion cudnnGetCudartVersion cudnnGetMaxDeviceVersion);

#[unsafe(no_mangle)]
extern "C" fn cudnnGetProperty(property: u32, value: Out<u32>) -> Status {
    let library = real_library().ok_or(not_initialized())?;
    // SAFETY: this is its signature in cudnn.h.
    unsafe { call!(library, cudnnGetProperty(property, value)) }
}

#[unsafe(no_mangle)]
extern "C" fn cudnnCreate(handle: Out<Handle>) -> Status {
    report::stand_in("cuDNN");
    // The real one needs the same libraries for a handle as for its version.
    if cudnnGetVersion() == 0 || Device::current().is_err() {
        return Err(not_initialized());
    }
    give(handle, HANDLES.add(Mutex::new(0))).or(Err(bad_parameter()))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnDestroy(handle: Handle) -> Status {
    HANDLES.remove(handle).map(drop).or(Err(bad_parameter()))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnSetStream(handle: Handle, stream: Handle) -> Status {
    *HANDLES.get(handle).or(Err(bad_parameter()))?.lock().unwrap() = stream;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetStream(handle: Handle, stream: Out<Handle>) -> Status {
    let own = HANDLES.get(handle).and_then(|own| give(stream, *own.lock().unwrap()));
    own.or(Err(bad_parameter()))
}

#[unsafe(no_mangle)]
extern "C" fn cudnnGetErrorString(status: Status) -> *const c_char {
    match status {
        Ok(()) => c"CUDNN_STATUS_SUCCESS",
        Err(code) if code == not_initialized() => c"CUDNN_STATUS_NOT_INITIALIZED",
        Err(code) if code == bad_parameter() => c"CUDNN_STATUS_BAD_PARAM",
        Err(_) => c"CUDNN_STATUS_NOT_SUPPORTED",
    }
    .as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudnnGetLastErrorString(message: *mut u8, size: usize) {
    // SAFETY: the caller gives a buffer of this size.
    _ = unsafe { give_text(message, size, "cuDNN's compute is not simulated") };
}
