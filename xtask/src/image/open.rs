//! From what a user calls an image to its bytes in a layout.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::contents::{self, Changes, Contents, Reader};
use crate::engine::{Engine, EngineChoice};
use crate::oci::spec::{self, Descriptor, Platform};
use crate::oci::{Digest, Image, Layout, Streamed, archive};
use crate::platform::System;
use crate::registry;
use crate::support::hint::{Explain, hinted};

/// Manifests and configs are smaller than this, and what is larger can only be a layer.
const LARGEST_COPIED: u64 = 4 << 20;

pub struct Opened {
    pub image: Image,
    pub contents: Contents,
    /// If so, the layout of `image` lacks its larger layers.
    pub is_in_engine: bool,
}

pub struct Opener<'a> {
    /// Where relative paths start.
    pub folder: &'a Path,
    pub engine: &'a EngineChoice,
    /// Which of a tag's images is read.
    pub platform: Platform,
}

impl Opened {
    /// A tag with one image gives that image, whatever platform was asked for.
    pub fn ensure_platform(&self, wanted: System) -> Result<()> {
        let own = &self.image.config.platform;
        let hint = if self.is_in_engine {
            format!(
                "the engine holds no {wanted} image under that name; write docker:// before it to ask its registry"
            )
        } else {
            format!("name an image for {wanted}, or leave --platform out")
        };
        anyhow::ensure!(
            *own == wanted.into(),
            hinted(format!("it is for {own}, and --platform is {wanted}"), hint)
        );
        Ok(())
    }
}

impl Opener<'_> {
    /// Tries an OCI layout, an archive, the engine and a registry. The last three are copied to `scratch`.
    /// A layout or archive with one image gives it even if it is for another platform.
    pub fn open(&self, name: &str, scratch: &Layout) -> Result<Image> {
        let (path, platform) = (&self.folder.join(name), &self.platform);
        if let Some(reference) = name.strip_prefix("docker://") {
            registry::pull(&reference.parse()?, scratch, platform)
        } else if path.join("index.json").exists() {
            Layout::at(path).only_image(platform)
        } else if path.is_file() {
            archive::unpack(File::open(path)?, scratch).explain(|| {
                hinted("it is not an image's archive", "for a plain file, use `archfit inspect`")
            })?;
            scratch.only_image(platform)
        } else if let Some(engine) = self.engine_with(name) {
            engine.save(name, scratch, platform)
        } else {
            // A mistyped path must not turn into a request to Docker Hub.
            let is_path = path.exists()
                || name.starts_with(['.', '/'])
                || [".tar", ".gz", ".tgz", ".zst", ".xz", ".bz2"]
                    .iter()
                    .any(|end| name.ends_with(end));
            anyhow::ensure!(
                !is_path,
                hinted(
                    "there is no OCI layout or archive at that path",
                    "a layout is a folder with index.json"
                )
            );
            registry::pull(&name.parse()?, scratch, platform).explain(|| {
                let message = "no engine here has it, so its registry was asked";
                hinted(message, "if you have just built it, check its name; Buildx needs --load")
            })
        }
    }

    /// Opens it and reads its files. The engine's layers are read as they pass, and are not copied.
    pub fn read(&self, name: &str, scratch: &Layout) -> Result<Opened> {
        let Some(engine) = self.engine_with(name) else {
            let image = self.open(name, scratch)?;
            return Ok(Opened {
                contents: Reader::default().image(&image)?,
                image,
                is_in_engine: false,
            });
        };
        let mut streamed = HashMap::new();
        engine.with_archive(name, |archive| {
            archive::unpack_with(archive, scratch, |size, bytes| {
                if size <= LARGEST_COPIED {
                    return scratch.write_blob(spec::LAYER_TAR, bytes);
                }
                let layer = Streamed::read(bytes, contents::file_reader())?;
                let descriptor = Descriptor::new(spec::LAYER_TAR, layer.digest.clone(), layer.size);
                streamed.insert(layer.digest.clone(), layer);
                Ok(descriptor)
            })
        })?;

        let image = scratch.only_image(&self.platform)?;
        let mut contents = Contents::default();
        let mut known: HashMap<Digest, Changes> = HashMap::new();
        for layer in image.layers() {
            let digest = &layer.descriptor.digest;
            if let Some(passed) = streamed.remove(digest) {
                let changes = passed
                    .changes_of(&layer)
                    .with_context(|| format!("cannot read layer {digest}"))?;
                known.insert(digest.clone(), changes.into());
            }
            match known.get(digest) {
                Some(changes) => contents.apply(changes),
                None => contents.apply(&Reader::default().layer(scratch, &layer)?),
            }
        }
        Ok(Opened { image, contents, is_in_engine: true })
    }

    /// The engine, if it has an image of that name and no file or registry comes first.
    pub fn engine_with(&self, name: &str) -> Option<&Engine> {
        let path = self.folder.join(name);
        if name.starts_with("docker://") || path.is_file() || path.join("index.json").exists() {
            return None;
        }
        self.engine.find().ok().filter(|engine| engine.has(name))
    }
}
