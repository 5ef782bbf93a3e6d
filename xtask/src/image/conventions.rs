//! Where things are in an image. The builder writes by these, and the checks read by them.

use anyhow::{Context, Result};
use archfit::catalog::Catalog;
use archfit::pack::{DEFAULT_FOLDER, NO_DRIVER_FOLDER};

use super::contents::Contents;
use crate::oci::Image;
use crate::platform::System;

pub const GATE: &str = "archfit";
pub const BIN_FOLDER: &str = "/usr/local/bin";
/// The loader's own default, and where the NVIDIA hook puts the driver.
pub const SYSTEM_LIBRARY_FOLDER: &str = "/usr/lib64";
/// On a base, libraries go here and are found by RUNPATH, so they shadow none of the base's.
pub const PRIVATE_LIBRARY_FOLDER: &str = "/usr/local/lib/archfit";
/// Where GKE mounts the driver.
const GKE_DRIVER_FOLDER: &str = "/usr/local/nvidia/lib64";
pub const LOADER_CACHE: &str = "/etc/ld.so.cache";
/// In a layout's folder, and outside its image: the PTX of the pack's machine code.
pub const KEPT_PTX_FOLDER: &str = "ptx";
pub const COMPONENTS_FILE: &str = "/usr/share/doc/archfit/components.json";
pub const TIME_ZONES: &str = "/usr/share/zoneinfo";
pub const LICENCE_FOLDER: &str = "/usr/share/licenses";

pub const CATALOG_LABEL: &str = "dev.archfit.catalog";
pub const VARIANT_LABEL: &str = "dev.archfit.variant";
pub const OWN_CODE_LABEL: &str = "dev.archfit.own-code";
pub const BASE_USER_LABEL: &str = "dev.archfit.base.user";
/// On each layer that archfit wrote, with what it holds.
pub const LAYER_ANNOTATION: &str = "dev.archfit.layer";
/// What that annotation calls the layer of `image.files`.
pub const FILES_LAYER: &str = "files";

/// What libcuda links, whether or not anything in the image does.
pub const DRIVER_NEEDS: [&str; 5] =
    ["libc.so.6", "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1"];

/// Where a driver can be mounted without the loader's cache being rebuilt: GKE, CDI, WSL2 and Jetson.
pub fn driver_folders(target: System) -> Vec<&'static str> {
    let everywhere =
        [GKE_DRIVER_FOLDER, "/usr/local/nvidia/lib", target.multiarch_folder, "/usr/lib/wsl/lib"];
    [&everywhere, target.jetson_folders].concat()
}

/// The one driver library that an image may stand in for.
pub const LIBCUDA: &str = "libcuda.so.1";

/// The name of the file at `path` within the pack, if it is in there.
pub fn pack_name(path: &str) -> Option<&str> {
    path.strip_prefix(DEFAULT_FOLDER)?.strip_prefix('/')
}

pub fn is_in_pack(path: &str) -> bool {
    pack_name(path).is_some()
}

/// Off the loader's path. The gate adds it for the program, and only where there is no driver.
pub fn stand_in_folder() -> String {
    format!("{DEFAULT_FOLDER}/{NO_DRIVER_FOLDER}")
}

pub fn has_stand_in(contents: &Contents, soname: &str) -> bool {
    soname == LIBCUDA && contents.file(&format!("{}/{LIBCUDA}", stand_in_folder())).is_some()
}

/// The catalog in an image's config, which can be read without its layers.
pub fn labelled_catalog(image: &Image) -> Result<Catalog> {
    let label = image
        .config
        .config
        .labels
        .get(CATALOG_LABEL)
        .with_context(|| format!("the label {CATALOG_LABEL} is missing"))?;
    Catalog::from_json(label.as_bytes())
        .with_context(|| format!("the label {CATALOG_LABEL} is damaged"))
}

/// The same, as it is on the machines that can run the image.
pub fn catalog_on_its_platform(image: &Image) -> Result<Catalog> {
    Ok(labelled_catalog(image)?.for_platform(super::platforms::system_of(image).platform))
}

/// The catalog's entry for the image itself.
pub fn own_variant(image: &Image) -> Result<archfit::catalog::Variant> {
    catalog_on_its_platform(image)?.current().cloned().context("the catalog names no variant")
}
