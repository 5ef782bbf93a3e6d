//! Turns a kernel's text into a [`Program`]. Anything unknown in it, reached or not, is refused.

mod access;
mod control;
mod copies;
mod matrix;
mod names;
mod together;

use std::collections::HashMap;
use std::sync::Arc;

use crate::formula::{self, Lanewise, Modifiers, Product, Second};
use crate::program::{Action, CARRY, Program, Routine, SHARED_SPACING, SINK, Slot, Special, Step};
use crate::ptx::{
    Body, Function, Initial, Instruction, Item, Mistake, Module, Operand, Space, Variable,
};

/// The problem with the instruction that is being decoded.
type Result<T> = std::result::Result<T, Problem>;

enum Problem {
    UnknownInstruction,
    Other(String),
}

/// What all the functions of one program share.
struct Linker<'a> {
    text: &'a str,
    module: &'a Module,
    /// The address of each of the module's global and constant variables.
    addresses: &'a [u64],
    program: Program,
    constants: HashMap<u64, Slot>,
    specials: HashMap<Special, Slot>,
    /// By their modifiers.
    products: HashMap<String, Arc<Product>>,
    /// The address of each of the module's shared variables that is used.
    shared: HashMap<usize, u64>,
    dynamic_alignment: usize,
    /// Functions that are named somewhere, and may not be decoded yet.
    wanted: Vec<usize>,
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

pub fn program(
    text: &str,
    module: &Module,
    addresses: &[u64],
    kernel: usize,
) -> std::result::Result<Program, Mistake> {
    let mut linker = Linker {
        text,
        module,
        addresses,
        program: Program { slots: CARRY + 1, ..Program::default() },
        constants: HashMap::new(),
        specials: HashMap::new(),
        products: HashMap::new(),
        shared: HashMap::new(),
        dynamic_alignment: 1,
        wanted: Vec::new(),
    };
    linker.program.routines.resize_with(module.functions.len(), || None);
    linker.program.frame_bytes = linker.routine(kernel)?.frame_bytes;
    while let Some(index) = linker.wanted.pop() {
        let function = &module.functions[index];
        if linker.program.routines[index].is_none()
            && !function.is_kernel
            && function.body.is_some()
        {
            linker.program.routines[index] = Some(linker.routine(index)?);
        }
    }
    let mut program = linker.program;
    if program.shared.len() as u64 >= u64::from(u32::MAX) / SHARED_SPACING {
        let at = module.functions[kernel].body.unwrap_or_default();
        return Err(Mistake { at, problem: "it has too many shared variables".to_owned() });
    }
    program.shared_bytes = program.shared_bytes.next_multiple_of(linker.dynamic_alignment);
    Ok(program)
}

/// Puts `variable` after the `used` bytes of a space, and returns its offset.
pub fn lay_out(variable: &Variable, used: &mut usize) -> usize {
    let offset = used.next_multiple_of(variable.alignment);
    // It is far beyond every limit by then, and cannot overflow.
    *used = (offset + variable.bytes).min(1 << 48);
    offset
}

impl Linker<'_> {
    fn new_slot(&mut self) -> Slot {
        self.program.slots += 1;
        self.program.slots - 1
    }

    fn constant(&mut self, value: u64) -> Slot {
        if let Some(&slot) = self.constants.get(&value) {
            return slot;
        }
        let slot = self.new_slot();
        self.constants.insert(value, slot);
        self.program.constants.push((slot, value));
        slot
    }

    /// Returns its address.
    fn place_shared(&mut self, variable: &Variable) -> u64 {
        lay_out(variable, &mut self.program.shared_bytes);
        self.program.shared.push(variable.clone());
        self.program.shared.len() as u64 * SHARED_SPACING
    }

    /// A call through a pointer may reach any function that a table, such as a vtable, names.
    fn want_functions_in_tables(&mut self) {
        for initial in self.module.variables.iter().flat_map(|variable| &variable.initial) {
            if let Initial::Address { of, .. } = initial
                && let Some(&Item::Function(index)) = self.module.names.get(of)
            {
                self.wanted.push(index);
            }
        }
    }

    fn routine(&mut self, index: usize) -> std::result::Result<Routine, Mistake> {
        let function = &self.module.functions[index];
        let at = function.body.unwrap_or_default();
        if let Some(directive) = &function.unknown_directive {
            return Err(Mistake {
                at,
                problem: format!("the directive `.{directive}` is not known"),
            });
        }
        let body = Body::read(self.text, function, at)?;
        let (offsets, frame_bytes) = self.lay_out_variables(function, &body);
        let frame = if function.is_kernel { self.constant(0) } else { self.new_slot() };
        // A body may end without one.
        let ret = Instruction {
            at,
            scope: 0,
            guard: None,
            opcode: "ret",
            modifiers: vec![],
            operands: vec![],
        };
        let mut decoder = Decoder {
            linker: self,
            function,
            body: &body,
            offsets,
            registers: HashMap::new(),
            frame,
            instruction: &ret,
            guard: None,
        };

        let mut starts = Vec::new();
        for instruction in body.instructions.iter().chain([&ret]) {
            starts.push(decoder.linker.program.steps.len());
            decoder.instruction = instruction;
            decoder.decode().map_err(|problem| problem.at(instruction))?;
        }
        let count = function.parameters.len();
        let mut parameters: Vec<_> =
            (0..count + function.results.len()).map(|index| decoder.place_of(index, 0)).collect();
        let results = parameters.split_off(count);
        let registers = decoder.registers.into_values().chain([frame]).collect();

        // Until here, a branch named the index of an instruction.
        for step in &mut self.program.steps[starts[0]..] {
            match &mut step.action {
                Action::Branch(target) => *target = starts[*target],
                Action::BranchTable { targets, .. } => {
                    targets.iter_mut().for_each(|target| *target = starts[*target]);
                }
                _ => {}
            }
        }
        Ok(Routine { start: starts[0], frame, frame_bytes, registers, parameters, results })
    }

    /// Each variable's offset, and the size of the frame. Only a kernel's own parameters are in
    /// parameter space: those of calls are in the frame.
    fn lay_out_variables(&mut self, function: &Function, body: &Body) -> (Vec<usize>, usize) {
        let (mut offsets, mut parameter_bytes, mut frame_bytes) = (Vec::new(), 0, 0);
        for (index, variable) in body.variables.iter().enumerate() {
            offsets.push(match variable.space {
                _ if function.is_kernel && index < function.parameters.len() => {
                    lay_out(variable, &mut parameter_bytes)
                }
                Space::Parameter | Space::Local => lay_out(variable, &mut frame_bytes),
                Space::Shared => self.place_shared(variable) as usize,
                _ => 0,
            });
        }
        (offsets, frame_bytes)
    }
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
            "membar" | "fence" | "prefetch" | "prefetchu" | "nanosleep" => {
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
