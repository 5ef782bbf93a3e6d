//! Finds a missing barrier in a launch of one block, which has no neighbour to try the other order
//! of warps. The block runs in one order, is undone, and runs in the other.

use std::collections::HashSet;

use super::block::{Order, Worker};
use super::spaces::Cell;
use super::{Fault, Grid};
use crate::error::Code;

/// A block that writes more often than this is not run again.
const MOST_WRITES: usize = 1 << 20;

/// What a block overwrote in global memory, oldest first.
#[derive(Default)]
pub struct Journal {
    before: Vec<Value>,
}

type Value = (Cell, [u8; 8]);

impl Journal {
    /// The cell is about to be written.
    pub fn note(&mut self, Cell { host, bytes }: Cell) {
        for start in (0..bytes).step_by(8).take(MOST_WRITES - self.before.len()) {
            self.before
                .push(now(Cell { host: host.wrapping_add(start), bytes: (bytes - start).min(8) }));
        }
    }
}

/// One run of the block.
struct Trial {
    before: Vec<Value>,
    after: Vec<Value>,
}

pub fn run_in_both(grid: &Grid) -> Result<(), Fault> {
    let Some(first) = Trial::run(grid, Order::Rising)? else { return Ok(()) };
    first.undo();
    let Some(second) = Trial::run(grid, Order::Falling)? else { return Ok(()) };
    let mut changed = first.first_changed();
    second.undo();
    first.after.iter().for_each(|(cell, value)| cell.write(value));
    changed = changed.or_else(|| second.first_changed());
    match changed {
        // If only the order of the same writes differs, the kernel lets any of its writers win.
        Some(cell) if first.values() != second.values() => {
            let reason = format!(
                "a barrier is missing: what it writes at {:p} depends on which warp runs first",
                cell.host
            );
            Err(Fault { failure: Code::LAUNCH_FAILED.because(reason), block: [0; 3], place: None })
        }
        _ => Ok(()),
    }
}

impl Trial {
    /// `None` is a run that stands, because it cannot be undone or may rightly differ from another.
    fn run(grid: &Grid, order: Order) -> Result<Option<Self>, Fault> {
        let mut worker = Worker::new(grid);
        worker.spaces.journal = Some(Journal::default());
        worker.run(0, order)?;
        let journal = worker.spaces.journal.filter(|journal| journal.before.len() < MOST_WRITES);
        Ok(journal.map(|Journal { before }| Self {
            after: before.iter().map(|&(cell, _)| now(cell)).collect(),
            before,
        }))
    }

    fn undo(&self) {
        self.before.iter().rev().for_each(|(cell, value)| cell.write(value));
    }

    /// A cell that no longer holds what this run left in it.
    fn first_changed(&self) -> Option<Cell> {
        self.after.iter().find(|&&(cell, value)| now(cell).1 != value).map(|&(cell, _)| cell)
    }

    /// Every value that each cell has held.
    fn values(&self) -> HashSet<(*mut u8, [u8; 8])> {
        self.before.iter().chain(&self.after).map(|&(cell, value)| (cell.host, value)).collect()
    }
}

fn now(cell: Cell) -> Value {
    let mut value = [0; 8];
    cell.read(&mut value);
    (cell, value)
}
