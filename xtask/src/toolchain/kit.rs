//! The kit: the gate, the simulator and a probe for every generation, compiled to run in any image
//! with glibc. A release binary carries it, and so needs no Rust.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use archfit::catalog::GpuSupport;
use archfit::pack::Pack;
use flate2::read::GzDecoder;

use super::Prefix;
use crate::config::{Role, Spec};
use crate::locks::Lock;
use crate::platform::System;
use crate::support::digest::Digest;
use crate::support::tool::EMBEDDED_KIT;
use crate::support::{cache, files};

pub struct Kit {
    pub folder: PathBuf,
}

impl Kit {
    pub const TARGET: System = System::AMD64;
    /// Of its toolchain.
    pub const LOCK: &str = include_str!("../../kit/docker/locks/probe.lock");
    pub const GPU_GATE: &str = "gpu/archfit";
    pub const PACK: &str = "pack";
    pub const SIMULATOR: &str = "simulator";
    /// Only a release's kit has this, which images without a GPU get.
    pub const CPU_GATE: &str = "cpu/archfit";
    /// Beside each gate: the name and version of each of its crates.
    pub const CRATES: &str = "crates.json";

    /// This binary's own, if it has one for `target`.
    pub fn embedded(target: System) -> Result<Option<Self>> {
        if EMBEDDED_KIT.is_empty() || target != Self::TARGET {
            return Ok(None);
        }
        let folder = cache::entry("kit", &Digest::of(EMBEDDED_KIT), |folder| {
            let mut archive = tar::Archive::new(GzDecoder::new(EMBEDDED_KIT));
            archive.unpack(folder).with_context(|| files::cannot_write(folder))?;
            files::open_to_all(folder)
        })?;
        Ok(Some(Self { folder }))
    }

    /// The compilers of a gate for the platform of `shared`, without any of a project's libraries.
    /// On amd64 they are the kit's own, and only a locked Rust comes from `shared`.
    pub fn compilers(shared: &Prefix) -> Result<Prefix> {
        let mut compilers = if shared.target == Self::TARGET {
            let lock = Lock::parse(Self::LOCK.as_bytes())?;
            let specs = lock.shared_specs.iter().map(|text| Spec::new(text));
            let specs: Vec<Spec> = specs.collect::<Result<_>>()?;
            let packages = lock.closure(&specs).packages;
            Prefix::install("the gate's toolchain", &packages, System::host()?, Self::TARGET)?
        } else {
            shared.for_role(Role::Compiler).clone()
        };
        if let Some(rust) = shared.tools.get(&Role::Rust) {
            compilers.tools.insert(Role::Rust, rust.clone());
        }
        Ok(compilers)
    }

    pub fn gate(&self, for_gpus: bool) -> PathBuf {
        self.folder.join(if for_gpus { Self::GPU_GATE } else { Self::CPU_GATE })
    }

    /// The manifest of each crate in that gate, with its licence texts beside it.
    pub fn crates(&self, for_gpus: bool) -> Result<BTreeMap<(String, String), PathBuf>> {
        let list = files::read(&self.gate(for_gpus).with_file_name(Self::CRATES))?;
        let crates: Vec<(String, String)> = serde_json::from_slice(&list)?;
        Ok(crates.into_iter().map(|it| (it.clone(), self.manifest_of(&it))).collect())
    }

    pub fn manifest_of(&self, (name, version): &(String, String)) -> PathBuf {
        self.folder.join(format!("crates/{name}-{version}/Cargo.toml"))
    }

    /// What its probe runs on.
    pub fn support(&self) -> Result<GpuSupport> {
        let pack = Pack::open(&self.folder.join(Self::PACK))?;
        pack.catalog().current().and_then(|own| own.gpu.clone()).context("the kit has no probe")
    }
}
