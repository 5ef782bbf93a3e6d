//! The memory that a block sees, and the check of an address against the bounds of what it is in.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::order::Journal;
use super::{Grid, LaneResult, fail};
use crate::error::Code;
use crate::memory::{self, POISON};
use crate::program::SHARED_SPACING;
use crate::ptx::Space;

/// The memory that a block sees, apart from each thread's own.
pub struct Spaces<'a> {
    pub grid: &'a Grid<'a>,
    /// The dynamic shared memory, and then each shared variable.
    shared: Vec<Bytes>,
    arguments: Bytes,
    /// Allocations that were used lately, by a few bits of the address.
    recent: [Range<u64>; 64],
    /// Room for the operands of a matrix product.
    pub matrices: [Vec<f64>; 3],
    pub journal: Option<Journal>,
}

/// Bytes that start at an address which suits any type.
#[derive(Default)]
pub struct Bytes {
    words: Vec<u64>,
    length: usize,
}

/// Addresses that can be accessed, and where the first of them is on the host.
pub struct Region {
    pub space: Space,
    pub range: Range<u64>,
    pub host: *mut u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Read,
    Write,
}

/// What each lane of an instruction does at its address.
#[derive(Clone, Copy)]
pub struct Access {
    pub verb: Verb,
    pub bytes: usize,
    pub alignment: usize,
}

/// Bytes that were found in bounds. One in global or shared memory is good until its block ends.
#[derive(Clone, Copy)]
pub struct Cell {
    pub host: *mut u8,
    pub bytes: usize,
}

impl Access {
    pub fn aligned(verb: Verb, bytes: usize) -> Self {
        Self { verb, bytes, alignment: bytes }
    }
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
        // SAFETY: `Spaces::check` found them in bounds, and no cell outlives its memory.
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

    fn at(&mut self, space: Space, start: u64) -> Region {
        let range = start..start + self.length as u64;
        Region { space, range, host: self.words.as_mut_ptr().cast() }
    }
}

impl Region {
    pub const NONE: Self = Self { space: Space::Global, range: 0..0, host: std::ptr::null_mut() };

    pub fn allows(&self, at: u64, access: Access) -> bool {
        self.range.contains(&at)
            && access.bytes as u64 <= self.range.end - at
            && (self.space, access.verb) != (Space::Parameter, Verb::Write)
    }
}

impl<'a> Spaces<'a> {
    pub fn new(grid: &'a Grid<'a>) -> Self {
        let mut arguments = Bytes::default();
        arguments.resize(grid.launch.arguments.len());
        arguments.as_mut().copy_from_slice(grid.launch.arguments);
        let mut shared = vec![];
        shared.resize_with(1 + grid.program.shared.len(), Bytes::default);
        Self {
            grid,
            shared,
            arguments,
            recent: [const { 0..0 }; _],
            matrices: Default::default(),
            journal: None,
        }
    }

    pub fn poison_shared(&mut self) {
        let sizes = self.grid.program.shared.iter().map(|variable| variable.bytes);
        let sizes = [self.grid.launch.dynamic_shared_bytes].into_iter().chain(sizes);
        for (bytes, size) in self.shared.iter_mut().zip(sizes) {
            bytes.resize(0);
            bytes.resize(size);
        }
    }

    /// The block did something that cannot be undone, or whose result may depend on the time.
    pub fn forbid_second_run(&mut self) {
        self.journal = None;
    }

    /// What `at` is in or nearest to, if an instruction names this space.
    #[inline]
    pub fn region(&mut self, named: Space, at: u64, local: &mut Bytes) -> Region {
        let space = named.of(at);
        let start = if named == Space::Generic { space.window() } else { 0 };
        match space {
            Space::Shared => {
                let index = nearest_shared(at).min(self.shared.len() - 1);
                self.shared[index].at(space, start + index as u64 * SHARED_SPACING)
            }
            Space::Local => local.at(space, start),
            Space::Parameter => self.arguments.at(space, start),
            _ => {
                let recent = &mut self.recent[(at >> 20) as usize % 64];
                if !recent.contains(&at) {
                    let Some((range, gpu)) = self.grid.memory.near(at) else { return Region::NONE };
                    if gpu.is_some_and(|gpu| gpu != self.grid.launch.gpu) {
                        return Region::NONE;
                    }
                    *recent = range;
                }
                let host = memory::pointer(recent.start);
                Region { space: Space::Global, range: recent.clone(), host }
            }
        }
    }

    /// Where one lane's bytes are on the host.
    #[inline]
    pub fn check(
        &mut self,
        region: &Region,
        at: u64,
        access: Access,
        lane: usize,
    ) -> LaneResult<Cell> {
        if !region.allows(at, access) || at & (access.alignment as u64 - 1) != 0 {
            return self.refuse(region, at, access, lane);
        }
        let host = region.host.wrapping_add((at - region.range.start) as usize);
        let cell = Cell { host, bytes: access.bytes };
        if let (Some(journal), Space::Global, Verb::Write) =
            (&mut self.journal, region.space, access.verb)
        {
            journal.note(cell);
        }
        Ok(cell)
    }

    #[cold]
    fn refuse(&self, region: &Region, at: u64, access: Access, lane: usize) -> LaneResult<Cell> {
        let verb = if access.verb == Verb::Read { "read" } else { "write" };
        let what = format!("a {verb} of {} bytes", access.bytes);
        if region.allows(at, access) {
            return fail(
                lane,
                Code::MISALIGNED_ADDRESS,
                format!("{what} at {at:#x} is misaligned"),
            );
        }
        let place = self.describe(region, at);
        fail(lane, Code::ILLEGAL_ADDRESS, format!("{what} is out of bounds: {place}"))
    }

    fn describe(&self, region: &Region, at: u64) -> String {
        let Range { start, end } = region.range;
        let what = match region.space {
            Space::Shared => match nearest_shared(start).checked_sub(1) {
                Some(index) => {
                    &format!("the shared variable `{}`", self.grid.program.shared[index].name)
                }
                None => "the block's dynamic shared memory",
            },
            Space::Local => "the thread's local memory",
            Space::Parameter => "the kernel's read-only arguments",
            _ if region.host.is_null() => {
                return format!("{at:#x} is in no allocation on this GPU");
            }
            _ => "an allocation",
        };
        let offset = at.wrapping_sub(start);
        // A shared address may have been computed in 32 bits.
        let offset =
            if region.space == Space::Shared { (offset as i32).into() } else { offset as i64 };
        format!("offset {offset} of {what}, which has {} bytes", end - start)
    }
}

/// An address just before a variable counts as that variable's.
fn nearest_shared(at: u64) -> usize {
    ((at as u32).wrapping_add(SHARED_SPACING as u32 / 4) / SHARED_SPACING as u32) as usize
}
