//! Which hardware a build is for, by the words in its label, its name or its index's path.

use std::fmt;
use std::sync::LazyLock;

use regex::Regex;

use super::location::{path_of, pattern};

/// `cu128`, `cuda12x`, `cpu` or `rocm6.4`, also after other tags, as in `pt28cu128`.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:^|[^a-z])(?<word>(?:cu|cuda[-_]?)(?<toolkit>\d\d+)|rocm-?(?<rocm>\d)|(?:cuda|cpu|xpu|rocm|migraphx)(?:$|[^a-z]|avx))",
    )
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Flavour {
    Cpu,
    Cuda,
    Rocm,
    Xpu,
}

/// Ordered as pip orders local labels, so that the greatest is the one that it installs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Label {
    pub flavour: Flavour,
    /// CUDA's or ROCm's, where the label gives it.
    pub major: Option<u32>,
}

impl Flavour {
    /// By the name of a variant that nothing else describes.
    pub fn of_variant(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let starts = [
            ("cpu", Self::Cpu),
            ("rocm", Self::Rocm),
            ("migraphx", Self::Rocm),
            ("xpu", Self::Xpu),
        ];
        starts.into_iter().find(|(start, _)| name.starts_with(start)).map_or(Self::Cuda, |it| it.1)
    }
}

impl Label {
    /// The last word of `text` that names a flavour.
    pub fn of(text: &str) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        let parts = WORD.captures_iter(&lower).last()?;
        let flavour = Flavour::of_variant(&parts["word"]);
        // `cu92` is CUDA 9, and `cu128` is CUDA 12.
        let major = parts.name("toolkit").and_then(|digits| {
            let digits = digits.as_str();
            digits.get(..if digits.starts_with(['1', '2']) { 2 } else { 1 })?.parse().ok()
        });
        let major = major.or_else(|| parts.name("rocm")?.as_str().parse().ok());
        Some(Self { flavour, major })
    }

    /// Of an index, or of the folder that a package's file is in.
    pub fn of_url(url: &str) -> Option<Self> {
        let path = path_of(url.trim_matches(['"', '\'']));
        let is_file = [".whl", ".tar.gz", ".zip"].iter().any(|end| path.ends_with(end));
        let segments = path.rsplit('/').filter(|segment| !segment.is_empty());
        let is_filler =
            |segment: &&str| ["simple", "+simple", "pypi", "torch_stable.html"].contains(segment);
        // Earlier segments are owners, repositories and tokens, which may be called anything.
        Self::of(segments.skip(usize::from(is_file)).find(|segment| !is_filler(segment))?)
    }
}

impl fmt::Display for Flavour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Cpu => "CPU",
            Self::Cuda => "CUDA",
            Self::Rocm => "ROCm",
            Self::Xpu => "XPU",
        })
    }
}
