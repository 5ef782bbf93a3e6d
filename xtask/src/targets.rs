//! The GPUs that an arch list lays claim to, for the gates to hold an image against.

use std::fmt;

use archfit::arch::{ArchList, Capability, Suffix};

/// Newer than any that exists, so only PTX can reach it.
pub const FUTURE_GPU: Capability = Capability::from_sm(990).expect("99.0 is a valid capability");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub gpu: Capability,
    pub through_ptx: bool,
}

/// Each declared capability and, if there is portable PTX, every GPU still to come.
pub fn claims(archs: &ArchList) -> Vec<Claim> {
    let mut claims: Vec<Claim> = archs
        .sass
        .iter()
        .map(|target| Claim { gpu: target.capability, through_ptx: false })
        .collect();
    claims.dedup();
    if archs.ptx.iter().any(|target| target.suffix == Suffix::None) {
        claims.push(Claim { gpu: FUTURE_GPU, through_ptx: true });
    }
    claims
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.through_ptx { f.write_str("newer GPUs (+PTX)") } else { self.gpu.fmt(f) }
    }
}
