//! pip's requirements files: a PEP 508 requirement or an option on each line.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use archfit::text::printable;
use pep508_rs::pep440_rs::Operator;
use pep508_rs::{MarkerTree, Requirement, VersionOrUrl};
use regex::Regex;

use super::pin::{FORMATS, Pin, read_text};
use super::selection::Selection;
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
static COMMIT: LazyLock<Regex> = LazyLock::new(|| pattern(r"[@/]([0-9a-f]{40})\b"));
/// The file name of a wheel or of a source archive.
static ARCHIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:^|/)([\w.]+|[\w.-]+?)-(\d[\w.!+]*?)(?:-[^/]*\.whl|\.tar\.gz|\.zip)(?:[#?\[;]|$)")
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns are valid")
}

struct Reader<'a> {
    root: &'a Path,
    selection: &'a Selection<'a>,
    /// Files can include each other.
    seen: Vec<(PathBuf, bool)>,
    required: Vec<Pin>,
    constraints: Vec<Pin>,
}

pub(super) fn read(root: &Path, selection: &Selection) -> Result<Vec<Pin>> {
    selection.ensure_offered([], []).with_context(|| format!("cannot use {}", selection.file))?;
    let mut reader =
        Reader { root, selection, seen: Vec::new(), required: Vec::new(), constraints: Vec::new() };
    reader.file(selection.file, false)?;
    let Reader { required, constraints, .. } = reader;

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
    Ok(pins)
}

impl Reader<'_> {
    fn file(&mut self, file: &str, is_constraint: bool) -> Result<()> {
        let text = read_text(self.root, file)?;
        let identity = (self.root.join(file).canonicalize()?, is_constraint);
        if self.seen.contains(&identity) {
            return Ok(());
        }
        self.seen.push(identity);
        for (number, line) in logical_lines(&text) {
            let place = format!("{}:{number}", printable(file));
            if let Some(include) = INCLUDE.captures(&line) {
                let [kind, name] = include.extract().1;
                let hint = "keep a copy in the workspace, so that the check needs no network";
                ensure!(!name.contains("://"), hinted(format!("{place} includes a URL"), hint));
                let path = Path::new(file).with_file_name("").join(name.trim_matches(['"', '\'']));
                self.file(&path.to_string_lossy(), is_constraint || kind == "c").context(place)?;
                continue;
            }
            let line = EDITABLE.replace(&line, "");
            if !line.starts_with('-') {
                let pin = self.line(OPTIONS.replace(&line, "").trim(), &place).context(place)?;
                if is_constraint { &mut self.constraints } else { &mut self.required }.extend(pin);
            }
        }
        Ok(())
    }

    /// `None` for a folder: that is the project's own code, which the commit pins.
    fn line(&self, line: &str, place: &str) -> Result<Option<Pin>> {
        let selection = self.selection;
        if let Some(parts) = LOCATION.captures(line) {
            let part = |name| parts.name(name).map(|part| part.as_str());
            let condition = selection.condition(part("marker"), &selection.extras)?;
            return Ok(from_location(part("name"), &parts["location"], condition, place));
        }
        let requirement: Requirement = match line.parse() {
            Ok(requirement) => requirement,
            Err(pep508_rs::Pep508Error { message, .. }) => {
                let shown: String = line.chars().take(80).collect();
                let message = printable(&format!("`{shown}` is not a requirement: {message}"));
                bail!(hinted(message, FORMATS))
            }
        };
        let version = match &requirement.version_or_url {
            Some(VersionOrUrl::VersionSpecifier(specifiers)) => specifiers
                .iter()
                .find(|one| matches!(one.operator(), Operator::Equal | Operator::ExactEqual))
                .map(|exact| exact.version().to_string()),
            _ => None,
        };
        let condition = selection.settle(&requirement.marker, &selection.extras);
        let extras = requirement.extras.iter().map(ToString::to_string).collect();
        Ok(Some(Pin { extras, ..Pin::new(requirement.name.as_ref(), version, condition, place) }))
    }
}

fn from_location(
    name: Option<&str>,
    location: &str,
    condition: MarkerTree,
    place: &str,
) -> Option<Pin> {
    let location = location.replace("%2B", "+").replace("%2b", "+");
    let archive = ARCHIVE.captures(&location).map(|parts| parts.extract::<2>().1);
    let is_local = !location.contains("://") || location.starts_with("file:");
    if is_local && archive.is_none() {
        return None;
    }
    let commit = COMMIT.captures(&location).map(|parts| parts.extract::<1>().1[0]);
    let version = archive.map(|[_, version]| version).or(commit);
    let egg = location.split_once("egg=").and_then(|(_, rest)| rest.split(['&', '[']).next());
    // Never the whole URL, which can hold a token.
    let last = location.split(['?', '#']).next()?.rsplit('/').next()?.split('@').next()?;
    let name = name.or(egg).or(archive.map(|[name, _]| name));
    let name = name.unwrap_or(last.trim_end_matches(".git"));
    Some(Pin::new(name, version.map(str::to_owned), condition, place))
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
