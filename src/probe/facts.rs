//! What was observed on a host, before any judgement. The probe fills it in; the decision reads it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::gpu::{Branch, Capability, CudaVersion, Gfx};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    pub environment: Environment,
    /// `None` where NVML is absent or failed.
    pub nvml: Option<Nvml>,
    /// Why, if NVML is there and its driver is loaded.
    pub nvml_failure: Option<Failure>,
    pub library: Library,
    pub cuda: Cuda,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Environment {
    pub cuda_visible_devices: Option<String>,
    /// Whether `CUDA_DEVICE_ORDER` makes CUDA count GPUs as NVML does.
    pub pci_order: bool,
    pub uid: u32,
    /// GPU device nodes that exist, and that this user cannot open.
    pub denied_nodes: Vec<DeniedNode>,
    /// Each with its chip, where that is known.
    pub amd_gpus: Vec<Option<Gfx>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeniedNode {
    pub path: String,
    pub gid: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Nvml {
    pub driver: Option<String>,
    pub gpus: Vec<Device>,
}

/// The libcuda that was loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    pub version: Option<CudaVersion>,
    pub path: Option<String>,
    pub simulated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Cuda {
    /// There is no libcuda, or it was not looked for.
    #[default]
    Absent,
    InitFailed(Failure),
    /// The visible GPUs, in CUDA's order.
    Devices(Vec<Probed>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Device {
    pub name: Option<String>,
    pub uuid: Option<String>,
    pub capability: Option<Capability>,
    pub free_mib: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probed {
    pub device: Device,
    /// The `__CUDA_ARCH__` that the verified kernel reported.
    pub launch: Result<u32, Failure>,
}

/// Why a driver call or a probe did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Failure {
    /// A plain number, because drivers return codes that no enum lists.
    Code {
        call: String,
        code: u32,
    },
    MissingSymbol(String),
    Unloadable(String),
    Nvml(String),
    /// The GPU's compute mode lets no process open it.
    Prohibited,
    WrongResult,
    Hung,
    Crashed(String),
    NotRun(String),
    /// No process or thread could be made for it, so the driver was never asked.
    NotStarted(String),
}

impl Failure {
    pub fn code(&self) -> Option<u32> {
        match self {
            Self::Code { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code { call, code } => write!(f, "{call} returned CUDA error {code}"),
            Self::MissingSymbol(name) => write!(f, "libcuda has no {name}"),
            Self::Unloadable(error) => write!(f, "libcuda cannot be loaded: {error}"),
            Self::Nvml(error) => f.write_str(error),
            Self::Prohibited => f.write_str("the GPU's compute mode is Prohibited"),
            Self::WrongResult => f.write_str("the kernel ran and gave a wrong result"),
            Self::Hung => f.write_str("the driver did not answer in time"),
            Self::Crashed(how) => write!(f, "the driver crashed the probe ({how})"),
            Self::NotRun(why) => write!(f, "the probe did not run: {why}"),
            Self::NotStarted(why) => write!(f, "the probe could not be started: {why}"),
        }
    }
}

impl Facts {
    /// The branch to hold against a floor. libcuda's own version counts first, because a
    /// forward-compatibility library can be newer than the kernel module that NVML reports.
    pub fn branch(&self) -> Option<Branch> {
        let installed = self.nvml.as_ref().and_then(|nvml| nvml.driver.as_ref()?.parse().ok());
        self.library.version.map(CudaVersion::branch).or(installed)
    }

    pub fn nvml_gpus(&self) -> &[Device] {
        self.nvml.as_ref().map_or(&[], |nvml| &nvml.gpus)
    }
}
