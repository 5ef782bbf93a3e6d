//! What every image knows about itself and its siblings: their tags, and the GPUs that each runs on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::arch::{ArchList, Capability, Fit};
use crate::driver::{Branch, CudaVersion};

/// The contents of `catalog.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Catalog {
    pub schema: u32,
    /// The version of archfit that made the pack.
    pub archfit: String,
    pub repository: String,
    /// The version of the workspace, as in its tags.
    pub version: String,
    /// The variant that this copy belongs to.
    #[serde(default)]
    pub variant: Option<String>,
    /// In order of preference.
    pub variants: Vec<Variant>,
    /// The SHA-256 of each fatbin in the pack, by file name.
    #[serde(default)]
    pub kernels: BTreeMap<String, String>,
    /// GPU code that the image holds outside the pack.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_code: Vec<OtherCode>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    pub name: String,
    /// The moving tag, then this release's tag.
    pub tags: Vec<String>,
    /// `None` for a CPU variant.
    pub gpu: Option<GpuSupport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpuSupport {
    pub toolkit: CudaVersion,
    #[serde(flatten)]
    pub archs: ArchList,
    /// The oldest driver for a GPU that has machine code.
    pub min_driver: Branch,
    /// The oldest driver for a GPU that only the PTX reaches.
    pub ptx_min_driver: Branch,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OtherCode {
    pub file: String,
    #[serde(flatten)]
    pub archs: ArchList,
    /// Why the maintainers accept that it covers less than the variant declares.
    pub waiver: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    #[error("it is not a catalog: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has schema {0}, which needs a newer archfit")]
    TooNew(u32),
    #[error("variant `{0}` is missing or has no tag")]
    Incomplete(String),
}

impl Catalog {
    pub const SCHEMA: u32 = 1;

    pub fn new(repository: String, version: String, variants: Vec<Variant>) -> Self {
        Self {
            schema: Self::SCHEMA,
            archfit: crate::VERSION.to_owned(),
            repository,
            version,
            variant: None,
            variants,
            kernels: BTreeMap::new(),
            other_code: Vec::new(),
        }
    }

    pub fn from_json(json: &[u8]) -> Result<Self, CatalogError> {
        #[derive(Deserialize)]
        struct Versioned {
            schema: u32,
        }
        let Versioned { schema } = serde_json::from_slice(json)?;
        if schema > Self::SCHEMA {
            return Err(CatalogError::TooNew(schema));
        }
        let catalog: Self = serde_json::from_slice(json)?;
        let untagged = catalog.variants.iter().find(|variant| variant.tags.is_empty());
        let missing = catalog.variant.as_ref().filter(|_| catalog.current().is_none());
        match untagged.map(|variant| &variant.name).or(missing) {
            Some(name) => Err(CatalogError::Incomplete(name.clone())),
            None => Ok(catalog),
        }
    }

    /// As in SemVer, where a `-` after the `+` belongs to the build metadata.
    pub fn is_prerelease(&self) -> bool {
        self.version.split('+').next().is_some_and(|version| version.contains('-'))
    }

    /// A pre-release moves no `latest` tag, so it sends users to its own version only.
    pub fn tags_to_advise<'a>(&self, variant: &'a Variant) -> &'a [String] {
        match &variant.tags[..] {
            [_, pinned @ ..] if self.is_prerelease() && !pinned.is_empty() => pinned,
            all => all,
        }
    }

    /// The variant that this copy belongs to.
    pub fn current(&self) -> Option<&Variant> {
        self.variants.iter().find(|variant| Some(&variant.name) == self.variant.as_ref())
    }
}

impl Variant {
    pub fn new(name: String, tags: Vec<String>, gpu: Option<GpuSupport>) -> Self {
        Self { name, tags, gpu }
    }

    /// The moving tag.
    pub fn tag(&self) -> &str {
        self.tags.first().unwrap_or(&self.name)
    }

    /// The oldest driver on which this variant is known to run on `gpu`, if there is one.
    pub fn driver_needed(&self, gpu: Capability) -> Option<Branch> {
        let support = self.gpu.as_ref().filter(|support| support.archs.fit(gpu) == Fit::Yes)?;
        let floor = support.floor(gpu);
        Branch::last_for(gpu).is_none_or(|last| floor <= last).then_some(floor)
    }
}

impl GpuSupport {
    /// With the driver floors that the toolkit implies.
    pub fn new(toolkit: CudaVersion, archs: ArchList) -> Self {
        Self {
            toolkit,
            archs,
            min_driver: toolkit.sass_floor(),
            ptx_min_driver: toolkit.ptx_floor(),
        }
    }

    /// The oldest driver for the code that `gpu` would be given.
    pub fn floor(&self, gpu: Capability) -> Branch {
        if self.archs.ptx_fit(gpu) > self.archs.sass_fit(gpu) {
            self.ptx_min_driver.max(self.min_driver)
        } else {
            self.min_driver
        }
    }
}

impl OtherCode {
    pub fn new(file: String, archs: ArchList, waiver: Option<String>) -> Self {
        Self { file, archs, waiver }
    }
}
