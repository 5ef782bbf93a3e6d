//! The files that tell an image's dynamic loader where to look.

use std::collections::HashMap;

use memchr::memmem;

use super::contents::Contents;
use super::conventions::LOADER_CACHE;
use crate::oci::file_name;

/// From each soname to its paths. `None` if there is a cache that cannot be read.
pub(super) fn cache(contents: &Contents) -> Option<HashMap<&str, Vec<&str>>> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER: usize = 48;
    const ENTRY: usize = 24;
    let mut paths: HashMap<_, Vec<_>> = HashMap::new();
    let Some(file) = contents.file(LOADER_CACHE) else { return Some(paths) };
    let bytes = file.bytes.as_deref()?;
    if bytes.is_empty() {
        return Some(paths);
    }
    // Before glibc 2.32, a table in an older format comes first.
    let table = &bytes[memmem::find(bytes, MAGIC)?..];
    let number = |at: usize| Some(u32::from_le_bytes(*table.get(at..)?.first_chunk()?) as usize);
    let text = |at: usize| {
        let rest = table.get(number(at)?..)?;
        str::from_utf8(&rest[..rest.iter().take(4096).position(|&byte| byte == 0)?]).ok()
    };
    for entry in (0..number(MAGIC.len())?).map(|index| HEADER + index * ENTRY) {
        paths.entry(text(entry + 4)?).or_default().push(text(entry + 8)?);
    }
    // A build for newer CPUs is listed first, and every CPU can take the plain one.
    for list in paths.values_mut() {
        list.sort_by_key(|path| path.contains("/glibc-hwcaps/"));
    }
    Some(paths)
}

/// The folders that `ldconfig` would put in the cache, besides the loader's own.
pub(super) fn configured_folders(contents: &Contents) -> Vec<&str> {
    let paths = contents.entries().map(|(path, _)| path);
    let lines = paths.filter(|path| path.starts_with("/etc/ld.so.conf"));
    let lines = lines.filter_map(|path| contents.text(path)).flat_map(str::lines);
    let folders = lines.filter_map(|line| line.split('#').next()).map(str::trim);
    folders.filter(|folder| folder.starts_with('/')).collect()
}

/// The folders that are compiled into the file at `path`, if it is glibc's loader. They differ
/// between distributions, and lie in it as a run of strings such as `/lib64/`.
pub(super) fn built_in_folders(path: &str, bytes: &[u8]) -> Vec<String> {
    let name = file_name(path);
    if !(name.starts_with("ld-linux") || name.starts_with("ld-2.")) {
        return Vec::new();
    }
    let is_folder = |text: &[u8]| {
        text.starts_with(b"/")
            && text.ends_with(b"/")
            && text.iter().all(u8::is_ascii_graphic)
            && memmem::find(text, b"/lib").is_some()
    };
    let strings = Vec::from_iter(bytes.split(|&byte| byte == 0));
    let longest = strings.split(|text| !is_folder(text)).max_by_key(|run| run.len());
    let folder = |text: &&[u8]| String::from_utf8_lossy(&text[..text.len() - 1]).into_owned();
    longest.unwrap_or_default().iter().map(folder).collect()
}
