//! Decodes `cp.async`, and the instructions that group and await its copies.

use super::{Decoder, Result, known, wrong_operands};
use crate::formula::{self, Modifiers};
use crate::program::{Action, Copying};
use crate::ptx::{Literal, Operand, Space, Type};

impl Decoder<'_, '_> {
    pub(super) fn copying(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        known(modifiers.one_of(&["async"]))?;
        let kind =
            known(modifiers.one_of(&["ca", "cg", "commit_group", "wait_group", "wait_all"]))?;
        Ok(Action::Copying(match (kind, &self.instruction.operands[..]) {
            ("commit_group", []) => Copying::Commit,
            ("wait_all", []) => Copying::WaitForAll,
            ("wait_group", &[Operand::Literal(Literal::Integer(newest))]) => {
                Copying::WaitForAllBut(newest)
            }
            ("ca" | "cg", operands) => self.start_copy(operands, modifiers)?,
            _ => return Err(wrong_operands()),
        }))
    }

    fn start_copy(
        &mut self,
        mut operands: &[Operand],
        modifiers: &mut Modifiers,
    ) -> Result<Copying> {
        known(modifiers.space().filter(|&space| space == Space::Shared))?;
        known(modifiers.one_of(&["global"]))?;
        modifiers.one_of(&["L2::64B", "L2::128B", "L2::256B"]);
        if modifiers.take("L2::cache_hint") {
            operands = operands.split_last().ok_or_else(wrong_operands)?.1;
        }
        let [to, from, Operand::Literal(Literal::Integer(bytes @ (4 | 8 | 16))), rest @ ..] =
            operands
        else {
            return Err(wrong_operands());
        };
        let bytes = *bytes;
        let read = match rest {
            [] => self.linker.constant(bytes),
            [ignores] if self.is_predicate(ignores) => {
                let ignores = self.source(ignores, Type::PREDICATE)?;
                self.prepare(ignores, formula::cheap(move |[a, ..]| (!a & 1) * bytes))
            }
            [read] => self.source(read, Type::U32)?,
            _ => return Err(wrong_operands()),
        };
        let (to, from) = (self.address(to, Space::Shared)?, self.address(from, Space::Global)?);
        Ok(Copying::Start { to, from, bytes: bytes as usize, read })
    }
}
