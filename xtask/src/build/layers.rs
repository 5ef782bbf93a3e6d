//! Compresses each tree once, and finds its layer again by what went into it.
//!
//! Large layers of locked packages are kept for the whole machine. The rest is the workspace's own.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::portable;
use crate::image::contents::{Changes, Reader};
use crate::oci::{Content, Digest, Layer, Layout, Node, Tree, file_name};
use crate::support::{cache, files, remembered};
use crate::toolchain::{Prefix, Toolchain};
use crate::workspace::Paths;
use archfit::binary::gpu_libraries;

const WORTH_SHARING: u64 = 16 << 20;

pub(super) struct LayerCache {
    own: Layout,
    machine: Layout,
}

impl LayerCache {
    pub fn new(paths: &Paths) -> Result<Self> {
        Ok(Self { machine: Layout::at(&cache::folder()?.join("layers")), ..Self::apart(paths) })
    }

    /// One that shares nothing with other workspaces.
    pub fn apart(paths: &Paths) -> Self {
        let own = Layout::at(&paths.work().join("layers"));
        Self { machine: own.clone(), own }
    }

    /// The layer of `tree`, with the layout that has its blob and with what it holds.
    pub fn get(
        &self,
        tree: Tree,
        toolchain: &Toolchain,
        reader: &Reader,
    ) -> Result<(Layout, Layer, Changes)> {
        let is_locked =
            |node: &Node| source_of(node).is_none_or(|path| prefix_of(toolchain, path).is_some());
        let is_shared = tree.0.values().all(is_locked) && tree.size() >= WORTH_SHARING;
        let layout = if is_shared { &self.machine } else { &self.own };
        let stamp = layout.folder.join("keys").join(key(&tree, toolchain)?.hex());
        let cached = || {
            let layer: Layer = serde_json::from_slice(&fs::read(&stamp).ok()?).ok()?;
            let changes = reader.layer(layout, &layer).ok()?;
            Some((layout.clone(), layer, changes))
        };
        if let Some(found) = cached() {
            return Ok(found);
        }
        // Another workspace may be compressing this very layer.
        let lock = is_shared.then(|| files::lock(&stamp.with_extension("lock"))).transpose()?;
        if let Some(found) = lock.as_ref().and_then(|_| cached()) {
            return Ok(found);
        }
        let layer = write(tree, toolchain, layout)?;
        files::write(&stamp, &serde_json::to_vec(&layer)?)?;
        let changes = reader.layer(layout, &layer)?;
        Ok((layout.clone(), layer, changes))
    }

    /// Drops the workspace's layers that are in no image: those whose blob has one link.
    pub fn prune(&self) -> Result<()> {
        for blob in fs::read_dir(self.own.blob_folder()).into_iter().flatten() {
            let blob = blob?;
            if blob.metadata()?.nlink() == 1 {
                fs::remove_file(blob.path())?;
            }
        }
        Ok(())
    }
}

fn key(tree: &Tree, toolchain: &Toolchain) -> Result<Digest> {
    let identity = |(name, node): (&String, &Node)| match node {
        Node::File { mode, content: Content::File(path) } => {
            let bytes = match prefix_of(toolchain, path) {
                // NVIDIA's libraries ship unchanged, so they are the same from any set of packages.
                Some(_) if gpu_libraries::is_cuda(file_name(name)) => {
                    remembered::digest_of(path)?.to_string()
                }
                // A prefix is named after its packages, and the shared one has `strip`.
                Some(_) => format!("{path:?} {:?}", toolchain.shared.folder),
                None => remembered::digest_of(path)?.to_string(),
            };
            Ok(format!("{name:?} {mode} {bytes}\n"))
        }
        Node::File { mode, content: Content::Bytes(bytes) } => {
            Ok(format!("{name:?} {mode} {}\n", Digest::of(bytes)))
        }
        other => Ok(format!("{name:?} {other:?}\n")),
    };
    let lines: String = tree.0.iter().map(identity).collect::<Result<_>>()?;
    Ok(Digest::of(format!("{}\n{lines}", archfit::VERSION).as_bytes()))
}

fn write(mut tree: Tree, toolchain: &Toolchain, layout: &Layout) -> Result<Layer> {
    let scratch = cache::scratch()?;
    tree.0.par_iter_mut().try_for_each(|(name, node)| {
        let copy = scratch.path().join(Digest::of(name.as_bytes()).short());
        if let Node::File { content: Content::File(path), .. } = node
            && let Some(prefix) = prefix_of(toolchain, path)
            && portable::write_copy(path, prefix, &toolchain.shared, &copy)?
        {
            *path = copy;
        }
        anyhow::Ok(())
    })?;
    if !layout.folder.starts_with(cache::folder()?) {
        return tree.write(layout);
    }
    // Nothing prunes the machine's layers, so a run that is stopped must leave no part of one.
    let aside = Layout::at(scratch.path());
    let layer = tree.write(&aside)?;
    files::create_folder(&layout.blob_folder())?;
    let digest = &layer.descriptor.digest;
    fs::rename(aside.blob_path(digest), layout.blob_path(digest))?;
    Ok(layer)
}

fn source_of(node: &Node) -> Option<&Path> {
    if let Node::File { content: Content::File(path), .. } = node { Some(path) } else { None }
}

fn prefix_of<'a>(toolchain: &'a Toolchain, path: &Path) -> Option<&'a Prefix> {
    toolchain.prefixes().find(|prefix| prefix.holds(path))
}
