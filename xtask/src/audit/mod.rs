//! Holds an image's bytes against a claim, whatever built it. `images` and `verify` both use this.

mod claim;
mod compilers;
mod copies;
mod coverage;
mod driver;
mod gpu_code;
mod hints;
mod labels;
mod layout;
mod libraries;
mod packages;
mod processor;
mod python;
mod rocm;
mod start;
#[cfg(test)]
mod tests;
mod user;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use archfit::cpu::CpuLevel;
use archfit::gpu::{Branch, Capability, Chip, Vendor, claims_on};
use archfit::inspect::Inspection;

use crate::config::{Variant, Waiver};
use crate::image::caches::Stored;
use crate::image::contents::{Contents, FileFacts, Reader};
use crate::image::loader::{Link, Loader, Object};
use crate::image::packages::Installed;
use crate::image::{self, platforms};
use crate::oci::spec::Platform;
use crate::oci::{Digest, Image};
use crate::platform::System;
use crate::support::finding::{Finding, Severity};
use crate::workspace::{Project, crate_table};
use coverage::Coverage;
use labels::Labels;
use layout::Recipe;
use libraries::Libraries;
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
    /// False if what it covers would fail as a claim, for another cause than its archs.
    pub is_claimable: bool,
    /// The Python distributions that hold GPU code.
    pub gpu_code_in: BTreeSet<String>,
    /// With the file that needs it.
    pub cpu_level: Option<(CpuLevel, String)>,
    /// What is true of it, and is no fault.
    pub notes: Vec<String>,
    pub labels: Labels,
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
    stored: Stored<'a, FileFacts>,
    libraries: Libraries<'a>,
    /// Of all its files.
    whole: Inspection,
    /// Whether the user's own flags for `docker run` may supply a program or a library.
    is_helped: bool,
}

/// An image that anything built. With `is_helped`, it is run with a volume or another search path.
pub fn image(
    named: &Named,
    image: &Image,
    contents: &Contents,
    waivers: &[Waiver],
    is_helped: bool,
) -> Audited {
    let subject = Subject::new(image, contents, named.claim.as_ref(), waivers, None);
    let subject = Subject { is_helped, ..subject };
    let mut audited = subject.audit(named.label());
    audited.findings.iter_mut().for_each(|finding| finding.variant = Some(named.label()));
    audited
}

/// An image that archfit built. Its claim is the variant's, and it must also be what the config says.
pub fn variant(
    project: &Project,
    variant: &Variant,
    image: &Image,
    reader: &Reader,
) -> Result<Vec<Finding>> {
    let declared = project.catalog_for(variant)?;
    let builder =
        crate_table::rows_of(project, variant, |row| row.one_per_arch).first().map(|it| it.name);
    let findings = match layout::read(variant, &declared, builder, image, reader) {
        Ok((recipe, contents)) => against_recipe(&recipe, image, &contents),
        Err(error) => vec![layout::rebuild(format!("{error:#}"))],
    };
    Ok(findings.into_iter().map(|finding| variant.mark(finding)).collect())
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
    pub labels: &'a Labels,
}

/// What must hold between the tags of a family: one version of each package, and the same UIDs.
pub fn compare(siblings: &[Sibling], may_differ: &MayDiffer) -> (Comparison, Vec<Finding>) {
    let (comparison, mut findings) = packages::compare(siblings, may_differ);
    findings.extend(user::compare(siblings, may_differ));
    findings.extend(labels::compare(siblings, may_differ));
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
            let run = &image.config.config;
            facts.push((
                variant.label(),
                contents.installed(),
                User::of(run, contents),
                labels::of(run),
            ));
        }
        let siblings = facts.iter().map(|(name, installed, user, labels)| Sibling {
            name,
            installed,
            user,
            labels,
        });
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
        let stored = Stored::among(contents);
        let libraries = Libraries::of(contents, &stored);
        let whole = image::inspection(image, contents, |_| true);
        Self {
            image,
            contents,
            claim,
            waivers,
            recipe,
            target,
            loader,
            stored,
            libraries,
            whole,
            is_helped: false,
        }
    }

    fn audit(&self, name: String) -> Audited {
        let mut audited = Audited {
            name,
            id: self.image.manifest.config.digest.clone(),
            platform: self.image.config.platform.clone(),
            target: self.target,
            claim: self.claim.cloned(),
            coverage: Coverage::new(self),
            is_claimable: true,
            gpu_code_in: BTreeSet::new(),
            cpu_level: processor::level(self),
            notes: Vec::new(),
            labels: labels::of(&self.image.config.config),
            user: User::of(&self.image.config.config, self.contents),
            has_glibc: self.loader.has_glibc(),
            findings: Vec::new(),
            installed: self.contents.installed(),
        };
        let files = audited.coverage.files();
        audited.gpu_code_in = files.filter_map(|file| self.distribution_of(&file.path)).collect();
        let mut findings = gpu_code::check(self, &audited);

        let mut doubts = gpu_code::doubts(self, &audited);
        let vendor = audited.vendor();
        doubts.extend(vendor.into_iter().flat_map(|vendor| libraries::check(self, vendor)));
        if vendor == Some(Vendor::Nvidia) {
            doubts.extend(python::check(self, &audited, &doubts));
            doubts.extend(compilers::check(self, &audited));
            audited.notes = compilers::notes(self, &audited);
        }
        let mut doubts = apply_waivers(self.waivers, doubts);
        audited.is_claimable = !doubts.iter().any(Finding::is_error)
            && (audited.coverage.has_code() || !gpu_code::holds_gpu_software(self, &audited));
        if self.claim.is_none() {
            doubts.iter_mut().for_each(|doubt| doubt.severity = Severity::Warning);
        }
        findings.extend(doubts);

        // The gate of a CPU image asks the driver too, to name the tag that would use the GPU.
        if vendor == Some(Vendor::Nvidia) || self.recipe.is_some() {
            findings.extend(driver::check(self));
            findings.extend(variables::check(self, &audited));
        } else if vendor == Some(Vendor::Amd) {
            findings.extend(rocm::check(self, &audited));
        }
        for finding in start::check(self) {
            let severity = if self.is_helped { Severity::Warning } else { finding.severity };
            findings.push(Finding { severity, ..finding });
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

    /// Whether the file at `path` is in a layer that archfit wrote.
    fn is_archfits(&self, path: &str) -> bool {
        self.recipe.is_some_and(|recipe| recipe.own_contents.file(path).is_some())
    }

    /// As the loader would, and where that finds no library, with one from any folder.
    fn load(&self, root: Object<'a>) -> Vec<Link<'a>> {
        self.loader.load(root, |from, soname| self.libraries.nearest(from, soname))
    }
}

impl Audited {
    pub fn is_for_gpus(&self) -> bool {
        self.claim.as_ref().map_or(self.coverage.has_code(), |claim| *claim != Claim::Cpu)
    }

    /// `None` for a CPU image.
    pub fn vendor(&self) -> Option<Vendor> {
        self.is_for_gpus().then_some(self.coverage.vendor)
    }

    /// Whether the claim, if there is one, takes in `gpu`.
    pub fn is_meant_for(&self, gpu: impl Into<Chip>) -> bool {
        match (&self.claim, gpu.into()) {
            (None, gpu) => gpu.vendor() == self.coverage.vendor,
            (Some(Claim::Gpus(archs)), Chip::Nvidia(gpu)) => {
                claims_on(archs, self.target.platform).iter().any(|claim| claim.gpu == gpu)
            }
            (Some(Claim::Amd(gpus)), Chip::Amd(gpu)) => gpus.contains(&gpu),
            _ => false,
        }
    }

    /// NVIDIA's GPUs that it is meant for and runs on, each with its oldest driver.
    pub fn offered(&self) -> BTreeMap<Capability, Branch> {
        let mut served = self.coverage.served.clone();
        served.retain(|&gpu, _| self.is_meant_for(gpu));
        served
    }

    pub fn as_sibling(&self) -> Sibling<'_> {
        Sibling {
            name: &self.name,
            installed: &self.installed,
            user: &self.user,
            labels: &self.labels,
        }
    }
}
