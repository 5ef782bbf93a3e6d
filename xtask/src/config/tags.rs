//! An image's tags, by what each is for, and the catalog that lists them.

use std::collections::HashMap;

use anyhow::{Result, bail};
use archfit::catalog::{self, Catalog};

use super::template::{Stamp, Template};
use super::{Config, PATH, Variant};
use crate::support::hint::{Hinted, hinted};
use crate::support::reference::Reference;

/// Where a project has only one kind of tag, `moving` and `pinned` are the same.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tags {
    /// Follows the newest release, as `app:latest-cuda` does.
    pub moving: Reference,
    /// Names one release, as `app:1.2.0-cuda` does.
    pub pinned: Reference,
    all: Vec<String>,
}

impl Tags {
    /// A catalog stores them as a list. Only this file knows its order.
    pub fn of(variant: &catalog::Variant) -> Result<Self> {
        let ([moving, .., pinned] | [moving @ pinned]) = &variant.tags[..] else {
            bail!("the catalog gives {} no tag", variant.name);
        };
        Ok(Self { moving: moving.parse()?, pinned: pinned.parse()?, all: variant.all_tags() })
    }

    /// For an engine, which holds one image under a tag.
    pub fn ending_in(self, ending: &str) -> Result<Self> {
        let longer = |tag: Reference| format!("{tag}{ending}").parse();
        let all = self.all.iter().map(|tag| format!("{tag}{ending}")).collect();
        Ok(Self { moving: longer(self.moving)?, pinned: longer(self.pinned)?, all })
    }

    pub fn all(&self) -> Vec<String> {
        self.all.clone()
    }

    /// The one that users are sent to. A pre-release moves no tag, so it names its own.
    pub fn advised(&self, release: &Catalog) -> &Reference {
        if release.is_prerelease() { &self.pinned } else { &self.moving }
    }
}

impl Config {
    /// Every variant of `version`, with a word in place of the commit.
    pub fn catalog(&self, version: &str) -> Catalog {
        self.catalog_at(Stamp::of_any_commit(version))
    }

    /// Every variant, of every flavour.
    pub fn catalog_at(&self, stamp: Stamp) -> Catalog {
        let moving = self.tags.iter().filter(|template| template.is_moving());
        let moving = moving.min_by_key(|template| template.names_branch());
        let pinned = self.tags.iter().filter(|template| !template.is_moving());
        // People would rather be sent to a version than to a commit.
        let pinned = pinned.min_by_key(|template| template.names_commit());
        let advised: Vec<&Template> = moving.into_iter().chain(pinned).collect();

        let mut variants = Vec::new();
        for variant in self.one_of_each() {
            let tag = |template: &Template| self.tag(variant, template, stamp).to_string();
            let tags = advised.iter().copied().map(tag).collect();
            let mut entry = catalog::Variant::new(variant.name.clone(), tags, variant.gpu.clone());
            entry.more_tags =
                self.tags.iter().filter(|it| !advised.contains(it)).map(tag).collect();
            entry.flavour.clone_from(&variant.flavour);
            self.describe_platforms(&mut entry);
            variants.push(entry);
        }
        Catalog::new(self.repository.clone(), stamp.version.to_owned(), variants)
    }

    pub fn tag(&self, variant: &Variant, template: &Template, stamp: Stamp) -> Reference {
        Reference::tagged(&self.repository, tag_text(variant, template, stamp))
    }

    /// Narrows the templates to `wanted`, unless that is empty.
    pub fn keep_tags(&mut self, wanted: &[String]) -> Result<()> {
        let known: Vec<String> = self.tags.iter().map(Template::to_string).collect();
        if let Some(unknown) = wanted.iter().find(|text| !known.contains(text)) {
            bail!(hinted(
                format!("`{unknown}` is not one of the `tags` in {PATH}"),
                format!("give --tag the template as it is written there: {}", known.join(", "))
            ));
        }
        self.leave_out_tags(|it| !wanted.is_empty() && !wanted.contains(&it.to_string()));
        Ok(())
    }

    pub fn leave_out_tags(&mut self, is_unwanted: impl Fn(&Template) -> bool) {
        self.other_tags.extend(self.tags.extract_if(.., |template| is_unwanted(template)));
    }

    /// A branch named `latest` or `1.2.0` must not take over a release's tag.
    pub fn branch_problem(&self, stamp: Stamp) -> Option<Hinted> {
        let of_releases = self.tags.iter().chain(&self.other_tags).filter(|it| !it.names_branch());
        let is_a_releases = |tag: &String| {
            let middle = |it: &Variant| tag.strip_prefix(&it.prefix)?.strip_suffix(&it.suffix);
            let mut middles = self.one_of_each().filter_map(middle);
            middles.any(|text| of_releases.clone().any(|template| template.could_give(text)))
        };
        let of_branches = self.tags.iter().filter(|it| it.names_branch() && it.is_moving());
        let mut tags = of_branches.flat_map(|template| {
            self.one_of_each().map(move |variant| tag_text(variant, template, stamp))
        });
        tags.find(is_a_releases).map(|tag| {
            hinted(
                format!("the branch {} would take over the tag {tag} of a release", stamp.branch),
                "rename the branch, or give the template a start of its own, such as \"branch-{branch}\"",
            )
        })
    }

    /// The first variant with a tag that no registry takes, or that is there twice.
    pub fn tag_problem(&self, stamp: Stamp) -> Option<(&Variant, Hinted)> {
        let mut owners: HashMap<String, (&Variant, &Template)> = HashMap::new();
        for variant in self.one_of_each() {
            for template in &self.tags {
                let (name, tag) = (&variant.name, tag_text(variant, template, stamp));
                let is_valid =
                    !tag.starts_with(['.', '-']) && format!("a:{tag}").parse::<Reference>().is_ok();
                let problem = match owners.insert(tag.clone(), (variant, template)) {
                    _ if !is_valid => hinted(
                        format!("`{tag}` cannot be a tag"),
                        "start it with a letter or a digit, and keep it to 128 characters",
                    ),
                    Some((other, twin)) if other.name == *name => hinted(
                        format!("`{twin}` and `{template}` both give `{name}` the tag {tag}"),
                        "take one of them out of `tags`",
                    ),
                    Some((other, _)) => hinted(
                        format!("`{}` and `{name}` both have the tag {tag}", other.name),
                        "give one of them another `suffix`",
                    ),
                    None => continue,
                };
                return Some((variant, problem));
            }
        }
        None
    }
}

fn tag_text(variant: &Variant, template: &Template, stamp: Stamp) -> String {
    format!("{}{}{}", variant.prefix, template.fill(stamp), variant.suffix)
}
