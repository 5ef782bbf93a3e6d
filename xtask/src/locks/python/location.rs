//! What a URL or a path says of a package. No part of it that can hold a password is kept.

use std::sync::LazyLock;

use pep508_rs::MarkerTree;
use regex::Regex;

use super::flavour::Label;
use super::pin::Pin;

static COMMIT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:[@#]|/archive/|/zipball/|/tarball/)([0-9a-f]{40})\b"));
/// The file name of a wheel or of a source archive.
static ARCHIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|/)([\w.]+|[\w.-]+?)-(\d[\w.!+]*?)(?:-[^/]*\.whl|\.tar\.gz|\.zip)(?:[#?\[;]|$)")
});

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}

/// What follows a URL's login and host. A path is left whole.
fn after_host(location: &str) -> String {
    let path = match location.split_once("://") {
        Some((_, rest)) => rest.split_once('/').unwrap_or_default().1,
        None => location,
    };
    path.replace("%2B", "+").replace("%2b", "+")
}

/// The same, without a query or a fragment.
pub(super) fn path_of(location: &str) -> String {
    after_host(location).split(['?', '#']).next().unwrap_or_default().to_owned()
}

pub(super) fn commit_of(location: &str) -> Option<String> {
    COMMIT.captures(&after_host(location)).map(|parts| parts[1].to_owned())
}

/// Whether it is a folder of the project's own code.
pub(super) fn is_folder(location: &str) -> bool {
    (!location.contains("://") || location.starts_with("file:"))
        && !ARCHIVE.is_match(&after_host(location))
}

/// `None` for a folder.
pub(super) fn pin(
    name: Option<&str>,
    location: &str,
    condition: MarkerTree,
    place: &str,
) -> Option<Pin> {
    if is_folder(location) {
        return None;
    }
    let (rest, path) = (after_host(location), path_of(location));
    let archive = ARCHIVE.captures(&rest).map(|parts| parts.extract::<2>().1);
    let version = archive.map(|[_, version]| version.to_owned()).or_else(|| commit_of(location));
    let egg = rest.split_once("egg=").and_then(|(_, rest)| rest.split(['&', '[']).next());
    // In `owner/tool.git@main` and `owner/tool/archive/main.zip`, the repository names it.
    let repository = match path.split_once("/archive/") {
        Some((repository, _)) => Some(repository),
        None if location.starts_with("git") => {
            path.rsplit('/').find(|part| part.contains('@')).or(Some(&path))
        }
        None => None,
    };
    let repository = repository.and_then(|path| path.rsplit('/').next()?.split('@').next());
    let name = name.or(egg).or(archive.map(|[name, _]| name));
    let name = name.or(repository.map(|name| name.trim_end_matches(".git")));
    let pin = Pin::new(
        name.filter(|name| !name.is_empty()).unwrap_or("a URL"),
        version,
        condition,
        place,
    );
    Some(Pin { index: Label::of_url(location), ..pin })
}
