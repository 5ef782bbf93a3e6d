//! Runs a program. Blocks are spread over the host's cores, the warps of a block take turns, and
//! the lanes of a warp run each instruction together.

mod access;
mod block;
mod calls;
mod copies;
mod divergence;
mod matrix;
mod order;
mod paths;
mod print;
mod spaces;
mod together;
mod warp;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::thread;
use std::time::Duration;

pub use calls::MOST_LOCAL_BYTES;

use self::block::{Order, Worker};
use crate::error::{Code, Failure};
use crate::formula::WARP;
use crate::memory::Memory;
use crate::program::Program;

/// With fewer threads than this, starting a worker costs more than it saves.
const THREADS_PER_WORKER: u64 = 256;

/// One launch of a kernel, already checked against the GPU's limits.
pub struct Launch<'a> {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: usize,
    /// The arguments, each at its parameter's offset.
    pub arguments: &'a [u8],
    pub gpu: usize,
    /// How long one block may run.
    pub deadline: Duration,
}

/// A failure, and where it happened.
pub struct Fault {
    pub failure: Failure,
    pub block: [u32; 3],
    /// The thread, and the instruction's place in the text.
    pub place: Option<([u32; 3], usize)>,
}

/// What every worker shares.
struct Grid<'a> {
    program: &'a Program,
    launch: &'a Launch<'a>,
    memory: &'a Memory,
    /// The first one stops all the others.
    fault: OnceLock<Fault>,
}

/// A failure in one lane of the instruction that is running.
type LaneResult<T> = Result<T, (usize, Failure)>;

pub fn run(program: &Program, launch: &Launch, memory: &Memory) -> Result<(), Fault> {
    static CORES: LazyLock<u64> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, |cores| cores.get() as u64));
    let grid = Grid { program, launch, memory, fault: OnceLock::new() };
    let (blocks, next) = (count(launch.grid), AtomicU64::new(0));
    if blocks == 1 && count(launch.block) > WARP as u64 {
        return order::run_in_both(&grid);
    }
    let work = || {
        let mut worker = Worker::new(&grid);
        loop {
            // In order, as a block that waits for an earlier one expects.
            let number = next.fetch_add(1, Ordering::Relaxed);
            if number >= blocks || grid.fault.get().is_some() {
                return;
            }
            // A race can hide in one order, so neighbouring blocks use opposite ones.
            let order = if number.is_multiple_of(2) { Order::Rising } else { Order::Falling };
            if let Err(fault) = worker.run(number, order) {
                _ = grid.fault.set(fault);
            }
        }
    };
    let useful = blocks.min(blocks.saturating_mul(count(launch.block)) / THREADS_PER_WORKER);
    thread::scope(|scope| {
        for _ in 1..useful.min(*CORES) {
            // If the host refuses a thread, the others do its share.
            _ = thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    grid.fault.into_inner().map_or(Ok(()), Err)
}

fn count(size: [u32; 3]) -> u64 {
    size.into_iter().map(u64::from).product()
}

/// The position of item `number`, where x changes fastest.
fn position(number: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [number % x, number / x % y, number / x / y].map(|index| index as u32)
}

fn fail<T>(lane: usize, code: Code, reason: impl Into<String>) -> LaneResult<T> {
    Err((lane, code.because(reason)))
}
