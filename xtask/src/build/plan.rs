//! Everything that one image is built from, settled before its first step runs.

use anyhow::Result;

use crate::config::Variant;
use crate::locks::Lock;
use crate::platform::System;
use crate::toolchain::Toolchain;
use crate::workspace::Project;

pub struct Plan<'a> {
    pub variant: &'a Variant,
    pub lock: Lock,
    pub toolchain: Toolchain,
}

impl<'a> Plan<'a> {
    /// Installs the toolchain for building on `host`, unless the cache has it.
    pub fn prepare(project: &Project, variant: &'a Variant, host: System) -> Result<Self> {
        let lock = Lock::read(&project.paths.lock(variant))?;
        let toolchain = Toolchain::install(host, variant, &lock)?;
        if variant.cargo.builds_something() {
            toolchain.shared.check_rust(&project.paths.root, &[])?;
        }
        Ok(Self { variant, lock, toolchain })
    }
}
