//! The UID that an image runs as, which owns whatever it writes to its users' volumes.

use indexmap::IndexMap;

use super::{MayDiffer, Sibling};
use crate::image::contents::Contents;
use crate::locks::may_differ::{UID, is_uid};
use crate::oci::spec::RunConfig;
use crate::support::finding::Finding;

const ACCOUNTS: &str = "/etc/passwd";

pub struct User {
    /// The image's `USER`, without its group.
    pub name: String,
    /// `None` for a name that the image has no account for.
    pub uid: Option<u32>,
}

impl User {
    pub(super) fn of(run: &RunConfig, contents: &Contents) -> Self {
        Self::named(run.user.as_deref().unwrap_or_default(), contents)
    }

    /// `user` is as a Dockerfile's `USER` takes it.
    pub(super) fn named(user: &str, contents: &Contents) -> Self {
        let name = user.split(':').next().unwrap_or_default();
        let name = if name.is_empty() { "root" } else { name };
        let uid = name.parse().ok().or_else(|| contents.uid_of(name));
        Self { name: name.to_owned(), uid: uid.or((name == "root").then_some(0)) }
    }

    pub(super) fn check(&self) -> Option<Finding> {
        let message =
            format!("it runs as `{}`, which {ACCOUNTS} lacks, so it cannot start", self.name);
        self.uid
            .is_none()
            .then(|| Finding::error(message, "add the account, or give `USER` a number"))
    }
}

pub(super) fn compare(siblings: &[Sibling], may_differ: &MayDiffer) -> Option<Finding> {
    let mut images_by_uid: IndexMap<u32, Vec<String>> = IndexMap::new();
    for Sibling { name: image, user, .. } in siblings {
        let Some(uid) = user.uid else { continue };
        let is_named = uid != 0 && user.name != uid.to_string();
        let source =
            if is_named { format!(" (`{}` in {ACCOUNTS})", user.name) } else { String::new() };
        images_by_uid.entry(uid).or_default().push(format!("{image}{source}"));
    }
    if images_by_uid.len() < 2 || may_differ.patterns.iter().any(|word| is_uid(word)) {
        return None;
    }
    let parts = images_by_uid.iter().map(|(uid, images)| format!("{uid} in {}", images.join(", ")));
    Some(Finding::error(
        format!("the UID is {}", Vec::from_iter(parts).join("; ")),
        format!(
            "users who switch tags would lose access to their volumes, so give all of them one UID; \
             if they must differ, add \"{UID}\" to {}",
            may_differ.setting
        ),
    ))
}
