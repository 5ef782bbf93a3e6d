//! What the exported C functions have in common.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use crate::error::Code;
use crate::report;

/// To C, a plain number with 0 for success.
pub type Status = Result<(), Code>;
/// A pointer through which a result is returned.
pub type Out<'a, T> = Option<&'a mut MaybeUninit<T>>;
/// To C, a pointer. It is a number here, so one that is stale or made up is an error and no crash.
pub type Handle = usize;

/// The live objects of one kind.
pub struct Handles<T>(Mutex<BTreeMap<Handle, Arc<T>>>);

impl<T> Handles<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn add(&self, object: T) -> Handle {
        // Small numbers are the names of the default streams.
        static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
        let handle = NEXT.fetch_add(0x10, Ordering::Relaxed);
        self.0.lock().unwrap().insert(handle, Arc::new(object));
        handle
    }

    pub fn get(&self, handle: Handle) -> Result<Arc<T>, Code> {
        self.0.lock().unwrap().get(&handle).cloned().ok_or(Code::INVALID_HANDLE)
    }

    pub fn remove(&self, handle: Handle) -> Result<Arc<T>, Code> {
        self.0.lock().unwrap().remove(&handle).ok_or(Code::INVALID_HANDLE)
    }

    pub fn remove_if(&self, is_gone: impl Fn(&T) -> bool) {
        self.0.lock().unwrap().retain(|_, object| !is_gone(object));
    }
}

pub fn give<T>(out: Out<T>, value: T) -> Status {
    out.ok_or(Code::INVALID_VALUE)?.write(value);
    Ok(())
}

/// For a result that the caller need not want.
pub fn offer<T>(out: Out<T>, value: T) {
    _ = give(out, value);
}

/// Reports a call, or a use of one, that is not simulated.
pub fn unserved(call: &str) -> Code {
    report::unserved(call);
    Code::NOT_SUPPORTED
}

/// Cuts `text` to fit, with its NUL.
///
/// # Safety
/// `buffer` must be null, or have room for `size` bytes.
pub unsafe fn give_text(buffer: *mut u8, size: usize, text: &str) -> Status {
    if buffer.is_null() || size == 0 {
        return Err(Code::INVALID_VALUE);
    }
    let length = text.len().min(size - 1);
    // SAFETY: the text and its NUL are at most `size` bytes.
    unsafe {
        buffer.copy_from(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
    Ok(())
}

/// A C string that is passed in.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn read(&self) -> Result<&str, Code> {
        if self.0.is_null() {
            return Err(Code::INVALID_VALUE);
        }
        // SAFETY: only C makes a `Text`, for a parameter that its API declares as a string.
        unsafe { CStr::from_ptr(self.0) }.to_str().map_err(|_| Code::INVALID_VALUE)
    }
}

/// A shared library, which stays loaded.
#[derive(Clone, Copy)]
pub struct Library(usize);

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> usize;
    fn dlsym(library: usize, name: *const c_char) -> *mut c_void;
    safe fn dlerror() -> Text;
}

impl Library {
    pub fn open(path: &str) -> Result<Self, String> {
        const RTLD_NOW: c_int = 2;
        // SAFETY: the path ends in a NUL. Whoever names a library trusts its initialisers.
        match unsafe { dlopen(format!("{path}\0").as_ptr().cast(), RTLD_NOW) } {
            0 => Err(dlerror().read().unwrap_or(path).to_owned()),
            library => Ok(Self(library)),
        }
    }

    pub fn symbol(self, name: &str) -> Option<*mut c_void> {
        // SAFETY: the library is open, and the name ends in a NUL.
        let address = unsafe { dlsym(self.0, format!("{name}\0").as_ptr().cast()) };
        (!address.is_null()).then_some(address)
    }
}

/// The file that holds this address, as the loader names it.
pub fn file_at(address: usize) -> Option<PathBuf> {
    unsafe extern "C" {
        fn dladdr(address: usize, info: &mut [*const c_char; 4]) -> c_int;
    }
    let mut info = [ptr::null(); 4];
    // SAFETY: `Dl_info` is four pointers, and the first is the file's name.
    unsafe {
        let is_found = dladdr(address, &mut info) != 0 && !info[0].is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info[0]).to_bytes()).into())
    }
}

/// The library that this copy of the simulator's code is linked into.
pub fn own_file() -> Option<PathBuf> {
    file_at((own_file as *const ()).addr())
}

/// Calls a function of a [`Library`] that returns a [`Status`]. It must be used in `unsafe`, by code
/// which knows that the function takes these types. Where none is given, each is its argument's.
macro_rules! call {
    (@inferred $argument:expr) => { _ };
    ($library:expr, $name:ident($($argument:expr => $kind:ty),*)) => {
        match $library.symbol(stringify!($name)) {
            None => Err($crate::error::Code::NOT_FOUND),
            Some(address) => {
                let function: unsafe extern "C" fn($($kind),*) -> $crate::ffi::Status =
                    std::mem::transmute(address);
                function($($argument),*)
            }
        }
    };
    ($library:expr, $name:ident($($argument:expr),+)) => {
        call!($library, $name($($argument => call!(@inferred $argument)),+))
    };
}
pub(crate) use call;

/// The stub of every export that is not served calls this.
#[unsafe(no_mangle)]
extern "C" fn archfit_sim_unserved(name: Text) {
    report::unserved(name.read().unwrap_or_default());
}
