//! Writes an image into its variant's layout, beside those of the variant's other platforms.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::compilers::gather_ptx;
use super::stack::Stack;
use crate::config::{Tags, Variant};
use crate::image::platforms::{self, kept_ptx_folder};
use crate::image::record::{Built, Record, Source};
use crate::oci::spec::{self, Descriptor};
use crate::oci::{Image, Layout};
use crate::platform::System;
use crate::support::files;
use crate::workspace::Project;

pub(super) struct Assembled<'a> {
    pub tags: Tags,
    pub stack: &'a Stack<'a>,
    pub config: spec::ImageConfig,
    /// The folders in which nvcc's script has left the image's PTX.
    pub kept_ptx: &'a [PathBuf],
    pub source: Source,
}

pub(super) fn write(project: &Project, variant: &Variant, image: &Assembled) -> Result<Built> {
    let (old, target) = (Layout::at(&project.paths.layout(&variant.name)), variant.target);
    let targets = Vec::from_iter(project.config.platforms_of(&variant.name).map(|it| it.target));
    let fill = |partial: &Path| {
        let layout = Layout::at(partial);
        let layers = image.stack.link_into(&layout)?;
        let manifest = spec::Manifest::new(layout.write_json(spec::CONFIG, &image.config)?, layers);
        let mut descriptor = layout.write_json(spec::MANIFEST, &manifest)?;
        descriptor.platform = Some(image.config.platform.clone());
        descriptor
            .annotations
            .insert(spec::REF_NAME.to_owned(), image.tags.moving.tag().to_owned());
        let source = image.source.clone();
        let record =
            match Record::read_for(&old, target).filter(|it| it.digest == descriptor.digest) {
                Some(earlier) => Record { source, ..earlier },
                None => Record::new(descriptor.digest.clone(), source),
            };
        record.on(target).write(&layout)?;
        gather_ptx(image.kept_ptx, &kept_ptx_folder(&layout, target))?;

        let mut images = vec![(target, descriptor)];
        for &other in targets.iter().filter(|&&other| other != target) {
            // A damaged one is left out, and so counts as not built.
            let Ok(Some(image)) = platforms::open(&old, other) else { continue };
            images.extend(carry_over(&image, other, &layout).ok().map(|it| (other, it)));
        }
        platforms::write_index(&layout, images, targets.len())
    };
    // Where nothing has changed, large blobs are left untouched, and so need no hashing again.
    let config = Descriptor::of(spec::CONFIG, &serde_json::to_vec(&image.config)?);
    let earlier = old.image_for(&image.config.platform).ok();
    if earlier.is_some_and(|it| it.manifest.config == config && image.stack.is_that_of(&it)) {
        fill(&old.folder)?;
    } else {
        files::replace_folder(&old.folder, fill)?;
    }
    Built::open(&project.paths, variant)
}

fn carry_over(image: &Image, target: System, layout: &Layout) -> Result<Descriptor> {
    for blob in image.blobs().chain([&image.descriptor]) {
        if !layout.blob_path(&blob.digest).exists() {
            layout.link_blob(&image.layout, &blob.digest)?;
        }
    }
    if let Some(record) = Record::read_for(&image.layout, target) {
        record.write(layout)?;
    }
    let [from, to] = [&image.layout, layout].map(|layout| kept_ptx_folder(layout, target));
    if from.is_dir() && from != to {
        files::create_folder(&to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            files::link_or_copy(&from.join(&name), &to.join(&name))?;
        }
        files::open_to_all(&to)?;
    }
    Ok(Descriptor { platform: Some(target.into()), ..image.descriptor.clone() })
}
