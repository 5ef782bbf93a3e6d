//! Each thread's last error, and the runtime's words for an error. Programs match on those words.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use crate::error::Code;
use crate::ffi::{Status, Text, unserved};

pub const INVALID_CONFIGURATION: Code = Code::new(9);
pub const INVALID_PITCH_VALUE: Code = Code::new(12);
pub const INVALID_SYMBOL: Code = Code::new(13);
pub const INVALID_MEMCPY_DIRECTION: Code = Code::new(21);
pub const INSUFFICIENT_DRIVER: Code = Code::new(35);
pub const MISSING_CONFIGURATION: Code = Code::new(52);
pub const INVALID_DEVICE_FUNCTION: Code = Code::new(98);
pub const PEER_ACCESS_UNSUPPORTED: Code = Code::new(217);

thread_local!(static LAST: Cell<Status> = const { Cell::new(Ok(())) });

#[rustfmt::skip]
const TEXTS: &[(u32, &CStr, &CStr)] = &[
    (0, c"cudaSuccess", c"no error"),
    (1, c"cudaErrorInvalidValue", c"invalid argument"),
    (2, c"cudaErrorMemoryAllocation", c"out of memory"),
    (3, c"cudaErrorInitializationError", c"initialization error"),
    (9, c"cudaErrorInvalidConfiguration", c"invalid configuration argument"),
    (12, c"cudaErrorInvalidPitchValue", c"invalid pitch argument"),
    (13, c"cudaErrorInvalidSymbol", c"invalid device symbol"),
    (21, c"cudaErrorInvalidMemcpyDirection", c"invalid copy direction for memcpy"),
    (35, c"cudaErrorInsufficientDriver", c"CUDA driver version is insufficient for CUDA runtime version"),
    (52, c"cudaErrorMissingConfiguration", c"__global__ function call is not configured"),
    (98, c"cudaErrorInvalidDeviceFunction", c"invalid device function"),
    (100, c"cudaErrorNoDevice", c"no CUDA-capable device is detected"),
    (101, c"cudaErrorInvalidDevice", c"invalid device ordinal"),
    (200, c"cudaErrorInvalidKernelImage", c"device kernel image is invalid"),
    (201, c"cudaErrorDeviceUninitialized", c"invalid device context"),
    (209, c"cudaErrorNoKernelImageForDevice", c"no kernel image is available for execution on the device"),
    (217, c"cudaErrorPeerAccessUnsupported", c"peer access is not supported between these two devices"),
    (218, c"cudaErrorInvalidPtx", c"a PTX JIT compilation failed"),
    (222, c"cudaErrorUnsupportedPtxVersion", c"the provided PTX was compiled with an unsupported toolchain."),
    (301, c"cudaErrorFileNotFound", c"file not found"),
    (400, c"cudaErrorInvalidResourceHandle", c"invalid resource handle"),
    (401, c"cudaErrorIllegalState", c"the operation cannot be performed in the present state"),
    (500, c"cudaErrorSymbolNotFound", c"named symbol not found"),
    (600, c"cudaErrorNotReady", c"device not ready"),
    (700, c"cudaErrorIllegalAddress", c"an illegal memory access was encountered"),
    (702, c"cudaErrorLaunchTimeout", c"the launch timed out and was terminated"),
    (709, c"cudaErrorContextIsDestroyed", c"context is destroyed"),
    (710, c"cudaErrorAssert", c"device-side assert triggered"),
    (712, c"cudaErrorHostMemoryAlreadyRegistered", c"the memory is registered already"),
    (713, c"cudaErrorHostMemoryNotRegistered", c"the memory is not registered"),
    (716, c"cudaErrorMisalignedAddress", c"misaligned address"),
    (719, c"cudaErrorLaunchFailure", c"unspecified launch failure"),
    (801, c"cudaErrorNotSupported", c"operation not supported"),
    (900, c"cudaErrorStreamCaptureUnsupported", c"operation not permitted when stream is capturing"),
    (901, c"cudaErrorStreamCaptureInvalidated", c"operation failed due to a previous error during capture"),
    (902, c"cudaErrorStreamCaptureMerge", c"this would merge two captures"),
    (903, c"cudaErrorStreamCaptureUnmatched", c"the capture began on another stream"),
    (904, c"cudaErrorStreamCaptureUnjoined", c"capturing stream has unjoined work"),
    (907, c"cudaErrorCapturedEvent", c"the event was recorded in a capture"),
    (910, c"cudaErrorGraphExecUpdateFailure", c"the graphs differ in their shape"),
    (912, c"cudaErrorInvalidClusterSize", c"the GPU cannot launch such a cluster"),
    (999, c"cudaErrorUnknown", c"unknown error"),
];

pub fn remember(status: Status) -> Status {
    if status.is_err() {
        LAST.set(status);
    }
    status
}

fn texts(number: u32) -> (&'static CStr, &'static CStr) {
    const UNKNOWN: &CStr = c"unrecognized error code";
    TEXTS.iter().find(|row| row.0 == number).map_or((UNKNOWN, UNKNOWN), |row| (row.1, row.2))
}

/// The runtime's stubs call this, since a program may look only at the last error.
#[unsafe(no_mangle)]
extern "C" fn archfit_sim_unserved_in_runtime(name: Text) {
    LAST.set(Err(unserved(name.read().unwrap_or_default())));
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> Status {
    LAST.replace(Ok(()))
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> Status {
    LAST.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(number: u32) -> *const c_char {
    texts(number).0.as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(number: u32) -> *const c_char {
    texts(number).1.as_ptr()
}
