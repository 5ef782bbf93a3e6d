//! Turns a kernel's text into a [`Program`](crate::program::Program). Anything unknown in it, reached or not, is refused.

mod access;
mod control;
mod copies;
mod linker;
mod matrix;
mod names;
mod together;

use std::collections::HashMap;

use self::linker::Linker;
pub use self::linker::{lay_out, program};
use crate::formula::{self, Lanewise, Modifiers, Second};
use crate::program::{Action, CARRY, SINK, Slot, Step};
use crate::ptx::{Body, Function, Instruction, Mistake, Operand};

/// The problem with the instruction that is being decoded.
type Result<T> = std::result::Result<T, Problem>;

enum Problem {
    UnknownInstruction,
    Other(String),
}

/// Decodes one function.
struct Decoder<'a, 'b> {
    linker: &'b mut Linker<'a>,
    function: &'a Function,
    body: &'b Body<'a>,
    /// The offset of each of the body's variables in its space.
    offsets: Vec<usize>,
    registers: HashMap<(usize, u64), Slot>,
    frame: Slot,
    instruction: &'b Instruction<'a>,
    guard: Option<(Slot, bool)>,
}

impl<'a, 'b> Decoder<'a, 'b> {
    fn decode(&mut self) -> Result<()> {
        let instruction = self.instruction;
        self.guard = match instruction.guard {
            None => None,
            Some(Operand::Not(name)) => Some((self.register(name)?, false)),
            Some(Operand::Name(name, 0)) => Some((self.register(name)?, true)),
            Some(_) => return Err(wrong_operands()),
        };
        let modifiers = &mut Modifiers(instruction.modifiers.clone());
        let has_vector =
            instruction.operands.iter().any(|operand| matches!(operand, Operand::Vector(_)));
        let action = match instruction.opcode {
            "mov" if has_vector => self.pack(modifiers),
            "ld" | "ldu" => self.load(modifiers),
            "st" => self.store(modifiers),
            "atom" | "red" => self.atomic(modifiers),
            "cvta" | "isspacep" => self.convert_address(modifiers),
            "membar" | "fence" | "prefetch" | "prefetchu" | "nanosleep" | "griddepcontrol" => {
                access::hint(instruction.opcode, modifiers)
            }
            "bra" | "brx" | "call" | "ret" | "exit" | "trap" | "brkpt" => self.control(modifiers),
            "alloca" | "stacksave" | "stackrestore" => self.stack(modifiers),
            "mma" | "wmma" | "ldmatrix" | "stmatrix" | "movmatrix" => self.matrix(modifiers),
            "cp" => self.copying(modifiers),
            "bar" | "barrier" => self.barrier(modifiers),
            "shfl" | "vote" | "match" | "redux" | "activemask" => self.collective(modifiers),
            _ => self.compute(modifiers),
        }?;
        if !modifiers.0.is_empty() {
            return Err(Problem::UnknownInstruction);
        }
        self.linker.program.steps.push(Step { at: instruction.at, guard: self.guard, action });
        Ok(())
    }

    fn operands<const N: usize>(&self) -> Result<&'b [Operand<'a>; N]> {
        self.instruction.operands[..].try_into().map_err(|_| wrong_operands())
    }

    fn compute(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let formula = known(formula::formula(self.instruction.opcode, modifiers))?;
        let (target, sources) =
            self.instruction.operands.split_first().ok_or_else(wrong_operands)?;
        if !modifiers.0.is_empty() {
            return Err(Problem::UnknownInstruction);
        }
        if sources.len() != formula.inputs.len() {
            return Err(wrong_operands());
        }
        let mut from = [CARRY; 4];
        for (index, (source, input)) in sources.iter().zip(formula.inputs).enumerate() {
            from[index] = self.source(source, input)?;
        }
        let [to, other] = self.targets(target)?;
        let second = match (formula.second, other) {
            (Second::Carry(function), SINK) => Some((CARRY, function)),
            (_, SINK) => None,
            (Second::Predicate(function), _) => Some((other, function)),
            _ => return Err(wrong_operands()),
        };
        let shortcut = formula::shortcut(self.instruction.opcode, &self.instruction.modifiers);
        Ok(Action::Compute { to, from, function: shortcut.unwrap_or(formula.result), second })
    }

    /// Computes an operand into a slot of its own, in a step before the instruction's.
    fn prepare(&mut self, from: Slot, function: Lanewise) -> Slot {
        let to = self.linker.new_slot();
        self.push_before(unary(to, from, function));
        to
    }

    fn push_before(&mut self, action: Action) {
        self.linker.program.steps.push(Step { at: self.instruction.at, guard: None, action });
    }
}

impl Problem {
    fn at(self, instruction: &Instruction) -> Mistake {
        let problem = match self {
            Self::Other(problem) => problem,
            Self::UnknownInstruction => {
                let name = [&[instruction.opcode], &instruction.modifiers[..]].concat().join(".");
                format!("the instruction `{name}` is not known")
            }
        };
        Mistake { at: instruction.at, problem }
    }
}

fn unary(to: Slot, from: Slot, function: Lanewise) -> Action {
    Action::Compute { to, from: [from; 4], function, second: None }
}

fn known<T>(meaning: Option<T>) -> Result<T> {
    meaning.ok_or(Problem::UnknownInstruction)
}

fn wrong_operands() -> Problem {
    Problem::Other("the instruction is not known with these operands".to_owned())
}
