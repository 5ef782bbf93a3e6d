//! AMD's chips, and which code runs on which. Code fits one chip, and has no portable form.

mod cards;
mod chips;

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

use super::target::Fit;
use crate::text::printable;

pub(super) use cards::{identify, is_branded};
pub use chips::{AMD_GENERATIONS, AmdGeneration};

/// An AMD GPU, or what code for one was compiled for: `gfx1100`, `gfx90a:xnack-`, `gfx11-generic`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Gfx {
    processor: Processor,
    /// In code, `None` fits both modes. In a GPU, it is not known.
    sramecc: Option<bool>,
    /// In code, `None` fits both modes. In a GPU, it is off, as it is without `HSA_XNACK=1`.
    xnack: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Processor {
    /// The major, the minor and the step.
    Chip(u8, u8, u8),
    /// The major, and the minor if it is for one only.
    Generic(u8, Option<u8>),
}

/// Text that names no target of AMD's.
#[derive(Debug, thiserror::Error)]
#[error("`{}` is not one of AMD's targets; write it like gfx1100 or gfx90a:xnack-", printable(.0))]
pub struct ParseGfxError(String);

impl Gfx {
    const fn of(processor: Processor) -> Self {
        Self { processor, sramecc: None, xnack: None }
    }

    /// From the kernel's `gfx_target_version`: 90010 is gfx90a.
    pub fn from_version(version: u32) -> Option<Self> {
        let (major, minor, step) = (version / 10_000, version / 100 % 100, version % 100);
        ((6..100).contains(&major) && minor < 16 && step < 16)
            .then(|| Self::of(Processor::Chip(major as u8, minor as u8, step as u8)))
    }

    /// From the `e_flags` of a code object of version 4 or later.
    pub(crate) fn from_elf_flags(flags: u32) -> Option<Self> {
        let mode =
            |shift: u32| [None, None, Some(false), Some(true)][(flags >> shift) as usize & 3];
        Some(Self { sramecc: mode(10), xnack: mode(8), ..chips::by_elf_number(flags as u8)? })
    }

    /// Every target that is a word of `text`, such as a file's name.
    pub(crate) fn named_in(text: &str) -> impl Iterator<Item = Self> {
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter_map(|word| word.parse().ok())
    }

    /// Without its features.
    pub fn chip(self) -> Self {
        Self::of(self.processor)
    }

    /// The chips that code for it is meant for: itself, or the members of a generic target.
    pub fn chips(self) -> Vec<Self> {
        if !self.is_generic() {
            return vec![self.chip()];
        }
        chips::all().filter(|&it| !it.is_generic() && self.chip().fit(it) == Fit::Yes).collect()
    }

    /// Whether it stands for a family of chips, and so is no GPU.
    pub fn is_generic(self) -> bool {
        matches!(self.processor, Processor::Generic(..))
    }

    /// Whether LLVM 22 compiles for it. Chips before gfx803 are left out.
    fn is_known(self) -> bool {
        chips::all().any(|known| known == self.chip())
    }

    /// The GPU as `HSA_XNACK=1` sets it up, unless its mode was given.
    pub(crate) fn with_xnack(self) -> Self {
        let has_xnack =
            matches!(self.processor, Processor::Chip(9, ..) | Processor::Chip(10, 1, _));
        Self { xnack: self.xnack.or(has_xnack.then_some(true)), ..self }
    }

    /// Each way in which the GPU may be set up. Only some of the gfx9 chips have SRAM ECC.
    pub(crate) fn modes(self) -> Vec<Self> {
        let has_sramecc = matches!(
            self.processor,
            Processor::Chip(9, 0, 6 | 8 | 10) | Processor::Chip(9, 4 | 5, _)
        );
        match self.sramecc {
            None if has_sramecc => {
                [true, false].map(|on| Self { sramecc: Some(on), ..self }).into()
            }
            _ => vec![self],
        }
    }

    /// Whether code for this target runs on `gpu`.
    pub fn fit(self, gpu: Self) -> Fit {
        let chip = match self.processor {
            Processor::Chip(..) => (self.processor == gpu.processor).into(),
            Processor::Generic(..) => chips::generic_fit(self.processor, gpu.processor),
        };
        let xnack = self.xnack.is_none_or(|on| on == gpu.xnack.unwrap_or(false));
        let sramecc = match (self.sramecc, gpu.sramecc) {
            (None, _) => Fit::Yes,
            (Some(_), None) => Fit::Unknown,
            (code, gpu) => (code == gpu).into(),
        };
        chip.min(xnack.into()).min(sramecc)
    }

    /// The chip that Debian advises to pass this one off as, and that chip as a value of
    /// `HSA_OVERRIDE_GFX_VERSION`.
    pub fn known_override(self) -> Option<(Self, String)> {
        let (major, minor) = match self.processor {
            Processor::Chip(9, 0, 2 | 9 | 12) => (9, 0),
            Processor::Chip(10, 1, 1..=3) => (10, 1),
            Processor::Chip(10, 3, 1..=6) => (10, 3),
            _ => return None,
        };
        Some((Self::of(Processor::Chip(major, minor, 0)), format!("{major}.{minor}.0")))
    }
}

impl fmt::Display for Gfx {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.processor {
            Processor::Chip(major, minor, step) => write!(f, "gfx{major}{minor:x}{step:x}"),
            Processor::Generic(major, None) => write!(f, "gfx{major}-generic"),
            Processor::Generic(major, Some(minor)) => write!(f, "gfx{major}-{minor}-generic"),
        }?;
        for (name, mode) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            mode.map_or(Ok(()), |on| write!(f, ":{name}{}", if on { '+' } else { '-' }))?;
        }
        Ok(())
    }
}

impl FromStr for Gfx {
    type Err = ParseGfxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        parse(&text.trim().to_ascii_lowercase()).ok_or_else(|| ParseGfxError(text.to_owned()))
    }
}

fn parse(text: &str) -> Option<Gfx> {
    let mut parts = text.strip_prefix("gfx")?.split(':');
    let mut target = Gfx::of(processor(parts.next()?)?);
    for feature in parts {
        let (name, sign) = feature.split_at_checked(feature.len().checked_sub(1)?)?;
        let mode = match name {
            "sramecc" => &mut target.sramecc,
            "xnack" => &mut target.xnack,
            _ => return None,
        };
        if !["+", "-"].contains(&sign) || mode.replace(sign == "+").is_some() {
            return None;
        }
    }
    Some(target)
}

fn processor(name: &str) -> Option<Processor> {
    let decimal = |text: &str| u8::try_from(crate::text::number(text)?).ok();
    let major = |text: &str| decimal(text).filter(|major| (6..100).contains(major));
    if let Some(family) = name.strip_suffix("-generic") {
        return Some(match family.split_once('-') {
            Some((first, minor)) => Processor::Generic(major(first)?, Some(decimal(minor)?)),
            None => Processor::Generic(major(family)?, None),
        });
    }
    let (first, last) = name.split_at_checked(name.len().checked_sub(2)?)?;
    let mut digits = last.chars().map(|digit| Some(digit.to_digit(16)? as u8));
    Some(Processor::Chip(major(first)?, digits.next()??, digits.next()??))
}
