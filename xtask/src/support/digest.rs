//! SHA-256, which names blobs, pins packages and keys caches.

use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use serde_with::{DeserializeFromStr, SerializeDisplay};
use sha2::{Digest as _, Sha256};

/// The SHA-256 of some bytes. It is always valid, so it is safe in a path.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, SerializeDisplay, DeserializeFromStr,
)]
pub struct Digest(String);

/// Hashes and counts what passes through it.
pub struct Hashing<T> {
    inner: T,
    hasher: Sha256,
    size: u64,
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    /// A name for some values. A cached result goes by [`super::cache::key`].
    pub fn of_debug(inputs: &impl fmt::Debug) -> Self {
        Self::of(format!("{inputs:?}").as_bytes())
    }

    pub fn of_file(path: &Path) -> Result<Self> {
        let mut sink = Hashing::new(io::sink());
        File::open(path)
            .and_then(|file| io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut sink))
            .with_context(|| format!("cannot read {}", path.display()))?;
        Ok(sink.finish().0)
    }

    pub fn hex(&self) -> &str {
        &self.0
    }

    /// Enough to name a cache folder.
    pub fn short(&self) -> &str {
        &self.0[..16]
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

impl FromStr for Digest {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let hex = text.strip_prefix("sha256:").unwrap_or_default();
        let is_valid =
            hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        ensure!(is_valid, "`{text}` is not a SHA-256 digest");
        Ok(Self(hex.to_owned()))
    }
}

impl<T> Hashing<T> {
    pub fn new(inner: T) -> Self {
        Self { inner, hasher: Sha256::new(), size: 0 }
    }

    pub fn finish(self) -> (Digest, u64, T) {
        (Digest(hex::encode(self.hasher.finalize())), self.size, self.inner)
    }

    fn absorb(&mut self, bytes: &[u8]) {
        self.hasher.update(bytes);
        self.size += bytes.len() as u64;
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write(bytes).inspect(|&count| self.absorb(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&count| self.absorb(&buffer[..count]))
    }
}
