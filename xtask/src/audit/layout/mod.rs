//! The rules about what archfit itself puts in an image, held against the config.

mod builds;
mod links;
mod pack;
mod programs;
mod runtime;
mod settings;
mod toolkit;

use anyhow::Result;
use archfit::catalog::Catalog;

use super::Subject;
use crate::config::Variant;
use crate::image::contents::{Contents, Reader};
use crate::image::conventions::LAYER_ANNOTATION;
use crate::oci::Image;
use crate::support::finding::Finding;
use crate::support::tool;

/// What an image was to be built from, and what archfit wrote for it.
pub(super) struct Recipe<'a> {
    pub variant: &'a Variant,
    /// As the config gives it, for all variants.
    pub declared: &'a Catalog,
    /// The layers that archfit wrote, without the base.
    pub own_contents: Contents,
    /// The crate of its build that compiles for one arch at a time.
    pub one_arch_builder: Option<&'static str>,
}

/// With the files of all layers.
pub(super) fn read<'a>(
    variant: &'a Variant,
    declared: &'a Catalog,
    one_arch_builder: Option<&'static str>,
    image: &Image,
    reader: &Reader,
) -> Result<(Recipe<'a>, Contents)> {
    let (mut contents, mut own_contents) = (Contents::default(), Contents::default());
    for (layer, changes) in image.manifest.layers.iter().zip(reader.layers(image)?) {
        contents.apply(&changes);
        if variant.base.is_none() || layer.annotations.contains_key(LAYER_ANNOTATION) {
            own_contents.apply(&changes);
        }
    }
    Ok((Recipe { variant, declared, own_contents, one_arch_builder }, contents))
}

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let rules = [
        toolkit::check,
        links::check,
        pack::check,
        builds::check,
        runtime::check,
        settings::check,
        programs::check,
    ];
    rules.iter().flat_map(|rule| rule(subject, recipe)).collect()
}

/// For what only a stale or altered image can show.
pub(super) fn rebuild(message: String) -> Finding {
    Finding::error(message, format!("run `{} images` to build it again", tool::name()))
}
