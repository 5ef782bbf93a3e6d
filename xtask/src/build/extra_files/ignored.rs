//! Warns of files that git ignores, which are often secrets and never part of the commit.

use std::collections::BTreeSet;
use std::path::Path;

use archfit::text::printable;

use crate::support::finding::Finding;
use crate::workspace::ignored_by_git;

const MOST_NAMED: usize = 8;

/// `shipped` paths start at `root`. Outside a repository, nothing is ignored.
pub(super) fn by_git(root: &Path, shipped: &[&str]) -> Option<Finding> {
    let ignored = ignored_by_git(root);
    let mut named = BTreeSet::new();
    for path in shipped {
        let found = Path::new(path)
            .ancestors()
            .find(|path| ignored.contains(&root.join(path)) && path.file_name().is_some());
        named.extend(found.map(|path| printable(&path.to_string_lossy())));
    }
    let mut list = Vec::from_iter(named.iter().take(MOST_NAMED).cloned()).join(", ");
    if named.len() > MOST_NAMED {
        list += &format!(" and {} more", named.len() - MOST_NAMED);
    }
    (!named.is_empty()).then(|| {
        Finding::warning(
            format!(
                "`image.files` ships the workspace's root, with files that git ignores: {list}"
            ),
            "list them in .dockerignore; one that must ship can have an entry of its own",
        )
    })
}
