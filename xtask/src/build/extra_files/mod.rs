//! `image.files`: files and folders of this machine, put in the image as a Dockerfile's COPY would.

mod folder;
mod screen;
mod walk;

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::environment::expand;
use super::rust::Compiled;
use super::skeleton;
use crate::config::{ExtraFile, Variant};
use crate::image::contents::Contents;
use crate::oci::{Content, Kind, Node, Tree};
use crate::support::hint::{Explain, hinted};
use crate::toolchain::Toolchain;
use crate::workspace::{Checkout, Paths};
use folder::Folder;
use walk::{Found, Walk};

struct ExtraFiles {
    tree: Tree,
}

/// The image that the files go into.
pub(super) struct Surroundings<'a> {
    pub variant: &'a Variant,
    pub base: &'a Contents,
    /// The layers that will lie between the base and the files.
    pub below: [&'a Tree; 3],
    pub binaries: &'a Tree,
    pub compiled: &'a Compiled,
}

/// The files that somebody has already chosen: those in the commit, in a locked package, or named
/// by a `from`.
struct Vouched<'a> {
    /// `None` in a copy of the workspace, which has no git, and whose original has passed.
    tracked: Option<BTreeSet<&'a Path>>,
    toolchain: &'a Toolchain,
    /// Each `from`, with no link in its path.
    named: Vec<PathBuf>,
}

impl Vouched<'_> {
    fn covers(&self, file: &Path) -> bool {
        self.named.iter().any(|named| named == file) || self.has_any_in(file)
    }

    /// Whether `path` or something below it is tracked or locked.
    fn has_any_in(&self, path: &Path) -> bool {
        let Some(tracked) = &self.tracked else { return true };
        tracked.range(path..).next().is_some_and(|next| next.starts_with(path))
            || self.toolchain.prefixes().any(|prefix| prefix.holds(path))
    }
}

/// `checkout` is `None` for a copy of a workspace that has been built.
pub(super) fn collect(
    paths: &Paths,
    checkout: Option<&Checkout>,
    toolchain: &Toolchain,
    image: &Surroundings,
) -> Result<Tree> {
    let mut files = ExtraFiles { tree: Tree::default() };
    let entries = &image.variant.image.files;
    let from = |entry: &ExtraFile| match entry.made_by() {
        Some((name, below)) => Ok(out_dir(image.compiled, name)?.join(below)),
        None => anyhow::Ok(paths.root.join(expand(&entry.from, &paths.root, toolchain))),
    };
    let named = entries.iter().filter_map(|entry| from(entry).ok()?.canonicalize().ok()).collect();
    let vouched = Vouched { tracked: checkout.map(Checkout::tracked), toolchain, named };
    for entry in entries {
        let added = from(entry).and_then(|from| files.add(paths, &vouched, image, entry, &from));
        added.with_context(|| format!("cannot add {} to the image", entry.from))?;
    }
    if let Some(path) = files.tree.0.keys().find(|path| image.binaries.0.contains_key(*path)) {
        bail!(hinted(
            format!("`image.files` writes {path}, but the program that was built goes there"),
            "give the file another name, or leave that program out of `cargo.bins`",
        ));
    }
    Ok(files.tree)
}

/// Where the build script of the crate `name` wrote.
fn out_dir<'a>(compiled: &'a Compiled, name: &str) -> Result<&'a Path> {
    let all = &compiled.common.out_dirs;
    let mut folders = all.iter().filter(|(own, _)| own == name).map(|(_, folder)| folder);
    let (problem, hint) = match (folders.next(), folders.next()) {
        (Some(folder), None) => return Ok(folder),
        (Some(_), _) => (
            "ran more than once",
            "depend on one version of it, and not also in a build script".to_owned(),
        ),
        _ if !compiled.per_arch.is_empty() => (
            "runs once for each arch",
            "use `one-per-arch` in place of `cargo.per-arch`".to_owned(),
        ),
        _ => {
            let names = Vec::from_iter(all.iter().map(|(name, _)| &**name));
            ("is not part of this build", format!("these crates have one: [{}]", names.join(", ")))
        }
    };
    bail!(hinted(format!("a build script of `{name}` {problem}"), hint))
}

impl ExtraFiles {
    fn add(
        &mut self,
        paths: &Paths,
        vouched: &Vouched,
        image: &Surroundings,
        entry: &ExtraFile,
        from: &Path,
    ) -> Result<()> {
        let real = from.canonicalize().explain(|| {
            let hint = match entry.made_by() {
                Some(_) => format!("the build script did not write {}", from.display()),
                None => "`image.files` takes paths from the workspace's root".to_owned(),
            };
            hinted("it cannot be opened", hint)
        })?;
        let to = &entry.to.path;
        if !real.is_dir() {
            ensure!(real.is_file(), "it is neither a file nor a folder");
            let name = from.file_name().and_then(|name| name.to_str());
            let path = match name.context("its name is not UTF-8")? {
                name if entry.to.is_folder || self.is_folder(image, to) => format!("{to}/{name}"),
                _ => to.clone(),
            };
            return self.place(image, path, file_node(&real)?);
        }

        let is_in_image = |path: &str| image.has(path);
        let folder = Folder::new(paths, from, &real)?;
        let found = Walk::new(paths, &folder, entry.follow_links, vouched, &is_in_image).run()?;
        screen::check(&real, &found, vouched, folder.is_in_workspace())?;
        self.place(image, to.clone(), Node::FOLDER)?;
        for (below, found) in found {
            let node = match found {
                Found::Folder => Node::FOLDER,
                Found::File { path, .. } => file_node(&path)?,
                Found::Link(target) => Node::Symlink(target),
            };
            self.place(image, format!("{to}/{below}"), node)?;
        }
        Ok(())
    }

    /// A file replaces a file, and folders merge. Neither takes the place of the other.
    fn place(&mut self, image: &Surroundings, path: String, node: Node) -> Result<()> {
        let is_new_folder = matches!(node, Node::Folder { .. });
        if self.is_folder(image, &path) {
            // An existing folder keeps its owner, and a link to one stays a link.
            ensure!(
                is_new_folder,
                hinted(format!("{path} is a folder in the image"), "give the file another name")
            );
            return Ok(());
        }
        ensure!(
            !path.contains("/.wh."),
            hinted(format!("in an image, the name {path} deletes a file"), "rename it")
        );
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        for folder in folders.chain(is_new_folder.then_some(&*path)) {
            if image.base.file(folder).is_some()
                || matches!(self.tree.0.get(folder), Some(Node::File { .. } | Node::Symlink(_)))
            {
                bail!(hinted(
                    format!("{folder} is a file or a link in the image, and would become a folder"),
                    "end an earlier `to` with a slash to put its file into a folder, or choose \
                     another path"
                ));
            }
        }
        self.tree.insert(path, node);
        Ok(())
    }

    fn is_folder(&self, image: &Surroundings, path: &str) -> bool {
        let has_any_inside =
            |tree: &Tree| tree.0.range(format!("{path}/")..format!("{path}0")).next().is_some();
        image.below.into_iter().chain([&self.tree]).any(has_any_inside)
            || matches!(self.tree.0.get(path), Some(Node::Folder { .. }))
            || image.base.open(path).is_some_and(|entry| matches!(entry.kind, Kind::Folder))
            || skeleton::will_be_folder(image.variant, path)
    }
}

impl Surroundings<'_> {
    /// Whether a container will have something at this absolute path.
    fn has(&self, path: &str) -> bool {
        let is_the_kernels =
            ["/dev", "/proc", "/sys"].iter().any(|it| Path::new(path).starts_with(it));
        is_the_kernels || self.base.open(path).is_some() || self.binaries.0.contains_key(path)
    }
}

/// Of a file's mode only the executable bit counts, as in git.
pub(super) fn file_node(path: &Path) -> Result<Node> {
    let is_program = path.metadata()?.permissions().mode() & 0o100 != 0;
    let mode = if is_program { 0o755 } else { 0o644 };
    Ok(Node::File { mode, content: Content::File(path.to_owned()) })
}
