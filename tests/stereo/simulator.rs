//! The simulated driver, which interprets the PTX that was kept from the pack's build.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// How many there are in the PTX of the stereo kernels.
pub const BARRIERS: usize = 4;
const BARRIER: &str = "bar.sync \t0;";

fn required(name: &str) -> PathBuf {
    env::var_os(name).unwrap_or_else(|| panic!("{name} is not set: run `cargo xtask ci`")).into()
}

pub fn packs() -> PathBuf {
    required("ARCHFIT_TEST_PACKS")
}

/// Puts the command on a simulated GPU that the `cuda` pack fits.
pub fn simulate(command: &mut Command, free_mib: u32) -> &mut Command {
    let inherited = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders =
        [required("ARCHFIT_TEST_SIMULATOR")].into_iter().chain(env::split_paths(&inherited));
    command
        .env("LD_LIBRARY_PATH", env::join_paths(folders).unwrap())
        .env("ARCHFIT_PACK", packs().join("cuda"))
        .env("ARCHFIT_SIM_GPUS", format!("Test GPU:8.6:8192:{free_mib}"))
        .env_remove("CUDA_VISIBLE_DEVICES")
}

/// Copies the kept PTX into `folder`, without barrier `number` of the stereo kernels.
pub fn keep_without_barrier(number: usize, folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    let block_match = fs::read(packs().join("cuda/block_match.fatbin")).unwrap();
    for entry in fs::read_dir(packs().with_file_name("images").join("cuda/ptx")).unwrap() {
        let path = entry.unwrap().path();
        let (name, mut bytes) =
            (path.file_name().unwrap().to_str().unwrap(), fs::read(&path).unwrap());
        let module = path.with_file_name(format!("{}.fatbin", name.split('.').next().unwrap()));
        if name.ends_with(".ptx") && fs::read(module).unwrap() == block_match {
            let start =
                str::from_utf8(&bytes).unwrap().match_indices(BARRIER).nth(number).unwrap().0;
            bytes.drain(start..start + BARRIER.len());
        }
        fs::write(folder.join(name), bytes).unwrap();
    }
}
