//! The rules about what archfit itself puts in an image, held against the config.

mod builds;
mod own_code;
mod pack;
mod programs;
mod runtime;
mod settings;

use archfit::catalog::Catalog;

use super::bytes::rebuild;
use crate::config::Variant;
use crate::image::contents::Contents;
use crate::oci::Image;
use crate::support::finding::Finding;

pub(super) use pack::catalog;

/// An image, and what it is supposed to be.
pub(super) struct Subject<'a> {
    pub variant: &'a Variant,
    /// As the config gives it, for all variants.
    pub declared: &'a Catalog,
    pub image: &'a Image,
    pub contents: Contents,
    /// The layers that archfit wrote, without the base.
    pub own_contents: Contents,
}

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    [
        own_code::check(subject),
        pack::check(subject),
        builds::check(subject),
        runtime::check(subject),
        settings::check(subject),
        programs::check(subject),
    ]
    .concat()
}
