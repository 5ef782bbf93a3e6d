//! Gives each operand its slot.

use super::{Decoder, Problem, Result, wrong_operands};
use crate::formula::{self, WARP};
use crate::program::{Action, Address, FUNCTION_WINDOW, Place, SINK, Slot, Special};
use crate::ptx::{Item, Local, Operand, Space, Type};

impl Decoder<'_, '_> {
    pub(super) fn find(&self, name: &str) -> Option<Local<'_>> {
        self.body.find(self.instruction.scope, name)
    }

    pub(super) fn register(&mut self, name: &str) -> Result<Slot> {
        self.typed_register(name).map(|(slot, _)| slot).ok_or_else(|| unknown(name))
    }

    fn typed_register(&mut self, name: &str) -> Option<(Slot, Type)> {
        let Local::Variable(index, number) = self.find(name)? else { return None };
        let variable = &self.body.variables[index];
        let (Space::Register, Some(element)) = (variable.space, variable.element) else {
            return None;
        };
        Some((self.slot_of(index, number), element))
    }

    pub(super) fn is_predicate(&mut self, operand: &Operand) -> bool {
        let (Operand::Name(name, 0) | Operand::Not(name)) = operand else { return false };
        self.typed_register(name).is_some_and(|(_, register)| register == Type::PREDICATE)
    }

    /// Only the registers that are used get a slot.
    fn slot_of(&mut self, index: usize, number: u64) -> Slot {
        *self.registers.entry((index, number)).or_insert_with(|| self.linker.new_slot())
    }

    pub(super) fn place_of(&mut self, index: usize, number: u64) -> Place {
        let variable = &self.body.variables[index];
        match variable.space {
            Space::Register => Place::Register(self.slot_of(index, number)),
            _ => Place::Frame { offset: self.offsets[index], bytes: variable.bytes },
        }
    }

    pub(super) fn target(&mut self, operand: &Operand) -> Result<Slot> {
        match *operand {
            Operand::Name("_", 0) => Ok(SINK),
            Operand::Name(name, 0) => self.register(name),
            _ => Err(wrong_operands()),
        }
    }

    /// `a` or `a|b`.
    pub(super) fn targets(&mut self, operand: &Operand) -> Result<[Slot; 2]> {
        let Operand::Both(a, b) = *operand else { return Ok([self.target(operand)?, SINK]) };
        Ok([self.target(&Operand::Name(a, 0))?, self.target(&Operand::Name(b, 0))?])
    }

    pub(super) fn source(&mut self, operand: &Operand, input: Type) -> Result<Slot> {
        match *operand {
            Operand::Literal(literal) => {
                Ok(self.linker.constant(literal.bits_as(input).ok_or_else(wrong_operands)?))
            }
            Operand::Not(name) => {
                let predicate = self.register(name)?;
                Ok(self.prepare(predicate, formula::cheap(|[a, ..]| !a)))
            }
            Operand::Component(name, axis) => {
                let special =
                    dimension(name, axis).ok_or_else(|| unknown(&format!("{name}.{axis}")))?;
                Ok(self.special(special))
            }
            Operand::Name(name, added) => {
                let (base, offset) = self.value(name)?;
                Ok(match offset.wrapping_add(added) {
                    0 => base,
                    offset => self.prepare(base, formula::add(offset)),
                })
            }
            _ => Err(wrong_operands()),
        }
    }

    /// A slot, and what to add to it.
    fn value(&mut self, name: &str) -> Result<(Slot, u64)> {
        if let Some((slot, _)) = self.typed_register(name) {
            return Ok((slot, 0));
        }
        if let Some(address) = self.variable(name) {
            return Ok((address.base, address.offset));
        }
        if let Some(&Item::Function(index)) = self.linker.module.names.get(name) {
            self.linker.wanted.push(index);
            return Ok((self.linker.constant(FUNCTION_WINDOW + index as u64), 0));
        }
        let slot = match name {
            "WARP_SZ" => self.linker.constant(WARP as u64),
            // The address of a cooperative launch's workspace, which any other launch lacks.
            "%envreg1" | "%envreg2" => self.linker.constant(0),
            "%clock" | "%clock64" | "%globaltimer" => {
                let to = self.linker.new_slot();
                self.push_before(Action::Clock { to });
                to
            }
            _ => self.special(special(name).ok_or_else(|| unknown(name))?),
        };
        Ok((slot, 0))
    }

    fn special(&mut self, special: Special) -> Slot {
        if let Some(&slot) = self.linker.specials.get(&special) {
            return slot;
        }
        let slot = self.linker.new_slot();
        self.linker.specials.insert(special, slot);
        self.linker.program.specials.push((slot, special));
        slot
    }

    /// Where the variable called `name` is.
    pub(super) fn variable(&mut self, name: &str) -> Option<Address> {
        let zero = self.linker.constant(0);
        let at = |space, base, offset| Some(Address { space, base, offset, mask: u64::MAX });
        if let Some(Local::Variable(index, _)) = self.find(name) {
            let offset = self.offsets[index] as u64;
            self.body.variables[index].element?;
            return match self.body.variables[index].space {
                _ if self.function.is_kernel && index < self.function.parameters.len() => {
                    at(Space::Parameter, zero, offset)
                }
                Space::Parameter | Space::Local => at(Space::Local, self.frame, offset),
                Space::Shared => at(Space::Shared, zero, offset),
                _ => None,
            };
        }
        let linker = &mut *self.linker;
        let &Item::Variable(index) = linker.module.names.get(name)? else { return None };
        let variable = &linker.module.variables[index];
        match variable.space {
            _ if variable.element.is_none() => None,
            Space::Global | Space::Constant => at(variable.space, zero, linker.addresses[index]),
            Space::Shared if variable.bytes == 0 => {
                linker.dynamic_alignment = linker.dynamic_alignment.max(variable.alignment);
                at(Space::Shared, zero, 0)
            }
            Space::Shared => {
                if !linker.shared.contains_key(&index) {
                    let address = linker.place_shared(variable);
                    linker.shared.insert(index, address);
                }
                at(Space::Shared, zero, linker.shared[&index])
            }
            _ => None,
        }
    }

    /// An operand in brackets, for an instruction that names `space`.
    pub(super) fn address(&mut self, operand: &Operand, space: Space) -> Result<Address> {
        let Operand::Address(name, offset) = *operand else { return Err(wrong_operands()) };
        // A device function's parameters are in its frame.
        let is_in_frame = space == Space::Parameter && !self.function.is_kernel;
        let actual = if is_in_frame { Space::Local } else { space };
        let Some(name) = name else {
            return Ok(Address {
                space: actual,
                base: self.linker.constant(0),
                offset,
                mask: u64::MAX,
            });
        };
        if let Some((base, register)) = self.typed_register(name) {
            return Ok(Address { space: actual, base, offset, mask: register.mask() });
        }
        let variable = self.variable(name).ok_or_else(|| unknown(name))?;
        let is_of_call = (space, variable.space) == (Space::Parameter, Space::Local);
        if space != variable.space && space != Space::Generic && !is_of_call {
            return Err(Problem::Other(format!("{name} is in another state space")));
        }
        Ok(Address { offset: variable.offset.wrapping_add(offset), ..variable })
    }
}

fn dimension(name: &str, axis: &str) -> Option<Special> {
    let axis = ["x", "y", "z"].iter().position(|known| *known == axis)?;
    Some(match name {
        "%tid" => Special::ThreadIndex(axis),
        "%ctaid" => Special::BlockIndex(axis),
        "%ntid" => Special::BlockSize(axis),
        "%nctaid" => Special::GridSize(axis),
        _ => return None,
    })
}

fn special(name: &str) -> Option<Special> {
    Some(match name {
        "%laneid" => Special::Lane,
        "%warpid" => Special::Warp,
        "%lanemask_lt" => Special::LaneMask([true, false, false]),
        "%lanemask_le" => Special::LaneMask([true, true, false]),
        "%lanemask_eq" => Special::LaneMask([false, true, false]),
        "%lanemask_ge" => Special::LaneMask([false, true, true]),
        "%lanemask_gt" => Special::LaneMask([false, false, true]),
        "%dynamic_smem_size" => Special::DynamicSharedBytes,
        _ => return None,
    })
}

pub(super) fn unknown(name: &str) -> Problem {
    Problem::Other(format!("the name `{name}` is not known"))
}
