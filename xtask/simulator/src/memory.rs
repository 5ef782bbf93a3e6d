//! Device memory. Its addresses are host addresses, and every access is checked against this map.
#![allow(unsafe_code)]

use std::alloc::{self, Layout};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr;

const ALIGNMENT: usize = 256;
/// Untouched space after each allocation, so that an overrun does not land in the next one.
const GAP: usize = 1 << 20;
/// New device memory is not zeroed. These bytes are NaN in every float format, so a sum keeps them.
pub(crate) const POISON: u8 = 0xff;

/// Every live allocation.
#[derive(Default)]
pub struct Memory {
    allocations: BTreeMap<u64, Allocation>,
}

struct Allocation {
    size: usize,
    layout: Layout,
    /// `None` is pinned or managed memory, which every GPU reaches.
    gpu: Option<usize>,
}

impl Memory {
    pub const fn new() -> Self {
        Self { allocations: BTreeMap::new() }
    }

    /// The address of `size` new bytes, unless the host has no room for them.
    pub fn allocate(&mut self, size: usize, gpu: Option<usize>) -> Option<u64> {
        let layout = Layout::from_size_align(size.checked_add(GAP)?, ALIGNMENT).ok()?;
        // SAFETY: the layout is never empty.
        let start = ptr::NonNull::new(unsafe { alloc::alloc(layout) })?;
        // SAFETY: the allocation is longer than `size`.
        unsafe { start.write_bytes(POISON, size) };
        let address = start.as_ptr().expose_provenance() as u64;
        self.allocations.insert(address, Allocation { size, layout, gpu });
        Some(address)
    }

    /// Whether an allocation started at `address`.
    pub fn free(&mut self, address: u64) -> bool {
        let Some(allocation) = self.allocations.remove(&address) else { return false };
        // SAFETY: `allocate` made it with this layout, and it has just left the map.
        unsafe { alloc::dealloc(pointer(address), allocation.layout) };
        true
    }

    pub(crate) fn bytes_on(&self, gpu: usize) -> usize {
        let own = self.allocations.values().filter(|allocation| allocation.gpu == Some(gpu));
        own.map(|allocation| allocation.size).sum()
    }

    /// The allocation that `address` is in or just behind, and its GPU.
    pub(crate) fn near(&self, address: u64) -> Option<(Range<u64>, Option<usize>)> {
        let (&start, allocation) = self.allocations.range(..=address).next_back()?;
        let is_near = address - start < allocation.layout.size() as u64;
        is_near.then_some((start..start + allocation.size as u64, allocation.gpu))
    }

    /// Whether one allocation has all of these bytes.
    pub(crate) fn holds(&self, address: u64, size: usize) -> bool {
        let room = self.near(address).and_then(|(range, _)| range.end.checked_sub(address));
        room.is_some_and(|room| size as u64 <= room)
    }

    /// These bytes, if one allocation has them all.
    pub fn bytes(&mut self, address: u64, size: usize) -> Option<&mut [u8]> {
        let is_held = self.holds(address, size);
        // SAFETY: they are allocated and initialised, and a launch would have to borrow `self`.
        is_held.then(|| unsafe { std::slice::from_raw_parts_mut(pointer(address), size) })
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        while let Some((&address, _)) = self.allocations.first_key_value() {
            self.free(address);
        }
    }
}

pub(crate) fn pointer(address: u64) -> *mut u8 {
    ptr::with_exposed_provenance_mut(address as usize)
}
