//! A GPU of either vendor, as far as its code is concerned.

use std::fmt;
use std::str::FromStr;

use serde::Serialize;

use super::amd::{self, AmdGeneration, Gfx};
use super::capability::Capability;
use super::cards::{Card, LookupError, identify, is_branded};
use super::generations::Generation;

/// Who makes a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Vendor {
    /// Its GPUs run CUDA.
    Nvidia,
    /// Its GPUs run ROCm.
    Amd,
}

/// What decides which code a GPU runs. In JSON it is the field `capability` or `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Chip {
    /// By its compute capability.
    #[serde(rename = "capability")]
    Nvidia(Capability),
    /// By its target.
    #[serde(rename = "target")]
    Amd(Gfx),
}

/// A GPU of either vendor, as a user described it. It parses from a name, a capability or a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AnyCard {
    /// What decides its code.
    pub chip: Chip,
    /// As in [`Card`].
    pub needs_arm: bool,
}

impl Vendor {
    /// The one that it is not.
    pub fn other(self) -> Self {
        if self == Self::Nvidia { Self::Amd } else { Self::Nvidia }
    }

    /// The name of its software.
    pub fn stack(self) -> &'static str {
        if self == Self::Nvidia { "CUDA" } else { "ROCm" }
    }
}

impl Chip {
    /// Who makes it.
    pub fn vendor(self) -> Vendor {
        match self {
            Self::Nvidia(_) => Vendor::Nvidia,
            Self::Amd(_) => Vendor::Amd,
        }
    }

    /// If it is NVIDIA's.
    pub fn capability(self) -> Option<Capability> {
        if let Self::Nvidia(capability) = self { Some(capability) } else { None }
    }

    /// If it is AMD's.
    pub fn gfx(self) -> Option<Gfx> {
        if let Self::Amd(gfx) = self { Some(gfx) } else { None }
    }

    /// As in "Turing 7.5 (RTX 2080, T4)", if tables list it.
    pub fn describe(self) -> Option<String> {
        self.generation().map(|(name, examples)| format!("{name} {self} ({examples})"))
    }

    /// The name of its architecture, and some of its cards, if tables list it.
    pub fn generation(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Nvidia(gpu) => Generation::of(gpu).map(|known| (known.name, known.examples)),
            Self::Amd(gpu) => AmdGeneration::of(gpu).map(|known| (known.name, known.examples)),
        }
    }
}

impl FromStr for AnyCard {
    type Err = LookupError;

    fn from_str(text: &str) -> Result<Self, LookupError> {
        let (nvidia, amd) = (identify(text), amd::identify(text));
        match (nvidia, amd) {
            (Ok(card), _) if is_branded(text) => Ok(card.into()),
            (_, Ok(_)) if is_branded(text) => Err(LookupError::Several(text.to_owned())),
            (Err(error), _) if is_branded(text) => Err(error),
            // Both have a 780M, and CUDA dropped NVIDIA's long ago.
            (Ok(card), Ok(gfx)) if card.capability.major() >= 5 => Err(LookupError::Ambiguous {
                text: text.to_owned(),
                candidates: vec![
                    format!("NVIDIA's ({})", card.capability),
                    format!("AMD's ({gfx})"),
                ],
            }),
            (_, Ok(gfx)) => Ok(Chip::Amd(gfx).into()),
            (_, Err(error)) if amd::is_branded(text) => Err(error),
            (nvidia, _) => nvidia.map(Self::from),
        }
    }
}

impl From<Card> for AnyCard {
    fn from(card: Card) -> Self {
        Self { chip: card.capability.into(), needs_arm: card.needs_arm }
    }
}

impl From<Chip> for AnyCard {
    fn from(chip: Chip) -> Self {
        Self { chip, needs_arm: false }
    }
}

impl From<Capability> for Chip {
    fn from(capability: Capability) -> Self {
        Self::Nvidia(capability)
    }
}

impl From<Gfx> for Chip {
    fn from(gfx: Gfx) -> Self {
        Self::Amd(gfx)
    }
}

impl fmt::Display for Chip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nvidia(capability) => capability.fmt(f),
            Self::Amd(gfx) => gfx.fmt(f),
        }
    }
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Nvidia { "NVIDIA" } else { "AMD" })
    }
}
