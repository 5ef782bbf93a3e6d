//! Calls and returns. Each lane has its own stack, and a function's registers are saved only when
//! it calls itself.

use super::spaces::{Bytes, Spaces};
use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::program::{Action, Call, Callee, FUNCTION_WINDOW, Place, Program, Routine};

/// CUDA's limit for one thread.
pub const MOST_LOCAL_BYTES: usize = 512 << 10;
const MOST_DEPTH: usize = 1024;
const FRAME_ALIGNMENT: usize = 64;

#[derive(Default)]
pub struct Stack {
    /// The thread's local memory.
    pub bytes: Bytes,
    frames: Vec<Frame>,
    saved_registers: Vec<u64>,
    /// Arguments or results on their way.
    passing: Vec<u8>,
}

struct Frame {
    routine: usize,
    call_step: usize,
    start: usize,
    /// The length of local memory before the call.
    below: usize,
    is_recursive: bool,
}

impl Stack {
    pub fn reset(&mut self, kernel_frame_bytes: usize) {
        self.bytes.resize(0);
        self.bytes.resize(kernel_frame_bytes);
        self.frames.clear();
        self.saved_registers.clear();
    }

    pub fn is_in_call(&self) -> bool {
        !self.frames.is_empty()
    }

    fn frame_start(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.start)
    }
}

impl Warp {
    pub fn call(&mut self, call: &Call, lane: usize, spaces: &mut Spaces) -> LaneResult<()> {
        self.pick_up(&call.arguments, lane);
        let Callee::Function(address) = call.callee else {
            let words = self.stacks[lane].passing.as_chunks().0;
            let arguments: Vec<u64> = words.iter().copied().map(u64::from_le_bytes).collect();
            let result = self.call_driver(call.callee, &arguments, lane, spaces)?;
            self.stacks[lane].passing = result.to_le_bytes().into();
            return self.put_down(&call.results[..call.results.len().min(1)], lane);
        };
        let index = self.registers[address][lane].wrapping_sub(FUNCTION_WINDOW) as usize;
        let Some(Some(routine)) = spaces.grid.program.routines.get(index) else {
            let reason = "it calls a pointer to no function that the kernel or a table names";
            return fail(lane, Code::LAUNCH_FAILED, reason);
        };

        let stack = &mut self.stacks[lane];
        let below = stack.bytes.as_mut().len();
        let start = below.next_multiple_of(FRAME_ALIGNMENT);
        if stack.frames.len() == MOST_DEPTH || start + routine.frame_bytes > MOST_LOCAL_BYTES {
            return fail(lane, Code::ILLEGAL_ADDRESS, "its stack grew out of bounds");
        }
        let is_recursive = stack.frames.iter().any(|frame| frame.routine == index);
        if is_recursive {
            let values = routine.registers.iter().map(|&slot| self.registers[slot][lane]);
            stack.saved_registers.extend(values);
        }
        stack.frames.push(Frame {
            routine: index,
            call_step: self.current,
            start,
            below,
            is_recursive,
        });
        stack.bytes.resize(start + routine.frame_bytes);
        self.registers[routine.frame][lane] = start as u64;
        self.paths.park(1 << lane, routine.start);
        self.put_down(&routine.parameters, lane)
    }

    /// `ret`, in a device function.
    pub fn give_back(&mut self, lane: usize, program: &Program) -> LaneResult<()> {
        let (routine, call) =
            self.innermost(lane, program).expect("a function runs only when called");
        self.pick_up(&routine.results, lane);
        let stack = &mut self.stacks[lane];
        let frame = stack.frames.pop().expect("it was just read");
        stack.bytes.resize(frame.below);
        if frame.is_recursive {
            let saved = stack
                .saved_registers
                .drain(stack.saved_registers.len() - routine.registers.len()..);
            for (&slot, value) in routine.registers.iter().zip(saved) {
                self.registers[slot][lane] = value;
            }
        }
        self.paths.park(1 << lane, frame.call_step + 1);
        self.put_down(&call.results, lane)
    }

    /// The local address of `bytes` new bytes, which last until the function returns.
    pub fn grow_stack(&mut self, bytes: u64, alignment: usize, lane: usize) -> LaneResult<u64> {
        let stack = &mut self.stacks[lane].bytes;
        let start = stack.as_mut().len().next_multiple_of(alignment);
        let end = start.saturating_add(bytes as usize);
        if end > MOST_LOCAL_BYTES {
            return fail(lane, Code::ILLEGAL_ADDRESS, "its stack grew out of bounds");
        }
        stack.resize(end);
        Ok(start as u64)
    }

    pub fn restore_stack(&mut self, top: u64, lane: usize, program: &Program) -> LaneResult<()> {
        let routine = self.innermost(lane, program);
        let frame_bytes = routine.map_or(program.frame_bytes, |(routine, _)| routine.frame_bytes);
        let stack = &mut self.stacks[lane];
        if !(stack.frame_start() + frame_bytes..=stack.bytes.as_mut().len())
            .contains(&(top as usize))
        {
            return fail(lane, Code::ILLEGAL_ADDRESS, "it restores a stack that it did not save");
        }
        stack.bytes.resize(top as usize);
        Ok(())
    }

    fn innermost<'a>(&self, lane: usize, program: &'a Program) -> Option<(&'a Routine, &'a Call)> {
        let frame = self.stacks[lane].frames.last()?;
        let Action::Call(call) = &program.steps[frame.call_step].action else { return None };
        Some((program.routines[frame.routine].as_ref()?, call))
    }

    /// Copies from the current frame. Each value takes a whole number of words.
    fn pick_up(&mut self, places: &[Place], lane: usize) {
        let stack = &mut self.stacks[lane];
        let start = stack.frame_start();
        stack.passing.clear();
        for place in places {
            match *place {
                Place::Register(slot) => {
                    stack.passing.extend(self.registers[slot][lane].to_le_bytes())
                }
                Place::Frame { offset, bytes } => {
                    stack.passing.extend(&stack.bytes.as_mut()[start + offset..][..bytes]);
                    stack.passing.resize(stack.passing.len().next_multiple_of(8), 0);
                }
            }
        }
    }

    /// Copies what `pick_up` took into the frame that is current now.
    fn put_down(&mut self, places: &[Place], lane: usize) -> LaneResult<()> {
        let stack = &mut self.stacks[lane];
        let (start, mut rest) = (stack.frame_start(), &stack.passing[..]);
        for place in places {
            match (*place, rest.split_first_chunk()) {
                (Place::Register(slot), Some((word, after))) => {
                    (self.registers[slot][lane], rest) = (u64::from_le_bytes(*word), after);
                }
                (Place::Frame { offset, bytes }, _) if bytes <= rest.len() => {
                    stack.bytes.as_mut()[start + offset..][..bytes].copy_from_slice(&rest[..bytes]);
                    rest = &rest[bytes.next_multiple_of(8)..];
                }
                _ => {
                    return fail(
                        lane,
                        Code::LAUNCH_FAILED,
                        "a call does not fit its function's signature",
                    );
                }
            }
        }
        Ok(())
    }
}
