//! The next step that goes with an error. It stays data until the error is printed.

use std::error::Error;
use std::fmt;

use crate::support::url::without_secrets;

/// An error that says what to do about it.
#[derive(Debug)]
pub struct Hinted {
    message: String,
    hint: String,
    cause: Option<anyhow::Error>,
}

pub fn hinted(message: impl fmt::Display, hint: impl fmt::Display) -> Hinted {
    let [message, hint] =
        [message.to_string(), hint.to_string()].map(|text| without_secrets(&text).into_owned());
    Hinted { message, hint, cause: None }
}

/// Where to read a page of the manual, such as `config.md`. The user's repository does not have it.
pub fn docs_page(page: &str) -> String {
    // The release workflow sets this to the docs folder at the release's tag.
    match option_env!("ARCHFIT_DOCS_URL") {
        Some(address) if !address.is_empty() => format!("{address}/{page}"),
        _ => format!("docs/{page} in archfit's own repository"),
    }
}

/// Like anyhow's `with_context`, for a context that has a hint.
pub trait Explain<T> {
    fn explain(self, explanation: impl FnOnce() -> Hinted) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> Explain<T> for Result<T, E> {
    fn explain(self, explanation: impl FnOnce() -> Hinted) -> anyhow::Result<T> {
        self.map_err(|cause| Hinted { cause: Some(cause.into()), ..explanation() }.into())
    }
}

impl<T> Explain<T> for Option<T> {
    fn explain(self, explanation: impl FnOnce() -> Hinted) -> anyhow::Result<T> {
        self.ok_or_else(|| explanation().into())
    }
}

impl Hinted {
    pub fn hint(&self) -> &str {
        &self.hint
    }

    pub fn message(&self) -> &str {
        &self.message
    }
}

/// The chain of causes on one line, without their hints.
pub fn message_of(error: &anyhow::Error) -> String {
    let without_hint = |cause: &(dyn Error + 'static)| match cause.downcast_ref::<Hinted>() {
        Some(hinted) => hinted.message.clone(),
        None => without_secrets(&cause.to_string()).into_owned(),
    };
    let mut causes: Vec<String> = error.chain().map(without_hint).collect();
    causes.dedup();
    causes.join(": ")
}

/// The outermost first.
pub fn hints_of(error: &anyhow::Error) -> impl Iterator<Item = &str> {
    error.chain().filter_map(|cause| cause.downcast_ref::<Hinted>()).map(Hinted::hint)
}

/// The error as a user reads it.
pub fn describe(error: &anyhow::Error) -> String {
    with_hints(message_of(error), hints_of(error))
}

fn with_hints<'a>(mut text: String, hints: impl IntoIterator<Item = &'a str>) -> String {
    for hint in hints {
        text += &format!("\nhint: {hint}");
    }
    text
}

impl fmt::Display for Hinted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_hints(self.message.clone(), [self.hint()]))
    }
}

impl Error for Hinted {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        self.cause.as_deref().map(|cause| cause as _)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::Context;

    use super::{Explain, describe, hinted};

    #[test]
    fn every_hint_in_a_chain_is_kept_and_users_text_is_never_one() {
        let inner: Result<(), _> = Err(hinted("a\nhint: b is missing", "add it"));
        let error = inner.context("in the lock").explain(|| hinted("cannot build", "run it again"));
        let error = error.unwrap_err();
        assert_eq!(Vec::from_iter(super::hints_of(&error)), ["run it again", "add it"]);
        let text =
            "cannot build: in the lock: a\nhint: b is missing\nhint: run it again\nhint: add it";
        assert_eq!(describe(&error), text);
    }
}
