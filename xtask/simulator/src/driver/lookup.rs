//! The calls that hand out names and other functions.

use std::arch::naked_asm;
use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

use crate::error::Code;
use crate::ffi::{Handle, Library, Out, Status, Text, file_at, give, offer};
use crate::report;

/// Where a name's signature depends on the CUDA version that asks: from that version on, it has
/// this suffix. Every other name means its `_v2`, if it has one.
const LATER_SIGNATURES: [(&str, u32, &str); 12] = [
    ("cuCtxCreate", 11040, "_v3"),
    ("cuCtxCreate", 12050, "_v4"),
    ("cuCtxGetDevice", 0, ""),
    ("cuCtxGetDevice", 13000, "_v2"),
    ("cuCtxSynchronize", 0, ""),
    ("cuCtxSynchronize", 13000, "_v2"),
    ("cuGetProcAddress", 0, ""),
    ("cuGetProcAddress", 12000, "_v2"),
    ("cuDeviceGetUuid", 11040, "_v2"),
    ("cuStreamGetCaptureInfo", 0, ""),
    ("cuStreamGetCaptureInfo", 11030, "_v2"),
    ("cuStreamGetCaptureInfo", 12030, "_v3"),
];

fn find(name: &str, version: u32) -> Option<*mut c_void> {
    if !name.starts_with("cu") {
        return None;
    }
    let own = Library::open("libcuda.so.1").ok()?;
    let later = LATER_SIGNATURES.iter().rfind(|row| row.0 == name && row.1 <= version);
    let suffix = later.map_or("_v2", |row| row.2);
    own.symbol(&format!("{name}{suffix}")).or_else(|| own.symbol(name))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetProcAddress(
    name: Text,
    function: Out<*mut c_void>,
    version: u32,
    _flags: u64,
) -> Status {
    let found = find(name.read()?, version);
    give(function, found.unwrap_or(null_mut()))?;
    found.map(drop).ok_or(Code::NOT_FOUND)
}

/// This one succeeds for an unknown name, and says so in `is_missing`.
#[unsafe(no_mangle)]
extern "C" fn cuGetProcAddress_v2(
    name: Text,
    function: Out<*mut c_void>,
    version: u32,
    _flags: u64,
    is_missing: Out<u32>,
) -> Status {
    let found = find(name.read()?, version);
    _ = give(is_missing, found.is_none().into());
    give(function, found.unwrap_or(null_mut()))
}

/// The CUDA runtime reaches the driver through these private tables, which have no documentation.
#[unsafe(naked)]
#[unsafe(no_mangle)]
extern "C" fn cuGetExportTable(table: Out<*mut c_void>, id: *const c_void) -> Status {
    // It adds its return address as a third argument, which Rust has no other way to read.
    #[cfg(target_arch = "x86_64")]
    naked_asm!("mov rdx, [rsp]", "jmp {}", sym refuse_table);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("mov x2, x30", "b {}", sym refuse_table);
}

extern "C" fn refuse_table(table: Out<*mut c_void>, _id: *const c_void, caller: usize) -> Status {
    let caller = file_at(caller);
    // NVRTC asks too, and compiles just as well without them.
    let name = caller.as_deref().and_then(Path::file_name).unwrap_or_default();
    if !name.as_encoded_bytes().starts_with(b"libnvrtc") {
        report::runtime_api(caller.as_deref());
    }
    give(table, null_mut()).and(Err(Code::NOT_SUPPORTED))
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorName(status: Status, text: Out<*const c_char>) -> Status {
    give(text, status.err().map_or(c"CUDA_SUCCESS", |code| code.texts().0).as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn cuGetErrorString(status: Status, text: Out<*const c_char>) -> Status {
    give(text, status.err().map_or(c"no error", |code| code.texts().1).as_ptr())
}

/// The simulator says its problems on stderr, so the driver's log stays empty.
#[unsafe(no_mangle)]
extern "C" fn cuLogsRegisterCallback(
    _function: usize,
    _data: usize,
    handle: Out<Handle>,
) -> Status {
    offer(handle, 1);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuLogsUnregisterCallback(_handle: Handle) -> Status {
    Ok(())
}
