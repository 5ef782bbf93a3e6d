//! cuBLAS's handles, errors and types, which cuBLASLt shares.

use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use super::{Device, check_driver, real};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give};
use crate::float::Format::{self, Bf16, F16, F32, F64};
use crate::host::HOST;
use crate::report;

pub const NOT_INITIALIZED: Code = Code::new(1);
pub const INVALID_VALUE: Code = Code::new(7);
const ARCH_MISMATCH: Code = Code::new(8);
pub const EXECUTION_FAILED: Code = Code::new(13);
pub const NOT_SUPPORTED: Code = Code::new(15);

static HANDLES: Handles<Mutex<Settings>> = Handles::new();

#[derive(Clone, Copy, Default)]
pub struct Settings {
    /// 1 if alpha and beta are on the device.
    pub pointer_mode: u32,
    math_mode: u32,
    pub stream: Handle,
}

pub fn settings(handle: Handle) -> Result<Settings, Code> {
    Ok(*HANDLES.get(handle).or(Err(NOT_INITIALIZED))?.lock().unwrap())
}

/// Fails where the real library could not start.
pub fn start(library: &str) -> Status {
    report::stand_in(library);
    check_driver(real::major()).or(Err(NOT_INITIALIZED))?;
    let arch = Device::current().or(Err(NOT_INITIALIZED))?.arch().or(Err(NOT_INITIALIZED))?;
    let oldest = if real::major() >= 13 { 75 } else { 50 };
    if let Some(gpu) = HOST.gpus.iter().find(|gpu| gpu.arch() == arch && arch < oldest) {
        report::say(&format!("{library} {} has no code for {}", real::major(), gpu.name));
        report::refused(gpu, Code::NO_BINARY_FOR_GPU, None);
        return Err(ARCH_MISMATCH);
    }
    Ok(())
}

/// A `cudaDataType`, or from 64 on a `cublasComputeType_t`.
pub fn format(number: u32) -> Result<Format, Code> {
    match number {
        0 | 68 | 69 | 74 | 75 | 77 | 78 => Ok(F32),
        1 | 70 | 71 => Ok(F64),
        2 | 64 | 65 => Ok(F16),
        14 => Ok(Bf16),
        _ => Err(unserved(&format!("a cuBLAS product of the type {number}"))),
    }
}

pub fn unserved(call: &str) -> Code {
    report::unserved(call);
    NOT_SUPPORTED
}

/// Fails for the formats of A, B and C that cuBLAS does not multiply with sums in `sums`.
pub fn check_formats([a, b, c]: [Format; 3], sums: Format) -> Status {
    let is_known = match sums {
        F32 => a != F64 && (c == a || c == F32),
        F16 | F64 => a == sums && c == sums,
        _ => false,
    };
    if a != b || !is_known {
        return Err(NOT_SUPPORTED);
    }
    let arch = || Device::current().ok()?.arch().ok();
    if sums == F16 && arch().ok_or(NOT_INITIALIZED)? < 53 { Err(ARCH_MISMATCH) } else { Ok(()) }
}

#[unsafe(no_mangle)]
extern "C" fn cublasCreate_v2(handle: Out<Handle>) -> Status {
    start("cuBLAS")?;
    give(handle, HANDLES.add(Mutex::default())).or(Err(INVALID_VALUE))
}

#[unsafe(no_mangle)]
extern "C" fn cublasDestroy_v2(handle: Handle) -> Status {
    HANDLES.remove(handle).map(drop).or(Err(NOT_INITIALIZED))
}

/// The calls that set and get one of the settings.
macro_rules! accessors {
    ($($set:ident $get:ident: $field:ident, $kind:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $set(handle: Handle, value: $kind) -> Status {
            HANDLES.get(handle).or(Err(NOT_INITIALIZED))?.lock().unwrap().$field = value;
            Ok(())
        }

        #[unsafe(no_mangle)]
        extern "C" fn $get(handle: Handle, value: Out<$kind>) -> Status {
            give(value, settings(handle)?.$field).or(Err(INVALID_VALUE))
        }
    )*};
}

accessors! {
    cublasSetPointerMode_v2 cublasGetPointerMode_v2: pointer_mode, u32;
    cublasSetMathMode cublasGetMathMode: math_mode, u32;
    cublasSetStream_v2 cublasGetStream_v2: stream, Handle;
}

#[unsafe(no_mangle)]
extern "C" fn cublasSetWorkspace_v2(handle: Handle, _address: u64, _size: usize) -> Status {
    settings(handle).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetVersion() -> usize {
    (real::major() * 10000 + real::minor() * 100) as usize
}

#[unsafe(no_mangle)]
extern "C" fn cublasGetVersion_v2(_handle: Handle, version: Out<u32>) -> Status {
    give(version, cublasLtGetVersion() as u32).or(Err(INVALID_VALUE))
}

/// The major, the minor or the patch level.
#[unsafe(no_mangle)]
extern "C" fn cublasGetProperty(property: u32, value: Out<u32>) -> Status {
    let numbers = [real::major(), real::minor(), 0];
    give(value, *numbers.get(property as usize).ok_or(INVALID_VALUE)?).or(Err(INVALID_VALUE))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtGetProperty(property: u32, value: Out<u32>) -> Status {
    cublasGetProperty(property, value)
}

fn name_of(status: Status) -> &'static CStr {
    match status {
        Ok(()) => c"CUBLAS_STATUS_SUCCESS",
        Err(NOT_INITIALIZED) => c"CUBLAS_STATUS_NOT_INITIALIZED",
        Err(INVALID_VALUE) => c"CUBLAS_STATUS_INVALID_VALUE",
        Err(ARCH_MISMATCH) => c"CUBLAS_STATUS_ARCH_MISMATCH",
        Err(EXECUTION_FAILED) => c"CUBLAS_STATUS_EXECUTION_FAILED",
        Err(NOT_SUPPORTED) => c"CUBLAS_STATUS_NOT_SUPPORTED",
        Err(_) => c"simulated error",
    }
}

macro_rules! texts {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(status: Status) -> *const c_char {
            name_of(status).as_ptr()
        }
    )*};
}

texts!(cublasGetStatusName cublasGetStatusString cublasLtGetStatusName cublasLtGetStatusString);
