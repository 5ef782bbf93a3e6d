//! Launching kernels, within the limits that a GPU sets. Machine code is checked, and then skipped.

use std::slice;
use std::sync::atomic::{AtomicBool, Ordering};

use super::allocation::MEMORY;
use super::arguments::Arguments;
use super::device::{MOST_BLOCK, MOST_GRID, MOST_THREADS};
use super::function::Function;
use super::stream;
use crate::error::{Code, Failure};
use crate::ffi::{Handle, Status, unserved};
use crate::host::HOST;
use crate::image::PROBE;
use crate::interpreter::Launch;
use crate::report;

/// Whether memory may hold garbage where a kernel should have written. The stand-ins read it.
#[unsafe(export_name = "archfit_sim_has_skipped")]
static HAS_SKIPPED: AtomicBool = AtomicBool::new(false);

/// The start of `CUlaunchConfig`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Shape {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
}

#[repr(C)]
pub struct Config {
    pub shape: Shape,
    pub attributes: *const Attribute,
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`.
#[repr(C)]
pub struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl Attribute {
    pub const COOPERATIVE: Self = Self { id: 2, padding: 0, value: [1; 16] };
}

/// Which blocks must run at the same time. The interpreter runs each on its own.
#[derive(Clone, Copy, PartialEq)]
enum Together {
    Nothing,
    Cluster,
    Grid,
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
    let shape = Shape { grid, block, shared_bytes, stream };
    launch(function, shape, Together::Nothing, Arguments { each, extra })
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchCooperativeKernel(
    function: Handle, grid_x: u32, grid_y: u32, grid_z: u32,
    block_x: u32, block_y: u32, block_z: u32, shared_bytes: u32, stream: Handle, each: u64,
) -> Status {
    let (grid, block) = ([grid_x, grid_y, grid_z], [block_x, block_y, block_z]);
    let shape = Shape { grid, block, shared_bytes, stream };
    launch(function, shape, Together::Grid, Arguments { each, extra: 0 })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuLaunchKernelEx(
    config: Option<&Config>,
    function: Handle,
    each: u64,
    extra: u64,
) -> Status {
    let config = config.ok_or(Code::INVALID_VALUE)?;
    let attributes = match config.attribute_count as usize {
        0 => &[],
        // SAFETY: the caller gives this many.
        count => unsafe { slice::from_raw_parts(config.attributes, count) },
    };
    let mut together = Together::Nothing;
    // The numbers are those of `CUlaunchAttributeID`.
    for Attribute { id, value, .. } in attributes {
        match id {
            2 if value[0] != 0 => together = Together::Grid,
            4 if value[..3].iter().any(|&blocks| blocks > 1) => together = Together::Cluster,
            // Hints, and leave to start early.
            0..=6 | 8..=11 | 14 | 16 => {}
            _ => return Err(unserved(&format!("cuLaunchKernelEx with the attribute {id}"))),
        }
    }
    launch(function, config.shape, together, Arguments { each, extra })
}

fn launch(function: Handle, shape: Shape, together: Together, arguments: Arguments) -> Status {
    let context = stream::step("launch", shape.stream)?;
    let function = Function::find(function, Ok(context.clone()))?;
    if function.module.context != context {
        return Err(function.fail(Code::INVALID_HANDLE.because("it belongs to another context")));
    }
    let arguments = check(&function, &shape, together, arguments);
    let arguments = arguments.map_err(|failure| function.fail(failure))?;
    stream::submit(shape.stream, "kernel", move || {
        (*context.fault.lock().unwrap())?;
        run(&function, &shape, &arguments).map_err(|failure| {
            if failure.code.is_sticky() {
                *context.fault.lock().unwrap() = Err(failure.code);
            }
            function.fail(failure)
        })
    })
}

/// Holds a launch against the GPU, and returns its arguments if it can be interpreted.
fn check(
    function: &Function,
    shape: &Shape,
    together: Together,
    arguments: Arguments,
) -> Result<Vec<u8>, Failure> {
    let gpu = function.module.context.gpu;
    shape.check()?;
    let limits = function.limits()?;
    let wanted = limits.static_shared_bytes + shape.shared_bytes as usize;
    if wanted > limits.most_shared_bytes {
        let most = limits.most_shared_bytes;
        return Err(Code::INVALID_VALUE
            .because(format!("it can have {most} bytes of shared memory, not {wanted}")));
    }
    if together == Together::Cluster && gpu.major < 9 {
        return Err(Code::INVALID_CLUSTER_SIZE.because("clusters need a GPU of 9.0 or later"));
    }
    let Some(ptx) = function.ptx()? else { return Ok(Vec::new()) };
    if together != Together::Nothing {
        return Err(Code::NOT_SUPPORTED.because("clusters and cooperative grids are not simulated"));
    }
    let kernel = ptx.module.kernel(&function.name)?;
    arguments.read(&kernel, gpu).map_err(|reason| Code::INVALID_VALUE.because(reason))
}

fn run(function: &Function, shape: &Shape, arguments: &[u8]) -> Result<(), Failure> {
    let (gpu, name) = (function.module.context.gpu, &*function.name);
    let Some(ptx) = function.ptx()? else {
        HAS_SKIPPED.store(true, Ordering::Relaxed);
        report::not_run(Some(gpu), name);
        return Ok(());
    };
    let launch = Launch {
        grid: shape.grid,
        block: shape.block,
        dynamic_shared_bytes: shape.shared_bytes as usize,
        arguments,
        gpu: gpu.number,
        deadline: HOST.deadline,
    };
    ptx.module.kernel(name)?.launch(&launch, &MEMORY.read().unwrap())?;
    if name == PROBE && HOST.fault("result", Some(gpu)).is_err() {
        spoil_probe(arguments);
    }
    report::executed(gpu, name, ptx.origin);
    Ok(())
}

impl Shape {
    pub fn check(&self) -> Result<(), Failure> {
        for (what, size, most) in
            [("grid", self.grid, MOST_GRID), ("block", self.block, MOST_BLOCK)]
        {
            if size.iter().zip(most).any(|(size, most)| !(1..=most).contains(size)) {
                return Err(Code::INVALID_VALUE
                    .because(format!("a {what} can be 1 to {most:?}, not {size:?}")));
            }
        }
        match self.block.iter().product() {
            ..=MOST_THREADS => Ok(()),
            threads => Err(Code::INVALID_VALUE
                .because(format!("a block can have {MOST_THREADS} threads, not {threads}"))),
        }
    }
}

/// The `result` fault. The probe's first argument is its output.
fn spoil_probe(arguments: &[u8]) {
    let output = arguments.first_chunk().map_or(0, |address| u64::from_le_bytes(*address));
    if let Some([first]) = MEMORY.write().unwrap().bytes(output, 1) {
        *first = !*first;
    }
}
