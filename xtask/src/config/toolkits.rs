//! What each CUDA toolkit can compile, so that a wrong arch is caught before any download.

use archfit::gpu::{CudaVersion, Suffix, Target};

const OLD: &[u32] = &[50, 52, 53, 60, 61, 62, 70, 72];
const COMMON: &[u32] = &[75, 80, 86, 87, 89, 90];
const NEWEST_KNOWN: CudaVersion = CudaVersion { major: 13, minor: 5 };

/// The plain targets of a toolkit. `None` if conda-forge has no such nvcc.
pub(super) fn targets(toolkit: CudaVersion) -> Option<Vec<u32>> {
    let (old, new): (&[u32], &[u32]) = match (toolkit.major, toolkit.minor) {
        (12, 0..=6) => (OLD, &[]),
        (12, 8) => (OLD, &[100, 101, 120]),
        (12, 9) => (OLD, &[100, 101, 103, 120, 121]),
        (13, 0..=3) => (&[], &[88, 100, 103, 110, 120, 121]),
        (13.., _) => (&[], &[88, 100, 103, 107, 110, 120, 121]),
        _ => return None,
    };
    let mut all = [old, COMMON, new].concat();
    all.sort_unstable();
    Some(all)
}

pub fn compiles(toolkit: CudaVersion, target: Target) -> bool {
    let sm = target.capability.sm();
    let has_suffix = match target.suffix {
        Suffix::None => true,
        Suffix::Specific => sm >= 90,
        Suffix::Family => sm >= 100 && toolkit >= CudaVersion { major: 12, minor: 9 },
    };
    // What a later toolkit adds is for its nvcc to say.
    let may_be_new = toolkit > NEWEST_KNOWN && sm > 100;
    has_suffix && (may_be_new || targets(toolkit).is_some_and(|targets| targets.contains(&sm)))
}
