//! The rules that hold for any image, whatever built it. They need no workspace and no config.

pub mod foreign;
mod gpu_code;
mod libraries;
mod nvrtc;
mod passing_archs;

use archfit::catalog::GpuSupport;

use crate::config::Waiver;
use crate::image::contents::Contents;
use crate::oci::spec::RunConfig;
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::tool;

/// An image's files, and what is claimed of them.
pub struct Subject<'a> {
    pub contents: &'a Contents,
    /// The files whose links are checked. A base's own are its maker's affair.
    pub own_contents: &'a Contents,
    pub run: &'a RunConfig,
    pub target: System,
    /// Whether its loader is a distribution's, which searches more folders.
    pub has_base: bool,
    /// `None` for a CPU image.
    pub claim: Option<&'a GpuSupport>,
    /// The driver floors that the image tells its users, where it does.
    pub advertised: Option<&'a GpuSupport>,
    /// The caller applies them to the findings. Here they only widen the advice.
    pub waivers: &'a [Waiver],
}

pub fn check(subject: &Subject) -> Vec<Finding> {
    [gpu_code::check(subject), nvrtc::check(subject), libraries::check(subject)].concat()
}

/// For what only a stale or altered image can show.
pub(super) fn rebuild(message: String) -> Finding {
    Finding::error(message, format!("run `{} images` to build it again", tool::name()))
}
