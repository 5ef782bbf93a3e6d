//! The machine that builds and the machine that an image is for, as values.

use std::fmt;
use std::str::FromStr;

use anyhow::Result;
use archfit::cpu::{ParseCpuError, Platform};

use crate::support::hint::{Explain, hinted};

/// One kind of Linux machine, by the names that it has in Rust, conda, OCI and the filesystem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct System {
    pub platform: Platform,
    pub rust_target: &'static str,
    pub conda_subdir: &'static str,
    /// The prefix of the conda compilers' file names.
    pub conda_triple: &'static str,
    /// The folder under `targets/` in a CUDA toolkit.
    pub cuda_target: &'static str,
    pub oci_architecture: &'static str,
    pub loader: &'static str,
    /// Where programs expect the loader.
    pub loader_folder: &'static str,
    /// Debian's library folder, where CDI puts the driver of a Debian or Ubuntu host.
    pub multiarch_folder: &'static str,
    /// Where a Jetson's driver is mounted, from JetPack 6 on and before it.
    pub jetson_folders: &'static [&'static str],
}

impl System {
    pub const AMD64: Self = Self {
        platform: Platform::Amd64,
        rust_target: "x86_64-unknown-linux-gnu",
        conda_subdir: "linux-64",
        conda_triple: "x86_64-conda-linux-gnu",
        cuda_target: "x86_64-linux",
        oci_architecture: "amd64",
        loader: "ld-linux-x86-64.so.2",
        loader_folder: "/lib64",
        multiarch_folder: "/usr/lib/x86_64-linux-gnu",
        jetson_folders: &[],
    };

    pub const ARM64: Self = Self {
        platform: Platform::Arm64,
        rust_target: "aarch64-unknown-linux-gnu",
        conda_subdir: "linux-aarch64",
        conda_triple: "aarch64-conda-linux-gnu",
        cuda_target: "sbsa-linux",
        oci_architecture: "arm64",
        loader: "ld-linux-aarch64.so.1",
        loader_folder: "/lib",
        multiarch_folder: "/usr/lib/aarch64-linux-gnu",
        jetson_folders: &["/usr/lib/aarch64-linux-gnu/nvidia", "/usr/lib/aarch64-linux-gnu/tegra"],
    };

    pub const ALL: [Self; 2] = [Self::AMD64, Self::ARM64];

    /// What a config or a command means when it names no platform.
    pub const DEFAULT: Self = Self::AMD64;

    /// This machine, if images can be built on it.
    pub fn host() -> Result<Self> {
        let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
        let system = if os == "linux" { Self::of(Platform::THIS) } else { None };
        system.explain(|| {
            hinted(
                format!("archfit builds on Linux, x86-64 or arm64, and this is {os} {arch}"),
                "run it on such a machine or CI runner",
            )
        })
    }

    pub fn of(platform: Platform) -> Option<Self> {
        Self::ALL.into_iter().find(|system| system.platform == platform)
    }

    /// Whether this machine can build and test images for `target`. Only Arm is emulated.
    pub fn builds_for(self, target: Self) -> bool {
        self == target || target == Self::ARM64
    }

    /// What sets this platform's files apart. Those of the default one have no such ending.
    pub fn file_ending(self) -> String {
        if self == Self::DEFAULT { String::new() } else { format!(".{}", self.oci_architecture) }
    }

    /// gcc 13 is the newest that every CUDA 12 toolkit from 12.4 accepts.
    pub fn default_packages(self) -> [String; 2] {
        [format!("gxx_{} 13.*", self.conda_subdir), format!("sysroot_{} 2.34.*", self.conda_subdir)]
    }
}

impl fmt::Display for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.platform.fmt(f)
    }
}

impl FromStr for System {
    type Err = ParseCpuError;

    fn from_str(text: &str) -> Result<Self, ParseCpuError> {
        Ok(if text.parse::<Platform>()? == Platform::Arm64 { Self::ARM64 } else { Self::AMD64 })
    }
}
