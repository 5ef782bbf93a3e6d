//! A stand-in for libcudart 12 and 13, with the signatures of cuda_runtime_api.h and of nvcc's
//! crt/host_runtime.h. NVIDIA's own reaches the driver through private tables.
//!
//! It is a library of its own, over the driver's public API. The two APIs share their handles, and
//! the numbers of their errors. Every `call!` here has the types of cuda.h, and passes on pointers
//! for which the runtime's API asks the same of its caller as the driver's does.
#![allow(unsafe_code)]

mod copy;
mod device;
mod error;
mod launch;
mod memory;
mod properties;
mod registry;
mod stream;

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::LazyLock;

use crate::error::Code;
use crate::ffi::{Handle, Library, Status, call};
use crate::report;
use crate::stand_in::{check_driver, real};

thread_local! {
    /// What `cudaSetDevice` chose, for a thread that has no context.
    static DEVICE: Cell<c_int> = const { Cell::new(0) };
}

/// As in the real runtime, a failure to start is for good.
static DRIVER: LazyLock<Result<Library, Code>> = LazyLock::new(|| {
    report::stand_in("cudart");
    let driver = Library::open("libcuda.so.1").or(Err(error::INSUFFICIENT_DRIVER))?;
    check_driver(real::major())?;
    // SAFETY: see the top of the file.
    unsafe { call!(driver, cuInit(0_u32)) }.map(|()| driver)
});

/// A call that needs no context.
fn with_driver(body: impl FnOnce(Library) -> Status) -> Status {
    error::remember(DRIVER.and_then(body))
}

/// A call in the thread's context, which is its device's primary one unless the program set another.
fn with_context(body: impl FnOnce(Library) -> Status) -> Status {
    with_driver(|driver| {
        if current_device(driver).is_err() {
            activate(driver, DEVICE.get())?;
        }
        body(driver)
    })
}

fn current_device(driver: Library) -> Result<c_int, Code> {
    let mut device = 0;
    // SAFETY: see the top of the file.
    unsafe { call!(driver, cuCtxGetDevice(&raw mut device)) }.map(|()| device)
}

/// The runtime never releases a primary context.
fn activate(driver: Library, device: c_int) -> Status {
    let mut context: Handle = 0;
    // SAFETY: see the top of the file.
    unsafe {
        call!(driver, cuDevicePrimaryCtxRetain(&raw mut context, device))?;
        call!(driver, cuCtxSetCurrent(context))
    }
}

/// Calls that are the driver's under another name, each through `with_driver` or `with_context`.
/// A pointer that is only passed on is a `usize`.
macro_rules! forward {
    ($with:ident: $($name:ident($($parameter:ident: $kind:ty),*) = $target:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> Status {
            // SAFETY: see the top of mod.rs.
            $with(|driver| unsafe { call!(driver, $target($($parameter => $kind),*)) })
        }
    )*};
}
use forward;
