//! Lists what ships of a folder, so that no link in it dangles in the image.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use archfit::text::printable;

use super::Vouched;
use super::folder::Folder;
use crate::support::hint::{Explain, Hinted, hinted};
use crate::workspace::Paths;

pub(super) enum Found {
    Folder,
    File {
        path: PathBuf,
        /// The folder outside the top that the walk entered by a link, to come to this file.
        linked_folder: Option<PathBuf>,
    },
    Link(String),
}

pub(super) struct Walk<'a> {
    from: &'a Folder<'a>,
    target_folder: PathBuf,
    follow_links: bool,
    vouched: &'a Vouched<'a>,
    /// Whether the image has something at an absolute path.
    is_in_image: &'a dyn Fn(&str) -> bool,
    /// The folders that the walk is inside of, for finding a loop of links.
    open: Vec<PathBuf>,
    /// The last link out of the top that the walk has followed to where it is, and its target.
    way_out: Option<(String, PathBuf)>,
    has_left_out: bool,
    /// By the path below the top.
    found: BTreeMap<String, Found>,
    /// Each link to something inside the top, with the path below the top that it names.
    links: Vec<(String, PathBuf)>,
}

impl<'a> Walk<'a> {
    pub fn new(
        paths: &Paths,
        from: &'a Folder,
        follow_links: bool,
        vouched: &'a Vouched,
        is_in_image: &'a dyn Fn(&str) -> bool,
    ) -> Self {
        Self {
            from,
            target_folder: paths.target.canonicalize().unwrap_or_default(),
            follow_links,
            vouched,
            is_in_image,
            open: Vec::new(),
            way_out: None,
            has_left_out: false,
            found: BTreeMap::new(),
            links: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<BTreeMap<String, Found>> {
        self.visit(self.from.top, "")?;
        ensure!(
            !self.has_left_out || !self.found.is_empty(),
            hinted(
                ".dockerignore leaves out all that it holds",
                "add a `!` line for what must ship"
            )
        );
        for (link, target) in &self.links {
            // The rest of a path that leads through another link is that link's affair.
            let mut along = target.ancestors().map(|path| self.found.get(path.to_str()?));
            let is_shipped = along.next().flatten().is_some()
                || along.flatten().any(|found| matches!(found, Found::Link(_)))
                || target.as_os_str().is_empty();
            ensure!(
                is_shipped,
                hinted(
                    format!(
                        "{} is a link to {}, which is left out",
                        printable(link),
                        shown(target)
                    ),
                    "leave the link out too, or give its target an entry of its own"
                )
            );
        }
        Ok(self.found)
    }

    /// `prefix` is the folder's path below the top, with a slash at its end.
    fn visit(&mut self, folder: &Path, prefix: &str) -> Result<()> {
        self.open.push(folder.to_owned());
        for entry in
            fs::read_dir(folder).with_context(|| format!("cannot read {}", shown(folder)))?
        {
            let entry = entry?;
            let (path, name) = (entry.path(), entry.file_name());
            let below = format!("{prefix}{}", name.to_string_lossy());
            if name == ".git" || self.is_target_folder(&path) {
                continue;
            }
            let kind = entry.file_type()?;
            let is_left_out = |below: &str| match kind.is_dir() {
                true => self.from.leaves_out_all_of(below),
                false => self.from.leaves_out(below),
            };
            // Behind a link to another of the top's folders, it has a second name.
            let own_name = path.strip_prefix(self.from.top).ok().and_then(Path::to_str);
            if is_left_out(&below) || own_name.is_some_and(|it| it != below && is_left_out(it)) {
                self.has_left_out = true;
                continue;
            }
            ensure!(name.to_str().is_some(), "the name {} is not UTF-8", shown(&path));
            if kind.is_symlink() { self.link(&path, below)? } else { self.add(path, below)? }
        }
        self.open.pop();
        Ok(())
    }

    /// Sockets, pipes and devices are skipped.
    fn add(&mut self, path: PathBuf, below: String) -> Result<()> {
        if path.is_dir() {
            let count = self.found.len();
            self.visit(&path, &format!("{below}/"))?;
            if self.found.len() > count || !self.from.leaves_out(&below) {
                self.found.insert(below, Found::Folder);
            }
        } else if path.is_file() {
            if let Some((link, _)) = &self.way_out {
                ensure!(self.follow_links || self.vouched.covers(&path), leads_out(link, &path));
            }
            let target = self.way_out.as_ref().map(|(_, target)| target);
            let linked_folder = target.filter(|target| **target != path).cloned();
            self.found.insert(below, Found::File { path, linked_folder });
        }
        Ok(())
    }

    /// A link stays one if it will lead to the same thing in the image. Any other is followed.
    fn link(&mut self, link: &Path, below: String) -> Result<()> {
        let written = link.read_link()?;
        let text = written.to_str().with_context(|| format!("{} is not UTF-8", shown(&written)))?;
        if written.is_absolute() && (self.is_in_image)(text) {
            self.found.insert(below, Found::Link(text.to_owned()));
            return Ok(());
        }
        let described = format!("{} is a link to {}", printable(&below), shown(&written));
        let real = link.canonicalize().explain(|| {
            hinted(format!("{described}, which cannot be opened"), "repair the link, or delete it")
        })?;
        let inside = stays_inside(&below, &written)
            .filter(|target| self.from.top.join(target).canonicalize().is_ok_and(|it| it == real));
        if let Some(target) = inside {
            self.links.push((below.clone(), target));
            self.found.insert(below, Found::Link(text.to_owned()));
            return Ok(());
        }
        ensure!(
            !self.open.iter().any(|folder| folder.starts_with(&real)),
            hinted(format!("{described}, which holds the link itself"), "delete the link")
        );
        if let Ok(target) = real.strip_prefix(self.from.top) {
            self.links.push((below.clone(), target.to_owned()));
            return self.add(real, below);
        }
        // Before the walk, which could take in a whole home folder.
        ensure!(
            self.follow_links || !real.is_dir() || self.vouched.has_any_in(&real),
            leads_out(&below, &real)
        );
        let outer = self.way_out.replace((below.clone(), real.clone()));
        self.add(real, below)?;
        self.way_out = outer;
        Ok(())
    }

    fn is_target_folder(&self, path: &Path) -> bool {
        let is_named_so = path.ends_with("target");
        // Cargo tags its folders, and so do caches of models that are meant to ship.
        is_named_so && path.join("CACHEDIR.TAG").exists()
            || path == self.target_folder
            || path.is_symlink() && path.canonicalize().is_ok_and(|it| it == self.target_folder)
    }
}

fn leads_out(link: &str, to: &Path) -> Hinted {
    hinted(
        format!(
            "the link {} leads out to {}, which git does not track",
            printable(link),
            shown(to)
        ),
        "delete the link, or list it in .dockerignore; to ship what it leads to, as from a Hugging \
         Face cache, add `follow-links: true` to the entry",
    )
}

/// The path below the top that a link names, unless it passes through anything above.
fn stays_inside(link: &str, written: &Path) -> Option<PathBuf> {
    let mut target = Path::new(link).parent()?.to_owned();
    for part in written.components() {
        match part {
            Component::Normal(name) => target.push(name),
            Component::CurDir => {}
            Component::ParentDir if target.pop() => {}
            _ => return None,
        }
    }
    Some(target)
}

fn shown(path: &Path) -> String {
    printable(&path.to_string_lossy())
}
