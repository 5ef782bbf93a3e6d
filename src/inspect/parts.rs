//! Which files must run, which a Python package may never import, and which stand in for each other.

use std::collections::{BTreeMap, HashMap};

use super::amd;
use super::distributions::Distributions;
use super::facts::File;
use crate::gpu::build_of;
use crate::text::file_name;

/// One file, or its builds for several toolkits, archs or chips, of which one is loaded.
pub(super) struct Part<'a> {
    pub builds: Vec<&'a File>,
    pub distribution: Option<&'a str>,
    /// Whether they are the files of one folder that are each for a chip of AMD's.
    pub is_set: bool,
    /// Whether the loader brings it in with some other file.
    pub is_linked: bool,
}

/// Groups `subjects` into parts. Links are looked for in `all` files.
pub(super) fn parts<'a>(
    subjects: &[&'a File],
    all: &'a [File],
    distributions: &'a Distributions,
    needs_every_file: bool,
) -> Vec<Part<'a>> {
    let library = |file: &'a File| {
        if let Some((arch, name)) = build_of(&file.path) {
            return Some((file.path.strip_suffix(&format!("{arch}/{name}"))?, name.to_owned()));
        }
        if let Some(folder) = amd::set_of(file) {
            return Some((folder, String::new()));
        }
        if needs_every_file {
            return None;
        }
        let (distribution, path) = distributions.of(&file.path)?;
        Some((distribution, without_toolkit(path)?))
    };
    let mut linkers: HashMap<&str, Vec<&File>> = HashMap::new();
    for file in all {
        for name in file.facts.links() {
            linkers.entry(name).or_default().push(file);
        }
    }

    let mut parts: Vec<Part> = Vec::new();
    let mut part_of_library = BTreeMap::new();
    for &file in subjects {
        let soname = file.facts.binary.as_ref().and_then(|binary| binary.soname.as_deref());
        let name = file_name(&file.path);
        // Windows ignores case, so its links are kept in lower case.
        let names = [name, soname.unwrap_or(name), &name.to_ascii_lowercase()];
        let linkers: Vec<&File> =
            names.iter().filter_map(|name| linkers.get(name)).flatten().copied().collect();
        // A build that is linked from outside its own toolkit's files is no longer a choice.
        let is_choice = linkers.iter().all(|&linker| library(linker).is_some());
        let index = match library(file) {
            Some(library) if is_choice => *part_of_library.entry(library).or_insert(parts.len()),
            _ => parts.len(),
        };
        if index == parts.len() {
            let distribution = distributions.of(&file.path).map(|(distribution, _)| distribution);
            parts.push(Part {
                builds: Vec::new(),
                distribution,
                is_set: amd::set_of(file).is_some(),
                is_linked: false,
            });
        }
        parts[index].builds.push(file);
        parts[index].is_linked |= !linkers.is_empty();
    }
    parts
}

/// `path` without the versions in `cuda128`, `cu12`, `cuda_v12.8` or `rocm64`, if it has any.
fn without_toolkit(path: &str) -> Option<String> {
    // A build for ROCm is never held against one for CUDA, so their names may become one.
    let lower = path.to_ascii_lowercase().replace("rocm", "cuda");
    let (mut kept, mut rest) = (String::new(), &lower[..]);
    while let Some((before, after)) = rest.split_once("cu") {
        let starts_word = !before.ends_with(|c: char| c.is_ascii_alphabetic());
        let version = after.strip_prefix("da").or(starts_word.then_some(after)).unwrap_or_default();
        let version = version.trim_start_matches(['_', '-', 'v']);
        let has_version = version.bytes().take_while(u8::is_ascii_digit).count() >= 2;
        kept += before;
        kept += "cu";
        rest = if has_version {
            version.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '_')
        } else {
            after
        };
    }
    kept += rest;
    (kept != lower).then_some(kept)
}
