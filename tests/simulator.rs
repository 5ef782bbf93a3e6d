//! The simulated driver's rules against NVIDIA's tools. One test, because it sets the environment.
#![cfg(feature = "cuda")]
#![allow(unsafe_code)]

mod support;

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::path::PathBuf;
use std::ptr::null_mut;

use archfit::gpu::Suffix;
use support::{Cell, compat_cells, sample_fatbin};

/// A real fatbin with one compressed entry, relabelled for the cell's target.
fn fatbin_for(cell: &Cell) -> Vec<u8> {
    let mut bytes = sample_fatbin("cuda12.9-compress-size");
    let field = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap());
    let entry_length = field(&bytes, 20) + field(&bytes, 24);
    bytes[8..12].copy_from_slice(&entry_length.to_le_bytes());
    bytes[16] = if cell.is_ptx { 1 } else { 2 };
    bytes[44..48].copy_from_slice(&cell.target.capability.sm().to_le_bytes());
    bytes[58] = match cell.target.suffix {
        Suffix::None => 0,
        Suffix::Specific => 0x10,
        Suffix::Family => 0x20,
    };
    bytes
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn the_simulator_agrees_with_nvidias_tools() {
    let cells = compat_cells();
    let devices = Vec::from_iter(cells.iter().map(|cell| cell.device).collect::<BTreeSet<_>>());
    let gpus: Vec<String> =
        devices.iter().map(|device| format!("card:{device}:1024:1024")).collect();
    let folder = PathBuf::from(std::env::var_os("ARCHFIT_TEST_SIMULATOR").unwrap());
    // SAFETY: no other test shares this process, and the types are those of the driver's API.
    unsafe {
        std::env::set_var("ARCHFIT_SIM_GPUS", gpus.join(";"));
        std::env::set_var("ARCHFIT_SIM_DRIVER", "620");
        std::env::remove_var("CUDA_VISIBLE_DEVICES");
        let cuda = libloading::Library::new(folder.join("libcuda.so.1")).unwrap();
        let init = cuda.get::<unsafe extern "C" fn(u32) -> u32>("cuInit").unwrap();
        let retain = cuda
            .get::<unsafe extern "C" fn(*mut *mut c_void, i32) -> u32>("cuDevicePrimaryCtxRetain")
            .unwrap();
        let select =
            cuda.get::<unsafe extern "C" fn(*mut c_void) -> u32>("cuCtxSetCurrent").unwrap();
        let load = cuda
            .get::<unsafe extern "C" fn(*mut *mut c_void, *const u8) -> u32>("cuModuleLoadData")
            .unwrap();
        assert_eq!(init(0), 0);
        for cell in &cells {
            let (mut context, mut module) = (null_mut(), null_mut());
            assert_eq!(
                retain(&raw mut context, devices.binary_search(&cell.device).unwrap() as i32),
                0
            );
            select(context);
            let code = load(&raw mut module, fatbin_for(cell).as_ptr());
            assert_eq!(
                code,
                if cell.runs { 0 } else { 209 },
                "{} (PTX: {}) on {}",
                cell.target,
                cell.is_ptx,
                cell.device
            );
        }
    }
}
