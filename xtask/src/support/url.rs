//! URLs that are safe to show and to store.

use std::borrow::Cow;
use std::fmt;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Serialize;

/// Parts of the names under which a query carries a secret.
const SECRET_PARAMETERS: [&str; 8] =
    ["token", "key", "secret", "sig", "pass", "pwd", "credential", "auth"];

/// A URL without its login, conda's `/t/TOKEN` and the secrets of its query. There is no other way
/// to make one, and it keeps nothing else.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Url(String);

impl Url {
    /// Takes any text, since a malformed URL is the one that ends up in a message.
    pub fn new(text: &str) -> Self {
        let (scheme, rest) = text.split_at(text.find("://").map_or(0, |at| at + 3));
        let (login, rest) = rest.split_at(login_length(rest));
        // In `ssh://git@host` and `git@host:path`, the name is part of the address.
        let is_account = (scheme.is_empty() || scheme.ends_with("ssh://")) && !login.contains(':');
        let account = if is_account { login } else { "" };
        let (rest, fragment) = rest.split_at(rest.find('#').unwrap_or(rest.len()));
        let (place, query) = rest.split_at(rest.find('?').unwrap_or(rest.len()));
        let place = if scheme.starts_with("http") { without_token(place) } else { place.into() };
        Self(format!("{scheme}{account}{place}{}{fragment}", public_query(query)))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// `text` with each URL in it as a [`Url`].
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    // The punctuation that ends a sentence or a quotation is no part of it.
    static URL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(
            r#"[a-zA-Z][a-zA-Z0-9+.-]*://[!-~[^[:ascii:]]]*[!-~[^[:ascii:]]--[`'")>\],.:;]]"#,
        )
        .expect("the pattern is valid")
    });
    if !text.contains("://") {
        return text.into();
    }
    URL.replace_all(text, |found: &Captures| each_without_secrets(&found[0]))
}

/// A list or a line of JSON can hold several URLs with no space between them.
fn each_without_secrets(word: &str) -> String {
    let is_in_scheme = |letter: char| letter.is_ascii_alphanumeric() || "+.-".contains(letter);
    let (mut safe, mut start) = (String::new(), 0);
    for (at, _) in word.match_indices("://").skip(1) {
        let next = word[..at].trim_end_matches(is_in_scheme).len();
        safe += &Url::new(&word[start..next]).0;
        start = next;
    }
    safe + &Url::new(&word[start..]).0
}

/// With its `@`. `rest` is what follows the scheme.
fn login_length(rest: &str) -> usize {
    let end_of_host = |from: usize| rest[from..].find('/').map_or(rest.len(), |at| from + at);
    let mut end = end_of_host(0);
    // What is no port is a password, and people paste those with their slashes unescaped.
    let is_cut_short = !rest[..end].contains(['@', '['])
        && rest[..end].split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err());
    if is_cut_short && let Some(at) = rest.find('@') {
        end = end_of_host(at);
    }
    rest[..end].rfind('@').map_or(0, |at| at + 1)
}

fn without_token(place: &str) -> String {
    let Some((before, token)) = place.split_once("/t/") else { return place.to_owned() };
    format!("{before}{}", token.find('/').map_or("", |end| &token[end..]))
}

/// `query` is empty or starts with `?`.
fn public_query(query: &str) -> String {
    let is_public = |pair: &&str| {
        let name = pair.split('=').next().unwrap_or(pair).to_ascii_lowercase();
        !SECRET_PARAMETERS.iter().any(|secret| name.contains(secret))
    };
    let Some(pairs) = query.strip_prefix('?') else { return String::new() };
    let pairs = Vec::from_iter(pairs.split('&').filter(is_public));
    if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) }
}

#[cfg(test)]
mod tests {
    use super::{Url, without_secrets};

    #[test]
    fn a_url_loses_its_secrets_and_nothing_else() {
        for (given, safe) in [
            ("https://me:SECRET@example.org/a@b", "https://example.org/a@b"),
            ("git+https://SECRET@example.org/a.git@v1", "git+https://example.org/a.git@v1"),
            ("https://me@mail.org:SE@CRET@example.org", "https://example.org"),
            ("https://me:SE/CR#ET@example.org/a", "https://example.org/a"),
            ("ssh://me:SECRET@example.org/a", "ssh://example.org/a"),
            ("me:SECRET@example.org/a", "example.org/a"),
            ("http://example.org:80/t/SECRET/main/a", "http://example.org:80/main/a"),
            ("https://example.org/a?private_token=SECRET&rev=1#b", "https://example.org/a?rev=1#b"),
            ("https://example.org/a?X-Amz-Signature=SECRET", "https://example.org/a"),
        ] {
            assert_eq!(Url::new(given).to_string(), safe);
        }
        for harmless in [
            "https://example.org:8443/a@b?rev=1#c",
            "http://[::1]:80/a@b",
            "ssh://git@example.org/a",
            "git@example.org:a/b.git",
            "file:///t/a/b",
            "",
        ] {
            assert_eq!(Url::new(harmless).to_string(), harmless);
        }
    }

    #[test]
    fn each_url_in_a_text_loses_them() {
        let text =
            "`http://a:SECRET@b/c`, (http://d/t/SECRET) http://e,http://f:SECRET@g app:1@sha256:0";
        let safe = "`http://b/c`, (http://d) http://e,http://g app:1@sha256:0";
        assert_eq!(without_secrets(text), safe);
    }
}
