//! Decodes branches and calls.

use super::names::unknown;
use super::{Decoder, Problem, Result, known, wrong_operands};
use crate::formula::Modifiers;
use crate::program::{Action, Call, Callee, Place};
use crate::ptx::{Item, Literal, Local, Operand, Space, Type};

impl Decoder<'_, '_> {
    pub(super) fn control(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        modifiers.take("uni");
        Ok(match (self.instruction.opcode, &self.instruction.operands[..]) {
            ("bra", [Operand::Name(label, 0)]) => Action::Branch(self.label(label)?),
            ("brx", [index, Operand::Name(list, 0)]) => {
                known(modifiers.one_of(&["idx"]))?;
                let Some(Local::BranchTargets(labels)) = self.find(list) else {
                    return Err(unknown(list));
                };
                let targets =
                    labels.iter().map(|label| self.label(label)).collect::<Result<_>>()?;
                Action::BranchTable { index: self.source(index, Type::U32)?, targets }
            }
            ("call", [Operand::Arguments(results), rest @ ..]) => self.call(results, rest)?,
            ("call", rest) => self.call(&[], rest)?,
            ("ret", []) if !self.function.is_kernel => Action::Return,
            ("ret" | "exit", []) => Action::Exit,
            ("trap" | "brkpt", []) => Action::Trap,
            _ => return Err(wrong_operands()),
        })
    }

    /// `alloca`, `stacksave` and `stackrestore`.
    pub(super) fn stack(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let word = known(modifiers.one_of(&["u32", "u64"]).and_then(Type::named))?;
        let (target, bytes, alignment) =
            match (self.instruction.opcode, &self.instruction.operands[..]) {
                ("stackrestore", [top]) => {
                    return Ok(Action::RestoreStack {
                        top: self.source(top, word)?,
                        mask: word.mask(),
                    });
                }
                ("stacksave", [target]) => (target, &Operand::Literal(Literal::Integer(0)), 1),
                ("alloca", [target, bytes]) => (target, bytes, 8),
                (
                    "alloca",
                    [target, bytes, Operand::Literal(Literal::Integer(alignment @ ..=0x80_0000))],
                ) => (target, bytes, (*alignment as usize).max(8)),
                _ => return Err(wrong_operands()),
            };
        let (to, bytes) = (self.target(target)?, self.source(bytes, word)?);
        Ok(Action::GrowStack { to, bytes, mask: word.mask(), alignment })
    }

    fn label(&self, name: &str) -> Result<usize> {
        match self.find(name) {
            Some(Local::Label(instruction)) => Ok(instruction),
            _ => Err(unknown(name)),
        }
    }

    /// `rest` is the callee, its arguments if it has any, and the prototype of an indirect call.
    fn call(&mut self, results: &[Operand], rest: &[Operand]) -> Result<Action> {
        let Some(&Operand::Name(name, 0)) = rest.first() else { return Err(wrong_operands()) };
        let arguments = match rest.get(1) {
            Some(Operand::Arguments(arguments)) => &arguments[..],
            _ => &[],
        };
        let module = self.linker.module;
        let callee = match (module.names.get(name), name) {
            (Some(&Item::Function(index)), _) if module.functions[index].body.is_some() => {
                Callee::Function(self.source(&rest[0], Type::U64)?)
            }
            (Some(_), "vprintf") => Callee::Print,
            (Some(_), "__assertfail") => Callee::FailAssertion,
            (Some(_), _) => {
                return Err(Problem::Other(format!("the external function `{name}` is not known")));
            }
            (None, _) => {
                self.linker.want_functions_in_tables();
                Callee::Function(self.register(name)?)
            }
        };
        let is_constant = |operand: &Operand| matches!(operand, Operand::Literal(_));
        if results.iter().any(is_constant) {
            return Err(wrong_operands());
        }
        Ok(Action::Call(Call {
            callee,
            arguments: self.places(arguments)?,
            results: self.places(results)?,
        }))
    }

    fn places(&mut self, operands: &[Operand]) -> Result<Vec<Place>> {
        let mut places = Vec::new();
        for operand in operands {
            places.push(match *operand {
                Operand::Name(name, 0) => {
                    let is_in_frame =
                        self.variable(name).is_some_and(|at| at.space == Space::Local);
                    match self.find(name) {
                        Some(Local::Variable(index, number)) if is_in_frame => {
                            self.place_of(index, number)
                        }
                        _ => Place::Register(self.register(name)?),
                    }
                }
                _ => Place::Register(self.source(operand, Type::U64)?),
            });
        }
        Ok(places)
    }
}
