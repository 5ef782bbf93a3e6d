//! Stacks trees into the layers of one image.

use std::os::unix::fs::MetadataExt;

use anyhow::Result;

use super::layers::LayerCache;
use crate::image::contents::{Contents, Reader};
use crate::image::conventions::LAYER_ANNOTATION;
use crate::oci::spec::{self, Descriptor};
use crate::oci::{Content, Image, Kind, Layer, Layout, Node, Tree, file_name};
use crate::support::progress::Step;
use crate::toolchain::Toolchain;

/// A library of this size gets a layer of its own, which every image with that library can share.
const LARGE_LIBRARY: u64 = 50_000_000;
/// Engines take about 125 layers, a base's included.
const MOST_LARGE_LIBRARIES: usize = 24;

pub(super) struct Stack<'a> {
    cache: &'a LayerCache,
    reader: &'a Reader,
    toolchain: &'a Toolchain,
    /// Each with the layout that holds its blob.
    layers: Vec<(Layout, Layer)>,
    contents: Contents,
    step: &'a Step,
}

impl<'a> Stack<'a> {
    pub fn new(
        cache: &'a LayerCache,
        reader: &'a Reader,
        toolchain: &'a Toolchain,
        base: Option<&Image>,
        step: &'a Step,
    ) -> Result<Self> {
        let mut stack = Self {
            cache,
            reader,
            toolchain,
            layers: Vec::new(),
            contents: Contents::default(),
            step,
        };
        if let Some(base) = base {
            stack.contents = reader.image(base)?;
            for mut layer in base.layers() {
                layer.descriptor.annotations.remove(LAYER_ANNOTATION);
                if layer.descriptor.media_type == spec::DOCKER_LAYER_GZIP {
                    layer.descriptor.media_type = spec::LAYER_GZIP.to_owned();
                }
                stack.layers.push((base.layout.clone(), layer));
            }
        }
        Ok(stack)
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().map(|(_, layer)| layer)
    }

    /// An empty tree adds no layer.
    pub fn push(&mut self, name: &str, tree: Tree) -> Result<()> {
        if tree.0.is_empty() {
            return Ok(());
        }
        self.step.reporter()(format!("the layer of {name}"));
        let tree = self.fit_onto_lower_layers(tree);
        let (layout, mut layer, changes) = self.cache.get(tree, self.toolchain, self.reader)?;
        self.contents.apply(&changes);
        layer.descriptor.annotations.insert(LAYER_ANNOTATION.to_owned(), name.to_owned());
        self.layers.push((layout, layer));
        Ok(())
    }

    /// The small libraries in one layer, and each large one in its own.
    pub fn push_libraries(&mut self, name: &str, mut tree: Tree) -> Result<()> {
        let is_large = |_: &String, node: &mut Node| match node {
            Node::File { content: Content::File(path), .. } => {
                path.metadata().is_ok_and(|file| file.len() >= LARGE_LIBRARY)
            }
            _ => false,
        };
        let large = Vec::from_iter(tree.0.extract_if(.., is_large).take(MOST_LARGE_LIBRARIES));
        for (path, node) in large {
            self.push(&format!("{name}: {}", file_name(&path)), Tree([(path, node)].into()))?;
        }
        self.push(name, tree)
    }

    pub fn is_that_of(&self, image: &Image) -> bool {
        self.layers().map(|layer| &layer.descriptor).eq(&image.manifest.layers)
    }

    /// A blob that `layout` already has stays as it is.
    pub fn link_into(&self, layout: &Layout) -> Result<Vec<Descriptor>> {
        for (from, Layer { descriptor: Descriptor { digest, .. }, .. }) in &self.layers {
            let is_there = match [from, layout].map(|layout| layout.blob_path(digest).metadata()) {
                [Ok(source), Ok(blob)] if source.dev() == blob.dev() => source.ino() == blob.ino(),
                _ => layout.has_untouched(digest),
            };
            if !is_there {
                layout.link_blob(from, digest)?;
            }
        }
        Ok(self.layers().map(|layer| layer.descriptor.clone()).collect())
    }

    /// A folder in a layer would replace a symlink below it, or change a folder's owner.
    fn fit_onto_lower_layers(&self, tree: Tree) -> Tree {
        let relocate = |(path, node): (String, Node)| {
            let (folder, name) = if matches!(node, Node::Folder { .. }) {
                (&*path, "")
            } else {
                path.rsplit_once('/').unwrap_or_default()
            };
            let folder = self.contents.real_path(folder).unwrap_or_else(|| folder.to_owned());
            (
                format!("{}/{name}", folder.trim_end_matches('/')).trim_end_matches('/').to_owned(),
                node,
            )
        };
        Tree(tree.0.into_iter().map(relocate).collect()).with_parents(|path| {
            let entry =
                self.contents.open(path).filter(|entry| matches!(entry.kind, Kind::Folder))?;
            Some(Node::Folder {
                mode: entry.mode,
                uid: entry.uid.try_into().ok()?,
                gid: entry.gid.try_into().ok()?,
            })
        })
    }
}
