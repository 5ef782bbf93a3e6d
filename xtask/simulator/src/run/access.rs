//! Loads, stores and atomics. Each is checked against the bounds of what it addresses.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::warp::Warp;
use super::{Grid, LaneResult, fail};
use crate::error::Code;
use crate::formula::{Lanes, WARP, lanes};
use crate::memory::{self, POISON};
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

/// The memory that a block sees, apart from each thread's own.
pub struct Spaces<'a> {
    pub grid: &'a Grid<'a>,
    shared: Bytes,
    arguments: Bytes,
}

/// Bytes that start at an address which suits any type.
#[derive(Default)]
pub struct Bytes {
    words: Vec<u64>,
    length: usize,
}

/// Addresses that can be accessed, and where the first of them is on the host.
struct Region {
    range: Range<u64>,
    host: *mut u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Read,
    Write,
}

/// Bytes that were found in bounds. One in global or shared memory is good until its block ends.
pub struct Cell {
    host: *mut u8,
    bytes: usize,
}

impl Cell {
    /// Fills the start of `into`.
    pub fn read(&self, into: &mut [u8]) {
        into.iter_mut().zip(self.bytes()).for_each(|(to, byte)| *to = byte.load(Acquire));
    }

    /// Takes the start of `from`.
    pub fn write(&self, from: &[u8]) {
        from.iter().zip(self.bytes()).for_each(|(&from, byte)| byte.store(from, Release));
    }

    fn bytes(&self) -> &[AtomicU8] {
        // SAFETY: `Warp::cell` checked the bounds, and no cell is kept beyond its memory's life.
        unsafe { std::slice::from_raw_parts(self.host.cast(), self.bytes) }
    }
}

impl Bytes {
    /// New bytes are poisoned.
    pub fn resize(&mut self, length: usize) {
        self.words.resize(length.div_ceil(8), u64::from_ne_bytes([POISON; 8]));
        self.length = length;
    }

    pub fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the words hold at least this many bytes, and any bits are valid in both types.
        unsafe { std::slice::from_raw_parts_mut(self.words.as_mut_ptr().cast(), self.length) }
    }

    fn at(&mut self, start: u64) -> Region {
        Region { range: start..start + self.length as u64, host: self.words.as_mut_ptr().cast() }
    }
}

impl Region {
    const NONE: Self = Self { range: 0..0, host: std::ptr::null_mut() };

    fn holds(&self, address: u64, bytes: u64) -> bool {
        self.range.contains(&address) && bytes <= self.range.end - address
    }
}

impl<'a> Spaces<'a> {
    pub fn new(grid: &'a Grid<'a>) -> Self {
        let mut arguments = Bytes::default();
        arguments.resize(grid.launch.arguments.len());
        arguments.as_mut().copy_from_slice(grid.launch.arguments);
        Self { grid, shared: Bytes::default(), arguments }
    }

    pub fn poison_shared(&mut self) {
        self.shared.resize(0);
        self.shared.resize(self.grid.program.shared_bytes + self.grid.launch.dynamic_shared_bytes);
    }
}

impl Warp {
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
            by_size!(element.bytes(), Word => for lane in lanes(mask) {
                // SAFETY: `locate` checked the bounds and the alignment.
                let cell = unsafe { &*cells[lane].cast::<Word>().add(index) };
                register[lane] = widen(cell.load(Acquire) as _);
            });
        }
        Ok(())
    }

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
            by_size!(element.bytes(), Word => for lane in lanes(mask) {
                // SAFETY: `locate` checked the bounds and the alignment.
                let cell = unsafe { &*cells[lane].cast::<Word>().add(index) };
                cell.store(register[lane] as _, Release);
            });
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
        }
        Ok(olds)
    }

    /// One byte at a generic address.
    pub fn read_byte(&mut self, address: u64, lane: usize, spaces: &mut Spaces) -> LaneResult<u8> {
        let region = self.region(Space::Generic, address, lane, spaces).1;
        if !region.holds(address, 1) {
            return fail(
                lane,
                Code::ILLEGAL_ADDRESS,
                format!("a read at {address:#x} is out of bounds"),
            );
        }
        // SAFETY: the region holds this byte.
        let cell =
            unsafe { AtomicU8::from_ptr(region.host.add((address - region.range.start) as usize)) };
        Ok(cell.load(Acquire))
    }

    /// Where each lane's `bytes` bytes are on the host.
    fn locate(
        &mut self,
        address: &Address,
        bytes: usize,
        verb: Verb,
        mask: u32,
        spaces: &mut Spaces,
    ) -> LaneResult<[*mut u8; WARP]> {
        let (mut cells, bytes) = ([std::ptr::null_mut(); WARP], bytes as u64);
        // Most lanes use the region of the lane before them.
        let (mut space, mut region) = (Space::Local, Region::NONE);
        for lane in lanes(mask) {
            let at = self.address(address, lane);
            if space == Space::Local || !region.holds(at, bytes) {
                (space, region) = self.region(address.space, at, lane, spaces);
                check_bounds(space, &region, at, bytes, verb, lane)?;
            }
            check_alignment(at, bytes, verb, lane)?;
            cells[lane] = region.host.wrapping_add((at - region.range.start) as usize);
        }
        Ok(cells)
    }

    /// Where one lane's `bytes` bytes are.
    pub fn cell(
        &mut self,
        address: &Address,
        bytes: usize,
        alignment: usize,
        verb: Verb,
        lane: usize,
        spaces: &mut Spaces,
    ) -> LaneResult<Cell> {
        let at = self.address(address, lane);
        let (space, region) = self.region(address.space, at, lane, spaces);
        check_bounds(space, &region, at, bytes as u64, verb, lane)?;
        check_alignment(at, alignment as u64, verb, lane)?;
        Ok(Cell { host: region.host.wrapping_add((at - region.range.start) as usize), bytes })
    }

    fn address(&self, address: &Address, lane: usize) -> u64 {
        self.registers[address.base][lane].wrapping_add(address.offset) & address.mask
    }

    fn region(
        &mut self,
        named: Space,
        at: u64,
        lane: usize,
        spaces: &mut Spaces,
    ) -> (Space, Region) {
        let space = named.of(at);
        let start = if named == Space::Generic { space.window() } else { 0 };
        let region = match space {
            Space::Shared => spaces.shared.at(start),
            Space::Local => self.stacks[lane].bytes.at(start),
            Space::Parameter => spaces.arguments.at(start),
            _ => match spaces.grid.memory.near(at) {
                Some((range, gpu)) if gpu.is_none_or(|gpu| gpu == spaces.grid.launch.gpu) => {
                    Region { host: memory::pointer(range.start), range }
                }
                _ => Region::NONE,
            },
        };
        (space, region)
    }
}

fn check_bounds(
    space: Space,
    region: &Region,
    at: u64,
    bytes: u64,
    verb: Verb,
    lane: usize,
) -> LaneResult<()> {
    if region.holds(at, bytes) && (space, verb) != (Space::Parameter, Verb::Write) {
        return Ok(());
    }
    let reason = format!("{} is out of bounds: {}", verb.of(bytes), describe(space, region, at));
    fail(lane, Code::ILLEGAL_ADDRESS, reason)
}

fn check_alignment(at: u64, bytes: u64, verb: Verb, lane: usize) -> LaneResult<()> {
    if at & (bytes - 1) == 0 {
        return Ok(());
    }
    fail(lane, Code::MISALIGNED_ADDRESS, format!("{} at {at:#x} is misaligned", verb.of(bytes)))
}

impl Verb {
    fn of(self, bytes: u64) -> String {
        format!("a {} of {bytes} bytes", if self == Self::Read { "read" } else { "write" })
    }
}

#[cold]
fn describe(space: Space, region: &Region, at: u64) -> String {
    let what = match space {
        Space::Shared => "the block's shared memory",
        Space::Local => "the thread's local memory",
        Space::Parameter => "the kernel's read-only arguments",
        _ if region.host.is_null() => return format!("{at:#x} is in no allocation on this GPU"),
        _ => "an allocation",
    };
    let Range { start, end } = region.range;
    format!("offset {} of {what}, which has {} bytes", at.wrapping_sub(start) as i64, end - start)
}
