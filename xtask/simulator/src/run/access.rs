//! Loads, stores and atomics. Each is checked against the bounds of what it addresses.
#![allow(unsafe_code)]

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::spaces::{Access, Cell, Region, Spaces, Verb};
use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::formula::{Lanes, WARP, lanes};
use crate::memory::POISON;
use crate::program::{Address, Atomic, Slot};
use crate::ptx::{Space, Type};

/// Runs `$body` with `$cell` as the atomic integer type of this many bytes.
macro_rules! by_size {
    ($bytes:expr, $cell:ident => $body:expr) => {
        match $bytes {
            1 => by_size!(@ $cell = AtomicU8, $body),
            2 => by_size!(@ $cell = AtomicU16, $body),
            4 => by_size!(@ $cell = AtomicU32, $body),
            _ => by_size!(@ $cell = AtomicU64, $body),
        }
    };
    (@ $cell:ident = $atomic:ty, $body:expr) => {{
        type $cell = $atomic;
        $body
    }};
}

impl Warp {
    #[inline(always)]
    pub fn load(
        &mut self,
        to: &[Slot],
        address: &Address,
        element: Type,
        mask: u32,
        spaces: &mut Spaces,
    ) -> LaneResult<()> {
        let cells = self.locate(address, element.bytes() * to.len(), Verb::Read, mask, spaces)?;
        let widen = element.widener();
        for (index, &slot) in to.iter().enumerate() {
            let register = &mut self.registers[slot];
            by_size!(element.bytes(), Word => each_lane(mask, |lane| {
                // SAFETY: `locate` checked the bounds and the alignment.
                let cell = unsafe { &*cells[lane].cast::<Word>().add(index) };
                register[lane] = widen(cell.load(Acquire) as _);
            }));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn store(
        &mut self,
        from: &[Slot],
        address: &Address,
        element: Type,
        mask: u32,
        spaces: &mut Spaces,
    ) -> LaneResult<()> {
        let cells =
            self.locate(address, element.bytes() * from.len(), Verb::Write, mask, spaces)?;
        for (index, &slot) in from.iter().enumerate() {
            let register = &self.registers[slot];
            by_size!(element.bytes(), Word => each_lane(mask, |lane| {
                // SAFETY: `locate` checked the bounds and the alignment.
                let cell = unsafe { &*cells[lane].cast::<Word>().add(index) };
                cell.store(register[lane] as _, Release);
            }));
        }
        Ok(())
    }

    /// Returns the old values.
    pub fn update(&mut self, atomic: &Atomic, mask: u32, spaces: &mut Spaces) -> LaneResult<Lanes> {
        let Atomic { from, address, element, .. } = atomic;
        let cells = self.locate(address, element.bytes(), Verb::Write, mask, spaces)?;
        let mut olds = [0; WARP];
        for lane in lanes(mask) {
            let [b, c] = from.map(|slot| self.registers[slot][lane]);
            let is_shared = address.space.of(self.address(address, lane)) == Space::Shared;
            let update = if is_shared { &atomic.in_shared } else { &atomic.in_global };
            olds[lane] = by_size!(element.bytes(), Word => {
                // SAFETY: `locate` checked the bounds and the alignment.
                let cell = unsafe { &*cells[lane].cast::<Word>() };
                let old = cell.fetch_update(AcqRel, Acquire, |old| Some(update(old as _, b, c) as _));
                old.unwrap_or_else(|old| old) as _
            });
            // No arithmetic gives this NaN.
            if element.format().is_some()
                && olds[lane] == u64::from_ne_bytes([POISON; 8]) & element.mask()
            {
                return fail(lane, Code::LAUNCH_FAILED, "it adds to a sum that was never zeroed");
            }
        }
        Ok(olds)
    }

    /// One byte at a generic address.
    pub fn read_byte(&mut self, at: u64, lane: usize, spaces: &mut Spaces) -> LaneResult<u8> {
        let region = spaces.region(Space::Generic, at, &mut self.stacks[lane].bytes);
        let mut byte = [0];
        spaces.check(&region, at, Access::aligned(Verb::Read, 1), lane)?.read(&mut byte);
        Ok(byte[0])
    }

    /// Where each lane's `bytes` bytes are on the host.
    #[inline(always)]
    fn locate(
        &mut self,
        address: &Address,
        bytes: usize,
        verb: Verb,
        mask: u32,
        spaces: &mut Spaces,
    ) -> LaneResult<[*mut u8; WARP]> {
        let (first, access) = (mask.trailing_zeros() as usize, Access::aligned(verb, bytes));
        let at = self.address(address, first);
        let region = spaces.region(address.space, at, &mut self.stacks[first].bytes);
        let is_noted = verb == Verb::Write && spaces.journal.is_some();
        // Usually one region holds them all, which a loop without branches can tell.
        if region.space != Space::Local && !is_noted && region.allows(at, access) {
            let (start, last) =
                (region.range.start, region.range.end - region.range.start - bytes as u64);
            let (mut cells, mut wrong) = ([region.host; WARP], 0);
            for (lane, cell) in cells.iter_mut().enumerate() {
                let at = self.address(address, lane);
                let offset = at.wrapping_sub(start);
                // The sign of either is set if the offset is beyond the last.
                let flaws = (offset | last.wrapping_sub(offset)) >> 63 | at & (bytes as u64 - 1);
                wrong |= flaws & (u64::from(mask) >> lane & 1).wrapping_neg();
                *cell = cell.wrapping_add(offset as usize);
            }
            if wrong == 0 {
                return Ok(cells);
            }
        }
        self.locate_each(address, bytes, verb, mask, spaces)
    }

    #[inline(never)]
    fn locate_each(
        &mut self,
        address: &Address,
        bytes: usize,
        verb: Verb,
        mask: u32,
        spaces: &mut Spaces,
    ) -> LaneResult<[*mut u8; WARP]> {
        let (mut cells, access) = ([std::ptr::null_mut(); WARP], Access::aligned(verb, bytes));
        // Most lanes use the region of the lane before them.
        let mut region = Region::NONE;
        for lane in lanes(mask) {
            let at = self.address(address, lane);
            if region.space == Space::Local || !region.allows(at, access) {
                region = spaces.region(address.space, at, &mut self.stacks[lane].bytes);
            }
            cells[lane] = spaces.check(&region, at, access, lane)?.host;
        }
        Ok(cells)
    }

    /// Where one lane's bytes are.
    pub fn cell(
        &mut self,
        address: &Address,
        access: Access,
        lane: usize,
        spaces: &mut Spaces,
    ) -> LaneResult<Cell> {
        let at = self.address(address, lane);
        let region = spaces.region(address.space, at, &mut self.stacks[lane].bytes);
        spaces.check(&region, at, access, lane)
    }

    #[inline(always)]
    fn address(&self, address: &Address, lane: usize) -> u64 {
        self.registers[address.base][lane].wrapping_add(address.offset) & address.mask
    }
}

/// A whole warp's loop is unrolled.
#[inline(always)]
fn each_lane(mask: u32, mut action: impl FnMut(usize)) {
    if mask == u32::MAX {
        for lane in 0..WARP {
            action(lane);
        }
    } else {
        for lane in lanes(mask) {
            action(lane);
        }
    }
}
