//! Contexts, and each thread's stack of them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use super::{allocation, device, event, function, module, stream};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give, offer};
use crate::host::{ComputeMode, Gpu, HOST};

/// A primary context keeps its handle when it is destroyed, and is empty until it is next retained.
type Slot = Mutex<Option<Arc<Context>>>;

/// What a context starts with, in the order of `CUlimit`.
const LIMITS: [usize; 7] = [1024, 1 << 20, 8 << 20, 2, 2048, 64, 0];

static CONTEXTS: Handles<Slot> = Handles::new();
/// Each device's primary context, and how often it is retained.
static PRIMARY: Mutex<BTreeMap<c_int, (Handle, u64)>> = Mutex::new(BTreeMap::new());

thread_local! {
    static STACK: RefCell<Vec<Handle>> = const { RefCell::new(Vec::new()) };
}

pub struct Context {
    pub gpu: &'static Gpu,
    pub device: c_int,
    /// After a kernel's fault, every call gives its error until the context is destroyed.
    pub fault: Mutex<Status>,
    limits: Mutex<[usize; 7]>,
}

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

fn current_handle() -> Option<Handle> {
    // A destructor may call the driver after the thread's storage is gone.
    STACK.try_with(|stack| stack.borrow().last().copied()).ok().flatten()
}

/// 0 is the current one.
fn find(handle: Handle) -> Result<Arc<Context>, Code> {
    let handle = if handle == 0 { current_handle().unwrap_or(0) } else { handle };
    let slot = CONTEXTS.get(handle).or(Err(Code::INVALID_CONTEXT))?;
    slot.lock().unwrap().clone().ok_or(Code::CONTEXT_IS_DESTROYED)
}

pub fn current() -> Result<Arc<Context>, Code> {
    find(0)
}

impl Context {
    /// Starts a call that `ARCHFIT_SIM_FAULTS` knows as `name`.
    pub fn step(&self, name: &str) -> Status {
        HOST.fault(name, Some(self.gpu))?;
        *self.fault.lock().unwrap()
    }
}

/// A new context, which the device must allow.
fn open(device: c_int) -> Result<Arc<Context>, Code> {
    let gpu = device::gpu(device)?;
    HOST.fault("context", Some(gpu))?;
    if gpu.compute_mode == ComputeMode::Prohibited {
        return Err(Code::UNKNOWN);
    }
    Ok(Arc::new(Context { gpu, device, fault: Mutex::new(Ok(())), limits: Mutex::new(LIMITS) }))
}

fn change_stack<T>(change: impl FnOnce(&mut Vec<Handle>) -> T) -> Result<T, Code> {
    STACK.try_with(|stack| change(&mut stack.borrow_mut())).map_err(|_| Code::INVALID_CONTEXT)
}

/// Everything that was made in a context goes with it.
fn destroy(handle: Handle) -> Status {
    let slot = CONTEXTS.get(handle).or(Err(Code::INVALID_CONTEXT))?;
    let Some(context) = slot.lock().unwrap().take() else { return Ok(()) };
    *context.fault.lock().unwrap() = Err(Code::CONTEXT_IS_DESTROYED);
    function::FUNCTIONS.remove_if(|function| function.module.context == context);
    module::MODULES.remove_if(|module| module.context == context);
    stream::STREAMS.remove_if(|stream| stream.context == context);
    event::EVENTS.remove_if(|event| event.context == context);
    allocation::free_all_of(&context);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: c_int) -> Status {
    let new = open(device)?;
    let mut primary = PRIMARY.lock().unwrap();
    let (handle, retained) =
        primary.entry(device).or_insert_with(|| (CONTEXTS.add(Slot::default()), 0));
    CONTEXTS.get(*handle)?.lock().unwrap().get_or_insert(new);
    *retained += 1;
    give(context, *handle)
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxRelease_v2(device: c_int) -> Status {
    HOST.fault("release", Some(device::gpu(device)?))?;
    let mut primary = PRIMARY.lock().unwrap();
    let (handle, retained) = primary.get_mut(&device).ok_or(Code::INVALID_CONTEXT)?;
    *retained = retained.checked_sub(1).ok_or(Code::INVALID_CONTEXT)?;
    if *retained == 0 { destroy(*handle) } else { Ok(()) }
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxReset_v2(device: c_int) -> Status {
    device::gpu(device)?;
    PRIMARY.lock().unwrap().get(&device).map_or(Ok(()), |&(handle, _)| destroy(handle))
}

#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxGetState(
    device: c_int,
    flags: Out<u32>,
    is_active: Out<c_int>,
) -> Status {
    device::gpu(device)?;
    give(flags, 0)?;
    let primary = PRIMARY.lock().unwrap();
    give(is_active, primary.get(&device).is_some_and(|entry| find(entry.0).is_ok()).into())
}

/// The flags choose how the host waits, and it never has to.
#[unsafe(no_mangle)]
extern "C" fn cuDevicePrimaryCtxSetFlags_v2(device: c_int, _flags: u32) -> Status {
    device::gpu(device).map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetFlags(_flags: u32) -> Status {
    current().map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v2(context: Out<Handle>, _flags: u32, device: c_int) -> Status {
    let handle = CONTEXTS.add(Mutex::new(Some(open(device)?)));
    give(context, handle)?;
    cuCtxPushCurrent_v2(handle)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v3(
    context: Out<Handle>,
    _affinities: *const c_void,
    _count: c_int,
    flags: u32,
    device: c_int,
) -> Status {
    cuCtxCreate_v2(context, flags, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxCreate_v4(
    context: Out<Handle>,
    _settings: *const c_void,
    flags: u32,
    device: c_int,
) -> Status {
    cuCtxCreate_v2(context, flags, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxDestroy_v2(context: Handle) -> Status {
    destroy(context)?;
    CONTEXTS.remove(context)?;
    change_stack(|stack| stack.retain(|&handle| handle != context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetCurrent(context: Out<Handle>) -> Status {
    give(context, current_handle().unwrap_or(0))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCurrent(context: Handle) -> Status {
    change_stack(Vec::pop)?;
    if context == 0 { Ok(()) } else { cuCtxPushCurrent_v2(context) }
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPushCurrent_v2(context: Handle) -> Status {
    CONTEXTS.get(context).map_err(|_| Code::INVALID_CONTEXT)?;
    change_stack(|stack| stack.push(context))
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxPopCurrent_v2(context: Out<Handle>) -> Status {
    offer(context, change_stack(Vec::pop)?.ok_or(Code::INVALID_CONTEXT)?);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice(device: Out<c_int>) -> Status {
    give(device, current()?.device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetDevice_v2(device: Out<c_int>, context: Handle) -> Status {
    give(device, find(context)?.device)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize() -> Status {
    current()?.step("sync")
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSynchronize_v2(context: Handle) -> Status {
    find(context)?.step("sync")
}

/// No limit has an effect, since a kernel has no heap, and its stack is the interpreter's.
#[unsafe(no_mangle)]
extern "C" fn cuCtxSetLimit(limit: u32, value: usize) -> Status {
    let context = current()?;
    *context.limits.lock().unwrap().get_mut(limit as usize).ok_or(Code::INVALID_VALUE)? = value;
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxGetLimit(value: Out<usize>, limit: u32) -> Status {
    give(value, *current()?.limits.lock().unwrap().get(limit as usize).ok_or(Code::INVALID_VALUE)?)
}

#[unsafe(no_mangle)]
extern "C" fn cuCtxSetCacheConfig(_config: u32) -> Status {
    current().map(drop)
}

/// No profiler is ever attached.
#[unsafe(no_mangle)]
extern "C" fn cuProfilerStart() -> Status {
    current().map(drop)
}

#[unsafe(no_mangle)]
extern "C" fn cuProfilerStop() -> Status {
    current().map(drop)
}
