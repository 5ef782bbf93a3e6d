//! `cudaDeviceProp`, which is a row of the driver's attributes after a name, a UUID and a size.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use super::with_driver;
use crate::ffi::{Out, Status, call, give};
use crate::stand_in::real;

const NAME_BYTES: usize = 256;
const TOTAL_MEMORY_AT: usize = 288;

/// The fields after `totalGlobalMem`, by their numbers in `CUdevice_attribute`. Those that only one
/// major has are marked with it.
#[rustfmt::skip]
const FIELDS: &[(Option<u32>, &[u8])] = &[
    (None, &[8, 12, 10, 11, 1, 2, 3, 4, 5, 6, 7]),
    (Some(12), &[13]),
    (None, &[9, 75, 76, 14, 51]),
    (Some(12), &[15]),
    (None, &[16]),
    (Some(12), &[17]),
    (None, &[18, 19]),
    (Some(12), &[20]),
    // Textures, and then surfaces.
    (None, &[21, 77]),
    (Some(12), &[69]),
    (None, &[22, 23, 73, 74, 70, 71, 72, 45, 46, 24, 25, 26, 47, 48, 49, 52, 42, 43, 27, 28, 29, 53, 54]),
    (None, &[55, 56, 57, 58, 59, 60, 61, 62, 63, 64, 65, 66, 67, 68, 30]),
    (None, &[31, 32, 33, 34, 50, 35, 40, 41]),
    (Some(12), &[36]),
    (None, &[37, 38, 108, 39, 78, 79, 80, 81, 82, 83, 84, 85, 86]),
    (Some(12), &[87]),
    (None, &[88, 89, 90, 91, 95]),
    (Some(12), &[96]),
    (None, &[97, 100, 101, 106, 109, 111, 99, 112, 113, 114, 115, 116, 117, 118, 119, 121, 125, 120, 129]),
    (Some(13), &[130, 131, 133, 134, 139, 140, 143]),
];

/// The attributes whose field is a `size_t`. Every other is an `int`.
const SIZES: [u8; 9] = [8, 9, 11, 14, 30, 51, 81, 97, 111];

/// `SIZE` is that of the struct, which ends in reserved fields.
fn describe<const SIZE: usize>(out: Out<[u8; SIZE]>, device: c_int, major: u32) -> Status {
    with_driver(|driver| {
        let (mut bytes, mut at) = ([0; SIZE], TOTAL_MEMORY_AT + 8);
        let mut total = 0_usize;
        // SAFETY: see the top of mod.rs. The name is followed by the UUID's 16 bytes.
        unsafe {
            call!(driver, cuDeviceGetName(bytes.as_mut_ptr(), NAME_BYTES as c_int, device))?;
            call!(driver, cuDeviceGetUuid_v2(bytes[NAME_BYTES..].as_mut_ptr(), device))?;
            call!(driver, cuDeviceTotalMem_v2(&raw mut total, device))?;
        }
        bytes[TOTAL_MEMORY_AT..at].copy_from_slice(&total.to_le_bytes());
        let rows = FIELDS.iter().filter(|(only, _)| only.is_none_or(|only| only == major));
        for &attribute in rows.flat_map(|row| row.1) {
            let (mut value, size) = (0_u32, if SIZES.contains(&attribute) { 8 } else { 4 });
            // SAFETY: see the top of mod.rs.
            unsafe {
                call!(driver, cuDeviceGetAttribute(&raw mut value, u32::from(attribute), device))
            }?;
            at = at.next_multiple_of(size);
            bytes[at..at + 4].copy_from_slice(&value.to_le_bytes());
            at += size;
        }
        give(out, bytes)
    })
}

/// CUDA 12's header gives it this name.
#[unsafe(no_mangle)]
extern "C" fn cudaGetDeviceProperties_v2(out: Out<[u8; 1032]>, device: c_int) -> Status {
    describe(out, device, 12)
}

/// In libcudart 12, this name is for the start of the struct, which is all that CUDA 11 had.
#[unsafe(no_mangle)]
unsafe extern "C" fn cudaGetDeviceProperties(out: *mut u8, device: c_int) -> Status {
    const CUDA_11_BYTES: usize = 728;
    if real::major() >= 13 {
        // SAFETY: the caller gives null or a struct of this size.
        return describe::<1008>(unsafe { out.cast::<MaybeUninit<_>>().as_mut() }, device, 13);
    }
    let mut whole = MaybeUninit::uninit();
    cudaGetDeviceProperties_v2((!out.is_null()).then_some(&mut whole), device)?;
    // SAFETY: it was just filled, and the caller gives a struct of this size.
    unsafe { out.copy_from(whole.as_ptr().cast(), CUDA_11_BYTES) };
    Ok(())
}
