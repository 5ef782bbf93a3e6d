//! Holds an image's bytes against a claim, whatever built it. `images` and `verify` both use this.

mod claim;
mod coverage;
mod gpu_code;
mod hints;
mod layout;
mod libraries;
mod packages;
#[cfg(test)]
mod tests;
mod user;
mod variables;

use std::collections::BTreeMap;

use archfit::catalog::Catalog;
use archfit::gpu::{Branch, Capability, claims_on};
use archfit::inspect::Inspection;

use crate::config::{Variant, Waiver};
use crate::image::contents::{Contents, Reader};
use crate::image::loader::Loader;
use crate::image::packages::Installed;
use crate::image::{self, platforms};
use crate::oci::spec::Platform;
use crate::oci::{Digest, Image};
use crate::platform::System;
use crate::support::finding::{Finding, Severity};
use coverage::Coverage;
use layout::Recipe;
use user::User;

pub use claim::{Claim, Named, parse_waiver};
pub use packages::{Comparison, MayDiffer};

/// What is kept of an image once it has been read, so that one image is in memory at a time.
pub struct Audited {
    pub name: String,
    /// The digest of its config, which is the same wherever the image is stored.
    pub id: Digest,
    /// As the image names it, which may be none that archfit builds for.
    pub platform: Platform,
    pub target: System,
    pub claim: Option<Claim>,
    pub coverage: Coverage,
    pub user: User,
    /// Whether the gate can start in it.
    pub has_glibc: bool,
    /// With the waived ones turned into warnings.
    pub findings: Vec<Finding>,
    pub installed: Installed,
}

/// An image, and what is said of it.
struct Subject<'a> {
    image: &'a Image,
    contents: &'a Contents,
    claim: Option<&'a Claim>,
    waivers: &'a [Waiver],
    /// Present where archfit built it.
    recipe: Option<&'a Recipe<'a>>,
    target: System,
    loader: Loader<'a>,
}

/// An image that anything built.
pub fn image(named: &Named, image: &Image, contents: &Contents, waivers: &[Waiver]) -> Audited {
    let subject = Subject::new(image, contents, named.claim.as_ref(), waivers, None);
    let mut audited = subject.audit(named.label());
    audited.findings.iter_mut().for_each(|finding| finding.variant = Some(named.label()));
    audited
}

/// An image that archfit built. Its claim is the variant's, and it must also be what the config says.
pub fn variant(
    variant: &Variant,
    declared: &Catalog,
    image: &Image,
    reader: &Reader,
) -> Vec<Finding> {
    let findings = match layout::read(variant, declared, image, reader) {
        Ok((recipe, contents)) => against_recipe(&recipe, image, &contents),
        Err(error) => vec![layout::rebuild(format!("{error:#}"))],
    };
    findings.into_iter().map(|finding| variant.mark(finding)).collect()
}

fn against_recipe(recipe: &Recipe, image: &Image, contents: &Contents) -> Vec<Finding> {
    let variant = recipe.variant;
    let claim = variant.gpu.as_ref().map_or(Claim::Cpu, |gpu| Claim::Gpus(gpu.archs.clone()));
    let subject = Subject::new(image, contents, Some(&claim), &variant.waivers, Some(recipe));
    subject.audit(variant.label()).findings
}

/// What [`compare`] needs of one image.
pub struct Sibling<'a> {
    pub name: &'a str,
    pub installed: &'a Installed,
    pub user: &'a User,
}

/// What must hold between the tags of a family: one version of each package, and one UID.
pub fn compare(siblings: &[Sibling], may_differ: &MayDiffer) -> (Comparison, Vec<Finding>) {
    let (comparison, mut findings) = packages::compare(siblings, may_differ);
    findings.extend(user::compare(siblings, may_differ));
    (comparison, findings)
}

/// The same for a workspace's images, on each platform.
pub fn compare_variants(
    images: &[(&Variant, &Image, &Contents)],
    may_differ: &[String],
) -> Vec<Finding> {
    let may_differ = MayDiffer { patterns: may_differ, setting: "`may-differ`" };
    let mut findings = Vec::new();
    for target in System::ALL {
        let mut facts = Vec::new();
        for (variant, image, contents) in images.iter().filter(|(it, ..)| it.target == target) {
            let user = User::of(&image.config.config, contents);
            facts.push((variant.label(), contents.installed(), user));
        }
        let siblings =
            facts.iter().map(|(name, installed, user)| Sibling { name, installed, user });
        findings.extend(compare(&Vec::from_iter(siblings), &may_differ).1);
    }
    findings
}

pub fn apply_waivers(waivers: &[Waiver], mut findings: Vec<Finding>) -> Vec<Finding> {
    for finding in &mut findings {
        let covers = |waiver: &&Waiver| finding.file.as_ref().is_some_and(|it| waiver.covers(it));
        if let Some(waiver) = waivers.iter().find(covers) {
            finding.severity = Severity::Warning;
            finding.hint = format!("waived: {}", waiver.reason);
        }
    }
    findings
}

impl<'a> Subject<'a> {
    fn new(
        image: &'a Image,
        contents: &'a Contents,
        claim: Option<&'a Claim>,
        waivers: &'a [Waiver],
        recipe: Option<&'a Recipe<'a>>,
    ) -> Self {
        let target = platforms::system_of(image);
        let has_base = recipe.is_none_or(|recipe| recipe.variant.base.is_some());
        let loader = Loader::new(contents, &image.config.config, target, has_base);
        Self { image, contents, claim, waivers, recipe, target, loader }
    }

    fn audit(&self, name: String) -> Audited {
        let inspection = self.inspection(|_| true);
        let mut audited = Audited {
            name,
            id: self.image.manifest.config.digest.clone(),
            platform: self.image.config.platform.clone(),
            target: self.target,
            claim: self.claim.cloned(),
            coverage: Coverage::new(self, &inspection),
            user: User::of(&self.image.config.config, self.contents),
            has_glibc: self.loader.has_glibc(),
            findings: Vec::new(),
            installed: self.contents.installed(),
        };
        let mut findings = gpu_code::check(self, &inspection, &audited);
        // The gate of a CPU image asks the driver too, to name the tag that would use the GPU.
        if audited.is_for_gpus() || self.recipe.is_some() {
            findings.extend(libraries::check(self, &audited));
            findings.extend(variables::check(self, &audited));
        }
        findings.extend(audited.user.check());
        findings.extend(self.recipe.into_iter().flat_map(|recipe| layout::check(self, recipe)));
        audited.findings = apply_waivers(self.waivers, findings);
        audited
    }

    fn inspection(&self, counts: impl Fn(&str) -> bool) -> Inspection {
        image::inspection(self.image, self.contents, counts)
    }

    fn is_waived(&self, path: &str) -> bool {
        self.waivers.iter().any(|waiver| waiver.covers(path))
    }

    /// An error where there is a claim, and otherwise a warning.
    fn against_claim(&self, message: String, hint: String) -> Finding {
        let new = if self.claim.is_some() { Finding::error } else { Finding::warning };
        new(message, hint)
    }
}

impl Audited {
    pub fn is_for_gpus(&self) -> bool {
        self.claim.as_ref().map_or(self.coverage.has_code(), |claim| *claim != Claim::Cpu)
    }

    /// Whether the claim, if there is one, takes in `gpu`.
    pub fn is_meant_for(&self, gpu: Capability) -> bool {
        match &self.claim {
            None => true,
            Some(Claim::Cpu) => false,
            Some(Claim::Gpus(archs)) => {
                claims_on(archs, self.target.platform).iter().any(|claim| claim.gpu == gpu)
            }
        }
    }

    /// The GPUs that it is meant for and runs on, each with its oldest driver.
    pub fn offered(&self) -> BTreeMap<Capability, Branch> {
        let mut served = self.coverage.served.clone();
        served.retain(|&gpu, _| self.is_meant_for(gpu));
        served
    }

    pub fn as_sibling(&self) -> Sibling<'_> {
        Sibling { name: &self.name, installed: &self.installed, user: &self.user }
    }
}
