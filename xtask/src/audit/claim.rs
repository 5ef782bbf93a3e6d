//! What the command line says of an image: its name, and the machines that it claims to serve.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use archfit::gpu::{ArchList, CudaVersion, Gfx, Suffix, Vendor};
use archfit::text::printable;

use crate::config::{Arch, Waiver};
use crate::support::hint::{Explain, hinted};

const OLDER_THAN_VOLTA: [u32; 12] = [20, 21, 30, 32, 35, 37, 50, 52, 53, 60, 61, 62];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Claim {
    Cpu,
    /// NVIDIA's.
    Gpus(ArchList),
    Amd(BTreeSet<Gfx>),
}

pub struct Named {
    /// As the user wrote it.
    pub image: String,
    pub claim: Option<Claim>,
}

impl Named {
    /// Reads `IMAGE[=CLAIM]`. A path in `folder` may have a `=` of its own.
    pub fn parse(text: &str, folder: &Path) -> Result<Self> {
        let parts = if folder.join(text).exists() { None } else { text.rsplit_once('=') };
        let (image, claim) = parts.map_or((text, None), |(image, claim)| (image, Some(claim)));
        let hint = "write it like app:cpu=cpu, app:cuda=75,86,120+PTX or app:rocm=gfx1030,gfx1100";
        ensure!(!image.is_empty(), hinted(format!("{text:?} names no image"), hint));
        let claim = claim.map(Claim::parse).transpose();
        let claim = claim.explain(|| hinted(format!("cannot read the claim in {text:?}"), hint))?;
        Ok(Self { image: image.to_owned(), claim })
    }

    /// What tables and findings call it.
    pub fn label(&self) -> String {
        printable(self.image.strip_prefix("docker://").unwrap_or(&self.image))
    }
}

impl Claim {
    pub fn vendor(&self) -> Option<Vendor> {
        match self {
            Self::Cpu => None,
            Self::Gpus(_) => Some(Vendor::Nvidia),
            Self::Amd(_) => Some(Vendor::Amd),
        }
    }

    /// The same GPUs in fewer words: `120+PTX` for `120f,compute_120`.
    pub fn shortest(archs: &ArchList) -> Self {
        let mut archs = archs.clone();
        for &portable in archs.ptx.iter().filter(|target| target.suffix == Suffix::None) {
            let count = archs.sass.len();
            archs.sass.retain(|target| target.capability != portable.capability);
            if archs.sass.len() < count {
                archs.sass.insert(portable);
            }
        }
        Self::Gpus(archs)
    }

    /// Also takes `TORCH_CUDA_ARCH_LIST`, and the flags that PyTorch reports, as they are.
    fn parse(text: &str) -> Result<Self> {
        if text.trim().eq_ignore_ascii_case("cpu") {
            return Ok(Self::Cpu);
        }
        let words = text.split([',', ';', ' ']).filter(|word| !word.is_empty());
        if text.to_ascii_lowercase().contains("gfx") {
            return words.map(amd_gpu).collect::<Result<_>>().map(Self::Amd);
        }
        let mut archs = ArchList::default();
        for word in words {
            let arch =
                word.parse::<Arch>().ok().with_context(|| format!("{word:?} is not an arch"))?;
            // Code for 5.0 would pass for a mistyped 57, and PTX for the CUDA version 12.8.
            let gpu = arch.target.capability;
            let exists =
                OLDER_THAN_VOLTA.contains(&gpu.sm()) || CudaVersion::first_for(gpu).is_some();
            ensure!(
                exists || !word.starts_with(|c: char| c.is_ascii_digit()),
                "no known GPU has the capability {word}; for one that is still to come, write sm_{}",
                gpu.sm()
            );
            let is_ptx_only = word.starts_with("compute_");
            archs.sass.extend((!is_ptx_only).then_some(arch.target));
            archs.ptx.extend((is_ptx_only || arch.with_ptx).then_some(arch.target));
        }
        ensure!(archs != ArchList::default(), "it is empty");
        Ok(Self::Gpus(archs))
    }
}

fn amd_gpu(word: &str) -> Result<Gfx> {
    ensure!(
        word.parse::<Arch>().is_err(),
        "it has both NVIDIA's and AMD's GPUs; verify the image once for each"
    );
    let gpu: Gfx = word.parse()?;
    ensure!(!gpu.is_generic(), "{gpu} is no GPU; name the chips that it stands for");
    Ok(gpu)
}

/// Reads `GLOB=REASON`.
pub fn parse_waiver(text: &str) -> Result<Waiver, String> {
    match text.split_once('=').map(|(file, reason)| (file.trim(), reason.trim())) {
        Some((file, reason)) if !file.is_empty() && !reason.is_empty() => {
            Ok(Waiver { file: file.to_owned(), reason: reason.to_owned() })
        }
        _ => Err("give a file and a reason, like '_flash*.so=only imported on Hopper'".to_owned()),
    }
}

/// As [`Named::parse`] reads it.
impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let archs = match self {
            Self::Cpu => return f.write_str("cpu"),
            Self::Amd(gpus) => {
                return f.write_str(&Vec::from_iter(gpus.iter().map(Gfx::to_string)).join(","));
            }
            Self::Gpus(archs) => archs,
        };
        let word = |target| match (archs.sass.contains(target), archs.ptx.contains(target)) {
            (true, true) => format!("{target}+PTX"),
            (true, false) => format!("{target}"),
            (false, _) => format!("compute_{target}"),
        };
        f.write_str(&Vec::from_iter(archs.sass.union(&archs.ptx).map(word)).join(","))
    }
}
