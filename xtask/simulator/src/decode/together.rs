//! Decodes the instructions that a warp or a block runs together.

use super::{Decoder, Result, known, wrong_operands};
use crate::formula::{self, Modifiers};
use crate::program::{Action, Barrier, Collective, Exchange, SINK, Shuffle, Vote};
use crate::ptx::{Kind, Space, Type};

impl Decoder<'_, '_> {
    pub(super) fn collective(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let operand = known(modifiers.next_type())?;
        if self.instruction.opcode == "activemask" {
            let [target] = self.operands()?;
            return Ok(Action::ActiveMask { to: self.target(target)? });
        }
        known(modifiers.one_of(&["sync"]))?;
        let (exchange, count) = known(exchange(self.instruction.opcode, operand, modifiers))?;
        let [target, sources @ .., members] = &self.instruction.operands[..] else {
            return Err(wrong_operands());
        };
        if sources.len() != count {
            return Err(wrong_operands());
        }
        let mut from = [SINK; 3];
        for (slot, source) in from.iter_mut().zip(sources) {
            *slot = self.source(source, operand)?;
        }
        let (members, to) = (self.source(members, Type::U32)?, self.targets(target)?);
        Ok(Action::Collective(Collective { exchange, members, to, from }))
    }

    pub(super) fn barrier(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        let kind = known(modifiers.one_of(&["sync", "arrive", "red"]))?;
        if kind == "sync" && modifiers.take("warp") {
            let [members] = self.operands()?;
            let (exchange, members) = (Exchange::Wait, self.source(members, Type::U32)?);
            return Ok(Action::Collective(Collective {
                exchange,
                members,
                to: [SINK; 2],
                from: [SINK; 3],
            }));
        }
        modifiers.take("cta");
        let is_aligned = modifiers.take("aligned") || self.instruction.opcode == "bar";
        let (mut operands, mut vote) = (&self.instruction.operands[..], None);
        if kind == "red" {
            let [target, between @ .., predicate] = operands else { return Err(wrong_operands()) };
            let kind = match known(modifiers.one_of(&["popc", "and", "or"]))? {
                "popc" => Vote::Count,
                "and" => Vote::All,
                _ => Vote::Any,
            };
            known(modifiers.one_of(&["u32", "pred"]))?;
            vote = Some((kind, self.target(target)?, self.source(predicate, Type::PREDICATE)?));
            operands = between;
        }
        let (number, threads) = match operands {
            [number] if kind != "arrive" => (number, None),
            [number, threads] => (number, Some(self.source(threads, Type::U32)?)),
            _ => return Err(wrong_operands()),
        };
        let number = self.source(number, Type::U32)?;
        Ok(Action::Barrier(Barrier { number, threads, waits: kind != "arrive", is_aligned, vote }))
    }
}

/// What the lanes exchange, and how many operands each gives.
fn exchange(opcode: &str, operand: Type, modifiers: &mut Modifiers) -> Option<(Exchange, usize)> {
    Some(match (opcode, operand.kind) {
        ("shfl", Kind::Bits) if operand.bits == 32 => {
            let shuffle = modifiers.find(|name| match name {
                "up" => Some(Shuffle::Up),
                "down" => Some(Shuffle::Down),
                "bfly" => Some(Shuffle::Butterfly),
                "idx" => Some(Shuffle::Index),
                _ => None,
            })?;
            (Exchange::Shuffle(shuffle), 3)
        }
        ("vote", _) => {
            let vote = modifiers.find(|name| match name {
                "all" => Some(Vote::All),
                "any" => Some(Vote::Any),
                "uni" => Some(Vote::Uniform),
                "ballot" => Some(Vote::Ballot),
                _ => None,
            })?;
            (Exchange::Vote(vote), 1)
        }
        ("match", Kind::Bits) => {
            let wants_all = modifiers.one_of(&["any", "all"])? == "all";
            (Exchange::Match { wants_all, mask: operand.mask() }, 1)
        }
        ("redux", _) if operand.format().is_none() => {
            (Exchange::Reduce(formula::update(operand, Space::Register, modifiers)?.0), 1)
        }
        _ => return None,
    })
}
