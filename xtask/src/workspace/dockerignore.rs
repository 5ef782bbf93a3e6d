//! A workspace's .dockerignore, by Docker's rules. They are not git's: every pattern starts at the
//! root, and an exception can bring back a file from a folder that is left out.

use std::path::Path;

use anyhow::{Context, Result};
use regex::Regex;

use crate::support::files;
use crate::support::hint::{Explain, hinted};

const FILE: &str = ".dockerignore";

#[derive(Default)]
pub struct Dockerignore {
    rules: Vec<Rule>,
}

struct Rule {
    pattern: String,
    /// Matches the paths that the line names, and everything below them.
    paths: Regex,
    is_exception: bool,
}

impl Dockerignore {
    /// Without the file, nothing is left out.
    pub fn read(root: &Path) -> Result<Self> {
        let path = root.join(FILE);
        if !path.exists() {
            return Ok(Self::default());
        }
        Self::parse(&files::text(FILE, &files::read(&path)?)?)
    }

    fn parse(text: &str) -> Result<Self> {
        let mut rules = Vec::new();
        for (number, line) in (1..).zip(text.lines()) {
            let pattern = line.trim();
            if line.starts_with('#') || pattern.is_empty() {
                continue;
            }
            let exception = pattern.strip_prefix('!').map(str::trim);
            let cleaned = clean(exception.unwrap_or(pattern));
            let paths = compile(&cleaned).explain(|| {
                hinted(
                    format!("{FILE}:{number}: `{pattern}` is not a pattern"),
                    "close each `[`, or write it as `\\[`",
                )
            })?;
            rules.push(Rule { pattern: cleaned, paths, is_exception: exception.is_some() });
        }
        Ok(Self { rules })
    }

    /// Without the lines that leave out `folder` itself, unless an exception picks from it.
    pub fn sparing(mut self, folder: &str) -> Self {
        let inside = format!("{folder}/");
        if !self.rules.iter().any(|rule| rule.is_exception && rule.pattern.starts_with(&inside)) {
            self.rules.retain(|rule| rule.is_exception || !rule.paths.is_match(folder));
        }
        self
    }

    /// `path` starts at the root. The last line that matches decides.
    pub fn leaves_out(&self, path: &str) -> bool {
        let last = self.rules.iter().rfind(|rule| rule.paths.is_match(path));
        last.is_some_and(|rule| !rule.is_exception)
    }

    /// Whether nothing below the folder can come back, so that it need not be opened.
    pub fn leaves_out_all_of(&self, folder: &str) -> bool {
        let mut after_exceptions = self.rules.iter().rev().take_while(|rule| !rule.is_exception);
        after_exceptions.any(|rule| rule.paths.is_match(folder))
    }
}

/// Without `.`, `..` and needless slashes.
fn clean(pattern: &str) -> String {
    let mut parts = Vec::new();
    for part in pattern.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." && parts.last().is_some_and(|last| *last != "..") {
            parts.pop();
        } else {
            parts.push(part);
        }
    }
    parts.join("/")
}

fn compile(pattern: &str) -> Result<Regex> {
    let literal = |letter: char| regex::escape(letter.encode_utf8(&mut [0; 4]));
    let mut expression = String::new();
    let mut rest = pattern;
    // In `**.log`, the stars stand for any start at all.
    if let Some(end) = rest.strip_prefix("**").filter(|end| !end.contains(['*', '?', '[', '/'])) {
        (expression, rest) = (".*".to_owned(), end);
    }
    let mut letters = rest.chars().peekable();
    let mut in_class = false;
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => expression += &literal(letters.next().context("it ends in a backslash")?),
            '[' if !in_class => (expression, in_class) = (expression + "[", true),
            ']' if in_class => (expression, in_class) = (expression + "]", false),
            '^' | '-' if in_class => expression.push(letter),
            '*' if !in_class && letters.next_if_eq(&'*').is_some() => {
                letters.next_if_eq(&'/');
                expression += if letters.peek().is_some() { "(.*/)?" } else { ".*" };
            }
            '*' if !in_class => expression += "[^/]*",
            '?' if !in_class => expression += "[^/]",
            _ => expression += &literal(letter),
        }
    }
    anyhow::ensure!(!in_class, "a `[` is not closed");
    Ok(Regex::new(&format!("(?s)^{expression}(/|$)"))?)
}

#[cfg(test)]
mod tests {
    use super::Dockerignore;

    #[test]
    fn patterns_mean_what_they_mean_to_docker() {
        for (text, left_out, kept) in [
            ("*.md", "a.md", "docs/a.md"),
            ("**/*.md", "a.md docs/deep/a.md", "a.mdx"),
            ("**.log", "a.log x/a.log", "a.log.txt"),
            ("/build/\n./x/../tmp", "build build/a tmp/a", "builder src/build x"),
            ("*/temp?", "a/temp1 a/temp1/x", "temp1 a/b/temp1 a/temp"),
            ("a/**/z\nb/**", "a/z a/b/c/z b/c", "a/bz b"),
            ("*\n!src\nsrc/secret", "x x/y src/secret/key", "src src/main.rs"),
            ("docs\n! docs/keep.md", "docs docs/a.md", "docs/keep.md"),
            ("!keep\nkeep", "keep", "other"),
            ("[a-c]1\n[^a]2\n[!a]3", "b1 b2 !3 a3", "d1 a2 b3"),
            ("{a,b}\nx.y\n\\*", "{a,b} x.y *", "a xzy other"),
            (".env \r\n# note\r\n\r\n.\r\n", ".env", "#note other"),
        ] {
            let rules = Dockerignore::parse(text).unwrap();
            left_out.split(' ').for_each(|path| assert!(rules.leaves_out(path), "{text}: {path}"));
            kept.split(' ').for_each(|path| assert!(!rules.leaves_out(path), "{text}: {path}"));
        }
    }

    #[test]
    fn a_folder_is_skipped_only_if_no_later_exception_could_reach_into_it() {
        let skips = |text: &str| Dockerignore::parse(text).unwrap().leaves_out_all_of("data");
        assert!(skips("data") && skips("!x\ndata"));
        assert!(!skips("data\n!**/keep") && !skips("other"));
    }

    #[test]
    fn a_line_that_powershell_wrote_is_honoured_or_refused() {
        let folder = tempfile::tempdir().unwrap();
        let read = |bytes: &[u8]| {
            std::fs::write(folder.path().join(super::FILE), bytes).unwrap();
            Dockerignore::read(folder.path()).map_err(|error| error.to_string())
        };
        assert!(read(b"\xff\xfek\0e\0y\0").unwrap().leaves_out("key"));
        let appended = read(b"target\nk\0e\0y\0").err().unwrap();
        assert_eq!(appended, ".dockerignore is not UTF-8 text\nhint: save it as UTF-8");
    }

    #[test]
    fn a_bad_pattern_is_named_with_its_line() {
        let error = Dockerignore::parse("fine\n[a").err().unwrap();
        assert!(error.to_string().starts_with(".dockerignore:2: `[a`"), "{error}");
    }
}
