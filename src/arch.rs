//! Which compiled code runs on which GPU. Knows nothing of drivers or files.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A GPU's compute capability, such as 8.6.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Capability(u16);

/// Text that names no capability or target.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a compute capability; write it like 8.6, 86 or sm_86")]
pub struct ParseArchError(String);

impl Capability {
    /// From nvcc's number, whose last digit is the minor: 120 is 12.0.
    pub const fn from_sm(number: u32) -> Option<Self> {
        match number {
            20..=999 => Some(Self(number as u16)),
            _ => None,
        }
    }

    /// From the two numbers that a driver reports.
    pub fn new(major: u32, minor: u32) -> Option<Self> {
        (major < 100 && minor < 10).then(|| Self::from_sm(major * 10 + minor))?
    }

    pub const fn sm(self) -> u32 {
        self.0 as u32
    }

    pub const fn major(self) -> u32 {
        self.sm() / 10
    }

    pub const fn minor(self) -> u32 {
        self.sm() % 10
    }

    /// CUDA 13 renamed 10.1 to 11.0. It was never in the 10.x family.
    fn current_name(self) -> Self {
        if self.0 == 101 { Self(110) } else { self }
    }

    /// NVIDIA's tools disagree on whether these share machine code with their neighbours.
    fn is_embedded(self) -> bool {
        matches!(self.0, 53 | 62 | 72 | 87 | 88)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major(), self.minor())
    }
}

impl FromStr for Capability {
    type Err = ParseArchError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let lower = text.trim().to_ascii_lowercase();
        let digits = ["sm_", "compute_", "sm"]
            .iter()
            .find_map(|prefix| lower.strip_prefix(prefix))
            .unwrap_or(&lower);
        let parsed = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => {
                number(major).zip(number(minor)).and_then(|(major, minor)| Self::new(major, minor))
            }
            Some(_) => None,
            None => number(digits).and_then(Self::from_sm),
        };
        parsed.ok_or_else(|| ParseArchError(text.to_owned()))
    }
}

/// Digits alone: `str::parse` would also take a sign.
pub(crate) fn number(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

/// How far beyond its own capability a target reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    None,
    /// `a`: that GPU only.
    Specific,
    /// `f`: later GPUs of the same family.
    Family,
}

/// What code was compiled for, such as `86` or `90a`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Target {
    pub capability: Capability,
    pub suffix: Suffix,
}

/// Whether code runs on a GPU. Ordered from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fit {
    No,
    Unknown,
    Yes,
}

impl From<bool> for Fit {
    fn from(fits: bool) -> Self {
        if fits { Self::Yes } else { Self::No }
    }
}

impl Target {
    /// Whether machine code (SASS) for this target runs on `gpu`.
    pub fn sass_fit(self, gpu: Capability) -> Fit {
        let (target, gpu) = (self.capability.current_name(), gpu.current_name());
        if target == gpu {
            Fit::Yes
        } else if self.suffix == Suffix::Specific || target.major() != gpu.major() || target > gpu {
            Fit::No
        } else if target.is_embedded() || gpu.is_embedded() {
            Fit::Unknown
        } else {
            Fit::Yes
        }
    }

    /// Whether a new enough driver can compile PTX for this target to `gpu`.
    pub fn ptx_fit(self, gpu: Capability) -> Fit {
        match self.suffix {
            Suffix::None => (self.capability <= gpu).into(),
            Suffix::Specific | Suffix::Family => self.sass_fit(gpu),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Specific => "a",
            Suffix::Family => "f",
        };
        write!(f, "{}{suffix}", self.capability.sm())
    }
}

impl FromStr for Target {
    type Err = ParseArchError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let trimmed = text.trim();
        let (capability, suffix) = if let Some(rest) = trimmed.strip_suffix('a') {
            (rest, Suffix::Specific)
        } else if let Some(rest) = trimmed.strip_suffix('f') {
            (rest, Suffix::Family)
        } else {
            (trimmed, Suffix::None)
        };
        let capability = capability.parse().map_err(|_| ParseArchError(text.to_owned()))?;
        Ok(Self { capability, suffix })
    }
}

/// The targets that a file holds, or that a variant declares.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ArchList {
    pub sass: BTreeSet<Target>,
    pub ptx: BTreeSet<Target>,
}

impl ArchList {
    pub fn sass_fit(&self, gpu: Capability) -> Fit {
        self.sass.iter().map(|target| target.sass_fit(gpu)).max().unwrap_or(Fit::No)
    }

    pub fn ptx_fit(&self, gpu: Capability) -> Fit {
        self.ptx.iter().map(|target| target.ptx_fit(gpu)).max().unwrap_or(Fit::No)
    }

    pub fn fit(&self, gpu: Capability) -> Fit {
        self.sass_fit(gpu).max(self.ptx_fit(gpu))
    }

    /// The range in words: "7.5 to 12.0 and newer". With gaps in it, each capability is named.
    pub fn describe(&self) -> String {
        let all: BTreeSet<Capability> =
            self.sass.iter().chain(&self.ptx).map(|target| target.capability).collect();
        let (Some(&first), Some(&last)) = (all.first(), all.last()) else {
            return "no GPU".to_owned();
        };
        let has_gap = crate::cards::GENERATIONS
            .iter()
            .map(|generation| generation.capability)
            .any(|gpu| (first..last).contains(&gpu) && self.fit(gpu) == Fit::No);
        let range =
            if has_gap || first == last { join(&all, ", ") } else { format!("{first} to {last}") };
        let open_ended = self.ptx.iter().any(|target| target.suffix == Suffix::None);
        if open_ended { format!("{range} and newer") } else { range }
    }
}

impl fmt::Display for ArchList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SASS [{}], PTX [{}]", join(&self.sass, ", "), join(&self.ptx, ", "))
    }
}

pub(crate) fn join<T: fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
