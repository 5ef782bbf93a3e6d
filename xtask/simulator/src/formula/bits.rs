//! Logic, shifts and bit fields.

use super::{Formula, Lanewise, Modifiers, cheap, costly};
use crate::ptx::{Kind, Type};

pub fn formula(opcode: &str, operand: Type, modifiers: &mut Modifiers) -> Option<Formula> {
    let (widen, bits) = (operand.widener(), operand.bits);
    let (is_plain, is_integer) = (operand.kind == Kind::Bits, operand.is_integer());
    let is_logical = is_plain || operand.kind == Kind::Predicate;
    let is_b32 = is_plain && bits == 32;
    let (count, result): (usize, Lanewise) = match opcode {
        "and" if is_logical => (2, cheap(|[a, b, ..]| a & b)),
        "or" if is_logical => (2, cheap(|[a, b, ..]| a | b)),
        "xor" if is_logical => (2, cheap(|[a, b, ..]| a ^ b)),
        "not" if is_logical => (1, cheap(|[a, ..]| !a)),
        "cnot" if is_plain => (1, costly(move |[a, ..]| u64::from(widen(a) == 0))),
        "shl" if is_plain => (2, cheap(|[a, b, ..]| a.unbounded_shl(b as u32))),
        "shr" if operand.is_signed() => {
            (2, cheap(move |[a, b, ..]| (widen(a) as i64).unbounded_shr(b as u32) as u64))
        }
        "shr" if bits > 1 => (2, cheap(move |[a, b, ..]| widen(a).unbounded_shr(b as u32))),
        "popc" if is_plain => (1, costly(move |[a, ..]| widen(a).count_ones().into())),
        "clz" if is_plain => {
            (1, costly(move |[a, ..]| (widen(a).leading_zeros() + bits - 64).into()))
        }
        "brev" if is_plain => (1, costly(move |[a, ..]| a.reverse_bits() >> (64 - bits))),
        "bfind" if is_integer => (1, find_bit(operand, modifiers.take("shiftamt"))),
        "bfe" if is_integer => (3, costly(move |[a, b, c, _]| extract(operand, a, b, c))),
        "bfi" if is_plain => (4, costly(insert)),
        "fns" if is_b32 => (3, costly(find_nth_set)),
        "lop3" if is_b32 => (4, costly(look_up)),
        "prmt" if is_b32 => (3, costly(permute)),
        "shf" if is_b32 => {
            let is_left = modifiers.one_of(&["l", "r"])? == "l";
            let amount = amount(modifiers)?;
            let result = costly(move |[low, high, by, _]| {
                let both = high << 32 | widen(low);
                if is_left { both << amount(by) >> 32 } else { both >> amount(by) }
            });
            (3, result)
        }
        "bmsk" if is_b32 => {
            let amount = amount(modifiers)?;
            (2, costly(move |[start, length, ..]| ones(amount(length)) << amount(start)))
        }
        "szext" if is_integer && bits == 32 => {
            let amount = amount(modifiers)?;
            (2, costly(move |[a, length, ..]| extract(operand, a, 0, amount(length).into())))
        }
        _ => return None,
    };
    Some(Formula::new(&[operand; 4][..count], result))
}

/// How a count of bits is brought into 0 to 32.
fn amount(modifiers: &mut Modifiers) -> Option<fn(u64) -> u32> {
    Some(match modifiers.one_of(&["clamp", "wrap"])? {
        "clamp" => |count| (count as u32).min(32),
        _ => |count| count as u32 % 32,
    })
}

fn ones(count: u32) -> u64 {
    !u64::MAX.unbounded_shl(count)
}

fn find_bit(operand: Type, wants_shift: bool) -> Lanewise {
    costly(move |[a, ..]| {
        let value = operand.value(a);
        match (if value < 0 { !value } else { value }).checked_ilog2() {
            Some(position) if wants_shift => (operand.bits - 1 - position).into(),
            Some(position) => position.into(),
            None => u64::MAX,
        }
    })
}

fn find_nth_set([mask, base, offset, _]: [u64; 4]) -> u64 {
    let (base, offset) = (base as u32, offset as i32);
    let set = (0..32).filter(|position| mask >> position & 1 == 1);
    let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
    let found = match offset {
        0 => set.into_iter().find(|&position| position == base),
        1.. => set.filter(|&position| position >= base).nth(skipped),
        _ => set.filter(|&position| position <= base).nth_back(skipped),
    };
    found.map_or(u64::MAX, u64::from)
}

fn extract(operand: Type, from: u64, start: u64, length: u64) -> u64 {
    let shifted = operand.value(from).unbounded_shr(start as u32 & 0xff) as u64;
    match length as u32 & 0xff {
        0 => 0,
        length => Type { bits: length.min(64), ..operand }.widener()(shifted),
    }
}

fn insert([field, into, start, length]: [u64; 4]) -> u64 {
    let start = start as u32 & 0xff;
    let mask = ones(length as u32 & 0xff).unbounded_shl(start);
    into & !mask | field.unbounded_shl(start) & mask
}

fn look_up([a, b, c, table]: [u64; 4]) -> u64 {
    let mut result = 0;
    for row in (0..8).filter(|row| table >> row & 1 == 1) {
        let matching = |input: u64, bit: u32| if row & bit == 0 { !input } else { input };
        result |= matching(a, 4) & matching(b, 2) & matching(c, 1);
    }
    result
}

fn permute([low, high, selectors, _]: [u64; 4]) -> u64 {
    let bytes = (high << 32 | u64::from(low as u32)).to_le_bytes();
    let pick = |at: u32| {
        let selector = (selectors >> (4 * at)) as usize;
        let byte = bytes[selector & 7];
        if selector & 8 == 0 { byte } else { (byte as i8 >> 7) as u8 }
    };
    u32::from_le_bytes([0, 1, 2, 3].map(pick)).into()
}
