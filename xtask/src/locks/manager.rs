//! The package managers whose packages are compared, and how each writes names and versions.

use std::fmt;

use pep508_rs::pep440_rs::Version;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Python,
    Conda,
    Dpkg,
}

impl Manager {
    pub fn is_same_version(self, a: &str, b: &str) -> bool {
        let parsed = a.parse::<Version>().ok().zip(b.parse::<Version>().ok());
        a == b || self == Self::Python && parsed.is_some_and(|(a, b)| a == b)
    }
}

/// As PEP 503 has it: `Foo_Bar` and `foo.bar` are both `foo-bar`. Wildcards are left alone.
pub fn normalise(name: &str) -> String {
    let words: Vec<&str> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}

impl fmt::Display for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Python => "python",
            Self::Conda => "conda",
            Self::Dpkg => "dpkg",
        })
    }
}
