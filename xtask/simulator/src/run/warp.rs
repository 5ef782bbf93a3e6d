//! One warp's registers, and the loop that runs its instructions.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::sync::atomic::{self, Ordering};
use std::time::Instant;

use super::calls::Stack;
use super::copies::Copies;
use super::paths::Paths;
use super::spaces::Spaces;
use super::{Grid, LaneResult, fail, position};
use crate::error::Code;
use crate::formula::{Lanes, WARP, lanes, vectorised};
use crate::memory::POISON;
use crate::program::{Action, Barrier, Slot, Special, Step};
use crate::ptx::Space;

/// How many loops and calls a warp runs before it looks up.
const JUMPS_PER_TURN: u32 = 64;

pub struct Warp {
    pub registers: Vec<Lanes>,
    pub paths: Paths,
    pub stacks: [Stack; WARP],
    pub copies: Copies,
    /// The step that ran last.
    pub current: usize,
    /// Whether this turn read something that another thread may be about to change.
    pub has_polled: bool,
    /// Steps that ran while other lanes were at a barrier, and the lanes that ran them.
    pub ran_meanwhile: BTreeMap<usize, u32>,
}

/// Why a warp's turn ended.
pub enum Pause<'a> {
    /// No lane can run.
    Stuck,
    /// It can go on, and `has_polled` says whether others should go first.
    Looping,
    /// It signalled this barrier from this lane, and does not wait.
    Arrived(&'a Barrier, usize),
}

vectorised! {
    pub fn take_turn['a](warp: &mut Warp, spaces: &mut Spaces<'a>) -> LaneResult<Pause<'a>> {
        warp.run_steps(spaces)
    }
}

impl Warp {
    /// With the slots that are the same in the whole launch.
    pub fn new(grid: &Grid) -> Self {
        let mut registers = vec![[u64::from_ne_bytes([POISON; 8]); WARP]; grid.program.slots];
        for &(slot, value) in &grid.program.constants {
            registers[slot] = [value; WARP];
        }
        for &(slot, element, offset) in &grid.program.arguments {
            let mut bytes = [0; 8];
            bytes[..element.bytes()]
                .copy_from_slice(&grid.launch.arguments[offset..][..element.bytes()]);
            registers[slot] = [element.widener()(u64::from_le_bytes(bytes)); WARP];
        }
        let (paths, stacks, copies, ran_meanwhile) = Default::default();
        Self { registers, paths, stacks, copies, current: 0, has_polled: false, ran_meanwhile }
    }

    /// Makes this warp `number` of a block. `threads` has the position of each of its lanes.
    pub fn start(&mut self, grid: &Grid, block: u64, number: usize, threads: &[[u32; 3]]) {
        let launch = grid.launch;
        for &(slot, special) in &grid.program.specials {
            let register = &mut self.registers[slot];
            match special {
                Special::ThreadIndex(axis) => {
                    register.iter_mut().zip(threads).for_each(|(to, at)| *to = at[axis].into());
                }
                Special::BlockIndex(axis) => {
                    register.fill(position(block, launch.grid)[axis].into())
                }
                Special::BlockSize(axis) => register.fill(launch.block[axis].into()),
                Special::GridSize(axis) => register.fill(launch.grid[axis].into()),
                Special::Lane => *register = std::array::from_fn(|lane| lane as u64),
                Special::Warp => register.fill(number as u64),
                Special::LaneMask(wanted) => {
                    let [below, own, above] = wanted.map(u64::from);
                    *register = std::array::from_fn(|lane| {
                        below * ((1 << lane) - 1) + (own << lane) + above * (!1 << lane)
                    });
                }
                Special::DynamicSharedBytes => register.fill(launch.dynamic_shared_bytes as u64),
            }
        }
        self.stacks.iter_mut().for_each(|stack| stack.reset(grid.program.frame_bytes));
        self.copies.reset();
        self.paths = Paths::start(u32::MAX >> (WARP - threads.len()));
    }

    #[inline(always)]
    fn run_steps<'a>(&mut self, spaces: &mut Spaces<'a>) -> LaneResult<Pause<'a>> {
        let steps = &spaces.grid.program.steps;
        let (mut result, mut other) = ([0; WARP], [0; WARP]);
        let mut jumps = 0;
        self.has_polled = false;
        while self.paths.choose() {
            self.current = self.paths.next;
            self.paths.next += 1;
            let step = &steps[self.current];
            let mask = self.taking_part(step);
            if mask == 0 {
                continue;
            }
            match &step.action {
                Action::Compute { to, from, function, second: None }
                    if mask == u32::MAX && !from.contains(to) =>
                {
                    let (below, rest) = self.registers.split_at_mut(*to);
                    let (target, above) =
                        rest.split_first_mut().expect("every slot has a register");
                    let operand =
                        |slot: Slot| below.get(slot).unwrap_or_else(|| &above[slot - to - 1]);
                    function(
                        [operand(from[0]), operand(from[1]), operand(from[2]), operand(from[3])],
                        mask,
                        target,
                    );
                }
                Action::Compute { to, from: [a, b, c, d], function, second } => {
                    let registers = &self.registers;
                    let operands = [&registers[*a], &registers[*b], &registers[*c], &registers[*d]];
                    function(operands, mask, &mut result);
                    if let Some((to, function)) = second {
                        function(operands, mask, &mut other);
                        self.write(*to, mask, &other);
                    }
                    self.write(*to, mask, &result);
                }
                &Action::Branch(target) => {
                    jumps += u32::from(target <= self.current);
                    self.paths.jump(mask, target);
                }
                Action::Barrier(barrier) if !barrier.waits => {
                    return Ok(Pause::Arrived(barrier, mask.trailing_zeros() as usize));
                }
                action => {
                    jumps +=
                        u32::from(matches!(action, Action::Call(_) | Action::BranchTable { .. }));
                    self.act(action, mask, spaces)?;
                }
            }
            if jumps == JUMPS_PER_TURN {
                if self.has_polled {
                    self.paths.rotate(self.current);
                }
                return Ok(Pause::Looping);
            }
        }
        Ok(Pause::Stuck)
    }

    #[inline(always)]
    fn act(&mut self, action: &Action, mask: u32, spaces: &mut Spaces) -> LaneResult<()> {
        static STARTED: LazyLock<Instant> = LazyLock::new(Instant::now);
        match action {
            Action::Load { to, address, element, polls } => {
                self.has_polled |= polls;
                if address.space == Space::Shared {
                    self.note_progress(mask);
                }
                self.load(to, address, *element, mask, spaces)?;
            }
            Action::Store { from, address, element } => {
                self.store(from, address, *element, mask, spaces)?
            }
            Action::Atomic(atomic) => {
                self.has_polled = true;
                spaces.forbid_second_run();
                let old = self.update(atomic, mask, spaces)?;
                self.write(atomic.to, mask, &old);
            }
            Action::Copying(copying) => self.copy(copying, mask, spaces)?,
            Action::Fence => {
                self.has_polled = true;
                atomic::fence(Ordering::SeqCst);
            }
            Action::Unpack { to, from, bits } => {
                let whole = self.registers[*from];
                for (index, &to) in (0..).zip(to) {
                    self.write(to, mask, &whole.map(|whole| whole >> (index * bits)));
                }
            }
            &Action::Clock { to } => {
                spaces.forbid_second_run();
                self.write(to, mask, &[STARTED.elapsed().as_nanos() as u64; WARP])
            }
            &Action::ActiveMask { to } => self.write(to, mask, &[mask.into(); WARP]),
            Action::BranchTable { index, targets } => {
                for lane in lanes(mask) {
                    let Some(&target) = targets.get(self.registers[*index][lane] as u32 as usize)
                    else {
                        return fail(
                            lane,
                            Code::LAUNCH_FAILED,
                            "a branch's index is out of bounds",
                        );
                    };
                    self.paths.park(1 << lane, target);
                }
            }
            Action::Call(call) => lanes(mask).try_for_each(|lane| self.call(call, lane, spaces))?,
            Action::Return => {
                lanes(mask).try_for_each(|lane| self.give_back(lane, spaces.grid.program))?
            }
            &Action::GrowStack { to, bytes, mask: bits, alignment } => {
                for lane in lanes(mask) {
                    let bytes = self.registers[bytes][lane] & bits;
                    self.registers[to][lane] = self.grow_stack(bytes, alignment, lane)?;
                }
            }
            &Action::RestoreStack { top, mask: bits } => {
                for lane in lanes(mask) {
                    self.restore_stack(
                        self.registers[top][lane] & bits,
                        lane,
                        spaces.grid.program,
                    )?;
                }
            }
            Action::Matrix(matrix) => self.meet(matrix, mask, spaces)?,
            Action::Exit => self.paths.exit(mask),
            Action::Trap => {
                return fail(mask.trailing_zeros() as usize, Code::LAUNCH_FAILED, "it trapped");
            }
            Action::Collective(collective) if self.shuffle_at_once(collective, mask) => {}
            Action::Collective(collective) => self.gather(collective, mask, spaces.grid.program)?,
            Action::Barrier(_) => {
                self.paths.leave(mask, self.current);
                self.paths.at_barrier |= mask;
            }
            Action::Compute { .. } | Action::Branch(_) => {
                unreachable!("the loop runs these itself")
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn taking_part(&mut self, step: &Step) -> u32 {
        let Some((predicate, wanted)) = step.guard else { return self.paths.active };
        self.note_progress(self.paths.active);
        let set = self.ballot(predicate);
        self.paths.active & if wanted { set } else { !set }
    }

    /// The lanes in which a predicate is true.
    #[inline(always)]
    pub fn ballot(&self, predicate: Slot) -> u32 {
        let bits = self.registers[predicate].iter().enumerate();
        bits.fold(0, |set, (lane, &bit)| set | (bit as u32 & 1) << lane)
    }

    #[inline(always)]
    pub fn write(&mut self, to: Slot, mask: u32, values: &Lanes) {
        let register = &mut self.registers[to];
        if mask == u32::MAX {
            *register = *values;
        } else {
            for lane in 0..WARP {
                let taken = (u64::from(mask) >> lane & 1).wrapping_neg();
                register[lane] = values[lane] & taken | register[lane] & !taken;
            }
        }
    }
}
