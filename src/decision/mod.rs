//! Facts and a catalog in, a decision out. Pure: it reads no file, variable or driver.
//!
//! Two questions stay apart: whether the image fits a GPU, and which backend this run uses.

mod advice;
mod affinity;
mod builds;
mod devices;
mod draft;
mod faults;
mod judge;
mod pick;
mod processor;
mod report;
mod verdict;
mod visible;

use serde::{Deserialize, Serialize};

use crate::catalog::{Catalog, Variant};
use crate::gpu::{Branch, Capability, Fit, Target};
use crate::probe::facts::Device;

pub use crate::options::Backend;
pub use affinity::NodeAffinity;
pub(crate) use judge::unanswered;
pub use judge::{Build, judge};
pub use pick::{Pick, pick, pick_here};
pub use processor::{Choice, NoImage, choose, judge_on};
pub use report::Refusal;
pub(crate) use verdict::blames_the_image;

/// How the reason ends whenever the backend is the CPU.
const ON_THE_CPU: &str = ", so it runs on the CPU";
const SCHEMA: u32 = 1;
pub const EXIT_WRONG_IMAGE: u8 = 3;
pub(crate) const EXIT_BROKEN: u8 = 4;
const EXIT_GPU_REQUIRED: u8 = 5;

/// What was found. It never gains a value, because older libraries could not read one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum State {
    /// A kernel ran on a GPU, and its result was right.
    Ready,
    /// The image, the binary or the pack is not for a GPU.
    CpuBuild,
    /// There is no driver, or it sees no GPU.
    NoGpu,
    /// `CUDA_VISIBLE_DEVICES` or `ARCHFIT_FORCE` leaves no GPU.
    Hidden,
    /// The GPU fits, and cannot take the work now.
    Busy,
    /// The probe gave no answer that settles it.
    Inconclusive,
    /// The image has no code for this hardware.
    ArchMismatch,
    /// The image has code for the GPU, and the driver predates it.
    DriverTooOld,
    /// The host's driver is broken or incomplete.
    DriverError,
    /// The pack is damaged, or has another interface.
    BadKernels,
}

/// A cause that is more exact than the [`State`] beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Condition {
    /// The GPU's compute mode is Prohibited.
    ComputeProhibited,
    /// The MPS server is recovering from a fault.
    MpsNotReady,
    /// The MPS server has all the clients that it can take.
    MpsClientLimit,
    /// The MPS server has no connection to the GPU left.
    MpsConnectionLimit,
    /// No process or thread could be started for the probe, so the driver was not asked.
    ProbeNotStarted,
    /// The `archfit` binary gave an answer that this library cannot parse.
    UnreadableAnswer,
    /// The image's programs use instructions that this CPU lacks.
    CpuTooOld,
    /// One that a later version of archfit named.
    #[serde(other)]
    Other,
}

/// What `archfit doctor --json` prints. `Display` gives the text report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Decision {
    /// The version of this format.
    pub schema: u32,
    /// `None` without a readable pack.
    pub variant: Option<String>,
    /// What was found.
    pub state: State,
    /// Where this run does its work.
    pub backend: Backend,
    /// Whether someone should be told.
    pub warn: bool,
    /// Why, in one sentence.
    pub reason: String,
    /// What to do about it, if anything helps.
    pub fix: Option<String>,
    /// Set when only a newer driver helps.
    pub min_driver: Option<Branch>,
    /// The entry of `gpus` that this run uses.
    pub device: Option<Gpu>,
    /// A variant that suits this machine better.
    pub switch_to: Option<Switch>,
    /// Every GPU that was visible.
    pub gpus: Vec<Gpu>,
    /// The driver's version, as far as it is known.
    pub driver: Option<String>,
    /// This image's tag, and what it was built for.
    pub image: Option<String>,
    /// Faults on GPUs that the run does not use, and waived limits of the image.
    pub notes: Vec<String>,
    /// Whether `ARCHFIT_FORCE` chose the backend.
    pub forced: bool,
    /// Whether the driver was archfit's simulator, so that no real GPU was involved.
    pub simulated: bool,
    /// A cause that `state` has no value for.
    #[serde(default)]
    pub condition: Option<Condition>,
    /// Whether `ARCHFIT_REQUIRE_GPU` forbids the CPU. [`Decision::refusal`] honours it.
    #[serde(default)]
    pub gpu_required: bool,
    /// The build that is started, in an image that has one for each arch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<Target>,
}

/// One GPU of the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gpu {
    /// As the driver gives it.
    pub name: String,
    /// As `nvidia-smi -L` prints it, and `CUDA_VISIBLE_DEVICES` takes it.
    pub uuid: Option<String>,
    /// `None` where the driver did not say.
    pub capability: Option<Capability>,
    /// Whether the image's code runs on it, with the present driver.
    pub fits: Fit,
    /// `None` where it is not known, or the GPU shares the host's memory.
    pub free_mib: Option<u64>,
    /// Its CUDA device number in this process. `None` where CUDA did not list it.
    pub ordinal: Option<u32>,
    /// The `__CUDA_ARCH__` of the probe kernel, where that ran and was verified.
    pub kernel_arch: Option<u32>,
    /// Whether it is hidden from the program because [`Decision::build`] has no code for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub left_out: bool,
}

/// A variant to use instead.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Switch {
    /// Its name.
    pub variant: String,
    /// The moving tag, then this release's tag. A pre-release gives only its own.
    pub tags: Vec<String>,
}

impl Decision {
    /// The exit code of `archfit doctor`.
    pub fn exit_code(&self, require_gpu: bool) -> u8 {
        match self.state {
            State::ArchMismatch | State::DriverTooOld => EXIT_WRONG_IMAGE,
            State::DriverError | State::BadKernels => EXIT_BROKEN,
            _ if require_gpu && self.backend == Backend::Cpu => EXIT_GPU_REQUIRED,
            _ => 0,
        }
    }

    /// Turns to the CPU with a warning, for a program whose own kernels failed on the GPU.
    /// Call it before [`refusal`](Self::refusal) and [`log_line`](Self::log_line).
    pub fn fall_back(&mut self, state: State, cause: &str, fix: &str) {
        self.state = state;
        self.backend = Backend::Cpu;
        self.device = None;
        self.warn = true;
        self.reason = format!("{cause}{ON_THE_CPU}");
        self.fix = Some(fix.to_owned());
    }

    /// The reason, without its promise that the program runs.
    pub(crate) fn cause(&self) -> &str {
        self.reason.strip_suffix(ON_THE_CPU).unwrap_or(&self.reason)
    }
}

impl Gpu {
    fn new(device: &Device, fits: Fit) -> Self {
        Self {
            name: device.name.clone().unwrap_or_else(|| "unidentified GPU".to_owned()),
            uuid: device.uuid.clone(),
            capability: device.capability,
            fits,
            free_mib: device.free_mib,
            ordinal: None,
            kernel_arch: None,
            left_out: false,
        }
    }
}

impl Switch {
    fn to(variant: &Variant, catalog: &Catalog) -> Self {
        Self { variant: variant.name.clone(), tags: catalog.tags_to_advise(variant).to_vec() }
    }

    /// The tag to pull.
    pub fn tag(&self) -> &str {
        self.tags.first().unwrap_or(&self.variant)
    }

    pub(crate) fn pull_command(&self) -> String {
        format!("docker pull {}", self.tag())
    }
}
