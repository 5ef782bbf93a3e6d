//! The links in an archive. They are not followed, which loses nothing where their target is a member.

use std::collections::HashSet;

use super::Reader;
use crate::text::file_name;

#[derive(Default)]
pub(super) struct Links {
    /// Each link's path and target.
    links: Vec<(String, String)>,
    library_names: HashSet<String>,
}

impl Links {
    pub(super) fn see_member(&mut self, reader: &Reader, path: &str) {
        if is_named_as_code(path) {
            reader.usage.keep(path.len());
            self.library_names.insert(file_name(path).to_owned());
        }
    }

    pub(super) fn add(&mut self, reader: &Reader, path: String, target: String) {
        reader.usage.keep(path.len() + target.len());
        // A link cannot vouch for another place's file of the same name.
        if file_name(&path) != file_name(&target) {
            self.see_member(reader, &path);
        }
        self.links.push((path, target));
    }

    pub(super) fn report(self, reader: &mut Reader) {
        for (path, target) in self.links {
            if is_named_as_code(&target) && !self.library_names.contains(file_name(&target)) {
                let reason = format!("it is a link to {target}, which is not in the archive");
                reader.skip(&path, reason, true);
            } else {
                reader.skip(&path, format!("it is a link to {target}"), false);
            }
        }
    }
}

/// Whether a file of this name is likely to be a library, or GPU code.
pub(super) fn is_named_as_code(path: &str) -> bool {
    let mut extensions = file_name(path).split('.').skip(1);
    extensions.any(|end| {
        ["so", "a", "dll", "pyd", "fatbin", "cubin", "ptx", "hsaco", "co", "whl"].contains(&end)
    })
}
