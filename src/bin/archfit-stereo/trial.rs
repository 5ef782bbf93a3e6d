//! A tiny pair to try the GPU on. The probe shows that one kernel runs, not that these are right.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use crate::cpu;
use crate::gpu::Kernels;
use crate::gpu_error::GpuError;
use crate::pair::Pair;
use crate::settings::Settings;

/// The side of the square that can be matched.
const SIDE: usize = 16;
const SHIFT: usize = 5;

pub fn run(kernels: &Kernels, settings: Settings) -> Result<(), GpuError> {
    let pair = shifted_noise(settings);
    let expected = cpu::match_pair(&pair, settings);
    let expected = expected.map_err(|error| GpuError::NoReference(error.message))?;
    if kernels.match_pair(&pair)?.sixteenths == expected.sixteenths {
        Ok(())
    } else {
        Err(GpuError::WrongResult)
    }
}

/// The reference itself must find the shift.
pub fn check_cpu(settings: Settings) -> anyhow::Result<()> {
    let found = cpu::match_pair(&shifted_noise(settings), settings)?.sixteenths;
    let right = found.iter().filter(|&&value| (value + 8) / 16 == SHIFT as i16).count();
    anyhow::ensure!(
        right * 2 >= SIDE * SIDE,
        "the self-test failed: the CPU matched {right} pixels"
    );
    Ok(())
}

fn shifted_noise(settings: Settings) -> Pair {
    let (width, height) = (settings.lost_columns() + SIDE, settings.lost_rows() + SIDE);
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let noise =
        |start| (start..).take(width * height).map(|at| hasher.hash_one(at) as u8).collect();
    Pair { width, height, left: noise(0), right: noise(SHIFT) }
}
