//! Observes this machine, and judges nothing. Only on Linux is there a driver to ask.

#[doc(hidden)]
pub mod facts;
#[cfg(target_os = "linux")]
mod linux;

#[cfg(target_os = "linux")]
pub(crate) use linux::{
    Depth, ModuleFile, SONAME, amd, child, environment, gather, has_no_driver, loading, program,
    worker,
};

use crate::cpu::{Cpu, CpuLevel, Platform};

/// The CPU that this program runs on.
pub(crate) fn this_cpu() -> Cpu {
    Cpu::new(Platform::THIS, cpu_level())
}

/// By the x86-64 psABI's lists. A feature that this program was compiled for always counts as
/// present, which is one reason why the gate is built for the baseline.
#[cfg(target_arch = "x86_64")]
fn cpu_level() -> Option<CpuLevel> {
    macro_rules! has {
        ($($feature:tt)+) => { $(std::is_x86_feature_detected!($feature))&&+ };
    }
    let steps = [
        (CpuLevel::V2, has!("cmpxchg16b" "popcnt" "sse3" "ssse3" "sse4.1" "sse4.2")),
        (CpuLevel::V3, has!("avx" "avx2" "bmi1" "bmi2" "f16c" "fma" "lzcnt" "movbe" "xsave")),
        (CpuLevel::V4, has!("avx512f" "avx512bw" "avx512cd" "avx512dq" "avx512vl")),
    ];
    let reached = steps.into_iter().take_while(|&(_, has_all)| has_all).last();
    Some(reached.map_or(CpuLevel::Baseline, |(level, _)| level))
}

#[cfg(not(target_arch = "x86_64"))]
fn cpu_level() -> Option<CpuLevel> {
    None
}
