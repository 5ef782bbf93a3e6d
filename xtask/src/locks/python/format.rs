//! Tells a lock file's format by its content, because people rename them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::pin::{FORMATS, Listing, parse_toml, read_text};
use super::selection::Selection;
use super::{conda, pixi, poetry, pylock, requirements, uv};
use crate::support::finding::Finding;
use crate::support::hint::hinted;

/// The keys that tell the TOML formats apart.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Signs {
    lock_version: Option<IgnoredAny>,
    metadata: Option<BTreeMap<String, IgnoredAny>>,
    version: Option<IgnoredAny>,
}

/// The packages that the selection would install.
pub(super) fn read(root: &Path, selection: &mut Selection) -> Result<Listing> {
    let file = selection.file;
    let text = read_text(root, file, selection.origin)?;
    let mut listing = match resolved(root, &text, selection) {
        Ok(Some(listing)) => listing,
        Ok(None) => requirements::read(root, &text, selection)?,
        Err(error) => return Err(error).context(format!("cannot use {file}")),
    };
    listing.pins.retain(|pin| !pin.condition.is_false());
    if listing.pins.is_empty() {
        let message = format!("{file} locks no package, so nothing in it was compared");
        let hint = "check the file, and the extras and groups that are named";
        selection.doubts.push(Finding::warning(message, hint));
    }
    let count = listing.pins.len();
    listing.summary =
        format!("{count} package{} from {selection}", if count == 1 { "" } else { "s" });
    Ok(listing)
}

/// `None` for a requirements file, which has no sign of its own.
fn resolved(root: &Path, text: &str, selection: &mut Selection) -> Result<Option<Listing>> {
    let has = |start: &str| text.lines().any(|line| line.starts_with(start));
    let pins = if text.lines().any(|line| line.trim() == "@EXPLICIT") {
        conda::read_explicit(text, selection)?
    } else if has("environments:") {
        pixi::read(text, selection)?
    } else if has("metadata:") {
        conda::read_lock(text, selection)?
    } else if has("dependencies:") || has("# $ conda create") {
        let hint = "name the file that `conda-lock` or `conda list --explicit` makes of it";
        bail!(hinted(
            "it is a list of conda packages, such as environment.yml, and not a lock",
            hint
        ))
    } else if has("{") && text.contains("\"pipfile-spec\"") {
        let hint = "name the file that `pipenv requirements` makes of it";
        bail!(hinted("it is a Pipfile.lock, which is not supported", hint))
    } else if has("[") || selection.file.ends_with(".toml") || text.starts_with("version = ") {
        let signs: Signs = parse_toml(text)?;
        match signs.metadata {
            _ if signs.lock_version.is_some() => pylock::read(parse_toml(text)?, selection)?,
            Some(metadata) if metadata.contains_key("lock_version") => {
                let hint = "name the file that `pdm export` makes of it";
                bail!(hinted("it is a pdm.lock, which is not supported", hint))
            }
            Some(_) => poetry::read(parse_toml(text)?, root, selection)?,
            None if signs.version.is_some() => uv::read(text, root, selection)?,
            None => bail!(hinted("it is not a lock file", FORMATS)),
        }
    } else {
        return Ok(None);
    };
    Ok(Some(Listing { pins, ..Listing::default() }))
}
