//! Finds an aligned barrier, such as `__syncthreads()`, that only a part of a warp runs.
//!
//! Lanes that return early hold up no barrier, and sound kernels rely on that. So a lane counts as
//! having gone round a barrier only if it went on to make a choice, or to read shared memory, in
//! code that the waiting lanes must run too.

use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::formula::lanes;
use crate::program::{Action, Step};

impl Warp {
    /// The lanes in `mask` run a step that an early return would not share with the others.
    #[inline]
    pub fn note_progress(&mut self, mask: u32) {
        if self.paths.at_barrier != 0 {
            *self.ran_meanwhile.entry(self.current).or_default() |= mask;
        }
    }

    /// Every living lane is at a barrier, and lane `first` at an aligned one.
    pub fn check_convergence(&mut self, first: usize, steps: &[Step]) -> LaneResult<()> {
        let (waiting, barrier) = (self.paths.at_barrier, self.paths.steps[first]);
        self.current = barrier;
        if let Some(lane) = lanes(waiting).find(|&lane| self.paths.steps[lane] != barrier) {
            let reason = format!("a divergent barrier: lane {lane} of this warp waits at another");
            return fail(first, Code::LAUNCH_FAILED, reason);
        }
        // In a function, the others may have been finishing an earlier call.
        if self.stacks[first].is_in_call() {
            return Ok(());
        }
        for (&step, &mask) in &self.ran_meanwhile {
            if let Some(lane) = lanes(mask & !waiting).next()
                && always_follows(steps, barrier, step)
            {
                return fail(
                    lane,
                    Code::LAUNCH_FAILED,
                    "a divergent barrier: this thread went round it",
                );
            }
        }
        Ok(())
    }
}

/// Whether every way from `barrier` to the end passes `later`, and none leads back from there.
fn always_follows(steps: &[Step], barrier: usize, later: usize) -> bool {
    let before = reachable(steps, barrier, Some(later));
    let mut earlier = (0..steps.len()).filter(|&step| before[step] && step != later);
    before[later]
        && !earlier.any(|step| matches!(steps[step].action, Action::Exit))
        && !reachable(steps, later, None)[barrier]
}

/// By step, whether the kernel's own code gets there from `start` without going beyond `stop`.
fn reachable(steps: &[Step], start: usize, stop: Option<usize>) -> Vec<bool> {
    let (mut seen, mut next) = (vec![false; steps.len()], vec![start]);
    while let Some(at) = next.pop() {
        if std::mem::replace(&mut seen[at], true) || Some(at) == stop {
            continue;
        }
        match &steps[at].action {
            Action::Branch(target) => next.push(*target),
            Action::BranchTable { targets, .. } => next.extend(targets),
            Action::Exit | Action::Return | Action::Trap => {}
            _ => next.push(at + 1),
        }
        if steps[at].guard.is_some() {
            next.push(at + 1);
        }
    }
    seen
}
