//! pip's requirements files: a PEP 508 requirement or an option on each line.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use archfit::text::printable;
use pep508_rs::pep440_rs::{Operator, Version};
use pep508_rs::{Requirement, VersionOrUrl};
use regex::Regex;

use super::flavour::Label;
use super::location::{self, pattern};
use super::pin::{FORMATS, Listing, Pin, read_text};
use super::selection::{Offer, Selection};
use crate::support::hint::hinted;

static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|\s)#.*"));
static INCLUDE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:-([rc])|--([rc])(?:equirement|onstraint))[=\s]*(.+)"));
static EDITABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(-e|--editable)[=\s]*"));
/// `--hash` and the like, which follow a requirement.
static OPTIONS: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s--.*"));
/// A URL or a path in place of a requirement, with the name in front where it has one.
static LOCATION: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:(?<name>[\w.-]+)\s*(?:\[[^\]]*\])?\s*@\s*)?";
    let location = r"(?<location>[\w+]+://\S+|file:\S+|[./]\S*|\$\{\S+|[\w.-]+/\S*|\S+\.whl)";
    pattern(&format!(r"^{name}{location}\s*(?:;(?<marker>.*))?$"))
});
static INDEX: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?:^|\s)(?:-[if]|--(?:extra-)?index-url|--find-links)[=\s]*(\S+)"));

struct Reader<'a> {
    root: &'a Path,
    selection: &'a Selection<'a>,
    /// Files can include each other.
    seen: Vec<(PathBuf, bool)>,
    required: Vec<Pin>,
    constraints: Vec<Pin>,
    indexes: Vec<(Label, String)>,
}

pub(super) fn read(root: &Path, text: &str, selection: &mut Selection) -> Result<Listing> {
    let file = selection.file;
    selection.choose(&Offer::default()).with_context(|| format!("cannot use {file}"))?;
    let [required, constraints] = [Vec::new(), Vec::new()];
    let mut reader =
        Reader { root, selection, seen: Vec::new(), required, constraints, indexes: Vec::new() };
    reader.file(file, text, false)?;
    let Reader { mut required, constraints, indexes, .. } = reader;

    // `torch==2.8.0` is met by the `torch==2.8.0+cpu` of another line.
    let all = [&required[..], &constraints].concat();
    for pin in &mut required {
        let is_build_of = |other: &&Pin| {
            let release = other.version.as_ref().and_then(|version| version.split_once('+'));
            other.name == pin.name
                && other.overlaps(pin)
                && release.is_some_and(|(release, _)| pin.version.as_deref() == Some(release))
        };
        if let Some(build) = all.iter().find(is_build_of) {
            (pin.version, pin.place) = (build.version.clone(), build.place.clone());
        }
    }
    // An open requirement is settled by a constraint, or by another line that pins it.
    let mut pins = Vec::new();
    for pin in &required {
        let settles =
            |other: &&Pin| other.version.is_some() && other.name == pin.name && other.overlaps(pin);
        if pin.version.is_some() {
            pins.push(pin.clone());
        } else if constraints.iter().any(|other| settles(&other)) {
            let with_extras = |other: &Pin| Pin { extras: pin.extras.clone(), ..other.clone() };
            pins.extend(constraints.iter().filter(settles).map(with_extras));
        } else if !required.iter().any(|other| settles(&other)) {
            pins.push(pin.clone());
        }
    }
    for (index, pin) in pins.iter().enumerate() {
        let contradicts = |other: &&Pin| {
            // A commit may be any release.
            let is_release =
                |pin: &Pin| pin.version.as_ref().is_some_and(|it| it.parse::<Version>().is_ok());
            let are_pinned = is_release(pin) && is_release(other);
            other.name == pin.name && are_pinned && !other.agrees_with(pin) && other.overlaps(pin)
        };
        if let Some(other) = pins[..index].iter().find(contradicts) {
            let message = format!("{} is pinned to both {other} and {pin}", pin.name);
            bail!(hinted(message, "pip refuses that; keep one, or give each a marker"));
        }
    }
    Ok(Listing { pins, indexes, ..Listing::default() })
}

impl Reader<'_> {
    fn file(&mut self, file: &str, text: &str, is_constraint: bool) -> Result<()> {
        // A pipe has no real path.
        let identity = (self.root.join(file).canonicalize().unwrap_or(file.into()), is_constraint);
        if self.seen.contains(&identity) {
            return Ok(());
        }
        self.seen.push(identity);
        for (number, line) in logical_lines(text) {
            let place = format!("{}:{number}", printable(file));
            if let Some(include) = INCLUDE.captures(&line) {
                let [kind, name] = include.extract().1;
                let hint = "keep a copy beside it, so that the check needs no network";
                ensure!(!name.contains(':'), hinted(format!("{place} includes a URL"), hint));
                let path = Path::new(file).with_file_name("").join(name.trim_matches(['"', '\'']));
                let path = path.to_string_lossy();
                let text =
                    read_text(self.root, &path, self.selection.origin).context(place.clone())?;
                self.file(&path, &text, is_constraint || kind == "c").context(place)?;
                continue;
            }
            let line = EDITABLE.replace(&line, "");
            if line.starts_with('-') {
                let labels = INDEX.captures_iter(&line).filter_map(|url| Label::of_url(&url[1]));
                self.indexes.extend(labels.map(|label| (label, place.clone())));
            } else {
                let pin = requirement(&line, &place, self.selection).context(place)?;
                if is_constraint { &mut self.constraints } else { &mut self.required }.extend(pin);
            }
        }
        Ok(())
    }
}

/// `None` for a folder: that is the project's own code, which the commit pins.
pub(super) fn requirement(line: &str, place: &str, selection: &Selection) -> Result<Option<Pin>> {
    let line = OPTIONS.replace(line, "");
    let line = line.trim();
    if let Some(parts) = LOCATION.captures(line) {
        let part = |name| parts.name(name).map(|part| part.as_str());
        let condition = selection.condition(part("marker"), &selection.extras)?;
        return Ok(location::pin(part("name"), &parts["location"], condition, place));
    }
    // Neither the line nor the parser's message is shown, because either may hold a password.
    let Ok(requirement) = line.parse::<Requirement>() else {
        bail!(hinted("this line is not a requirement", remedy(line)))
    };
    let (mut version, mut range) = (None, String::new());
    if let Some(VersionOrUrl::VersionSpecifier(specifiers)) = &requirement.version_or_url {
        version = specifiers
            .iter()
            .find(|one| matches!(one.operator(), Operator::Equal | Operator::ExactEqual))
            .map(|exact| exact.version().to_string());
        range = specifiers.to_string();
    }
    let condition = selection.settle(&requirement.marker, &selection.extras);
    let extras = requirement.extras.iter().map(ToString::to_string).collect();
    Ok(Some(Pin {
        extras,
        range,
        ..Pin::new(requirement.name.as_ref(), version, condition, place)
    }))
}

fn remedy(line: &str) -> String {
    if line.contains("index-url") || line.contains("find-links") {
        "an option starts with two plain dashes, as in --index-url".to_owned()
    } else {
        format!("write it like `numpy==2.4.0`, or {FORMATS}")
    }
}

/// Without comments and empty lines, joined where they end in `\`, each with its first line's number.
fn logical_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut continues = false;
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let line = COMMENT.replace(line, "");
        let joined = line.trim_end().strip_suffix('\\');
        let part = joined.unwrap_or(&line);
        match lines.last_mut() {
            Some((_, last)) if continues => last.push_str(part),
            _ => lines.push((number, part.to_owned())),
        }
        continues = joined.is_some();
    }
    let trimmed = lines.into_iter().map(|(number, line)| (number, line.trim().to_owned()));
    trimmed.filter(|(_, line)| !line.is_empty()).collect()
}
