//! Launching kernels, within the limits that a GPU sets.

use std::ffi::{c_int, c_void};

use super::arguments::Arguments;
use super::device::{MOST_BLOCK, MOST_GRID, MOST_THREADS, USUAL_SHARED_BYTES};
use super::memory::MEMORY;
use super::module::{FUNCTIONS, Function};
use super::stream;
use crate::error::{Code, Failure};
use crate::ffi::{Handle, Status};
use crate::host::HOST;
use crate::image::PROBE;
use crate::interpreter::Launch;
use crate::report;

/// The start of `CUlaunchConfig`.
#[repr(C)]
struct Shape {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: Handle,
}

#[repr(C)]
struct Config {
    shape: Shape,
    attributes: *const c_void,
    attribute_count: u32,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernel(
    function: Handle,
    grid_x: u32,
    grid_y: u32,
    grid_z: u32,
    block_x: u32,
    block_y: u32,
    block_z: u32,
    shared_bytes: u32,
    stream: Handle,
    each: u64,
    extra: u64,
) -> Status {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    launch(function, &Shape { grid, block, shared_bytes, stream }, Arguments { each, extra })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: Option<&Config>,
    function: Handle,
    each: u64,
    extra: u64,
) -> Status {
    let config = config.ok_or(Code::INVALID_VALUE)?;
    if config.attribute_count > 0 {
        report::unserved("cuLaunchKernelEx with attributes");
        return Err(Code::NOT_SUPPORTED);
    }
    launch(function, &config.shape, Arguments { each, extra })
}

fn launch(function: Handle, shape: &Shape, arguments: Arguments) -> Status {
    let context = stream::step("launch", shape.stream)?;
    let (gpu, function) = (context.gpu, FUNCTIONS.get(function)?);
    if function.module.gpu.number != gpu.number {
        return Err(Code::INVALID_HANDLE);
    }
    match run(&function, shape, arguments) {
        Ok(Some(source)) => {
            report::executed(gpu, &function.name, source);
            Ok(())
        }
        Ok(None) => {
            report::not_run(gpu, &function.name);
            Err(Code::NOT_SUPPORTED)
        }
        Err(failure) => {
            report::failed(Some(gpu), &function.name, &failure);
            if failure.code.is_sticky() {
                *context.fault.lock().unwrap() = Err(failure.code);
            }
            Err(failure.code)
        }
    }
}

/// Returns where the code that ran came from, or `None` if there is none that can.
fn run(
    function: &Function,
    shape: &Shape,
    arguments: Arguments,
) -> Result<Option<&'static str>, Failure> {
    let (gpu, name) = (function.module.gpu, &*function.name);
    check_shape(shape)?;
    check_shared(function, shape, 0)?;
    let Some(ptx) = function.module.placed()?.filter(|ptx| ptx.module.has_kernel(name)) else {
        return Ok(None);
    };
    let kernel = ptx.module.kernel(name)?;
    check_shared(function, shape, kernel.static_shared_bytes())?;
    let arguments =
        arguments.read(&kernel, gpu).map_err(|reason| Code::INVALID_VALUE.because(reason))?;
    let launch = Launch {
        grid: shape.grid,
        block: shape.block,
        dynamic_shared_bytes: shape.shared_bytes as usize,
        arguments: &arguments,
        gpu: gpu.number,
        deadline: HOST.deadline,
    };
    kernel.launch(&launch, &MEMORY.read().unwrap())?;
    if name == PROBE && HOST.fault("result", Some(gpu)).is_err() {
        spoil_probe(&arguments);
    }
    Ok(Some(ptx.origin))
}

fn check_shape(shape: &Shape) -> Result<(), Failure> {
    for (what, size, most) in [("grid", shape.grid, MOST_GRID), ("block", shape.block, MOST_BLOCK)]
    {
        if size.iter().zip(most).any(|(size, most)| !(1..=most).contains(size)) {
            return Err(
                Code::INVALID_VALUE.because(format!("a {what} can be 1 to {most:?}, not {size:?}"))
            );
        }
    }
    match shape.block.iter().product() {
        ..=MOST_THREADS => Ok(()),
        threads => Err(Code::INVALID_VALUE
            .because(format!("a block can have {MOST_THREADS} threads, not {threads}"))),
    }
}

fn check_shared(function: &Function, shape: &Shape, static_bytes: usize) -> Result<(), Failure> {
    let most = match *function.most_dynamic_shared_bytes.lock().unwrap() {
        Some(dynamic) => function.module.gpu.most_shared_bytes().min(static_bytes + dynamic),
        None => USUAL_SHARED_BYTES,
    };
    let wanted = static_bytes + shape.shared_bytes as usize;
    if wanted > most {
        return Err(Code::INVALID_VALUE
            .because(format!("it can have {most} bytes of shared memory, not {wanted}")));
    }
    Ok(())
}

/// The `result` fault. The probe's first argument is its output.
fn spoil_probe(arguments: &[u8]) {
    let output = arguments.first_chunk().map_or(0, |address| u64::from_le_bytes(*address));
    if let Some([first]) = MEMORY.write().unwrap().bytes(output, 1) {
        *first = !*first;
    }
}

/// Only the limit of dynamic shared memory has an effect. The others are hints.
#[unsafe(no_mangle)]
extern "C" fn cuFuncSetAttribute(function: Handle, attribute: u32, value: c_int) -> Status {
    const MOST_DYNAMIC_SHARED_BYTES: u32 = 8;
    let function = FUNCTIONS.get(function)?;
    if attribute == MOST_DYNAMIC_SHARED_BYTES {
        let bytes = usize::try_from(value)
            .ok()
            .filter(|&bytes| bytes <= function.module.gpu.most_shared_bytes());
        *function.most_dynamic_shared_bytes.lock().unwrap() =
            Some(bytes.ok_or(Code::INVALID_VALUE)?);
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuFuncSetCacheConfig(function: Handle, _config: u32) -> Status {
    FUNCTIONS.get(function).map(drop)
}
