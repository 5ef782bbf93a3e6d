//! From an image's name to its bytes in a layout.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::repository::{Document, Repository};
use super::session::Access;
use crate::oci::spec::{Manifest, Platform};
use crate::oci::{Digest, Image, Layout};
use crate::support::hint::{Explain, Hinted, hinted};
use crate::support::progress;
use crate::support::reference::Reference;

const DEEPEST_INDEX: usize = 8;

/// The digest that a tag points at. For an image of several platforms, that is its index's.
pub fn resolve(reference: &Reference) -> Result<Digest> {
    let repository = Repository::open(reference, Access::Pull)?;
    Ok(repository.existing_document(&reference.selector())?.descriptor.digest)
}

/// Fetches one platform's image. `index.json` is written last, so a cut-off pull has none.
pub fn pull(reference: &Reference, layout: &Layout, platform: &Platform) -> Result<Image> {
    let repository = Repository::open(reference, Access::Pull)?;
    let _step = progress::step("Pulling", reference);
    let top = repository.existing_document(&reference.selector())?;
    let image = repository.describe(top, layout, platform)?;
    let layers: BTreeMap<_, _> =
        image.manifest.layers.iter().map(|layer| (&layer.digest, layer)).collect();
    layers.par_iter().try_for_each(|(_, layer)| repository.download(layer, layout))?;
    layout.write_index(vec![image.descriptor.clone()])?;
    Ok(image)
}

/// The manifest and config of an image of any platform, for what all its platforms say alike.
pub fn describe_any(reference: &Reference, layout: &Layout) -> Result<Image> {
    let repository = Repository::open(reference, Access::Pull)?;
    let top = repository.existing_document(&reference.selector())?;
    let first = repository.images(top, layout)?.into_iter().next();
    first.with_context(|| format!("{reference} holds no image"))
}

impl Repository {
    /// One platform's image under `top`. Only its manifest and config are put into `layout`.
    pub fn describe(&self, top: Document, layout: &Layout, platform: &Platform) -> Result<Image> {
        let image = self.image(&self.select_platform(top, platform)?, layout)?;
        ensure!(image.config.platform == *platform, self.lacks(platform));
        Ok(image)
    }

    /// The same for every platform under `top`. Attestations are no images.
    pub fn images(&self, top: Document, layout: &Layout) -> Result<Vec<Image>> {
        let (mut images, mut level) = (Vec::new(), vec![top]);
        for _ in 0..DEEPEST_INDEX {
            for document in std::mem::take(&mut level) {
                if !document.descriptor.is_index() {
                    images.push(self.image(&document, layout)?);
                    continue;
                }
                for entry in document.index()?.manifests {
                    if entry.platform.as_ref().is_none_or(|platform| platform.os != "unknown") {
                        level.push(self.existing_document(&entry.digest.to_string())?);
                    }
                }
            }
        }
        ensure!(level.is_empty(), "{} nests more than {DEEPEST_INDEX} indexes", self.name());
        Ok(images)
    }

    fn image(&self, Document { descriptor, bytes }: &Document, layout: &Layout) -> Result<Image> {
        let manifest: Manifest = serde_json::from_slice(bytes)
            .with_context(|| format!("the manifest {} is malformed", descriptor.digest))?;
        self.download(&manifest.config, layout)?;
        layout.image_at(layout.write_blob(&descriptor.media_type, &bytes[..])?)
    }

    fn select_platform(&self, mut document: Document, platform: &Platform) -> Result<Document> {
        for _ in 0..DEEPEST_INDEX {
            if !document.descriptor.is_index() {
                return Ok(document);
            }
            let index = document.index()?;
            let entry = index.entry_for(platform).explain(|| self.lacks(platform))?;
            document = self.existing_document(&entry.digest.to_string())?;
        }
        bail!("{} nests more than {DEEPEST_INDEX} indexes", self.name())
    }

    fn lacks(&self, platform: &Platform) -> Hinted {
        hinted(format!("{} has no image for {platform}", self.name()), "name a tag that has one")
    }
}
