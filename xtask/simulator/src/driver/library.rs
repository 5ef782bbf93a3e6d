//! Libraries, which belong to no context. Each context that uses one loads it as a module, and only
//! then can it be refused.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::context::{Context, current};
use super::device;
use super::module::{self, MODULES, copy_image, cuModuleUnload};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, Text, give};
use crate::image;

static LIBRARIES: Handles<Library> = Handles::new();
static KERNELS: Handles<Kernel> = Handles::new();

struct Library {
    bytes: Arc<[u8]>,
    modules: Mutex<Vec<Handle>>,
    kernels: Mutex<BTreeMap<String, Handle>>,
}

struct Kernel {
    library: Arc<Library>,
    name: String,
}

impl Library {
    fn module_in(&self, context: Arc<Context>) -> Result<Handle, Code> {
        let mut modules = self.modules.lock().unwrap();
        let is_here =
            |module: &&Handle| MODULES.get(**module).is_ok_and(|it| it.context == context);
        if let Some(&module) = modules.iter().find(is_here) {
            return Ok(module);
        }
        context.step("load")?;
        let module = module::load(context, self.bytes.clone())?;
        modules.push(module);
        Ok(module)
    }
}

/// A kernel's function in `context`.
pub fn function_of(kernel: Handle, context: Arc<Context>) -> Result<Handle, Code> {
    let kernel = KERNELS.get(kernel)?;
    let module = MODULES.get(kernel.library.module_in(context)?)?;
    module.function(&kernel.name).inspect_err(|&code| {
        if code == Code::NOT_FOUND {
            let target = module.image.chosen.target();
            module.fail(&kernel.name, &code.because(format!("its module lacks it for {target}")));
        }
    })
}

fn load(library: Out<Handle>, bytes: Arc<[u8]>) -> Status {
    device::visible()?;
    image::entries(&bytes)?;
    give(
        library,
        LIBRARIES.add(Library { bytes, modules: Mutex::default(), kernels: Mutex::default() }),
    )
}

/// The options that follow the image are not read.
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLibraryLoadData(library: Out<Handle>, image: *const u8) -> Status {
    if image.is_null() {
        return Err(Code::INVALID_VALUE);
    }
    // SAFETY: the API asks the same of the caller.
    load(library, unsafe { copy_image(image) }.unwrap_or_default())
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryLoadFromFile(library: Out<Handle>, path: Text) -> Status {
    load(library, module::read_file(&path)?)
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryUnload(library: Handle) -> Status {
    let library = LIBRARIES.remove(library)?;
    KERNELS.remove_if(|kernel| Arc::ptr_eq(&kernel.library, &library));
    for &module in library.modules.lock().unwrap().iter() {
        // It may have gone with its context.
        _ = cuModuleUnload(module);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryGetModule(module: Out<Handle>, library: Handle) -> Status {
    give(module, LIBRARIES.get(library)?.module_in(current()?)?)
}

/// With no context there is no code to look in, so a wrong name is found when it is used.
#[unsafe(no_mangle)]
extern "C" fn cuLibraryGetKernel(kernel: Out<Handle>, library: Handle, name: Text) -> Status {
    let (library, name) = (LIBRARIES.get(library)?, name.read()?);
    if let Ok(context) = current() {
        MODULES.get(library.module_in(context)?)?.function(name)?;
    }
    let new = || KERNELS.add(Kernel { library: library.clone(), name: name.to_owned() });
    give(kernel, *library.kernels.lock().unwrap().entry(name.to_owned()).or_insert_with(new))
}

#[unsafe(no_mangle)]
extern "C" fn cuLibraryGetGlobal(
    address: Out<u64>,
    size: Out<usize>,
    library: Handle,
    name: Text,
) -> Status {
    let module = LIBRARIES.get(library)?.module_in(current()?)?;
    MODULES.get(module)?.give_variable(name.read()?, address, size)
}

#[unsafe(no_mangle)]
extern "C" fn cuKernelGetFunction(function: Out<Handle>, kernel: Handle) -> Status {
    give(function, function_of(kernel, current()?)?)
}
