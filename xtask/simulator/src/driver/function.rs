//! A kernel in a context, and what a program asks about it before it chooses a launch's shape. The
//! answers are valid shapes, and say nothing about speed.

use std::ffi::c_int;
use std::sync::{Arc, Mutex};

use super::attribute::reserved_shared_bytes;
use super::context::{Context, current};
use super::device::{MOST_THREADS, MULTIPROCESSORS, USUAL_SHARED_BYTES};
use super::library;
use super::module::{Module, Ptx};
use crate::error::{Code, Failure};
use crate::ffi::{Handle, Handles, Out, Status, give, unserved};

pub static FUNCTIONS: Handles<Function> = Handles::new();

pub struct Function {
    pub module: Arc<Module>,
    pub name: String,
    /// Set by `cuFuncSetAttribute`.
    most_dynamic_shared_bytes: Mutex<Option<usize>>,
}

pub struct Limits {
    most_threads: u32,
    pub static_shared_bytes: usize,
    pub most_shared_bytes: usize,
}

impl Function {
    pub fn new(module: Arc<Module>, name: &str) -> Self {
        Self { module, name: name.to_owned(), most_dynamic_shared_bytes: Mutex::new(None) }
    }

    /// `handle` may also be a library's kernel.
    pub fn find(handle: Handle, context: Result<Arc<Context>, Code>) -> Result<Arc<Self>, Code> {
        FUNCTIONS.get(handle).or_else(|_| FUNCTIONS.get(library::function_of(handle, context?)?))
    }

    /// `None` if there is only machine code of it.
    pub fn ptx(&self) -> Result<Option<&Ptx>, Failure> {
        Ok(self.module.placed()?.filter(|ptx| ptx.module.has_kernel(&self.name)))
    }

    pub fn limits(&self) -> Result<Limits, Failure> {
        let gpu = self.module.context.gpu;
        let (bounds, static_shared_bytes) = match self.ptx()? {
            Some(ptx) => {
                let kernel = ptx.module.kernel(&self.name)?;
                (kernel.most_threads(), kernel.static_shared_bytes())
            }
            None => {
                let section = self.module.cubin()?.kernels.get(&self.name).copied().unwrap_or(0);
                // From 9.0 on, the section also holds what the system reserves.
                let reserved = if gpu.major >= 9 { reserved_shared_bytes(gpu) } else { 0 };
                (None, section.saturating_sub(reserved))
            }
        };
        let most_shared_bytes = match *self.most_dynamic_shared_bytes.lock().unwrap() {
            Some(dynamic) => gpu.most_shared_bytes().min(static_shared_bytes + dynamic),
            None => USUAL_SHARED_BYTES,
        };
        let most_threads = bounds.unwrap_or(u64::MAX).min(MOST_THREADS.into()) as u32;
        Ok(Limits { most_threads, static_shared_bytes, most_shared_bytes })
    }

    pub fn fail(&self, failure: Failure) -> Code {
        self.module.fail(&self.name, &failure)
    }
}

fn limits(function: Handle) -> Result<Limits, Code> {
    let function = Function::find(function, current())?;
    function.limits().map_err(|failure| function.fail(failure))
}

/// The numbers are those of `CUfunction_attribute`.
#[unsafe(no_mangle)]
extern "C" fn cuFuncGetAttribute(value: Out<u32>, attribute: u32, handle: Handle) -> Status {
    let (function, limits) = (Function::find(handle, current())?, limits(handle)?);
    let chosen = &function.module.image.chosen;
    let answer = match attribute {
        0 => limits.most_threads,
        1 => limits.static_shared_bytes as u32,
        // Only a compiler knows these: constant and local memory, and registers.
        2 | 3 => 0,
        4 => 32,
        // CUB chooses its kernels by the arch that they were compiled for.
        5 => function.ptx().ok().flatten().and_then(|ptx| ptx.arch).unwrap_or(chosen.arch),
        6 if chosen.is_ptx() => function.module.context.gpu.arch(),
        6 => chosen.arch,
        7 | 10..=15 => 0, // The cache's mode, and clusters.
        8 => limits.most_shared_bytes.saturating_sub(limits.static_shared_bytes) as u32,
        9 => u32::MAX, // No preference for the split between cache and shared memory.
        _ => return Err(unserved(&format!("cuFuncGetAttribute for attribute {attribute}"))),
    };
    give(value, answer)
}

/// Only the limit of dynamic shared memory has an effect. The others are hints.
#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: c_int) -> Status {
    const MOST_DYNAMIC_SHARED_BYTES: u32 = 8;
    let function = Function::find(function, current())?;
    if attribute == MOST_DYNAMIC_SHARED_BYTES {
        let most = function.module.context.gpu.most_shared_bytes();
        let bytes = usize::try_from(value).ok().filter(|&bytes| bytes <= most);
        *function.most_dynamic_shared_bytes.lock().unwrap() =
            Some(bytes.ok_or(Code::INVALID_VALUE)?);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetCacheConfig(function: Handle, _config: u32) -> Status {
    Function::find(function, current()).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessor(
    blocks: Out<u32>,
    function: Handle,
    threads: u32,
    _shared_bytes: usize,
) -> Status {
    give(blocks, (1..=limits(function)?.most_threads).contains(&threads).into())
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    blocks: Out<u32>,
    function: Handle,
    threads: u32,
    shared_bytes: usize,
    _flags: u32,
) -> Status {
    cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function, threads, shared_bytes)
}

#[unsafe(no_mangle)]
extern "C" fn cuOccupancyMaxPotentialBlockSize(
    blocks: Out<u32>,
    threads: Out<u32>,
    function: Handle,
    _shared_bytes_for: usize,
    _shared_bytes: usize,
    most_threads: u32,
) -> Status {
    let allowed = limits(function)?.most_threads;
    give(blocks, MULTIPROCESSORS)?;
    give(threads, if most_threads == 0 { allowed } else { allowed.min(most_threads) })
}
