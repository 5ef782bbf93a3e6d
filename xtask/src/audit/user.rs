//! The UIDs of an image, which own whatever it writes to its users' volumes.

use std::collections::{BTreeMap, BTreeSet};

use archfit::text::printable;
use indexmap::IndexMap;

use super::{MayDiffer, Sibling};
use crate::image::accounts::{GROUPS, USERS};
use crate::image::contents::Contents;
use crate::locks::may_differ::{UID, is_uid};
use crate::oci::Kind;
use crate::oci::spec::RunConfig;
use crate::support::finding::Finding;

/// Packages number their accounts as they come, below this. `useradd --system` counts down to it.
const FIRST_OWN_UID: u32 = 900;
const NOBODY: u32 = 65534;
const SYSTEM_FOLDERS: [&str; 5] = ["/etc/", "/run/", "/usr/", "/var/", "/nix/"];

#[derive(Default)]
pub struct User {
    /// The image's `USER`, without its group.
    pub name: String,
    /// `None` for a name that the image has no account for.
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    /// The group in its `USER`, if the image has none of that name.
    unknown_group: Option<String>,
    /// An entrypoint that starts as root may drop to any of these.
    accounts: BTreeMap<String, u32>,
    owners: BTreeMap<String, u32>,
    volumes: BTreeSet<String>,
}

/// An account or a folder, with its UID in each of two images.
pub struct Moved {
    pub what: String,
    pub uids: [u32; 2],
}

impl User {
    pub(super) fn of(run: &RunConfig, contents: &Contents) -> Self {
        let mut user = Self::named(run.user.as_deref().unwrap_or_default(), contents);
        for account in contents.accounts(USERS) {
            user.accounts.entry(account.name.to_owned()).or_insert(account.id);
        }
        for (path, entry) in contents.entries() {
            if matches!(entry.kind, Kind::Folder) && !path.contains("-packages/") {
                user.owners.extend(u32::try_from(entry.uid).map(|uid| (path.to_owned(), uid)));
            }
        }
        let volumes = run.volumes.iter().flat_map(|volumes| volumes.keys());
        user.volumes = volumes.filter_map(|path| contents.real_path(path)).collect();
        user
    }

    /// `user` is as a Dockerfile's `USER` takes it.
    pub(super) fn named(user: &str, contents: &Contents) -> Self {
        let (name, group) = user.split_once(':').unwrap_or((user, ""));
        let name = if name.is_empty() { "root" } else { name };
        let id_in = |list, name: &str| {
            let account = contents.accounts(list).find(|account| account.name == name);
            name.parse().ok().or(account.map(|it| it.id)).or((name == "root").then_some(0))
        };
        let uid = id_in(USERS, name);
        let gid = match group {
            "" => {
                contents.accounts(USERS).find(|it| Some(it.id) == uid).map_or(Some(0), |it| it.gid)
            }
            _ => id_in(GROUPS, group),
        };
        let unknown_group = (!group.is_empty() && gid.is_none()).then(|| group.to_owned());
        Self { name: name.to_owned(), uid, gid, unknown_group, ..Self::default() }
    }

    pub(super) fn check(&self) -> Option<Finding> {
        let (what, list, hint) = match (self.uid, &self.unknown_group) {
            (None, _) => {
                (format!("as `{}`", self.name), USERS, "add the account, or give `USER` a number")
            }
            (_, Some(group)) => {
                (format!("in the group `{group}`"), GROUPS, "add the group, or give it as a number")
            }
            _ => return None,
        };
        let message = format!("it runs {what}, which {list} lacks, so it cannot start");
        Some(Finding::error(printable(&message), hint))
    }

    /// What has another UID in `other`, beyond the UID that they run as. One cause is named once.
    pub fn moved_in(&self, other: &Self) -> Vec<Moved> {
        let mut said = BTreeSet::from_iter(self.uid.zip(other.uid).map(<[u32; 2]>::from));
        let mut moved = Vec::new();
        let mut add = |what: String, uids: [u32; 2]| {
            if uids[0] != uids[1] && said.insert(uids) {
                moved.push(Moved { what: printable(&what), uids });
            }
        };
        for (name, &uid) in &self.accounts {
            let Some(&theirs) = other.accounts.get(name) else { continue };
            // Below 1000 it may be a package's, and counts only as the owner of a folder.
            if name != "nobody" && uid.max(theirs) >= 1000 {
                add(format!("the account `{name}`"), [uid, theirs]);
            }
        }
        for (path, &uid) in &self.owners {
            let Some(&theirs) = other.owners.get(path) else { continue };
            let neither_is_root = uid.min(theirs) > 0 && uid.max(theirs) >= FIRST_OWN_UID;
            if uid != theirs
                && (neither_is_root || self.keeps_data_in(path) || other.keeps_data_in(path))
            {
                add(format!("the owner of {path}"), [uid, theirs]);
            }
        }
        moved
    }

    /// An unpacked archive leaves owners that are nobody in the image, and packages their own.
    fn keeps_data_in(&self, path: &str) -> bool {
        let uid = self.owners[path];
        let is_known = self.uid == Some(uid) || self.accounts.values().any(|&own| own == uid);
        let is_systems = SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            && (uid < FIRST_OWN_UID || uid == NOBODY);
        self.volumes.contains(path) || uid != 0 && is_known && !is_systems
    }
}

pub(super) fn compare(siblings: &[Sibling], may_differ: &MayDiffer) -> Vec<Finding> {
    if may_differ.patterns.iter().any(|word| is_uid(word)) {
        return Vec::new();
    }
    let mut differing: IndexMap<String, IndexMap<&str, (u32, String)>> = IndexMap::new();
    for &Sibling { name: image, user, .. } in siblings {
        let Some(uid) = user.uid else { continue };
        let is_named = uid != 0 && user.name != uid.to_string();
        let source =
            if is_named { format!(" (`{}` in {USERS})", user.name) } else { String::new() };
        differing.entry("the UID".to_owned()).or_default().insert(image, (uid, source));
    }
    for (index, one) in siblings.iter().enumerate() {
        for other in &siblings[index + 1..] {
            for Moved { what, uids } in one.user.moved_in(other.user) {
                let images = differing.entry(format!("the UID of {what}")).or_default();
                images.extend(
                    [one.name, other.name].into_iter().zip(uids.map(|it| (it, String::new()))),
                );
            }
        }
    }
    let hint = format!(
        "users who switch tags would lose access to their volumes, so give all of them one UID; \
         if they must differ, add \"{UID}\" to {}",
        may_differ.setting
    );
    let mut findings = Vec::new();
    for (what, images) in differing {
        let mut by_uid: IndexMap<u32, Vec<String>> = IndexMap::new();
        for (image, (uid, source)) in images {
            by_uid.entry(uid).or_default().push(format!("{image}{source}"));
        }
        if by_uid.len() > 1 {
            let parts =
                by_uid.iter().map(|(uid, images)| format!("{uid} in {}", images.join(", ")));
            let message = format!("{what} is {}", Vec::from_iter(parts).join("; "));
            findings.push(Finding::error(printable(&message), &hint));
        }
    }
    findings
}
