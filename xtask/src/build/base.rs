//! Fetches the image that a variant builds on: from a registry by its locked digest, or from a Dockerfile.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::read::GzEncoder;

use crate::config::{Base, Variant};
use crate::engine::{Dockerfile, EngineChoice};
use crate::locks::{Lock, LockedBase};
use crate::oci::spec::{self, Manifest};
use crate::oci::{Digest, Image, Layout};
use crate::platform::System;
use crate::registry;
use crate::support::hint::hinted;
use crate::support::reference::Reference;
use crate::support::{cache, files, progress};
use crate::workspace::Paths;

pub(super) fn fetch(
    paths: &Paths,
    variant: &Variant,
    lock: &Lock,
    engine: &EngineChoice,
) -> Result<Option<Image>> {
    let image = match (&variant.base, &lock.base) {
        (None, _) => return Ok(None),
        (Some(base @ Base { dockerfile: Some(dockerfile), .. }), _) => {
            from_dockerfile(paths, variant, dockerfile, base, engine)
        }
        (Some(_), locked) => {
            from_registry(locked.as_ref().context("the lock has no base")?, variant.target)
        }
    };
    let image = image.with_context(|| format!("cannot get the base of {}", variant.label()))?;
    ensure!(
        image.config.platform == variant.target.into(),
        hinted(
            format!("the base of {} is an image for {}", variant.label(), image.config.platform),
            format!("give {} a `base` of its own under `platforms`", variant.target)
        )
    );
    Ok(Some(image))
}

fn from_registry(base: &LockedBase, target: System) -> Result<Image> {
    let (bases, platform) = (cache::folder()?.join("bases"), &target.into());
    let name = format!("{}{}", base.digest.hex(), target.file_ending());
    let layout = Layout::at(&bases.join(&name));
    let _lock = files::lock(&bases.join(format!("{name}.lock")))?;
    if let Some(image) = layout.image_for(platform).ok().filter(Image::is_intact) {
        return Ok(image);
    }
    files::remove_temporaries(&layout.blob_folder());
    registry::pull(&base.image.parse::<Reference>()?.at(base.digest.clone()), &layout, platform)
}

fn from_dockerfile(
    paths: &Paths,
    variant: &Variant,
    dockerfile: &str,
    base: &Base,
    engine: &EngineChoice,
) -> Result<Image> {
    let engine = engine.find()?;
    progress::status("Building", format_args!("{dockerfile} for {}", variant.label()));
    // One tag for each variant, so that a rebuilt base leaves no pile of named images behind.
    let tag = format!("archfit-base:{}", Digest::of_debug(&(&paths.root, variant.key())).short());
    let toolkit = variant.gpu.as_ref().map(|gpu| gpu.toolkit.to_string()).unwrap_or_default();
    let path = paths.root.join(dockerfile);
    let text = String::from_utf8_lossy(&files::read(&path)?).into_owned();
    let mut arguments =
        BTreeMap::from([("ARCHFIT_VARIANT", &*variant.name), ("ARCHFIT_TOOLKIT", &toolkit)]);
    // Builders warn of an argument that the Dockerfile does not declare.
    arguments.retain(|name, _| text.contains(name));
    for (name, value) in &base.args {
        // A mistyped name would build the Dockerfile's default, with a warning at most.
        ensure!(
            text.split(|c: char| c.is_whitespace() || c == '=').any(|word| word == name)
                || is_predefined(name),
            hinted(
                format!("{dockerfile} has no build argument {name}"),
                format!("declare it there with `ARG {name}`, or correct `base.args`")
            )
        );
        arguments.insert(name, &value.0);
    }
    let context = paths.root.join(base.context.as_deref().unwrap_or("."));
    let target = base.target.as_deref();
    let platform = Some(variant.target).filter(|&it| System::host().is_ok_and(|host| host != it));
    let id = engine.build(&Dockerfile { path, context, target, platform, arguments }, &tag)?;

    let layout = Layout::at(&paths.work().join("bases").join(variant.key()));
    let platform = variant.target.into();
    let stamp = layout.folder.join("image-id");
    let is_current = files::read(&stamp).is_ok_and(|saved| saved == id.as_bytes());
    if let Some(image) =
        layout.image_for(&platform).ok().filter(|image| is_current && image.is_intact())
    {
        return Ok(image);
    }
    let _step = progress::step("Exporting", format_args!("the base of {}", variant.label()));
    files::remove_folder(&layout.folder)?;
    let image = compress(&engine.save(&tag, &layout, &platform)?)?;
    files::write(&stamp, id.as_bytes()).map(|()| image)
}

/// Whether builders take the argument without an `ARG`.
fn is_predefined(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("_proxy")
        || name.starts_with("BUILDKIT_")
        || name == "SOURCE_DATE_EPOCH"
}

/// Engines save layers as plain tars, which nobody wants to push.
fn compress(image: &Image) -> Result<Image> {
    let layout = &image.layout;
    let mut layers = image.manifest.layers.clone();
    let plain = layers
        .iter_mut()
        .zip(&image.config.rootfs.diff_ids)
        .filter(|(layer, diff_id)| layer.digest == diff_id.0);
    let mut replaced = Vec::new();
    for (layer, _) in plain {
        let path = layout.blob_path(&layer.digest);
        *layer = layout.write_blob(
            spec::LAYER_GZIP,
            GzEncoder::new(File::open(&path)?, Compression::default()),
        )?;
        replaced.push(path);
    }
    replaced.iter().for_each(|path| drop(std::fs::remove_file(path)));
    layout.write_index(vec![
        layout.write_json(spec::MANIFEST, &Manifest::new(image.manifest.config.clone(), layers))?,
    ])?;
    layout.image_for(&image.config.platform)
}
