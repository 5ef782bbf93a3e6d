//! What `atom`, `red` and `redux` do to a value.

use super::Modifiers;
use super::float::{Mode, each_half};
use super::integer::order;
use crate::float::Format;
use crate::ptx::{Kind, Space, Type};

/// Takes the old value and two operands, and gives the new value.
pub type Update = Box<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

/// The update of a value in `space`, and how many of its operands it uses.
pub fn update(operand: Type, space: Space, modifiers: &mut Modifiers) -> Option<(Update, usize)> {
    let names = ["add", "and", "or", "xor", "exch", "cas", "inc", "dec", "min", "max"];
    let (key, name) = (order(operand), modifiers.one_of(&names)?);
    let update: Update = match (name, operand.kind) {
        ("add", Kind::Float(format) | Kind::Pair(format)) => {
            modifiers.take("noftz");
            let flushes = format == Format::F32 && space == Space::Global;
            let mode = Mode { flushes, ..Mode::plain(format) };
            let sum = each_half(operand, move |[old, b]| {
                mode.write(format.multiply_add(mode.read(old), 1.0, mode.read(b), mode.rounding))
            });
            Box::new(move |old, b, _| sum([old, b]))
        }
        ("and", Kind::Bits) => Box::new(|old, b, _| old & b),
        ("or", Kind::Bits) => Box::new(|old, b, _| old | b),
        ("xor", Kind::Bits) => Box::new(|old, b, _| old ^ b),
        ("exch", Kind::Bits) => Box::new(|_, b, _| b),
        ("cas", Kind::Bits) => Box::new(move |old, b, c| if key(old) == key(b) { c } else { old }),
        _ if !operand.is_integer() => return None,
        ("add", _) => Box::new(|old, b, _| old.wrapping_add(b)),
        ("min", _) => Box::new(move |old, b, _| if key(b) < key(old) { b } else { old }),
        ("max", _) => Box::new(move |old, b, _| if key(b) > key(old) { b } else { old }),
        ("inc", Kind::Unsigned) => {
            Box::new(move |old, b, _| if key(old) >= key(b) { 0 } else { key(old) + 1 })
        }
        ("dec", Kind::Unsigned) => {
            Box::new(move |old, b, _| if key(old) == 0 || key(old) > key(b) { b } else { old - 1 })
        }
        _ => return None,
    };
    Some((update, if name == "cas" { 2 } else { 1 }))
}
