//! Decodes the instructions that move data.

use super::{Decoder, Problem, Result, known, lay_out, unary, wrong_operands};
use crate::formula::{self, Modifiers};
use crate::program::{Action, Address, Atomic, CARRY, SINK};
use crate::ptx::{Kind, Operand, Space, Type};

impl Decoder<'_, '_> {
    pub(super) fn load(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let [target, address] = self.operands()?;
        let polls = modifiers.one_of(&["volatile", "relaxed", "acquire", "cv", "cg"]).is_some();
        let (space, element, targets) = access(target, modifiers)?;
        let address = self.address(address, space)?;
        let to: Vec<_> = targets.iter().map(|target| self.target(target)).collect::<Result<_>>()?;
        if let [to] = to[..]
            && self.is_argument(address, element)
        {
            let slot = self.linker.new_slot();
            self.linker.program.arguments.push((slot, element, address.offset as usize));
            return Ok(unary(to, slot, formula::copy()));
        }
        Ok(Action::Load { to, address, element, polls })
    }

    /// Such a load gives every thread the same value, so it is done once a launch.
    fn is_argument(&mut self, address: Address, element: Type) -> bool {
        if address.space != Space::Parameter || address.base != self.linker.constant(0) {
            return false;
        }
        let mut bytes = 0;
        for parameter in &self.function.parameters {
            lay_out(parameter, &mut bytes);
        }
        address.offset.saturating_add(element.bytes() as u64) <= bytes as u64
    }

    pub(super) fn store(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let [address, source] = self.operands()?;
        let (space, element, sources) = access(source, modifiers)?;
        let address = self.address(address, space)?;
        if matches!(address.space, Space::Constant | Space::Parameter) {
            return Err(Problem::Other("this state space cannot be written".to_owned()));
        }
        let from = sources.iter().map(|source| self.source(source, element));
        Ok(Action::Store { from: from.collect::<Result<_>>()?, address, element })
    }

    pub(super) fn atomic(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        take_ordering(modifiers);
        let space = modifiers.space().unwrap_or(Space::Generic);
        let element = known(modifiers.next_type())?;
        let copy = &mut Modifiers(modifiers.0.clone());
        let (in_shared, _) = known(formula::update(element, Space::Shared, copy))?;
        let (in_global, count) = known(formula::update(element, Space::Global, modifiers))?;
        let (to, address, sources) = match (self.instruction.opcode, &self.instruction.operands[..])
        {
            ("atom", [target, address, sources @ ..]) => (self.target(target)?, address, sources),
            ("red", [address, sources @ ..]) => (SINK, address, sources),
            _ => return Err(wrong_operands()),
        };
        let address = self.address(address, space)?;
        let is_writable = matches!(address.space, Space::Global | Space::Shared | Space::Generic);
        if sources.len() != count || !is_writable {
            return Err(wrong_operands());
        }
        let from = [self.source(&sources[0], element)?, self.source(&sources[count - 1], element)?];
        Ok(Action::Atomic(Atomic { to, from, address, element, in_global, in_shared }))
    }

    /// `cvta` and `isspacep`.
    pub(super) fn convert_address(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let [target, source] = self.operands()?;
        let space = known(modifiers.space())?;
        let function = if self.instruction.opcode == "isspacep" {
            // Constant memory has global addresses here.
            known((space != Space::Constant).then_some(()))?;
            formula::cheap(move |[a, ..]| (Space::of_generic(a) == space).into())
        } else {
            known(modifiers.one_of(&["u64"]))?;
            let window = space.window();
            formula::add(if modifiers.take("to") { window.wrapping_neg() } else { window })
        };
        Ok(unary(self.target(target)?, self.source(source, Type::U64)?, function))
    }

    /// `mov` between a register and a vector of narrower ones.
    pub(super) fn pack(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let whole = known(modifiers.next_type().filter(|whole| whole.kind == Kind::Bits))?;
        let part = |parts: &[Operand]| match parts.len() {
            count @ (1 | 2 | 4) => Ok(Type { bits: whole.bits / count as u32, ..whole }),
            _ => Err(wrong_operands()),
        };
        match self.operands()? {
            [Operand::Vector(parts), source] => Ok(Action::Unpack {
                bits: part(parts)?.bits,
                to: parts.iter().map(|part| self.target(part)).collect::<Result<_>>()?,
                from: self.source(source, whole)?,
            }),
            [target, Operand::Vector(parts)] => {
                let (part, mut from) = (part(parts)?, [CARRY; 4]);
                for (slot, source) in from.iter_mut().zip(parts) {
                    *slot = self.source(source, part)?;
                }
                // What lands above the whole register's width does no harm.
                let function = formula::cheap(move |parts| {
                    let place = |index: usize| {
                        (parts[index] & part.mask()).unbounded_shl(index as u32 * part.bits)
                    };
                    place(0) | place(1) | place(2) | place(3)
                });
                Ok(Action::Compute { to: self.target(target)?, from, function, second: None })
            }
            _ => Err(wrong_operands()),
        }
    }
}

/// Fences, and the instructions that change only how long a kernel takes.
pub(super) fn hint(opcode: &str, modifiers: &mut Modifiers) -> Result<Action> {
    match opcode {
        "nanosleep" => _ = modifiers.take("u32"),
        // The launch before this one has already finished.
        "griddepcontrol" => _ = known(modifiers.one_of(&["wait", "launch_dependents"]))?,
        "prefetch" | "prefetchu" => {
            modifiers.space();
            modifiers.one_of(&["L1", "L2", "L2::evict_last", "L2::evict_normal"]);
        }
        _ => {
            modifiers.one_of(&["gl", "sc"]);
            take_ordering(modifiers);
        }
    }
    Ok(Action::Fence)
}

/// The space and the type of a load or a store, and the registers that `data` names.
fn access<'a, 'b>(
    data: &'b Operand<'a>,
    modifiers: &mut Modifiers,
) -> Result<(Space, Type, &'b [Operand<'a>])> {
    take_ordering(modifiers);
    let for_caches = ["nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"];
    modifiers.0.retain(|name| {
        !for_caches.contains(name) && !name.starts_with("L1::") && !name.starts_with("L2::")
    });
    let count = match modifiers.one_of(&["v2", "v4", "v8"]) {
        Some("v2") => 2,
        Some("v4") => 4,
        Some(_) => 8,
        None => 1,
    };
    let registers = match data {
        Operand::Vector(registers) => registers,
        register => std::slice::from_ref(register),
    };
    let element = known(modifiers.next_type().filter(|element| element.bits > 1))?;
    if registers.len() != count {
        return Err(wrong_operands());
    }
    Ok((modifiers.space().unwrap_or(Space::Generic), element, registers))
}

/// Every access already acquires or releases, for the whole system.
fn take_ordering(modifiers: &mut Modifiers) {
    modifiers.one_of(&["weak", "volatile", "relaxed", "acquire", "release", "acq_rel"]);
    modifiers.one_of(&["cta", "gpu", "sys"]);
}
