//! Refuses the files below a `from` that look private: those that nobody has chosen to ship.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, bail};

use super::Vouched;
use super::walk::Found;
use crate::image::record::first_few;
use crate::support::hint::hinted;
use crate::workspace::Ignored;

const READABLE_BY_OTHERS: u32 = 0o044;

/// `found` is what a walk of `top` gave. `is_in_workspace` says whether .dockerignore applies.
pub(super) fn check(
    top: &Path,
    found: &BTreeMap<String, Found>,
    vouched: &Vouched,
    is_in_workspace: bool,
) -> Result<()> {
    let mut git = Ignored::default();
    let (mut ignored, mut private) = (BTreeSet::new(), BTreeSet::new());
    for (below, found) in found {
        let Found::File { path, linked_folder } = found else { continue };
        if vouched.covers(path) {
            continue;
        }
        // A folder that a link names counts as a `from` of its own.
        let is_ignored = git.is_hidden_in(top, &top.join(below))?
            || linked_folder.as_ref().map_or(Ok(false), |it| git.is_hidden_in(it, path))?;
        // Another entry names the ignored folder that holds it.
        let mut is_chosen = false;
        for named in vouched.named.iter().filter(|it| is_ignored && path.starts_with(it)) {
            is_chosen |= git.is_ignored(named);
        }
        if is_ignored && !is_chosen {
            ignored.insert(&**below);
        } else if path.metadata()?.permissions().mode() & READABLE_BY_OTHERS == 0 {
            private.insert(&**below);
        }
    }
    let leave_out = if is_in_workspace { "list it in .dockerignore" } else { "move it away" };
    if let Some(names) = first_few(ignored) {
        bail!(hinted(
            format!("it holds what git ignores: {names}"),
            format!(
                "to leave a file out, {leave_out}; to ship it, give it or its ignored folder a \
                 `from` of its own"
            )
        ));
    }
    if let Some(names) = first_few(private) {
        bail!(hinted(
            format!("it holds untracked files that only their owner may read: {names}"),
            format!(
                "to leave a file out, {leave_out}; to ship it, readable by all, give it a `from` of \
                 its own or run `chmod a+r` on it"
            )
        ));
    }
    Ok(())
}
