//! The globs that name the packages on which a family of images need not agree.

use wildmatch::WildMatch;

use crate::locks::{Manager, normalise};
use crate::support::finding::Finding;

/// Whether `pattern` lets the package have both `versions`.
///
/// `dpkg:*` holds for one package manager only. `torch+*` lets only a Python version's local
/// label differ, as in `2.8.0+cpu` and `2.8.0+cu128`.
pub fn excuses(pattern: &str, manager: Manager, name: &str, versions: [&str; 2]) -> bool {
    let pattern = match pattern.split_once(':') {
        Some((only, rest)) if only == manager.to_string() => rest,
        _ => pattern,
    };
    if manager != Manager::Python {
        return WildMatch::new(pattern).matches(name);
    }
    let names = pattern.strip_suffix("+*");
    WildMatch::new(&normalise(names.unwrap_or(pattern))).matches(name)
        && (names.is_none() || is_one_release(versions))
}

/// The narrowest pattern that excuses the difference.
pub fn narrowest(manager: Manager, name: &str, versions: [&str; 2]) -> String {
    let is_local = manager == Manager::Python && is_one_release(versions);
    format!("{name}{}", if is_local { "+*" } else { "" })
}

fn is_one_release(versions: [&str; 2]) -> bool {
    let [a, b] = versions.map(|version| version.split('+').next().unwrap_or(version));
    Manager::Python.is_same_version(a, b)
}

/// The warning for a pattern that no difference needed. `setting` is where it was given.
pub fn idle(pattern: &str, setting: &str, hint: String) -> Finding {
    let message =
        format!("`{pattern}` in {setting} excuses nothing: the locks agree on all that it matches");
    Finding::warning(message, hint)
}

/// The word that lets the images' UIDs differ. No wildcard stands for it.
pub const UID: &str = "uid";

pub fn is_uid(pattern: &str) -> bool {
    pattern.eq_ignore_ascii_case(UID)
}
