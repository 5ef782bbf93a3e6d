//! What is kept of one image once it has been read, so that one image is in memory at a time.

use std::collections::BTreeMap;

use archfit::gpu::{Branch, Capability, claims};

use super::claim::{Claim, Named};
use super::coverage::{Coverage, outermost};
use super::user::User;
use crate::config::Waiver;
use crate::image;
use crate::image::caches::Stored;
use crate::image::contents::Contents;
use crate::image::packages::Installed;
use crate::oci::{Digest, Image};
use crate::trial::launch::Launch;

pub struct Member {
    pub name: String,
    /// The digest of its config, which is the same wherever the image is stored.
    pub id: Digest,
    pub claim: Option<Claim>,
    pub coverage: Coverage,
    /// A file with GPU code, if all such files are in caches or packed, and none is installed.
    pub stored_code: Option<String>,
    pub installed: Installed,
    pub user: User,
    pub launch: Launch,
}

impl Member {
    pub fn new(named: &Named, image: &Image, contents: &Contents, waivers: &[Waiver]) -> Self {
        let claimed = match &named.claim {
            Some(Claim::Gpus(archs)) => Some(archs),
            Some(Claim::Cpu) | None => None,
        };
        let cover = |counts: &dyn Fn(&str) -> bool| {
            Coverage::new(&image::inspect_where(image, contents, counts), contents, claimed)
        };
        let (whole, stored) = (cover(&|_| true), Stored::among(contents));
        let is_cpu = named.claim == Some(Claim::Cpu);
        let files = &whole.report.files;
        let is_only_stored = !is_cpu && files.iter().all(|it| stored.has(outermost(&it.path)));
        let stored_code = files.first().filter(|_| is_only_stored).map(|file| file.path.clone());

        let counts = |path: &str| !waivers.iter().any(|waiver| waiver.covers(path));
        let coverage = if stored_code.is_some() {
            cover(&|path| counts(path) && !stored.has(path))
        } else {
            // A waiver of all its GPU code does not make it serve any GPU, nor make it a CPU image.
            let waived = (!waivers.is_empty()).then(|| cover(&counts));
            waived.filter(|it| is_cpu || it.has_code() == whole.has_code()).unwrap_or(whole)
        };
        Self {
            name: named.label(),
            id: image.manifest.config.digest.clone(),
            claim: named.claim.clone(),
            coverage,
            stored_code,
            installed: contents.installed(),
            user: User::of(&image.config.config, contents),
            launch: Launch::NotNeeded,
        }
    }

    pub fn is_for_gpus(&self) -> bool {
        self.claim.as_ref().map_or(self.coverage.has_code(), |claim| *claim != Claim::Cpu)
    }

    /// Whether the claim, if there is one, takes in `gpu`.
    pub fn is_meant_for(&self, gpu: Capability) -> bool {
        match &self.claim {
            None => true,
            Some(Claim::Cpu) => false,
            Some(Claim::Gpus(archs)) => claims(archs).iter().any(|claim| claim.gpu == gpu),
        }
    }

    /// The GPUs that it is meant for and runs on, each with its oldest driver.
    pub fn offered(&self) -> BTreeMap<Capability, Branch> {
        let mut served = self.coverage.served.clone();
        served.retain(|&gpu, _| self.is_meant_for(gpu));
        served
    }
}
