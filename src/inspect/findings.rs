//! What reading a file brings to light, before any GPU is asked about.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::facts::Facts;
use crate::binary::Binary;
use crate::gpu::Vendor;
use crate::gpu_code::GpuCode;

/// What one file holds or, if it is an archive, its members. It can be stored and used again under
/// another path, by the same version of this crate.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Findings {
    /// By what follows the file's own path, which is nothing for the file itself.
    pub(super) items: Vec<(String, Item)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Item {
    File(Box<Facts>),
    /// A list of the files and folders of a Python distribution. Its path is one in the
    /// `.dist-info` folder, and the names start beside that folder.
    Installed(Vec<String>),
    /// An archive that is one Python distribution.
    Wheel,
    /// A link from a folder to what may be GPU code outside it. Another argument can cover that.
    LinkOut {
        reason: String,
        target: PathBuf,
    },
    Skipped {
        reason: String,
        may_hide_code: bool,
    },
}

/// Something that was not read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// A member of an archive is written `archive!/member`.
    pub path: String,
    /// Why, as a clause.
    pub reason: String,
    /// Whether it keeps the verdict from being a yes. A link to a file that was read does not.
    pub may_hide_code: bool,
}

impl Item {
    pub(super) fn may_hold_code(&self) -> bool {
        match self {
            Self::File(facts) => facts.has_kernels(),
            Self::Skipped { may_hide_code, .. } => *may_hide_code,
            Self::LinkOut { .. } => true,
            Self::Installed(_) | Self::Wheel => false,
        }
    }
}

impl Findings {
    /// NVIDIA's code in the file itself. An archive has none of its own.
    pub fn gpu_code(&self) -> Option<&GpuCode> {
        self.own().map(|facts| &facts.code)
    }

    /// Whether the file itself has code for the GPUs of `vendor`.
    pub fn has_code_for(&self, vendor: Vendor) -> bool {
        self.own().is_some_and(|facts| match vendor {
            Vendor::Nvidia => !facts.code.is_empty(),
            Vendor::Amd => !facts.bundles.is_empty(),
        })
    }

    /// What the file itself says, if it is a program or library.
    #[doc(hidden)]
    pub fn binary(&self) -> Option<&Binary> {
        self.own()?.binary.as_ref()
    }

    fn own(&self) -> Option<&Facts> {
        self.items.iter().find_map(|(path, item)| match item {
            Item::File(facts) if path.is_empty() => Some(&**facts),
            _ => None,
        })
    }
}
