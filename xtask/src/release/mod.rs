//! From built images to a release: what may go out, its attestations, and the order of the push.

pub mod assets;
mod attestation;
pub mod breaking;
mod candidate;
mod compiler;
pub mod dependabot;
mod moving;
mod outline;
mod plan;
mod provenance;
mod push;
mod sbom;
mod siblings;
pub mod stale;

use std::path::PathBuf;

use anyhow::Result;
use archfit::catalog::Catalog;

use crate::audit;
use crate::config::Template;
use crate::image::contents::Reader;
use crate::image::platforms;
use crate::oci::Layout;
use crate::oci::spec::Descriptor;
use crate::support::finding::{self, Finding};
use crate::support::reference::Reference;
use crate::workspace::Project;
use attestation::Attested;

pub use outline::Outline;
pub use plan::{Overrides, Plan};
pub use push::push;

/// Every variant of one version, ready to push.
pub struct Release {
    /// With each variant as its own image describes it.
    pub catalog: Catalog,
    variants: Vec<VariantImages>,
    tag_sets: Vec<TagSet>,
    /// Holds the attestations and the indexes.
    staging: Layout,
}

struct VariantImages {
    /// One for each platform, and never none.
    images: Vec<Attested>,
    /// What its tags point at.
    index: Descriptor,
}

/// The tags that one template gives.
struct TagSet {
    template: Template,
    /// The template filled in, such as `1.9`.
    name: String,
    /// One for each variant, in their order.
    tags: Vec<Reference>,
}

impl Release {
    /// Fails unless every variant may be published. It needs no registry. `outputs` are the paths
    /// that this command writes, which are no sources.
    pub fn prepare(
        project: &Project,
        staging: Layout,
        outputs: &[PathBuf],
        overrides: Overrides,
        warnings: &mut Vec<Finding>,
    ) -> Result<Self> {
        let (mut catalog, tag_sets) = (project.catalog()?, tag_sets(project)?);
        let (candidates, mut findings) = candidate::admit_all(project, &Reader::default());
        findings.extend(stale::check(project, &project.config.variants, outputs)?);
        findings.extend(siblings::check(&candidates, &tag_sets, overrides.allow_dirty));
        // Jobs that each built one variant have not compared them.
        let family =
            Vec::from_iter(candidates.iter().map(|it| (&it.settings, &it.image, &it.contents)));
        findings.extend(audit::compare_variants(&family, &project.config.may_differ));
        let stage = "nothing was pushed: the check of the images";
        warnings.extend(finding::conclude(stage, findings)?);

        let (mut candidates, mut variants) = (candidates.into_iter().peekable(), Vec::new());
        for entry in &mut catalog.variants {
            let mut images = Vec::new();
            while let Some(candidate) = candidates.next_if(|it| it.variant.name == entry.name) {
                platforms::adopt(entry, &candidate.variant, candidate.settings.target);
                images.push(attestation::attest(candidate, &staging)?);
            }
            variants.push(VariantImages { index: attestation::index(&images, &staging)?, images });
        }
        Ok(Self { catalog, variants, tag_sets, staging })
    }

    /// Gives it the same tags in another repository. The images' own advice stays as it is.
    pub fn aim_at(&mut self, repository: &str) {
        repository.clone_into(&mut self.catalog.repository);
        for tag in self.tag_sets.iter_mut().flat_map(|set| &mut set.tags) {
            *tag = Reference::tagged(repository, tag.tag().to_owned());
        }
    }
}

fn tag_sets(project: &Project) -> Result<Vec<TagSet>> {
    let (config, version) = (&project.config, project.version()?);
    let stamp = project.stamp(&version)?;
    let set = |template: &Template| TagSet {
        template: template.clone(),
        name: template.fill(stamp),
        tags: config.one_of_each().map(|variant| config.tag(variant, template, stamp)).collect(),
    };
    Ok(config.tags.iter().map(set).collect())
}
