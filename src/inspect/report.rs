//! The answer, as data. It is also what `--json` prints.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::findings::Skipped;
use super::question::Question;
use crate::gpu::{ArchList, Branch, Chip, CudaVersion, Gfx, Vendor};
use crate::gpu_code::Tally;
use crate::text::join;

const EXIT_NO: u8 = 3;
const EXIT_UNKNOWN: u8 = 4;

/// Whether files run on a GPU. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// Every file that is needed has code that the GPU and the driver can run.
    Yes,
    /// Everything was read, and none of it is GPU code.
    NoGpuCode,
    /// The main code runs, but an optional module does not, or a shipped compiler cannot compile.
    Partly,
    /// Something that decides it could not be read or told.
    Unknown,
    /// A file that is needed cannot run.
    No,
}

/// A verdict for each GPU, and what it rests on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The version of this layout.
    pub schema: u32,
    /// What the image is for, such as `linux/amd64`, if an image was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    /// The files with GPU code.
    pub files: Vec<FileReport>,
    /// One row for each GPU that was asked about, or else for each generation.
    pub generations: Vec<Row>,
    /// The reasons for each `no`, among the GPUs that were asked about.
    pub problems: Vec<String>,
    /// What does not change a verdict, such as code for another CPU.
    pub notes: Vec<String>,
    /// What was not read.
    pub skipped: Vec<Skipped>,
    /// The shipped NVRTCs whose PTX needs a newer driver than their machine code.
    #[serde(skip)]
    pub ptx_floors: Vec<PtxFloor>,
}

/// The driver that a program needs if it loads an NVRTC's PTX. It displays as a sentence.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PtxFloor {
    /// Of the NVRTC.
    pub path: String,
    /// Its toolkit.
    pub release: CudaVersion,
    /// The oldest driver that compiles its PTX.
    pub driver: Branch,
}

/// A file with GPU code.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// A member of an archive is written `archive!/member`.
    pub path: String,
    /// How many modules it has.
    pub containers: usize,
    /// Every target of NVIDIA's that one of them has.
    #[serde(flatten)]
    pub archs: ArchList,
    /// The same of AMD's.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub gfx: BTreeSet<Gfx>,
    /// Whose GPUs its code is for.
    #[serde(skip)]
    pub vendors: Vec<Vendor>,
    /// False for a profiler's library or a static archive, which the verdicts leave out.
    pub is_judged: bool,
}

/// One GPU against all files.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The GPU.
    #[serde(flatten)]
    pub gpu: Chip,
    /// The worst verdict among the reasons.
    pub verdict: Verdict,
    /// False for [`Verdict::No`], and `None` for [`Verdict::Unknown`].
    pub runs: Option<bool>,
    /// The oldest driver that loads the code, if there is code for the GPU and it says so.
    pub min_driver: Option<Branch>,
    /// The file that sets `min_driver`.
    #[serde(skip)]
    pub min_driver_set_by: Option<String>,
    /// The file of the first reason, or else the one that sets `min_driver`.
    pub limited_by: Option<String>,
    /// What keeps the verdict from being a yes, worst first.
    pub reasons: Vec<Reason>,
    /// In the order of [`Report::files`].
    pub files: Vec<Tally>,
}

/// One thing that keeps a verdict from being a yes. It displays as a sentence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Reason {
    /// The verdict if this were the only reason.
    pub verdict: Verdict,
    /// The file that it is about, unless it is about the machine.
    pub file: Option<String>,
    /// What follows the file's path in the sentence.
    pub text: String,
    /// What kind of reason it is.
    #[serde(skip)]
    pub cause: Cause,
}

/// The kinds of [`Reason`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Cause {
    /// The file has no code for the GPU.
    NoCode,
    /// Some of its modules have, but not the ones that count.
    Gaps,
    /// It is built for another OS or CPU.
    Platform,
    /// The driver, or the HIP runtime, does not suit the code or the GPU.
    Driver,
    /// The bytes do not say.
    Unsure,
    /// The file was not read.
    Unread,
    /// Two Python distributions install it.
    Overwritten,
    /// It is a compiler for run time that may not know the GPU.
    Compiler,
    /// The library has only its fallback kernels for the GPU.
    Fallback,
}

impl FileReport {
    /// Its targets, as text.
    pub fn targets(&self) -> String {
        let list = |vendor: &Vendor| match vendor {
            Vendor::Nvidia => self.archs.to_string(),
            Vendor::Amd => format!("AMD [{}]", join(&self.gfx, ", ")),
        };
        join(self.vendors.iter().map(list), ", ")
    }
}

impl Reason {
    pub(super) fn new(verdict: Verdict, cause: Cause, file: &str, text: String) -> Self {
        Self { verdict, file: Some(file.to_owned()), text, cause }
    }
}

impl Report {
    /// What `inspect` exits with for `question`: 3 for a no, and else 4 for an unknown.
    pub fn exit_code(&self, question: &Question) -> u8 {
        let asked = self.generations.iter().take(question.gpus.len());
        match asked.map(|row| row.verdict).max() {
            None | Some(Verdict::Yes) => 0,
            Some(_) if question.strict => EXIT_NO,
            Some(Verdict::No) => EXIT_NO,
            Some(Verdict::Unknown) => EXIT_UNKNOWN,
            Some(Verdict::NoGpuCode | Verdict::Partly) => 0,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Yes => "yes",
            Self::NoGpuCode => "no-gpu-code",
            Self::Partly => "partly",
            Self::Unknown => "unknown",
            Self::No => "no",
        })
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file} {}", self.text),
            None => f.write_str(&self.text),
        }
    }
}

impl fmt::Display for PtxFloor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, release, driver } = self;
        write!(
            f,
            "{path} is NVRTC {release}, and a program that loads its PTX needs driver {driver}"
        )
    }
}
