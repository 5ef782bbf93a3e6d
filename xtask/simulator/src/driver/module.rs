//! Loading modules, and finding their kernels and variables.

use std::collections::BTreeMap;
use std::ffi::{CStr, c_void};
use std::sync::{Arc, Mutex, OnceLock};
use std::{fs, slice};

use super::allocation::{MEMORY, free_bytes};
use super::context::Context;
use super::function::{FUNCTIONS, Function};
use super::stream::step;
use crate::error::{Code, Failure};
use crate::ffi::{Handle, Handles, Out, Status, Text, give, offer};
use crate::host::HOST;
use crate::image::{
    self, CONTAINER_BYTES, Cubin, ELF_HEADER_BYTES, ELF_MAGIC, Image, MAGIC, PROBE,
};
use crate::{interpreter, report};

/// nvcc wraps a fatbin in this magic, a version and a pointer.
const WRAPPER_MAGIC: &[u8] = b"\xb1\x43\x62\x46";

pub static MODULES: Handles<Module> = Handles::new();

pub struct Module {
    pub context: Arc<Context>,
    pub image: Image,
    /// `None` is machine code with no PTX.
    ptx: OnceLock<Result<Option<Ptx>, Failure>>,
    cubin: OnceLock<Result<Cubin, Failure>>,
    functions: Mutex<BTreeMap<String, Handle>>,
    /// The addresses of those variables of machine code that were asked for.
    variables: Mutex<BTreeMap<String, u64>>,
}

pub struct Ptx {
    pub module: interpreter::Module,
    pub origin: &'static str,
    /// Its `.target`.
    pub arch: Option<u32>,
    is_placed: OnceLock<()>,
}

impl Module {
    fn new(bytes: Arc<[u8]>, context: Arc<Context>) -> Result<Self, Code> {
        let module = Self {
            image: Image::load(bytes, context.gpu)?,
            context,
            ptx: OnceLock::new(),
            cubin: OnceLock::new(),
            functions: Mutex::default(),
            variables: Mutex::default(),
        };
        // Text costs nothing to unpack, and a real driver would refuse bad text now.
        if module.image.is_text()
            && let Err(failure) = module.ptx()
        {
            report::say(&format!("a module cannot be used: {}", failure.reason));
            return Err(failure.code);
        }
        Ok(module)
    }

    pub fn cubin(&self) -> Result<&Cubin, Failure> {
        self.cubin.get_or_init(|| self.image.cubin()).as_ref().map_err(Failure::clone)
    }

    fn ptx(&self) -> Result<Option<&Ptx>, Failure> {
        let read = || {
            let source = match self.image.source()? {
                Some(source) => source,
                None if self.cubin()?.kernels.contains_key(PROBE) => self.image.stored_probe(),
                None => return Ok(None),
            };
            let (origin, arch) = (source.origin, source.arch());
            let module = interpreter::Module::new(source.text).map_err(|failure| {
                // What is in a fatbin came from a compiler, so the gap is the interpreter's.
                if self.image.is_text() {
                    failure
                } else {
                    Code::NOT_SUPPORTED.because(failure.reason)
                }
            })?;
            Ok(Some(Ptx { module, origin, arch, is_placed: OnceLock::new() }))
        };
        self.ptx.get_or_init(read).as_ref().map(Option::as_ref).map_err(Failure::clone)
    }

    /// The PTX, with its variables in memory.
    pub fn placed(&self) -> Result<Option<&Ptx>, Failure> {
        let Some(ptx) = self.ptx()? else { return Ok(None) };
        if ptx.is_placed.get().is_none() {
            let (mut memory, gpu) = (MEMORY.write().unwrap(), self.context.gpu);
            if ptx.module.variable_bytes() > free_bytes(&memory, gpu) {
                return Err(Code::OUT_OF_MEMORY.because("the module's variables do not fit"));
            }
            ptx.module.place_variables(&mut memory, gpu.number)?;
            _ = ptx.is_placed.set(());
        }
        Ok(Some(ptx))
    }

    fn has_kernel(&self, name: &str) -> Result<bool, Failure> {
        match self.ptx()? {
            Some(ptx) if ptx.module.has_kernel(name) => Ok(true),
            Some(ptx) if ptx.origin != "stored" => Ok(false),
            _ => Ok(self.cubin()?.kernels.contains_key(name)),
        }
    }

    pub fn function(self: &Arc<Self>, name: &str) -> Result<Handle, Code> {
        HOST.fault("lookup", Some(self.context.gpu))?;
        if !self.has_kernel(name).map_err(|failure| self.fail(name, &failure))? {
            return Err(Code::NOT_FOUND);
        }
        let new = || FUNCTIONS.add(Function::new(self.clone(), name));
        Ok(*self.functions.lock().unwrap().entry(name.to_owned()).or_insert_with(new))
    }

    /// Gives a variable's address and size.
    pub fn give_variable(&self, name: &str, address: Out<u64>, size: Out<usize>) -> Status {
        HOST.fault("lookup", Some(self.context.gpu))?;
        let found = self.placed().and_then(|ptx| match ptx {
            Some(ptx) => Ok(ptx.module.variable(name)),
            None => self.machine_variable(name),
        });
        let found = found.map_err(|failure| self.fail(name, &failure))?.ok_or(Code::NOT_FOUND)?;
        offer(address, found.0);
        offer(size, found.1);
        Ok(())
    }

    /// No kernel will read it, but the program may copy to it and from it.
    fn machine_variable(&self, name: &str) -> Result<Option<(u64, usize)>, Failure> {
        let Some(variable) = self.cubin()?.variables.get(name) else { return Ok(None) };
        let (mut placed, size) = (self.variables.lock().unwrap(), variable.size);
        if let Some(&address) = placed.get(name) {
            return Ok(Some((address, size)));
        }
        let (mut memory, gpu) = (MEMORY.write().unwrap(), self.context.gpu);
        let fits = size <= free_bytes(&memory, gpu);
        let address = fits.then(|| memory.allocate(size, Some(gpu.number))).flatten();
        let address = address.ok_or_else(|| Code::OUT_OF_MEMORY.because("it does not fit"))?;
        let bytes = memory.bytes(address, size).unwrap_or_default();
        bytes.fill(0);
        bytes[..variable.initial.len()].copy_from_slice(&variable.initial);
        placed.insert(name.to_owned(), address);
        Ok(Some((address, size)))
    }

    /// Reports that the kernel or variable `name` cannot be used.
    pub fn fail(&self, name: &str, failure: &Failure) -> Code {
        report::failed(Some(self.context.gpu), name, failure);
        failure.code
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        let mut memory = MEMORY.write().unwrap();
        if let Some(Ok(Some(ptx))) = self.ptx.get() {
            ptx.module.free_variables(&mut memory);
        }
        for &address in self.variables.get_mut().unwrap().values() {
            memory.free(address);
        }
    }
}

/// The API gives no length, so the image's own headers must say where it ends.
///
/// # Safety
/// `image` must point at a whole fatbin or cubin, or at text with a NUL.
pub unsafe fn copy_image(image: *const u8) -> Option<Arc<[u8]>> {
    // SAFETY: no magic has a NUL, so each comparison stops within any of the three.
    unsafe {
        let starts_with =
            |magic: &[u8]| (0..magic.len()).all(|at| image.add(at).read() == magic[at]);
        let size = if starts_with(WRAPPER_MAGIC) {
            return copy_image(image.add(8).cast::<*const u8>().read_unaligned());
        } else if starts_with(MAGIC) {
            image::container_size(slice::from_raw_parts(image, CONTAINER_BYTES))?
        } else if starts_with(ELF_MAGIC) {
            image::cubin_size(slice::from_raw_parts(image, ELF_HEADER_BYTES))?
        } else {
            CStr::from_ptr(image.cast()).count_bytes()
        };
        u32::try_from(size).is_ok().then(|| slice::from_raw_parts(image, size).into())
    }
}

pub fn read_file(path: &Text) -> Result<Arc<[u8]>, Code> {
    Ok(fs::read(path.read()?).or(Err(Code::FILE_NOT_FOUND))?.into())
}

pub fn load(context: Arc<Context>, bytes: Arc<[u8]>) -> Result<Handle, Code> {
    let (gpu, size) = (context.gpu, bytes.len());
    let module =
        Module::new(bytes, context).inspect_err(|&code| report::refused(gpu, code, Some(size)))?;
    let chosen = &module.image.chosen;
    report::loaded(gpu, chosen.is_ptx(), &chosen.target(), size);
    Ok(MODULES.add(module))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadData(module: Out<Handle>, image: *const u8) -> Status {
    let context = step("load", 0)?;
    if image.is_null() {
        return Err(Code::INVALID_VALUE);
    }
    // SAFETY: the API asks the same of the caller.
    give(module, load(context, unsafe { copy_image(image) }.unwrap_or_default())?)
}

/// The options tune a compiler that is not there.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadDataEx(
    module: Out<Handle>,
    image: *const u8,
    _: u32,
    _: *const c_void,
    _: *const c_void,
) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cuModuleLoadData(module, image) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuModuleLoadFatBinary(module: Out<Handle>, image: *const u8) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cuModuleLoadData(module, image) }
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleLoad(module: Out<Handle>, path: Text) -> Status {
    give(module, load(step("load", 0)?, read_file(&path)?)?)
}

#[unsafe(no_mangle)]
pub extern "C" fn cuModuleUnload(module: Handle) -> Status {
    let module = MODULES.remove(module)?;
    FUNCTIONS.remove_if(|function| Arc::ptr_eq(&function.module, &module));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: Text) -> Status {
    give(function, MODULES.get(module)?.function(name.read()?)?)
}

#[unsafe(no_mangle)]
extern "C" fn cuModuleGetGlobal_v2(
    address: Out<u64>,
    size: Out<usize>,
    module: Handle,
    name: Text,
) -> Status {
    MODULES.get(module)?.give_variable(name.read()?, address, size)
}

/// 2 is lazy loading.
#[unsafe(no_mangle)]
extern "C" fn cuModuleGetLoadingMode(mode: Out<u32>) -> Status {
    give(mode, 2)
}
