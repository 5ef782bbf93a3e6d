//! Runs blocks, one at a time, and keeps their barriers.
//!
//! Each warp runs alone until its next barrier. That is the most uneven schedule that CUDA allows
//! between warps, so a missing barrier tends to give a wrong result.

use std::time::Instant;

use super::spaces::Spaces;
use super::warp::{Pause, Warp, take_turn};
use super::{Fault, Grid, LaneResult, count, fail, position};
use crate::error::{Code, Failure};
use crate::formula::{WARP, lanes};
use crate::program::{Action, Barrier};

const BARRIERS: usize = 16;

pub struct Worker<'a> {
    pub spaces: Spaces<'a>,
    /// The position of each thread in a block.
    threads: Vec<[u32; 3]>,
    warps: Vec<State>,
    /// A finished warp's registers serve the next, so a kernel without barriers stays in the cache.
    #[expect(clippy::vec_box, reason = "the boxes move to and from `warps`")]
    spare: Vec<Box<Warp>>,
    barriers: [Arrivals; BARRIERS],
}

/// In which the warps of a block take their turns.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Rising,
    Falling,
}

enum State {
    New,
    Running(Box<Warp>),
    Waiting(Box<Warp>, usize),
    Finished,
}

#[derive(Clone, Copy, Default)]
struct Arrivals {
    warps: usize,
    /// `None` is every warp that has not finished.
    expected_warps: Option<usize>,
    voters: u32,
    in_favour: u32,
}

impl<'a> Worker<'a> {
    pub fn new(grid: &'a Grid<'a>) -> Self {
        let block = grid.launch.block;
        Self {
            spaces: Spaces::new(grid),
            threads: (0..count(block)).map(|number| position(number, block)).collect(),
            warps: Vec::new(),
            spare: Vec::new(),
            barriers: Default::default(),
        }
    }

    pub fn run(&mut self, block: u64, order: Order) -> Result<(), Fault> {
        let grid = self.spaces.grid;
        let fault =
            |failure, place| Fault { failure, block: position(block, grid.launch.grid), place };
        let (started, warps) = (Instant::now(), self.threads.len().div_ceil(WARP));
        self.spaces.poison_shared();
        self.barriers = Default::default();
        self.warps.clear();
        self.warps.resize_with(warps, || State::New);
        while !self.warps.iter().all(|warp| matches!(warp, State::Finished)) {
            let mut has_run = false;
            for turn in 0..warps {
                let number = if order == Order::Rising { turn } else { warps - 1 - turn };
                let Some(mut warp) = self.take(block, number) else { continue };
                has_run = true;
                let barrier = self.run_warp(&mut warp, started).map_err(|(lane, failure)| {
                    let at = grid.program.steps[warp.current].at;
                    fault(failure, Some((self.threads[number * WARP + lane], at)))
                })?;
                match barrier {
                    Some(barrier) => self.warps[number] = State::Waiting(warp, barrier),
                    // What it left in its registers would differ between two runs.
                    None if warp.paths.alive() == 0 && self.spaces.journal.is_some() => {}
                    None if warp.paths.alive() == 0 => self.spare.push(warp),
                    None => self.warps[number] = State::Running(warp),
                }
                self.open_barriers();
            }
            if !has_run {
                return Err(fault(
                    never_ends("its threads wait at a barrier that cannot open"),
                    None,
                ));
            }
        }
        Ok(())
    }

    /// The warp, if it can run. It counts as finished until it is put back.
    fn take(&mut self, block: u64, number: usize) -> Option<Box<Warp>> {
        match std::mem::replace(&mut self.warps[number], State::Finished) {
            State::Running(warp) => Some(warp),
            State::New => {
                let grid = self.spaces.grid;
                let mut warp = self.spare.pop().unwrap_or_else(|| Box::new(Warp::new(grid)));
                warp.start(grid, block, number, self.threads.chunks(WARP).nth(number)?);
                Some(warp)
            }
            other => {
                self.warps[number] = other;
                None
            }
        }
    }

    /// Returns the barrier that the warp now waits at.
    fn run_warp(&mut self, warp: &mut Warp, started: Instant) -> LaneResult<Option<usize>> {
        let grid = self.spaces.grid;
        loop {
            let pause = take_turn(warp, &mut self.spaces)?;
            let alive = warp.paths.alive();
            if alive == 0 {
                return Ok(None);
            }
            let lane = alive.trailing_zeros() as usize;
            if started.elapsed() > grid.launch.deadline || grid.fault.get().is_some() {
                let seconds = grid.launch.deadline.as_secs_f32();
                let reason = format!("it did not end within the deadline of {seconds} s");
                return fail(lane, Code::LAUNCH_TIMEOUT, reason);
            }
            match pause {
                Pause::Looping if warp.has_polled => {
                    self.spaces.forbid_second_run();
                    return Ok(None);
                }
                Pause::Looping => {}
                Pause::Arrived(barrier, lane) => {
                    return self.arrive(warp, barrier, lane).map(|_| None);
                }
                Pause::Stuck if warp.paths.gathering == 0 => {
                    return self.wait(warp, lane).map(Some);
                }
                Pause::Stuck => {
                    let lane = warp.paths.gathering.trailing_zeros() as usize;
                    warp.current = warp.paths.steps[lane];
                    return Err((lane, never_ends("it waits for lanes that do not come")));
                }
            }
        }
    }

    /// Every living lane of the warp is at a barrier.
    fn wait(&mut self, warp: &mut Warp, first: usize) -> LaneResult<usize> {
        if self.barrier_of(warp, first).is_aligned {
            warp.check_convergence(first, &self.spaces.grid.program.steps)?;
        }
        warp.ran_meanwhile.clear();
        let number = self.arrive(warp, self.barrier_of(warp, first), first)?;
        for lane in lanes(warp.paths.at_barrier) {
            let barrier = self.barrier_of(warp, lane);
            if warp.registers[barrier.number][lane] as u32 as usize != number {
                return Err((lane, never_ends("one warp's lanes wait at different barriers")));
            }
            if let Some((_, _, predicate)) = barrier.vote {
                self.barriers[number].voters += 1;
                self.barriers[number].in_favour += warp.registers[predicate][lane] as u32 & 1;
            }
        }
        Ok(number)
    }

    fn arrive(&mut self, warp: &Warp, barrier: &Barrier, lane: usize) -> LaneResult<usize> {
        let read = |slot: usize| warp.registers[slot][lane] as u32 as usize;
        let (number, threads) = (read(barrier.number), barrier.threads.map(read));
        if number >= BARRIERS || threads.is_some_and(|threads| !threads.is_multiple_of(WARP)) {
            return fail(lane, Code::LAUNCH_FAILED, "the barrier's operands are not valid");
        }
        self.barriers[number].warps += 1;
        self.barriers[number].expected_warps = threads.map(|threads| threads / WARP);
        Ok(number)
    }

    fn open_barriers(&mut self) {
        for number in 0..BARRIERS {
            let arrivals = self.barriers[number];
            let living =
                || self.warps.iter().filter(|warp| !matches!(warp, State::Finished)).count();
            if arrivals.warps == 0
                || arrivals.warps < arrivals.expected_warps.unwrap_or_else(living)
            {
                continue;
            }
            self.barriers[number] = Arrivals::default();
            for index in 0..self.warps.len() {
                self.warps[index] = match std::mem::replace(&mut self.warps[index], State::Finished)
                {
                    State::Waiting(mut warp, at) if at == number => {
                        self.release(&mut warp, arrivals);
                        State::Running(warp)
                    }
                    other => other,
                };
            }
        }
    }

    fn release(&self, warp: &mut Warp, arrivals: Arrivals) {
        for lane in lanes(warp.paths.at_barrier) {
            if let Some((vote, to, _)) = self.barrier_of(warp, lane).vote {
                warp.registers[to][lane] = vote.outcome(arrivals.in_favour, arrivals.voters);
            }
        }
        warp.paths.release(warp.paths.at_barrier);
    }

    fn barrier_of(&self, warp: &Warp, lane: usize) -> &'a Barrier {
        match &self.spaces.grid.program.steps[warp.paths.steps[lane]].action {
            Action::Barrier(barrier) => barrier,
            _ => unreachable!("a lane waits only at the step of a barrier"),
        }
    }
}

fn never_ends(why: &str) -> Failure {
    Code::LAUNCH_TIMEOUT.because(format!("it would miss any deadline, because {why}"))
}
