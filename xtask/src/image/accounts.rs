//! The users and groups of an image.

use super::contents::Contents;

pub const USERS: &str = "/etc/passwd";
pub const GROUPS: &str = "/etc/group";
const LARGEST_LIST: usize = 256 << 10;

pub struct Account<'a> {
    pub name: &'a str,
    /// A user's UID, or a group's GID.
    pub id: u32,
    /// A user's own group.
    pub gid: Option<u32>,
}

impl Contents {
    /// `list` is [`USERS`] or [`GROUPS`].
    pub fn accounts(&self, list: &str) -> impl Iterator<Item = Account<'_>> {
        self.text(list).into_iter().flat_map(str::lines).filter_map(account)
    }
}

/// Whether `bytes` look like either list, which a link may lead to under any name.
pub(super) fn is_list(bytes: &[u8]) -> bool {
    if bytes.len() > LARGEST_LIST {
        return false;
    }
    let first = bytes.split(|&byte| byte == b'\n').find(|line| !line.starts_with(b"#"));
    let is_entry = |line: &str| {
        [3, 6].contains(&line.matches(':').count())
            && account(line).is_some_and(|it| !it.name.contains([' ', '"']))
    };
    first.and_then(|it| str::from_utf8(it).ok()).is_some_and(is_entry)
}

fn account(line: &str) -> Option<Account<'_>> {
    let mut fields = line.trim().split(':');
    let (name, id) = (fields.next()?, fields.nth(1)?.parse().ok()?);
    Some(Account { name, id, gid: fields.next().and_then(|gid| gid.parse().ok()) })
}
