//! `<<<…>>>`, the calls that launch a kernel, and those that ask about one.

use std::cell::RefCell;
use std::ffi::c_int;
use std::ptr::null;

use super::error::{INVALID_CONFIGURATION, MISSING_CONFIGURATION, remember};
use super::registry::kernel;
use super::{forward, with_context};
use crate::driver::{Attribute, Config, Shape};
use crate::error::Code;
use crate::ffi::{Handle, Out, Status, call, give};

thread_local! {
    /// A launch's arguments may launch too.
    static PENDING: RefCell<Vec<Launch>> = const { RefCell::new(Vec::new()) };
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Dim3([u32; 3]);

/// The start of `cudaLaunchConfig_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Launch {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Handle,
}

#[repr(C)]
struct LaunchWithAttributes {
    launch: Launch,
    attributes: *const Attribute,
    attribute_count: u32,
}

/// `cudaFuncAttributes` without its reserved end. Its sizes come first, and the
/// others in the order of the driver's attributes.
#[repr(C)]
struct Attributes {
    sizes: [usize; 3],
    others: [u32; 13],
}

impl Launch {
    fn shape(self) -> Shape {
        let shared_bytes = self.shared_bytes.try_into().unwrap_or(u32::MAX);
        Shape { grid: self.grid.0, block: self.block.0, shared_bytes, stream: self.stream }
    }
}

/// The runtime has an error of its own for a bad grid or block.
fn refined(status: Status, shape: &Shape) -> Status {
    match status {
        Err(Code::INVALID_VALUE) if shape.check().is_err() => Err(INVALID_CONFIGURATION),
        _ => status,
    }
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPushCallConfiguration(
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Handle,
) -> u32 {
    let launch = Launch { grid, block, shared_bytes, stream };
    PENDING.try_with(|pending| pending.borrow_mut().push(launch)).is_err().into()
}

#[unsafe(no_mangle)]
extern "C" fn __cudaPopCallConfiguration(
    grid: Out<Dim3>,
    block: Out<Dim3>,
    shared_bytes: Out<usize>,
    stream: Out<Handle>,
) -> Status {
    let Ok(Some(launch)) = PENDING.try_with(|pending| pending.borrow_mut().pop()) else {
        return remember(Err(MISSING_CONFIGURATION));
    };
    give(grid, launch.grid)?;
    give(block, launch.block)?;
    give(shared_bytes, launch.shared_bytes)?;
    give(stream, launch.stream)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaLaunchKernelExC(
    launch: Option<&LaunchWithAttributes>,
    function: usize,
    arguments: usize,
) -> Status {
    with_context(|driver| {
        let &LaunchWithAttributes { launch, attributes, attribute_count } =
            launch.ok_or(Code::INVALID_VALUE)?;
        let config = Config { shape: launch.shape(), attributes, attribute_count };
        let kernel = kernel(driver, function)?;
        // SAFETY: see the top of mod.rs.
        let status = unsafe {
            call!(driver, cuLaunchKernelEx(&raw const config, kernel, arguments, 0_usize))
        };
        refined(status, &config.shape)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaLaunchKernel(
    function: usize,
    grid: Dim3,
    block: Dim3,
    arguments: usize,
    shared_bytes: usize,
    stream: Handle,
) -> Status {
    let launch = Launch { grid, block, shared_bytes, stream };
    let launch = LaunchWithAttributes { launch, attributes: null(), attribute_count: 0 };
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaLaunchKernelExC(Some(&launch), function, arguments) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cudaLaunchCooperativeKernel(
    function: usize,
    grid: Dim3,
    block: Dim3,
    arguments: usize,
    shared_bytes: usize,
    stream: Handle,
) -> Status {
    let launch = Launch { grid, block, shared_bytes, stream };
    let launch =
        LaunchWithAttributes { launch, attributes: &Attribute::COOPERATIVE, attribute_count: 1 };
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaLaunchKernelExC(Some(&launch), function, arguments) }
}

/// nvcc's code asks once and ignores a failure, so the kernel is looked up by the launch instead.
#[unsafe(no_mangle)]
extern "C" fn __cudaGetKernel(kernel: Out<usize>, function: usize) -> Status {
    give(kernel, function)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cudaLaunchKernel(
    function: usize,
    grid: Dim3,
    block: Dim3,
    arguments: usize,
    shared_bytes: usize,
    stream: Handle,
) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { cudaLaunchKernel(function, grid, block, arguments, shared_bytes, stream) }
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetKernel(out: Out<Handle>, function: usize) -> Status {
    with_context(|driver| give(out, kernel(driver, function)?))
}

#[unsafe(no_mangle)]
extern "C" fn cudaFuncGetAttributes(out: Out<Attributes>, function: usize) -> Status {
    with_context(|driver| {
        let (kernel, mut values) = (kernel(driver, function)?, [0_u32; 16]);
        for (attribute, value) in (0_u32..).zip(&mut values) {
            // SAFETY: see the top of mod.rs.
            unsafe { call!(driver, cuFuncGetAttribute(value, attribute, kernel)) }?;
        }
        let [threads, shared, constant, local, rest @ ..] = values;
        let mut others = [threads; 13];
        others[1..].copy_from_slice(&rest);
        give(out, Attributes { sizes: [shared, constant, local].map(|size| size as usize), others })
    })
}

/// Calls that are the driver's, once `function` is replaced by its kernel.
macro_rules! about_kernels {
    ($($name:ident($($parameter:ident: $kind:ty),*) = $target:ident for $function:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $kind),*) -> Status {
            with_context(|driver| {
                let $function = kernel(driver, $function)?;
                // SAFETY: see the top of mod.rs.
                unsafe { call!(driver, $target($($parameter),*)) }
            })
        }
    )*};
}

about_kernels! {
    cudaGetFuncBySymbol(out: usize, function: usize) = cuKernelGetFunction for function;
    cudaFuncSetAttribute(function: usize, attribute: u32, value: c_int)
        = cuFuncSetAttribute for function;
    cudaFuncSetCacheConfig(function: usize, config: u32) = cuFuncSetCacheConfig for function;
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(out: usize, function: usize, threads: c_int, bytes: usize)
        = cuOccupancyMaxActiveBlocksPerMultiprocessor for function;
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
        out: usize, function: usize, threads: c_int, bytes: usize, flags: u32
    ) = cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags for function;
}

// The options that follow a library's code are not read.
forward! { with_context:
    cudaLibraryLoadData(library: usize, image: usize) = cuLibraryLoadData;
    cudaLibraryLoadFromFile(library: usize, path: usize) = cuLibraryLoadFromFile;
    cudaLibraryUnload(library: Handle) = cuLibraryUnload;
    cudaLibraryGetKernel(kernel: usize, library: Handle, name: usize) = cuLibraryGetKernel;
    cudaLibraryGetGlobal(address: usize, size: usize, library: Handle, name: usize) = cuLibraryGetGlobal;
}
