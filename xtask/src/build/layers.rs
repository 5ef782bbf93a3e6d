//! Compresses each tree once, and finds its layer again by what went into it.
//!
//! Large layers of locked packages are kept for the whole machine. The rest is the workspace's own.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};
use archfit::binary::{Binary, gpu_libraries};
use memchr::memmem;
use rayon::prelude::*;
use xshell::Shell;

use super::glibc_note;
use crate::image::contents::{Changes, Reader};
use crate::oci::{Change, Content, Digest, Kind, Layer, Layout, Node, Tree, file_name};
use crate::support::hint::{Hinted, hinted};
use crate::support::{cache, files, tool};
use crate::toolchain::{Prefix, Toolchain};
use crate::workspace::Paths;

const WORTH_SHARING: u64 = 16 << 20;

/// The digest of each file of a tree that comes from this machine's disk, by its path in the image.
type Digests = BTreeMap<String, Digest>;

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
        let digests = tree.0.par_iter().filter_map(|(name, node)| {
            Some(cache::digest_of(source_of(node)?).map(|digest| (name.clone(), digest)))
        });
        let mut digests: Digests = digests.collect::<Result<_>>()?;
        let stamp = layout.folder.join("keys").join(key(&tree, &digests, toolchain)?.hex());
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
        let layer = write(tree, &mut digests, toolchain, layout)?;
        let changes = reader.layer(layout, &layer)?;
        for change in changes.iter() {
            if let Change::Put(name, entry) = change
                && let Kind::File(file) = &entry.kind
            {
                ensure!(digests.get(name).is_none_or(|it| *it == file.digest), changed(name));
            }
        }
        files::write(&stamp, &serde_json::to_vec(&layer)?)?;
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

fn key(tree: &Tree, digests: &Digests, toolchain: &Toolchain) -> Result<Digest> {
    let (mut nodes, mut strip) = (Vec::new(), None);
    for (name, node) in &tree.0 {
        let identity = match node {
            Node::File { mode, content: Content::File(_) } => format!("{mode} {}", digests[name]),
            Node::File { mode, content: Content::Bytes(bytes) } => {
                format!("{mode} {}", Digest::of(bytes))
            }
            other => format!("{other:?}"),
        };
        let prefix = source_of(node).and_then(|path| portable_from(toolchain, path));
        if prefix.is_some() {
            strip = Some(toolchain.shared.tool("strip"));
        }
        nodes.push((name, identity, prefix.map(|prefix| &prefix.folder)));
    }
    Ok(cache::key(&(tool::identity()?, strip), &nodes))
}

/// `digests` become those that the layer's files must have.
fn write(
    mut tree: Tree,
    digests: &mut Digests,
    toolchain: &Toolchain,
    layout: &Layout,
) -> Result<Layer> {
    let scratch = cache::scratch()?;
    let make_portable = |(name, node): (&String, &mut Node)| {
        let Node::File { content: Content::File(path), .. } = node else { return Ok(None) };
        let Some(prefix) = portable_from(toolchain, path) else { return Ok(None) };
        let Some(linkage) = Binary::linked_elf(path)? else { return Ok(None) };
        let mut bytes = files::read(path)?;
        ensure!(Digest::of(&bytes) == digests[name], changed(name));
        replace_prefix(&mut bytes, prefix.folder.as_os_str().as_encoded_bytes());
        *path = scratch.path().join(Digest::of(name.as_bytes()).short());
        files::write(path, &bytes)?;
        if linkage.has_symbols {
            strip(path, name, &toolchain.shared)?;
        }
        if file_name(name) == "libc.so.6" {
            glibc_note::add(path, &bytes, &toolchain.shared)?;
        }
        Ok(Some((name.clone(), Digest::of_file(path)?)))
    };
    let copies: Vec<_> = tree.0.par_iter_mut().map(make_portable).collect::<Result<_>>()?;
    digests.extend(copies.into_iter().flatten());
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

/// The prefix of a file that is stripped, and loses the prefix's name, before it ships. NVIDIA's
/// libraries are huge, have neither, and may be passed on only unchanged.
fn portable_from<'a>(toolchain: &'a Toolchain, path: &Path) -> Option<&'a Prefix> {
    if gpu_libraries::is_cuda(file_name(&path.to_string_lossy())) {
        return None;
    }
    prefix_of(toolchain, path)
}

fn strip(library: &Path, name: &str, shared: &Prefix) -> Result<()> {
    let shell = Shell::new()?;
    let strip = shell.cmd(shared.tool("strip")).arg("--strip-unneeded").arg(library);
    let output = strip.ignore_status().output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "cannot strip {name}: {said}");
    Ok(())
}

/// Rewrites each C string that names `prefix` to name `/usr`, padded with NULs as the installer pads.
fn replace_prefix(bytes: &mut [u8], prefix: &[u8]) {
    const REPLACEMENT: &[u8] = b"/usr";
    let starts: Vec<usize> = memmem::find_iter(bytes, prefix).collect();
    for &start in starts.iter().rev() {
        let end = memchr::memchr(0, &bytes[start..]).map_or(bytes.len(), |length| start + length);
        let rewritten = [REPLACEMENT, &bytes[start + prefix.len()..end]].concat();
        bytes[start..end].fill(0);
        bytes[start..start + rewritten.len()].copy_from_slice(&rewritten);
    }
}

fn changed(name: &str) -> Hinted {
    hinted(format!("the source of {name} changed while it was being copied"), "build again")
}
