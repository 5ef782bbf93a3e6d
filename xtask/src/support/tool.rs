//! This program itself: what users call it, and which build of it is running.

use std::sync::OnceLock;

use anyhow::Result;

use super::cache;
use super::digest::Digest;

/// The archive of the kit in a release's binary. Any other build has none.
pub static EMBEDDED_KIT: &[u8] = include_bytes!(env!("ARCHFIT_KIT_ARCHIVE"));

/// How the user calls this tool, for hints. `cargo run` names the package that it started.
pub fn name() -> &'static str {
    if std::env::var_os("CARGO_PKG_NAME").is_some() {
        "cargo xtask"
    } else if !EMBEDDED_KIT.is_empty() && std::env::var_os("CARGO").is_none() {
        "cargo-archfit"
    } else {
        "cargo archfit"
    }
}

/// The digest of this very binary, so that nothing which other rules concluded is reused.
pub fn identity() -> Result<Digest> {
    static IDENTITY: OnceLock<Digest> = OnceLock::new();
    if let Some(identity) = IDENTITY.get() {
        return Ok(identity.clone());
    }
    let identity = cache::digest_of("/proc/self/exe".as_ref())?;
    Ok(IDENTITY.get_or_init(|| identity).clone())
}
