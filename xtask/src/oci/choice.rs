//! Which image is meant, in a layout that another tool made. The first of several never is.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::layout::DEEPEST_INDEX;
use super::spec::{self, Descriptor, Manifest, Platform};
use super::{Image, Layout};
use crate::support::hint::hinted;

const DOCKER_CONFIG: &str = "application/vnd.docker.container.image.v1+json";
const CONTAINERD_NAME: &str = "io.containerd.image.name";

/// Builders write the variant in the index, in the config, or in both.
fn level(image: &Image) -> Option<String> {
    let listed = image.descriptor.platform.as_ref().and_then(Platform::level);
    listed.or(image.config.platform.level()).map(str::to_owned)
}

impl Layout {
    /// The one image for `platform`, at its lowest CPU level. If there is none, the one image that there is.
    pub fn only_image(&self, platform: &Platform) -> Result<Image> {
        let mut images = Vec::new();
        for (name, descriptor) in self.named_manifests()? {
            // An engine saves the whole index, but only the platforms that it has pulled.
            let is_pulled = self.has_blob(&descriptor);
            // BuildKit's attestations are images for an unknown platform.
            let is_attestation =
                descriptor.platform.as_ref().is_some_and(|own| own.os == "unknown");
            if is_attestation || !is_pulled && !descriptor.may_be_for(platform) {
                continue;
            }
            let manifest: Manifest = self.read_json(&descriptor)?;
            let is_image = [spec::CONFIG, DOCKER_CONFIG].contains(&&*manifest.config.media_type);
            if is_image && (descriptor.may_be_for(platform) || self.has_blob(&manifest.config)) {
                images.push((name, self.image_at(descriptor)?));
            }
        }
        if images.iter().any(|(_, image)| image.config.platform == *platform) {
            images.retain(|(_, image)| image.config.platform == *platform);
            let lowest = images.iter().map(|(_, image)| level(image)).min().flatten();
            images.retain(|(_, image)| level(image) == lowest);
        }
        if images.len() > 1 {
            let describe =
                |(name, image): &(String, Image)| format!("{name} ({})", image.config.platform);
            let names: Vec<String> = images.iter().map(describe).collect();
            bail!(hinted(
                format!("it holds {} images: {}", names.len(), names.join(", ")),
                "save each to an archive of its own, or load it and name one image by its tag",
            ));
        }
        match images.pop() {
            Some((_, image)) => Ok(image),
            None => bail!("it has no image for {platform}"),
        }
    }

    fn has_blob(&self, descriptor: &Descriptor) -> bool {
        self.blob_path(&descriptor.digest).exists()
    }

    /// Each distinct manifest, with the tag of the entry that leads to it, or else its digest.
    fn named_manifests(&self) -> Result<Vec<(String, Descriptor)>> {
        let name = |entry: &Descriptor| {
            let tag = [CONTAINERD_NAME, spec::REF_NAME]
                .iter()
                .find_map(|&key| entry.annotations.get(key));
            tag.cloned().unwrap_or_else(|| entry.digest.to_string())
        };
        let mut pending: Vec<_> = self
            .index()?
            .manifests
            .into_iter()
            .rev()
            .map(|entry| (name(&entry), entry, 1))
            .collect();
        let (mut seen, mut manifests) = (HashSet::new(), Vec::new());
        while let Some((name, entry, depth)) = pending.pop() {
            if !seen.insert(entry.digest.clone()) {
                continue;
            }
            if entry.is_index() {
                ensure!(depth < DEEPEST_INDEX, "it nests more than {DEEPEST_INDEX} indexes");
                let inner = self.read_json::<spec::Index>(&entry)?.manifests.into_iter().rev();
                pending.extend(inner.map(|entry| (name.clone(), entry, depth + 1)));
            } else {
                manifests.push((name, entry));
            }
        }
        Ok(manifests)
    }
}
