//! An `LD_AUDIT` library, which makes the loader open a stand-in where it has found the real library.
//!
//! That works through an RPATH and for `dlopen` by path. An image that lacks the real library
//! still fails as it would on a GPU, which a stand-in on `LD_LIBRARY_PATH` would hide.

use std::ffi::{CStr, CString, OsStr, c_char};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::real::UNREDIRECTED;
use crate::ffi::own_file;
use crate::report;

/// The stand-in that was last handed to the loader, and the file that it replaces.
static LAST: Mutex<Option<(CString, CString)>> = Mutex::new(None);

/// The start of link.h's `link_map`.
#[repr(C)]
struct Loaded {
    address: usize,
    name: *const c_char,
}

/// The calls below are the same in every version, and on Arm the loader takes only its own.
#[unsafe(no_mangle)]
extern "C" fn la_version(newest: u32) -> u32 {
    report::redirect();
    newest
}

/// The loader calls this with each path that it is about to try.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(path: *const c_char, _cookie: usize, _why: u32) -> *const c_char {
    // SAFETY: the loader passes a string.
    let tried = unsafe { CStr::from_ptr(path) };
    let stand_in = stand_in_for(Path::new(OsStr::from_bytes(tried.to_bytes())));
    let Some(Ok(stand_in)) = stand_in.map(|it| CString::new(it.into_os_string().into_vec())) else {
        return path;
    };
    *LAST.lock().unwrap() = Some((stand_in.clone(), tried.to_owned()));
    // The loader does not say when it is done with the name.
    stand_in.into_raw()
}

/// After a search the loader keeps the real file's name, and this does the same for a `dlopen` by
/// path. The stand-in then finds the real library, and a program the files beside it.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objopen(loaded: &mut Loaded, _namespace: isize, _cookie: usize) -> u32 {
    if let Some((stand_in, real)) = LAST.lock().unwrap().take()
        // SAFETY: the loader names each object with a string.
        && unsafe { CStr::from_ptr(loaded.name) } == &*stand_in
    {
        // A stand-in is never unloaded, so the loader does not free this.
        loaded.name = real.into_raw();
    }
    0
}

/// Each stand-in lies beside this library, under the soname of what it replaces.
fn stand_in_for(tried: &Path) -> Option<PathBuf> {
    if !tried.file_name()?.as_bytes().starts_with(b"libcu")
        || tried.parent()?.as_os_str().is_empty()
        || tried.as_os_str().as_bytes().starts_with(UNREDIRECTED.as_bytes())
    {
        return None;
    }
    let (real, own) = (fs::canonicalize(tried).ok()?, own_file()?);
    let stand_in = own.with_file_name(soname(&real).or_else(|| soname(tried))?);
    // A file that is no library for this CPU must still fail to load.
    (kind_of(&real)? == kind_of(&stand_in)?).then_some(stand_in)
}

/// `libcudart.so.12` for `libcudart.so.12.8.90`, and for a wheel's `libcudart-9335f6a2.so.12`.
fn soname(file: &Path) -> Option<String> {
    let (stem, version) = file.file_name()?.to_str()?.split_once(".so.")?;
    Some(format!("{}.so.{}", stem.split('-').next()?, version.split('.').next()?))
}

/// Of an ELF header: the magic, the class and the byte order, and then the type and the machine.
fn kind_of(file: &Path) -> Option<Vec<u8>> {
    let mut header = [0; 20];
    File::open(file).ok()?.read_exact(&mut header).ok()?;
    Some([&header[..6], &header[16..]].concat())
}
