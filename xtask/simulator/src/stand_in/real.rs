//! What a stand-in knows of the library whose place it took.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fs, path};

use crate::ffi::{Library, own_file};
use crate::host::leading_number;

/// The redirect leaves alone a path that starts so.
pub const UNREDIRECTED: &str = "/./././";

/// The number in the soname. All majors are linked from one archive, so the linker's part sets it.
#[unsafe(export_name = "archfit_sim_major")]
static MAJOR: AtomicU32 = AtomicU32::new(0);

pub fn major() -> u32 {
    MAJOR.load(Ordering::Relaxed)
}

/// The redirect leaves the real file's name on the stand-in.
fn file() -> Option<PathBuf> {
    path::absolute(own_file()?).ok()
}

/// From a name such as `libcudart.so.12.8.90`. A wheel's file has none, and then counts as 9, since
/// a stand-in exports all that the last release of its major does.
pub fn minor() -> u32 {
    let of = |file: &Path| leading_number(file.file_name()?.to_str()?.split('.').nth(3)?);
    file().and_then(|file| of(&fs::canonicalize(file).ok()?)).unwrap_or(9)
}

/// The real library itself, for a call that needs no GPU.
pub fn open() -> Result<Library, String> {
    let file = file().ok_or("the real library's name is not known")?;
    Library::open(&format!("{UNREDIRECTED}{}", file.display()))
}
