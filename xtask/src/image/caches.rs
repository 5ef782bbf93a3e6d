//! Tells what an image has installed from what it only stores.

use std::collections::BTreeSet;

use crate::oci::{Filesystem, Kind};

/// uv's folders, each with a version number at its end. Poetry keeps its real environments in
/// ~/.cache, so that folder as a whole is no cache.
const BUCKETS: [&str; 3] = ["/archive-v", "/sdists-v", "/builds-v"];
const FOLDERS: [&str; 4] = ["/virtualenv/wheel/", "/pip/http/", "/pip/http-v", "/pypoetry/cache/"];
const PACKAGES: [&str; 3] = [".whl", ".conda", ".tar.bz2"];

/// The packages that are still packed, and the installers' caches.
pub struct Stored<'a, T> {
    files: &'a Filesystem<T>,
    /// What an installer has linked into place, and not copied.
    linked: BTreeSet<String>,
}

impl<'a, T> Stored<'a, T> {
    pub fn among(files: &'a Filesystem<T>) -> Self {
        let links = files.entries().filter(|(_, entry)| matches!(entry.kind, Kind::Symlink(_)));
        let into_cache = |(link, _): (&str, _)| {
            let target = files.real_path(link)?;
            (!link.starts_with(cache_of(files, &target)?)).then_some(target)
        };
        Self { files, linked: links.filter_map(into_cache).collect() }
    }

    pub fn has(&self, path: &str) -> bool {
        let is_packed = PACKAGES.iter().any(|end| path.ends_with(end));
        let mut way = path.match_indices('/').map(|(slash, _)| &path[..slash]).chain([path]);
        (is_packed || cache_of(self.files, path).is_some())
            && !way.any(|step| self.linked.contains(step))
    }
}

/// The installer's cache that `path` lies in, as the start of that path.
pub(super) fn cache_of<'a, T>(files: &Filesystem<T>, path: &'a str) -> Option<&'a str> {
    let conda = path.match_indices("/pkgs/").find_map(|(start, pkgs)| {
        let cache = &path[..start + pkgs.len()];
        let package = path[cache.len()..].split('/').next()?;
        files.file(&format!("{cache}{package}/info/index.json")).map(|_| cache)
    });
    let uv = BUCKETS.iter().find_map(|bucket| {
        let (cache, rest) = path.split_once(bucket)?;
        rest.starts_with(|c: char| c.is_ascii_digit()).then(|| &path[..=cache.len()])
    });
    let other = FOLDERS.iter().find_map(|folder| Some(&path[..path.find(folder)? + folder.len()]));
    conda.or(uv).or(other)
}
