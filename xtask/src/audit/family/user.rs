//! The UID that an image runs as, which owns whatever it writes to its users' volumes.

use indexmap::IndexMap;

use crate::image::contents::Contents;
use crate::oci::spec::RunConfig;
use crate::support::finding::Finding;

const ACCOUNTS: &str = "/etc/passwd";
/// In `--may-differ`, where no wildcard stands for it.
const EXCUSE: &str = "uid";

pub struct User {
    /// The image's `USER`, without its group.
    pub name: String,
    /// `None` for a name that the image has no account for.
    pub uid: Option<u32>,
}

impl User {
    pub(super) fn of(run: &RunConfig, contents: &Contents) -> Self {
        let name = run.user.as_deref().unwrap_or_default().split(':').next().unwrap_or_default();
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

pub(super) fn compare(images: &[(&str, &User)], may_differ: &[String]) -> Option<Finding> {
    let mut images_by_uid: IndexMap<u32, Vec<String>> = IndexMap::new();
    for (image, user) in images {
        let Some(uid) = user.uid else { continue };
        let is_named = uid != 0 && user.name != uid.to_string();
        let source =
            if is_named { format!(" (`{}` in {ACCOUNTS})", user.name) } else { String::new() };
        images_by_uid.entry(uid).or_default().push(format!("{image}{source}"));
    }
    if images_by_uid.len() < 2 || may_differ.iter().any(|word| word.eq_ignore_ascii_case(EXCUSE)) {
        return None;
    }
    let parts = images_by_uid.iter().map(|(uid, images)| format!("{uid} in {}", images.join(", ")));
    Some(Finding::error(
        format!("the UID is {}", Vec::from_iter(parts).join("; ")),
        format!(
            "users who switch tags would lose access to their volumes, so give `useradd` one --uid; \
             if they must differ, pass --may-differ {EXCUSE}"
        ),
    ))
}
