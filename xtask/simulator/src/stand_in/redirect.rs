//! An `LD_AUDIT` library, which makes the loader open a stand-in where it has found the real library.
//!
//! That works through an RPATH and for `dlopen` by path. An image that lacks the real library
//! still fails as it would on a GPU, which a stand-in on `LD_LIBRARY_PATH` would hide.

use std::ffi::{CStr, CString, OsStr, c_char, c_int, c_void};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::ptr::null;

use crate::report;

/// `la_objsearch` is the same in every version, and on Arm the loader takes only its own.
#[unsafe(no_mangle)]
extern "C" fn la_version(newest: u32) -> u32 {
    report::redirect();
    newest
}

/// The loader calls this with each path that it is about to try.
#[unsafe(no_mangle)]
unsafe extern "C" fn la_objsearch(path: *const c_char, _cookie: usize, _why: u32) -> *const c_char {
    // SAFETY: the loader passes a string.
    let tried = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(path) }.to_bytes()));
    let stand_in =
        stand_in_for(tried).and_then(|it| CString::new(it.into_os_string().into_vec()).ok());
    // The loader does not say when it is done with the name.
    stand_in.map_or(path, |stand_in| stand_in.into_raw())
}

/// Each stand-in lies beside this library, under the soname of what it replaces.
fn stand_in_for(tried: &Path) -> Option<PathBuf> {
    if !tried.file_name()?.as_bytes().starts_with(b"libcu")
        || tried.parent()?.as_os_str().is_empty()
    {
        return None;
    }
    let real = fs::canonicalize(tried).ok()?;
    let soname: Vec<&str> = real.file_name()?.to_str()?.split('.').take(3).collect();
    Some(own_path()?.with_file_name(soname.join("."))).filter(|stand_in| stand_in.is_file())
}

fn own_path() -> Option<&'static Path> {
    unsafe extern "C" {
        fn dladdr(address: *const c_void, info: &mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [null(); 4];
    // SAFETY: `Dl_info` is four pointers, and the first is the file's name, which stays.
    unsafe {
        let is_found = dladdr(own_path as *const c_void, &mut info) != 0;
        is_found.then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(info[0]).to_bytes())))
    }
}
