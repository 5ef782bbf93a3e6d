//! What every image knows about itself and its siblings: their tags, and the GPUs that each runs on.

mod builds;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::cpu::{CpuLevel, Platform};
use crate::gpu::{ArchList, Branch, Capability, CudaVersion, Fit};

pub use builds::ArchBuild;

/// The contents of `catalog.json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Catalog {
    /// The version of this format.
    pub schema: u32,
    /// The version of archfit that made the pack.
    pub archfit: String,
    /// How the gate uses the pack's files, such as the probe kernel's arguments. Absent means 1.
    #[serde(default = "first_interface", skip_serializing_if = "is_first_interface")]
    pub interface: u32,
    /// The images' name, without a tag.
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
    /// The builds of this image's programs, where each arch has its own. The oldest arch is first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub builds: Vec<ArchBuild>,
}

/// One build of the workspace, with the tags that it is published under.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Variant {
    /// Its key in images.yaml.
    pub name: String,
    /// The moving tag, then this release's tag. A project with only one kind has one entry.
    pub tags: Vec<String>,
    /// Its other tags, which advice never names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_tags: Vec<String>,
    /// Variants of one flavour can stand in for each other. A published catalog lists one flavour
    /// only, so that no reader, however old, advises another.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flavour: Option<String>,
    /// `None` for a CPU variant. Where platforms differ, this is amd64's.
    pub gpu: Option<GpuSupport>,
    /// What the programs in its amd64 image need, where that is more than baseline x86-64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_level: Option<CpuLevel>,
    /// The platforms that its tags have an image for. Empty means amd64 alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub platforms: BTreeMap<Platform, PlatformImage>,
}

/// What sets one platform's image apart from the rest of its variant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PlatformImage {
    /// `None` where it is the variant's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuSupport>,
}

/// The GPUs and drivers that a variant runs on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GpuSupport {
    /// The CUDA version that compiled it.
    pub toolkit: CudaVersion,
    /// The targets that it declares.
    #[serde(flatten)]
    pub archs: ArchList,
    /// The oldest driver for a GPU that has machine code.
    pub min_driver: Branch,
    /// The oldest driver for a GPU that only the PTX reaches.
    pub ptx_min_driver: Branch,
}

/// A file outside the pack that holds GPU code.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OtherCode {
    /// Its path in the image.
    pub file: String,
    /// The targets that it holds.
    #[serde(flatten)]
    pub archs: ArchList,
    /// Why the maintainers accept that it covers less than the variant declares.
    pub waiver: Option<String>,
}

/// Why bytes are not a catalog that can be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// It is not JSON, or lacks a field.
    #[error("it is not a catalog: {0}")]
    Malformed(#[from] serde_json::Error),
    /// Its schema is newer than [`Catalog::SCHEMA`].
    #[error("it has schema {0}, which needs a newer archfit")]
    TooNew(u32),
    /// This variant has no tag, or is named and not listed.
    #[error("variant `{0}` is missing or has no tag")]
    Incomplete(String),
}

impl Catalog {
    /// The newest schema that this version reads, and the one that it writes.
    pub const SCHEMA: u32 = 1;
    /// The one [`interface`](Self::interface) whose kernels this version can launch.
    pub const INTERFACE: u32 = 1;

    /// A catalog that belongs to no variant yet, and lists no kernels.
    pub fn new(repository: String, version: String, variants: Vec<Variant>) -> Self {
        Self {
            schema: Self::SCHEMA,
            archfit: crate::VERSION.to_owned(),
            interface: Self::INTERFACE,
            repository,
            version,
            variant: None,
            variants,
            kernels: BTreeMap::new(),
            other_code: Vec::new(),
            builds: Vec::new(),
        }
    }

    /// Reads `catalog.json`. Fields that it does not know are ignored.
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
        if let Some(untagged) = catalog.variants.iter().find(|variant| variant.tags.is_empty()) {
            return Err(CatalogError::Incomplete(untagged.name.clone()));
        }
        match &catalog.variant {
            Some(own) if catalog.current().is_none() => Err(CatalogError::Incomplete(own.clone())),
            _ => Ok(catalog),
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

    /// Each flavour once, in the order of the variants. `None` is the default one.
    pub fn flavours(&self) -> Vec<Option<&str>> {
        let mut flavours = Vec::new();
        for flavour in self.variants.iter().map(|variant| variant.flavour.as_deref()) {
            if !flavours.contains(&flavour) {
                flavours.push(flavour);
            }
        }
        flavours
    }

    /// The variants of one flavour.
    pub fn for_flavour(&self, flavour: Option<&str>) -> Self {
        let mut catalog = self.clone();
        catalog.variants.retain(|variant| variant.flavour.as_deref() == flavour);
        catalog
    }

    /// The variants that have an image for `platform`, each with that image's GPU support.
    pub fn for_platform(&self, platform: Platform) -> Self {
        let variants = self.variants.iter().filter_map(|variant| variant.on(platform)).collect();
        Self { variants, ..self.clone() }
    }
}

fn first_interface() -> u32 {
    1
}

fn is_first_interface(interface: &u32) -> bool {
    *interface == first_interface()
}

impl Variant {
    /// A variant for baseline amd64 alone.
    pub fn new(name: String, tags: Vec<String>, gpu: Option<GpuSupport>) -> Self {
        Self {
            name,
            tags,
            more_tags: Vec::new(),
            flavour: None,
            gpu,
            cpu_level: None,
            platforms: BTreeMap::new(),
        }
    }

    /// This variant as its image for `platform` is, if it has one.
    pub fn on(&self, platform: Platform) -> Option<Self> {
        let own_gpu = match platform {
            Platform::Other => return None,
            Platform::Amd64 if self.platforms.is_empty() => None,
            _ => self.platforms.get(&platform)?.gpu.clone(),
        };
        Some(Self {
            gpu: own_gpu.or_else(|| self.gpu.clone()),
            cpu_level: if platform == Platform::Amd64 { self.cpu_level } else { None },
            ..self.clone()
        })
    }

    /// The moving tag.
    pub fn tag(&self) -> &str {
        self.tags.first().unwrap_or(&self.name)
    }

    /// [`tags`](Self::tags), then [`more_tags`](Self::more_tags).
    pub fn all_tags(&self) -> Vec<String> {
        [&self.tags[..], &self.more_tags].concat()
    }

    /// The oldest driver on which this variant is known to run on `gpu`, if there is one.
    /// It is never older than the card.
    pub fn driver_needed(&self, gpu: Capability) -> Option<Branch> {
        let support = self.gpu.as_ref().filter(|support| support.archs.fit(gpu) == Fit::Yes)?;
        let floor = support.floor(gpu).max(Branch::first_for(gpu).unwrap_or(Branch(0)));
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

impl PlatformImage {
    /// With GPU support of its own, or else the variant's.
    pub fn new(gpu: Option<GpuSupport>) -> Self {
        Self { gpu }
    }
}

impl OtherCode {
    /// With the reason of its waiver, if it has one.
    pub fn new(file: String, archs: ArchList, waiver: Option<String>) -> Self {
        Self { file, archs, waiver }
    }
}
