//! The only code that knows serde_yaml: reads a document, and finds the line of any value in it.

mod expansion;
mod position;
mod spelling;

use std::cell::Cell;
use std::fmt;

use anyhow::{Result, bail};
use serde::de::{self, DeserializeOwned};
use serde_path_to_error::Segment;
use serde_yaml::Value;

use crate::support::files;
use crate::support::hint::{Hinted, hinted};
use crate::support::url::without_secrets;

pub const LARGEST_FILE: usize = 256 << 10;
/// The parser's time grows with the square of the depth.
const DEEPEST_NESTING: usize = 64;

thread_local! {
    /// serde's errors carry only text, so the hint of one waits here for [`Document::read`].
    static HINT_OF_REFUSAL: Cell<Option<String>> = const { Cell::new(None) };
}

/// The error with which a `Deserialize` impl refuses a value.
pub fn refuse<E: de::Error>(reason: Hinted) -> E {
    HINT_OF_REFUSAL.set(Some(reason.hint().to_owned()));
    E::custom(reason.message())
}

pub struct Document {
    name: String,
    text: String,
    value: Value,
    /// The same, with text in place of each integer or boolean that has an unusual spelling.
    as_typed: Value,
}

impl Document {
    /// Takes a BOM, CRLF, anchors and merge keys. Top-level `x-` keys are free for anchors.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        if bytes.len() > LARGEST_FILE {
            bail!(hinted(
                format!("{name} is larger than {} KiB", LARGEST_FILE >> 10),
                "is it the right file?"
            ));
        }
        let text = files::text(name, bytes)?;
        let mut document =
            Self { name: name.to_owned(), text, value: Value::Null, as_typed: Value::Null };
        if let Some(index) = document.text.lines().position(|line| line.starts_with("<<<<<<< ")) {
            let hint = "resolve the conflict, and delete the lines of `<`, `=` and `>`";
            return Err(document.error_on(index + 1, "a merge left its conflict markers", hint));
        }
        if deepest_nesting(&document.text) > DEEPEST_NESTING {
            bail!(hinted(
                format!("{name} nests more than {DEEPEST_NESTING} levels"),
                "look for an unclosed bracket"
            ));
        }
        expansion::check(name, &document.text)?;
        let mut value =
            serde_yaml::from_str(&document.text).map_err(|error| document.malformed(&error))?;
        let mut as_typed = spelling::restore(&document.text, &value)?;
        for value in [&mut value, &mut as_typed] {
            merge_keys(value)
                .map_err(|error| document.error(&[], error, "`<<` takes a mapping"))?;
            if let Value::Mapping(top) = value {
                top.retain(|key, _| !key.as_str().is_some_and(|key| key.starts_with("x-")));
            }
        }
        (document.value, document.as_typed) = (value, as_typed);
        Ok(document)
    }

    pub fn integer(&self, key: &str) -> Option<u64> {
        self.value.get(key)?.as_u64()
    }

    /// `hint` says where the keys are documented. `0xFF` and `True` stay text wherever text will do.
    pub fn read<T: DeserializeOwned>(&self, hint: &str) -> Result<T> {
        let mut value = self.as_typed.clone();
        loop {
            HINT_OF_REFUSAL.set(None);
            let error = match serde_path_to_error::deserialize(&value) {
                Ok(read) => return Ok(read),
                Err(error) => error,
            };
            let path: Vec<String> = (error.path().iter())
                .filter_map(|segment| match segment {
                    Segment::Seq { index } => Some(index.to_string()),
                    Segment::Map { key } => Some(key.clone()),
                    Segment::Enum { .. } | Segment::Unknown => None,
                })
                .collect();
            let path: Vec<&str> = path.iter().map(String::as_str).collect();
            if spelling::undo(&mut value, &self.value, &path) {
                continue;
            }
            let message = error.inner().to_string();
            let guess = || nearest_key(&message).map(|key| format!("did you mean `{key}`?"));
            let own = HINT_OF_REFUSAL.take().or_else(guess);
            return Err(self.error(&path, &message, own.as_deref().unwrap_or(hint)));
        }
    }

    /// An error about the value at `path`, with its line.
    pub fn error(
        &self,
        path: &[&str],
        message: impl fmt::Display,
        hint: impl fmt::Display,
    ) -> anyhow::Error {
        // A value that came from a merge key or a default is not in the text: name its parent.
        let line = (1..=path.len())
            .rev()
            .find_map(|depth| position::find(&self.text, &|at, _| at == &path[..depth]));
        let subject = if path.is_empty() { String::new() } else { format!("{}: ", path.join(".")) };
        self.error_on(line.unwrap_or(1), format_args!("{subject}{message}"), hint)
    }

    fn error_on(
        &self,
        line: usize,
        message: impl fmt::Display,
        hint: impl fmt::Display,
    ) -> anyhow::Error {
        let source = without_secrets(self.text.lines().nth(line - 1).unwrap_or_default());
        let source: String = source.chars().take(160).collect();
        hinted(format!("{}:{line}: {message}\n  {line} | {source}", self.name), hint).into()
    }

    fn malformed(&self, error: &serde_yaml::Error) -> anyhow::Error {
        let message = error.to_string();
        if message.contains("duplicate entry")
            && let Some(line) = position::find(&self.text, &|_, repeated| repeated)
        {
            let key =
                message.split("with key ").nth(1).and_then(|rest| rest.split(" at line").next());
            let message = format!("the key {} is repeated", key.unwrap_or_default());
            return self.error_on(line, message, "merge the two entries, or delete one");
        }
        let line = error.location().map_or(1, |location| location.line());
        self.error_on(
            line,
            message,
            "check the indentation (spaces, not tabs), quotes and brackets",
        )
    }
}

fn deepest_nesting(text: &str) -> usize {
    let depths = text.bytes().scan(0_usize, |depth, byte| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// Reads a file that another tool wrote. It may be large, and its lines may hold passwords, so
/// an error names the line and nothing in it.
pub fn read_generated<T: DeserializeOwned>(text: &str) -> Result<T> {
    if deepest_nesting(text) > DEEPEST_NESTING {
        bail!("it nests more than {DEEPEST_NESTING} levels");
    }
    expansion::check("it", text)?;
    serde_yaml::from_str(text).map_err(|error| {
        anyhow::anyhow!("line {} is malformed", error.location().map_or(1, |at| at.line()))
    })
}

/// One pass leaves behind the `<<` of a mapping that was itself merged in.
fn merge_keys(value: &mut Value) -> serde_yaml::Result<()> {
    loop {
        let before = value.clone();
        value.apply_merge()?;
        if *value == before {
            return Ok(());
        }
    }
}

/// From serde's "unknown field `a`, expected one of `b`, `c`".
fn nearest_key(message: &str) -> Option<&str> {
    let mut quoted = message.strip_prefix("unknown field ")?.split('`').skip(1).step_by(2);
    let typed = quoted.next()?;
    let (distance, key) = quoted.map(|key| (strsim::damerau_levenshtein(typed, key), key)).min()?;
    (distance <= 2).then_some(key)
}
