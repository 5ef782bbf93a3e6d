//! Whether the tags of one moving template, such as `latest`, may move, and whom that affects.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use archfit::catalog::{Catalog, Variant};
use indexmap::IndexSet;
use semver::Version;

use super::breaking::{self, Break};
use super::candidate::Candidate;
use super::plan::{Action, Overrides, TagStep};
use super::{Release, TagSet};
use crate::image::conventions::{self, CATALOG_LABEL};
use crate::oci::{Digest, Image};
use crate::platform::System;
use crate::registry::Repository;
use crate::support::finding::Finding;
use crate::support::reference::Reference;
use crate::support::tool;

const VERSION_LABEL: &str = "org.opencontainers.image.version";

/// What a moving tag points at now.
struct Previous {
    index: Digest,
    /// One for each platform.
    images: Vec<Image>,
    /// `None` where archfit did not build the image.
    catalog: Option<Catalog>,
}

/// New tags come first, and then the fallbacks before the variants that advise them.
pub(super) fn steps(
    release: &Release,
    set: &TagSet,
    registry: Option<&Repository>,
    overrides: Overrides,
    findings: &mut Vec<Finding>,
) -> Result<Vec<TagStep>> {
    let mut previous = Vec::new();
    for tag in &set.tags {
        let old = registry.map_or(Ok(None), |registry| Previous::read(registry, tag, release));
        previous.push(old.with_context(|| format!("cannot compare with {tag}"))?);
    }
    // Another tool's version label may be its base image's, so --force can overrule it.
    let mut trusted =
        previous.iter().flatten().filter(|old| old.catalog.is_some() || !overrides.force);
    let version = &release.catalog.version;
    let newer = trusted.find_map(|old| Some((old, old.version_above(version)?)));
    // A branch's tags follow the branch, whatever its version.
    let (newer, moves) = match set.template.names_branch() {
        true => (None, true),
        false => (newer, newer.is_none() && !release.catalog.is_prerelease()),
    };
    if let Some((old, newer)) = newer {
        findings.push(Finding::warning(
            format!("the `{}` tags stay on {newer}, which is newer than {version}", set.name),
            match old.catalog {
                Some(_) => "to roll back, release the old code under a higher version".to_owned(),
                None => {
                    format!("that is its label {VERSION_LABEL}; if that is wrong, pass --force")
                }
            },
        ));
    } else {
        // A pre-release breaks nobody yet, but its author should know.
        let is_fatal = moves && !overrides.allow_breaking;
        findings.extend(breaks(release, set, &previous).into_iter().map(|it| report(it, is_fatal)));
        findings.extend(
            set.tags.iter().zip(&previous).filter_map(|(tag, old)| blind_spot(tag, old.as_ref()?)),
        );
    }

    let mut steps = Vec::new();
    for ((variant, tag), old) in release.variants.iter().zip(&set.tags).zip(previous).rev() {
        let step = TagStep::new(tag, old.map(|old| old.index), variant);
        steps.push(if moves { step } else { TagStep { action: Action::Leave, ..step } });
    }
    steps.sort_by_key(|step| step.from.is_some());
    Ok(steps)
}

impl Previous {
    fn read(registry: &Repository, tag: &Reference, release: &Release) -> Result<Option<Self>> {
        let Some(top) = registry.document(tag.tag())? else { return Ok(None) };
        let index = top.descriptor.digest.clone();
        let images = registry.images(top, &release.staging)?;
        let ours = images.iter().find(|image| has_catalog(image));
        let catalog = ours.map(conventions::labelled_catalog).transpose()?;
        Ok(Some(Self { index, images, catalog }))
    }

    fn version_above(&self, version: &str) -> Option<&str> {
        let own = match &self.catalog {
            Some(catalog) => &catalog.version,
            None => self.images.first()?.config.config.labels.get(VERSION_LABEL)?,
        };
        let parse = |text: &str| Version::parse(text.trim_start_matches('v')).ok();
        parse(own)?.cmp_precedence(&parse(version)?).is_gt().then_some(own)
    }

    /// The variants of its release, each under its tag of the same template as `tag`.
    fn siblings(&self, tag: &Reference) -> Vec<Variant> {
        let Some(catalog) = &self.catalog else { return Vec::new() };
        let ending = format!(":{}", tag.tag());
        let own = catalog.current().map(Variant::all_tags).unwrap_or_default();
        let position = own.iter().position(|it| it.ends_with(&ending)).unwrap_or(0);
        let view = |old: &Variant| Some(under_tag(old, old.all_tags().get(position)?));
        catalog.variants.iter().filter_map(view).collect()
    }
}

/// `variant` as the users of `tag` know it.
fn under_tag(variant: &Variant, tag: &impl ToString) -> Variant {
    let mut view = variant.clone();
    view.tags = vec![tag.to_string(), breaking::pinned_tag(variant)];
    view
}

fn has_catalog(image: &Image) -> bool {
    image.config.config.labels.contains_key(CATALOG_LABEL)
}

fn breaks(release: &Release, set: &TagSet, previous: &[Option<Previous>]) -> Vec<Break> {
    let mut catalog = release.catalog.clone();
    for (variant, tag) in catalog.variants.iter_mut().zip(&set.tags) {
        *variant = under_tag(variant, tag);
    }

    let (mut breaks, mut dropped) = (IndexSet::new(), BTreeMap::new());
    for ((variant, tag), old) in release.variants.iter().zip(&set.tags).zip(previous) {
        let Some(old) = old else { continue };
        // By the tag that the users are on, since the old release may have known no flavours.
        let flavour = catalog.for_flavour(variant.images[0].candidate.variant.flavour.as_deref());
        for image in &old.images {
            let mut candidates = variant.images.iter().map(|it| &it.candidate);
            match candidates.find(|new| new.image.config.platform == image.config.platform) {
                Some(new) => breaks.extend(image_breaks(tag, old, image, new, &flavour)),
                None => {
                    let fallback = format!("{}@{}", catalog.repository, old.index);
                    breaks.insert(breaking::lost_platform(
                        &tag.to_string(),
                        &image.config.platform,
                        &fallback,
                    ));
                }
            }
        }
        for sibling in old.siblings(tag) {
            let name = sibling.tag().rsplit(':').next().unwrap_or_default().to_owned();
            let first = System::ALL
                .into_iter()
                .find_map(|it| Some((sibling.on(it.platform)?, it.platform)));
            if let Some((sibling, on)) = first
                && set.tags.iter().all(|new| new.tag() != name)
            {
                dropped.entry(name).or_insert_with(|| {
                    breaking::abandoned(&sibling, &flavour.for_platform(on), on)
                });
            }
        }
    }
    breaks.into_iter().chain(dropped.into_values()).collect()
}

/// `image` is the one of `old` that `new` replaces.
fn image_breaks(
    tag: &Reference,
    old: &Previous,
    image: &Image,
    new: &Candidate,
    release: &Catalog,
) -> Vec<Break> {
    let (mut breaks, target) = (Vec::new(), new.settings.target);
    let mut fallback = format!("{}@{}", release.repository, old.index);
    if let Ok(mut variant) = conventions::own_variant(image) {
        // A project without pinned tags has only the digest to fall back on.
        if variant.tags.len() > 1 {
            fallback = breaking::pinned_tag(&variant);
        }
        let (now, on) = (under_tag(&new.variant, tag), target.platform);
        variant.tags = vec![tag.to_string(), fallback.clone()];
        for mut lost in breaking::lost_among(&variant, &now, &release.for_platform(on).variants, on)
        {
            if target != System::DEFAULT {
                lost.message += &format!(", on {target}");
            }
            breaks.push(lost);
        }
        breaks.extend(breaking::changed_flavour(&variant, &now));
        breaks.extend(breaking::raised_cpu_level(&variant, &now));
    }
    let user = |image: &Image| image.config.config.user.clone().unwrap_or_default();
    breaks.extend(breaking::changed_uid(
        &tag.to_string(),
        &user(image),
        &user(&new.image),
        &fallback,
    ));
    breaks
}

fn report(Break { message, advice }: Break, is_fatal: bool) -> Finding {
    if is_fatal {
        Finding::error(message, format!("{advice}. If that is intended, pass --allow-breaking"))
    } else {
        Finding::warning(message, advice)
    }
}

/// What the comparison could not see.
fn blind_spot(tag: &Reference, old: &Previous) -> Option<Finding> {
    old.catalog.is_none().then(|| {
        Finding::warning(
            format!("archfit did not build the present {tag}, so its GPUs were not compared"),
            format!("`{} inspect {tag}` shows what it runs on", tool::name()),
        )
    })
}
