//! Allocating and freeing memory, and saying what an address is.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Arc, Mutex, RwLock};

use super::attribute::has_memory_pools;
use super::context::{Context, current};
use super::device;
use super::stream::{self, step};
use crate::error::Code;
use crate::ffi::{Handle, Out, Status, give, offer, unserved};
use crate::host::Gpu;
use crate::memory::Memory;

/// A launch holds it for reading, so nothing is freed under a kernel.
pub static MEMORY: RwLock<Memory> = RwLock::new(Memory::new());
/// What the program itself allocated or registered, by address. A module's variables are not here.
static OWNED: Mutex<BTreeMap<u64, Owned>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Owned {
    size: usize,
    kind: Kind,
    context: Arc<Context>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Device,
    /// It belongs to the device's pool, and so outlives its context.
    Pooled,
    Managed,
    Pinned,
    /// The program's own, which is not in [`MEMORY`], so no kernel can reach it.
    Registered,
}

pub fn free_bytes(memory: &Memory, gpu: &Gpu) -> usize {
    gpu.free_bytes.saturating_sub(memory.bytes_on(gpu.number))
}

pub fn free_all_of(context: &Context) {
    let mut owned = OWNED.lock().unwrap();
    let is_gone = |_: &u64, it: &mut Owned| *it.context == *context && it.kind != Kind::Pooled;
    for (address, _) in owned.extract_if(.., is_gone) {
        MEMORY.write().unwrap().free(address);
    }
}

fn allocate(address: Out<u64>, size: usize, kind: Kind, stream: Handle) -> Status {
    let context = step("alloc", stream)?;
    if size == 0 || address.is_none() {
        return Err(Code::INVALID_VALUE);
    }
    let (gpu, is_on_device) = (context.gpu, matches!(kind, Kind::Device | Kind::Pooled));
    let (mut owned, mut memory) = (OWNED.lock().unwrap(), MEMORY.write().unwrap());
    if is_on_device && size > free_bytes(&memory, gpu) {
        return Err(Code::OUT_OF_MEMORY);
    }
    let start = memory.allocate(size, is_on_device.then_some(gpu.number));
    let start = start.ok_or(Code::OUT_OF_MEMORY)?;
    owned.insert(start, Owned { size, kind, context });
    give(address, start)
}

fn free(address: u64, kinds: &[Kind]) -> Status {
    let mut owned = OWNED.lock().unwrap();
    if owned.get(&address).is_some_and(|it| kinds.contains(&it.kind)) {
        owned.remove(&address);
        MEMORY.write().unwrap().free(address);
    } else if address != 0 {
        return Err(Code::INVALID_VALUE);
    }
    Ok(())
}

fn owner_of(address: u64) -> Option<Owned> {
    let owned = OWNED.lock().unwrap();
    let (start, last) = owned.range(..=address).next_back()?;
    (address - start < last.size as u64).then(|| last.clone())
}

/// A graph would have to own such memory.
fn check_pool_use(call: &str, stream: Handle) -> Status {
    if !has_memory_pools(stream::context_of(stream)?.gpu) {
        return Err(Code::NOT_SUPPORTED);
    }
    if stream::capture_of(stream)?.is_some() {
        return Err(unserved(&format!("{call} in a stream capture")));
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetInfo_v2(free: Out<usize>, total: Out<usize>) -> Status {
    let gpu = step("memory", 0)?.gpu;
    offer(free, free_bytes(&MEMORY.read().unwrap(), gpu));
    offer(total, gpu.total_bytes);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAlloc_v2(address: Out<u64>, size: usize) -> Status {
    allocate(address, size, Kind::Device, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocPitch_v2(
    address: Out<u64>,
    pitch: Out<usize>,
    width: usize,
    height: usize,
    _element_bytes: u32,
) -> Status {
    let padded = width.checked_next_multiple_of(512).ok_or(Code::OUT_OF_MEMORY)?;
    give(pitch, padded)?;
    cuMemAlloc_v2(address, padded.saturating_mul(height))
}

/// Unlike `cuMemAlloc`, it takes a size of 0.
#[unsafe(no_mangle)]
extern "C" fn cuMemAllocAsync(address: Out<u64>, size: usize, stream: Handle) -> Status {
    check_pool_use("cuMemAllocAsync", stream)?;
    if size == 0 { give(address, 0) } else { allocate(address, size, Kind::Pooled, stream) }
}

/// Nothing is pooled, so there is one pool, and its settings have no effect.
#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetDefaultMemPool(pool: Out<Handle>, device: c_int) -> Status {
    if has_memory_pools(device::gpu(device)?) { give(pool, 1) } else { Err(Code::NOT_SUPPORTED) }
}

#[unsafe(no_mangle)]
extern "C" fn cuDeviceGetMemPool(pool: Out<Handle>, device: c_int) -> Status {
    cuDeviceGetDefaultMemPool(pool, device)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolSetAttribute(_pool: Handle, _attribute: u32, _value: u64) -> Status {
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemPoolTrimTo(_pool: Handle, _bytes_to_keep: usize) -> Status {
    Ok(())
}

/// The flags must attach it to every stream (1), or to the host (2).
#[unsafe(no_mangle)]
extern "C" fn cuMemAllocManaged(address: Out<u64>, size: usize, flags: u32) -> Status {
    if !matches!(flags, 1 | 2) {
        return Err(Code::INVALID_VALUE);
    }
    allocate(address, size, Kind::Managed, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostAlloc(address: Out<u64>, size: usize, _flags: u32) -> Status {
    allocate(address, size, Kind::Pinned, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemAllocHost_v2(address: Out<u64>, size: usize) -> Status {
    allocate(address, size, Kind::Pinned, 0)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostRegister_v2(address: u64, size: usize, _flags: u32) -> Status {
    let context = current()?;
    if address == 0 || size == 0 {
        return Err(Code::INVALID_VALUE);
    }
    if owner_of(address).is_some() {
        return Err(Code::HOST_MEMORY_ALREADY_REGISTERED);
    }
    OWNED.lock().unwrap().insert(address, Owned { size, kind: Kind::Registered, context });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostUnregister(address: u64) -> Status {
    free(address, &[Kind::Registered]).or(Err(Code::HOST_MEMORY_NOT_REGISTERED))
}

#[unsafe(no_mangle)]
extern "C" fn cuMemHostGetDevicePointer_v2(
    on_device: Out<u64>,
    address: u64,
    _flags: u32,
) -> Status {
    match owner_of(address).map(|it| it.kind) {
        Some(Kind::Pinned | Kind::Managed) => give(on_device, address),
        Some(Kind::Registered) => Err(unserved("cuMemHostGetDevicePointer for registered memory")),
        _ => Err(Code::INVALID_VALUE),
    }
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFree_v2(address: u64) -> Status {
    free(address, &[Kind::Device, Kind::Pooled, Kind::Managed])
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeAsync(address: u64, stream: Handle) -> Status {
    check_pool_use("cuMemFreeAsync", stream)?;
    cuMemFree_v2(address)
}

#[unsafe(no_mangle)]
extern "C" fn cuMemFreeHost(address: u64) -> Status {
    free(address, &[Kind::Pinned])
}

#[unsafe(no_mangle)]
extern "C" fn cuMemGetAddressRange_v2(start: Out<u64>, size: Out<u64>, address: u64) -> Status {
    let near = MEMORY.read().unwrap().near(address);
    let (range, _) = near.filter(|(range, _)| range.contains(&address)).ok_or(Code::NOT_FOUND)?;
    offer(start, range.start);
    offer(size, range.end - range.start);
    Ok(())
}

/// The numbers are those of `CUpointer_attribute` and `CUmemorytype`. Each of these is 4 bytes.
#[unsafe(no_mangle)]
extern "C" fn cuPointerGetAttribute(value: Out<c_int>, attribute: u32, address: u64) -> Status {
    let (kind, device) = match owner_of(address) {
        Some(owned) => (owned.kind, owned.context.device),
        None if MEMORY.read().unwrap().holds(address, 1) => (Kind::Device, current()?.device),
        None => return Err(Code::INVALID_VALUE),
    };
    match attribute {
        2 => give(value, if matches!(kind, Kind::Pinned | Kind::Registered) { 1 } else { 2 }),
        8 => give(value, (kind == Kind::Managed).into()),
        9 => give(value, device),
        _ => Err(unserved(&format!("cuPointerGetAttribute for attribute {attribute}"))),
    }
}
