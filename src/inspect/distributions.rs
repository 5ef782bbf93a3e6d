//! Which Python distribution each file belongs to, and what that says of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::facts::{File, folder};
use super::report::{Cause, Reason, Verdict};
use crate::text::file_name;

#[derive(Debug, Default)]
pub(super) struct Distributions {
    /// Paths that end in `!/`.
    wheels: HashSet<String>,
    /// From a file, or a folder with its last slash, to the `.dist-info` folder that lists it.
    installed: HashMap<String, String>,
    /// For two `.dist-info` folders, a compiled module that both list.
    overlaps: BTreeMap<[String; 2], String>,
}

impl Distributions {
    pub(super) fn add_wheel(&mut self, path: &str) {
        self.wheels.insert(format!("{path}!/"));
    }

    pub(super) fn add_list(&mut self, list: &str, names: &[String]) {
        let info = folder(list).trim_end_matches('/');
        for name in names {
            let path = format!("{}{name}", folder(info));
            let earlier = self.installed.insert(path.clone(), info.to_owned());
            let is_module = name.ends_with(".so") || name.ends_with(".pyd");
            if let Some(earlier) = earlier.filter(|earlier| is_module && earlier != info) {
                self.overlaps.entry([earlier, info.to_owned()]).or_insert(path);
            }
        }
    }

    /// Whether `path`, or the archive that holds it, is in a test folder of a distribution.
    pub(super) fn is_in_tests(&self, path: &str) -> bool {
        let archives = path.match_indices("!/").map(|(end, _)| &path[..end]);
        let mut within = archives.chain([path]).filter_map(|path| self.of(path));
        within
            .any(|(_, path)| folder(path).split('/').any(|name| ["test", "tests"].contains(&name)))
    }

    /// Where a distribution with kernels and another one, such as its CPU build, install one module.
    pub(super) fn overwrites(&self, files: &[File]) -> Vec<Reason> {
        let mut reasons = Vec::new();
        for (rivals, path) in &self.overlaps {
            let with_kernels = files.iter().filter(|file| file.facts.has_kernels());
            let mut owners = with_kernels.filter_map(|file| self.of(&file.path));
            if owners.any(|(owner, _)| rivals.iter().any(|rival| rival == owner))
                && files.iter().any(|file| file.path == *path)
            {
                let [a, b] =
                    rivals.each_ref().map(|it| file_name(it).trim_end_matches(".dist-info"));
                let text = format!("belongs to both {a} and {b}, so one has overwritten the other");
                reasons.push(Reason::new(Verdict::Unknown, Cause::Overwritten, path, text));
            }
        }
        reasons
    }

    /// The distribution of the file at `path`, and the file's path within it.
    pub(super) fn of<'a>(&'a self, path: &'a str) -> Option<(&'a str, &'a str)> {
        let folders = || path.rmatch_indices('/').map(|(slash, _)| &path[..=slash]);
        if let Some(wheel) = folders().find(|folder| self.wheels.contains(*folder)) {
            return Some((wheel, &path[wheel.len()..]));
        }
        let info = [path].into_iter().chain(folders()).find_map(|name| self.installed.get(name))?;
        Some((info, path.strip_prefix(folder(info))?))
    }
}
