//! What the kernel makes of a file that starts with `#!`.

use serde::{Deserialize, Serialize};

/// As much as Linux reads.
pub const HEAD_LENGTH: usize = 256;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Script {
    /// Its first line, after the `#!`.
    Line(String),
    /// Its `#!` comes after a byte order mark, where the kernel does not see it.
    AfterBom,
}

impl Script {
    pub fn of(bytes: &[u8]) -> Option<Self> {
        match &bytes[..bytes.len().min(HEAD_LENGTH)] {
            [b'#', b'!', rest @ ..] => {
                let line = rest.split(|&byte| byte == b'\n').next()?;
                Some(Self::Line(String::from_utf8_lossy(line).into_owned()))
            }
            [0xef, 0xbb, 0xbf, b'#', b'!', ..] => Some(Self::AfterBom),
            _ => None,
        }
    }
}
