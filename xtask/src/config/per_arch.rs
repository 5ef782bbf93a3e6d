//! `cargo.per-arch`: one image that holds a build of the programs for each arch.

use anyhow::Result;
use archfit::gpu::Target;

use super::{Variant, schema};
use crate::support::yaml::Document;

impl Variant {
    /// Each arch that gets a build, with this variant narrowed to it. Empty without `cargo.per-arch`.
    pub fn builds(&self) -> Vec<(Target, Self)> {
        let (Some(gpu), true) = (&self.gpu, self.cargo.per_arch) else {
            return Vec::new();
        };
        let narrowed = |arch: Target| Self { gpu: Some(gpu.of_build(arch)), ..self.clone() };
        gpu.archs.sass.iter().map(|&arch| (arch, narrowed(arch))).collect()
    }
}

/// A CPU variant takes no notice of the key at the top level.
pub(super) fn check(
    document: &Document,
    key: &str,
    own: &schema::Variant,
    variant: &Variant,
) -> Result<()> {
    let (cargo, is_own) = (&variant.cargo, own.cargo.per_arch.is_some());
    let (message, hint) = match &variant.gpu {
        _ if !cargo.per_arch => return Ok(()),
        None if is_own => ("a CPU variant has no archs to build for", "add `toolkit` and `archs`"),
        Some(_) if !cargo.builds_something() => {
            ("there is no program to build for each arch", "name one with `cargo.package`")
        }
        Some(_) if !cargo.uses_toolkit => (
            "with `uses-toolkit: false` no build sees its arch, so all would be the same",
            "leave out one of the two",
        ),
        Some(_) if cargo.env.contains_key("CUDA_COMPUTE_CAP") => (
            "`cargo.env` sets CUDA_COMPUTE_CAP, so every build would get the same arch",
            "leave it out: each build is given its own",
        ),
        _ => return Ok(()),
    };
    let path = ["variants", key, "cargo", "per-arch"];
    Err(document.error(&path[if is_own { 0 } else { 2 }..], message, hint))
}
