//! Joins a kernel and the functions that it calls into one program, and places their variables.

use std::collections::HashMap;
use std::sync::Arc;

use super::Decoder;
use crate::formula::Product;
use crate::program::{Action, CARRY, Program, Routine, SHARED_SPACING, Slot, Special};
use crate::ptx::{Body, Function, Initial, Instruction, Item, Mistake, Module, Space, Variable};

/// What all the functions of one program share.
pub(super) struct Linker<'a> {
    text: &'a str,
    pub module: &'a Module,
    /// The address of each of the module's global and constant variables.
    pub addresses: &'a [u64],
    pub program: Program,
    constants: HashMap<u64, Slot>,
    pub specials: HashMap<Special, Slot>,
    /// By their modifiers.
    pub products: HashMap<String, Arc<Product>>,
    /// The address of each of the module's shared variables that is used.
    pub shared: HashMap<usize, u64>,
    pub dynamic_alignment: usize,
    /// Functions that are named somewhere, and may not be decoded yet.
    pub wanted: Vec<usize>,
}

pub fn program(
    text: &str,
    module: &Module,
    addresses: &[u64],
    kernel: usize,
) -> Result<Program, Mistake> {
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
    pub fn new_slot(&mut self) -> Slot {
        self.program.slots += 1;
        self.program.slots - 1
    }

    pub fn constant(&mut self, value: u64) -> Slot {
        if let Some(&slot) = self.constants.get(&value) {
            return slot;
        }
        let slot = self.new_slot();
        self.constants.insert(value, slot);
        self.program.constants.push((slot, value));
        slot
    }

    /// Returns its address.
    pub fn place_shared(&mut self, variable: &Variable) -> u64 {
        lay_out(variable, &mut self.program.shared_bytes);
        self.program.shared.push(variable.clone());
        self.program.shared.len() as u64 * SHARED_SPACING
    }

    /// A call through a pointer may reach any function that a table, such as a vtable, names.
    pub fn want_functions_in_tables(&mut self) {
        for initial in self.module.variables.iter().flat_map(|variable| &variable.initial) {
            if let Initial::Address { of, .. } = initial
                && let Some(&Item::Function(index)) = self.module.names.get(of)
            {
                self.wanted.push(index);
            }
        }
    }

    fn routine(&mut self, index: usize) -> Result<Routine, Mistake> {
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
