//! The fatbins, kernels and variables that nvcc's host code registers before `main`.
//!
//! PyTorch registers tens of thousands, so nothing is read until it is first used.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use super::error::{INVALID_DEVICE_FUNCTION, INVALID_SYMBOL};
use super::with_context;
use crate::error::Code;
use crate::ffi::{Handle, Handles, Library, call};
use crate::memory::pointer;
use crate::report;

static FATBINS: Handles<Fatbin> = Handles::new();
/// By the address that stands for each in the host's code.
static KERNELS: Symbols = Mutex::new(BTreeMap::new());
static VARIABLES: Symbols = Mutex::new(BTreeMap::new());

type Symbols = Mutex<BTreeMap<usize, Symbol>>;

/// Its addresses are in the program, and are valid until it is unregistered.
#[derive(Default)]
struct Fatbin {
    image: usize,
    library: Mutex<Option<Handle>>,
    /// The keys of its kernels and variables.
    keys: Mutex<Vec<usize>>,
    /// Each is the address of a pointer, through which the host reaches a `__managed__` variable.
    managed: Mutex<Vec<usize>>,
}

#[derive(Clone)]
struct Symbol {
    fatbin: Arc<Fatbin>,
    /// A C string.
    name: usize,
}

impl Fatbin {
    fn library(&self, driver: Library) -> Result<Handle, Code> {
        let mut library = self.library.lock().unwrap();
        if let Some(loaded) = *library {
            return Ok(loaded);
        }
        let (mut loaded, none) = (0, 0_usize);
        // SAFETY: see the top of mod.rs. There are no options.
        unsafe {
            call!(
                driver,
                cuLibraryLoadData(
                    &raw mut loaded,
                    self.image,
                    none,
                    none,
                    0_u32,
                    none,
                    none,
                    0_u32
                )
            )
        }?;
        Ok(*library.insert(loaded))
    }
}

fn register(symbols: &Symbols, fatbin: Handle, key: usize, name: usize) {
    if let Ok(fatbin) = FATBINS.get(fatbin) {
        fatbin.keys.lock().unwrap().push(key);
        // A template's kernel is in each file that uses it, and the linker keeps the first's host code.
        symbols.lock().unwrap().entry(key).or_insert(Symbol { fatbin, name });
    }
}

fn find(symbols: &Symbols, key: usize) -> Option<Symbol> {
    symbols.lock().unwrap().get(&key).cloned()
}

/// The driver's kernel for a `__global__` function's address, or for a `cudaKernel_t`.
pub fn kernel(driver: Library, key: usize) -> Result<Handle, Code> {
    let (mut kernel, mut function): (Handle, Handle) = (0, 0);
    let Some(Symbol { fatbin, name }) = find(&KERNELS, key) else {
        // SAFETY: see the top of mod.rs. The simulated driver takes any number as a handle.
        return match unsafe { call!(driver, cuKernelGetFunction(&raw mut function, key)) } {
            Err(Code::INVALID_HANDLE) => Err(INVALID_DEVICE_FUNCTION),
            status => status.map(|()| key),
        };
    };
    let library = fatbin.library(driver)?;
    // SAFETY: see the top of mod.rs.
    unsafe { call!(driver, cuLibraryGetKernel(&raw mut kernel, library, name)) }.inspect_err(
        |&code| {
            if code == Code::NOT_FOUND {
                // SAFETY: the name was registered as a string.
                let name = unsafe { CStr::from_ptr(pointer(name as u64).cast()) }.to_string_lossy();
                report::failed(None, &name, &code.because("the code that fits this GPU lacks it"));
            }
        },
    )?;
    Ok(kernel)
}

/// A variable's address on the current device, and its size.
pub fn variable(driver: Library, key: usize) -> Result<(u64, usize), Code> {
    let Symbol { fatbin, name } = find(&VARIABLES, key).ok_or(INVALID_SYMBOL)?;
    let (library, mut address, mut size) = (fatbin.library(driver)?, 0, 0);
    // SAFETY: see the top of mod.rs.
    unsafe { call!(driver, cuLibraryGetGlobal(&raw mut address, &raw mut size, library, name)) }?;
    Ok((address, size))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterFatBinary(image: usize) -> Handle {
    FATBINS.add(Fatbin { image, ..Fatbin::default() })
}

#[unsafe(no_mangle)]
extern "C" fn __cudaRegisterFatBinaryEnd(_fatbin: Handle) {}

/// The driver keeps its copy, since this mostly happens as the process ends.
#[unsafe(no_mangle)]
extern "C" fn __cudaUnregisterFatBinary(fatbin: Handle) {
    let Ok(fatbin) = FATBINS.remove(fatbin) else { return };
    for symbols in [&KERNELS, &VARIABLES] {
        let mut symbols = symbols.lock().unwrap();
        for key in fatbin.keys.lock().unwrap().iter() {
            if symbols.get(key).is_some_and(|symbol| Arc::ptr_eq(&symbol.fatbin, &fatbin)) {
                symbols.remove(key);
            }
        }
    }
}

// The parameters that follow each name are not read.

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterFunction(fatbin: Handle, on_host: usize, _: usize, name: usize) {
    register(&KERNELS, fatbin, on_host, name);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterVar(fatbin: Handle, on_host: usize, _: usize, name: usize) {
    register(&VARIABLES, fatbin, on_host, name);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaRegisterManagedVar(fatbin: Handle, place: usize, _: usize, name: usize) {
    register(&VARIABLES, fatbin, place, name);
    if let Ok(fatbin) = FATBINS.get(fatbin) {
        fatbin.managed.lock().unwrap().push(place);
    }
}

/// The host's code calls this before it touches a `__managed__` variable.
#[unsafe(no_mangle)]
extern "C" fn __cudaInitModule(fatbin: Handle) -> bool {
    let place_all = |driver| {
        for &place in FATBINS.get(fatbin)?.managed.lock().unwrap().iter() {
            let (address, _) = variable(driver, place)?;
            // SAFETY: the program registered this as the place of a pointer.
            unsafe { pointer(place as u64).cast::<u64>().write(address) };
        }
        Ok(())
    };
    with_context(place_all).is_ok()
}
