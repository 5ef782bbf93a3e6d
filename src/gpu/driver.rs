//! Driver branches, CUDA versions, and the oldest driver that code needs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::capability::Capability;
use super::claims::FUTURE_GPU;
use super::generations::GENERATIONS;
use crate::text::number;

/// A series of drivers: 580 for 580.65.06, and for Windows' 582.28.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Branch(pub u32);

/// A toolkit's version, or the newest toolkit that a driver serves.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct CudaVersion {
    /// The number before the dot.
    pub major: u32,
    /// The number after the dot.
    pub minor: u32,
}

/// The version of the PTX language that a module is written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PtxIsa {
    /// The number before the dot.
    pub major: u32,
    /// The number after the dot.
    pub minor: u32,
}

/// Text that is not the kind of version that was asked for.
#[derive(Debug, thiserror::Error)]
#[error("`{text}` is not {expected}")]
pub struct ParseVersionError {
    text: String,
    expected: &'static str,
}

struct Release {
    cuda: CudaVersion,
    ptx: PtxIsa,
    branch: Branch,
}

const fn release(cuda: (u32, u32), ptx: (u32, u32), branch: u32) -> Release {
    Release {
        cuda: CudaVersion { major: cuda.0, minor: cuda.1 },
        ptx: PtxIsa { major: ptx.0, minor: ptx.1 },
        branch: Branch(branch),
    }
}

/// Each CUDA release, its PTX version and the driver branch that came with it.
const RELEASES: &[Release] = &[
    release((9, 0), (6, 0), 384),
    release((10, 0), (6, 3), 410),
    release((10, 1), (6, 4), 418),
    release((10, 2), (6, 5), 440),
    release((11, 0), (7, 0), 450),
    release((11, 1), (7, 1), 455),
    release((11, 2), (7, 2), 460),
    release((11, 3), (7, 3), 465),
    release((11, 4), (7, 4), 470),
    release((11, 5), (7, 5), 495),
    release((11, 6), (7, 6), 510),
    release((11, 7), (7, 7), 515),
    release((11, 8), (7, 8), 520),
    release((12, 0), (8, 0), 525),
    release((12, 1), (8, 1), 530),
    release((12, 2), (8, 2), 535),
    release((12, 3), (8, 3), 545),
    release((12, 4), (8, 4), 550),
    release((12, 5), (8, 5), 555),
    release((12, 6), (8, 5), 560),
    release((12, 7), (8, 6), 565),
    release((12, 8), (8, 7), 570),
    release((12, 9), (8, 8), 575),
    release((13, 0), (9, 0), 580),
    release((13, 1), (9, 1), 590),
    release((13, 2), (9, 2), 595),
    release((13, 3), (9, 3), 610),
    release((13, 4), (9, 4), 615),
    release((13, 5), (9, 5), 620),
];

/// The first release that `reached` accepts. Beyond the table, the newest one is a lower bound.
fn first_release(reached: impl Fn(&Release) -> bool) -> &'static Release {
    RELEASES.iter().find(|release| reached(release)).unwrap_or(&RELEASES[RELEASES.len() - 1])
}

impl Branch {
    /// The oldest driver that reads zstd-compressed GPU code.
    pub const ZSTD: Self = Self(550);

    /// The last branch that supports `gpu`, if NVIDIA has dropped it.
    pub fn last_for(gpu: Capability) -> Option<Self> {
        match gpu.sm() {
            ..30 => Some(Self(390)),
            30..50 => Some(Self(470)),
            50..75 => Some(Self(580)),
            _ => None,
        }
    }

    /// The first branch that supports `gpu`, where that is known.
    pub fn first_for(gpu: Capability) -> Option<Self> {
        // No driver that is older than today's GPUs can know one that is still to come.
        if gpu == FUTURE_GPU {
            return GENERATIONS.iter().filter_map(|known| Self::first_for(known.capability)).max();
        }
        // A Jetson's driver comes with its system, and is numbered apart.
        if gpu.is_embedded() { None } else { CudaVersion::first_for(gpu).map(CudaVersion::branch) }
    }

    /// The branch of a version's first number. On Windows and WSL2 that number runs past it.
    fn of_number(number: u32) -> Self {
        const OLD_BRANCHES: [u32; 7] = [384, 387, 390, 396, 410, 415, 418];
        Self(match number {
            // The last updates for Kepler were numbered 475.
            475..480 => 470,
            430.. => number - number % 5,
            _ => OLD_BRANCHES.into_iter().rfind(|&branch| branch <= number).unwrap_or(number),
        })
    }

    /// The oldest CUDA version that a driver of this branch, or of a later one, reports.
    pub(crate) fn cuda(self) -> CudaVersion {
        first_release(|release| release.branch >= self).cuda
    }

    /// The next branch that brought a newer CUDA or, beyond the table, a lower bound for it.
    pub(crate) fn next(self) -> Self {
        RELEASES
            .iter()
            .map(|release| release.branch)
            .find(|&branch| branch > self)
            .unwrap_or(Self(self.0 + 1))
    }
}

impl CudaVersion {
    /// From the number that `cuDriverGetVersion` gives: 12060 is 12.6.
    pub fn from_driver_api(number: i32) -> Option<Self> {
        let number = u32::try_from(number).ok().filter(|&number| number >= 1000)?;
        Some(Self { major: number / 1000, minor: number % 1000 / 10 })
    }

    /// The first toolkit that compiles for `gpu`, from Volta to the newest GPU that is known.
    pub fn first_for(gpu: Capability) -> Option<Self> {
        let (major, minor) = match gpu.sm() {
            70 => (9, 0),
            72 | 75 => (10, 0),
            80 => (11, 0),
            86 => (11, 1),
            87 => (11, 4),
            89 | 90 => (11, 8),
            100 | 101 | 120 => (12, 8),
            103 | 121 => (12, 9),
            88 | 110 => (13, 0),
            107 => (13, 4),
            _ => return None,
        };
        Some(Self { major, minor })
    }

    /// Whether this toolkit no longer compiles for `gpu`.
    pub fn has_dropped(self, gpu: Capability) -> bool {
        match self.major {
            ..11 => false,
            11 => gpu.sm() < 35,
            12 => gpu.sm() < 50,
            13.. => gpu.sm() < 75,
        }
    }

    /// The branch of a driver that reports this version.
    pub fn branch(self) -> Branch {
        RELEASES.iter().rfind(|release| release.cuda <= self).unwrap_or(&RELEASES[0]).branch
    }

    /// The oldest driver for this toolkit's machine code: from CUDA 11, any of the same major will do.
    pub fn sass_floor(self) -> Branch {
        if self.major < 11 {
            return self.branch();
        }
        first_release(|release| release.cuda.major >= self.major).branch
    }

    /// The oldest driver that compiles this toolkit's PTX.
    pub fn ptx_floor(self) -> Branch {
        first_release(|release| release.cuda >= self).ptx.floor()
    }
}

impl PtxIsa {
    /// The oldest driver that compiles PTX of this version.
    pub fn floor(self) -> Branch {
        first_release(|release| release.ptx >= self).branch
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Display for CudaVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

impl FromStr for Branch {
    type Err = ParseVersionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.to_ascii_lowercase();
        let numbers: Option<Vec<u32>> =
            version_in(&lower).and_then(|version| version.split('.').map(number).collect());
        match numbers.as_deref() {
            Some(&[branch @ 100..=999, ..]) => Ok(Self::of_number(branch)),
            _ => Err(ParseVersionError {
                text: text.to_owned(),
                expected: "a driver version such as 550 or 550.144.03 (in nvidia-smi, \
                           \"Driver Version\" and not \"CUDA Version\")",
            }),
        }
    }
}

/// The driver's version in a line of nvidia-smi or of /proc/driver/nvidia/version, or in a package's
/// name or version.
fn version_in(text: &str) -> Option<&str> {
    const LABELS: [&str; 3] = ["driver version", "driver_version", "nvrm version"];
    let mut words: Vec<&str> = match LABELS.iter().find_map(|label| text.split_once(label)) {
        Some((_, rest)) => {
            let mut words = rest.split([' ', '\t', '\r', '\n', ':', '|']);
            Vec::from_iter(words.find(|word| word.starts_with(|c: char| c.is_ascii_digit())))
        }
        None => text.split_whitespace().collect(),
    };
    // `--query-gpu` prints it once for each GPU.
    words.dedup();
    let [word] = words[..] else { return None };
    let word = word.trim_start_matches("nvidia-driver-").trim_start_matches('r');
    match word.split_once('-') {
        // A range is no revision.
        Some((_, end)) if end.split('.').next().and_then(number) >= Some(100) => None,
        Some((version, _revision)) => Some(version),
        None => Some(word),
    }
}

impl FromStr for CudaVersion {
    type Err = ParseVersionError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.split_once('.')
            .and_then(|(major, minor)| Some(Self { major: number(major)?, minor: number(minor)? }))
            .ok_or_else(|| ParseVersionError {
                text: text.to_owned(),
                expected: "a CUDA version such as \"12.6\"",
            })
    }
}
