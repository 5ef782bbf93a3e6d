//! The middle of a tag, such as `latest` or `{major}.{minor}`.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer};

use super::values::{Text, is_tag_text};
use crate::support::hint::{Hinted, hinted};
use crate::support::yaml::refuse;

/// As `git log --oneline` and Docker's metadata action shorten a commit.
const SHORT_COMMIT: usize = 7;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Template(String);

/// What the placeholders stand for.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub version: &'a str,
    pub commit: &'a str,
    pub time: Option<Timestamp>,
    pub branch: &'a str,
}

impl<'a> Stamp<'a> {
    /// For tags that are only shown or checked, and so must not change with every commit.
    pub fn of_any_commit(version: &'a str) -> Self {
        Self { version, commit: "COMMIT", time: None, branch: "BRANCH" }
    }
}

impl Template {
    pub(super) fn defaults() -> Vec<Self> {
        vec![Self("latest".to_owned()), Self("{version}".to_owned())]
    }

    /// Whether later releases take its tags over.
    pub fn is_moving(&self) -> bool {
        !self.0.contains("{version}") && !self.names_commit()
    }

    /// By its hash or its date.
    pub fn names_commit(&self) -> bool {
        self.0.contains("{sha}") || self.0.contains("{date}")
    }

    pub fn names_branch(&self) -> bool {
        self.0.contains("{branch}")
    }

    /// Whether some release could get `text` from it.
    pub(super) fn could_give(&self, text: &str) -> bool {
        let Some((start, _)) = self.0.split_once('{') else { return self.0 == text };
        let number = text.strip_prefix(start).and_then(|rest| rest.split('.').next());
        number.is_some_and(|number| number.parse::<u64>().is_ok())
    }

    pub fn fill(&self, Stamp { version, commit, time, branch }: Stamp) -> String {
        let mut numbers = version.split(['.', '-', '+']);
        let mut text = self.0.clone();
        for placeholder in ["{major}", "{minor}", "{patch}"] {
            text = text.replace(placeholder, numbers.next().unwrap_or_default());
        }
        let date = time.map_or("DATE".to_owned(), |time| time.strftime("%Y%m%d").to_string());
        let branch = branch.replace(|c: char| !is_tag_text(c.encode_utf8(&mut [0; 4])), "-");
        // A tag cannot hold the `+` of SemVer build metadata.
        text.replace("{version}", &version.replace('+', "_"))
            .replace("{sha}", commit.get(..SHORT_COMMIT).unwrap_or(commit))
            .replace("{date}", &date)
            .replace("{branch}", &branch)
    }
}

impl FromStr for Template {
    type Err = Hinted;

    fn from_str(text: &str) -> Result<Self, Hinted> {
        let template = Self(text.to_owned());
        if text.is_empty() || !is_tag_text(&template.fill(Stamp::of_any_commit("1.2.3"))) {
            return Err(hinted(
                format!("`{text}` is not a tag template"),
                "use letters, digits, `.`, `_` and `-`, with {version}, {major}, {minor}, {patch}, {sha}, {date} or {branch}",
            ));
        }
        Ok(template)
    }
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Quoted::deserialize(deserializer)?.0.parse().map_err(refuse)
    }
}

impl fmt::Display for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Text that may start with a placeholder, which YAML takes for a mapping unless it is in quotes.
#[derive(Clone, Debug)]
pub(super) struct Quoted(pub String);

impl<'de> Deserialize<'de> for Quoted {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Text::deserialize(deserializer)
            .map_err(|_| refuse(hinted("YAML does not read this as text", "put it in quotes")))?;
        Ok(Self(text.0))
    }
}
