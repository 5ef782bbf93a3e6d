//! Integer arithmetic.

use super::{Formula, Lanewise, Modifiers, Second, cheap, costly};
use crate::ptx::Type;

pub fn formula(opcode: &str, operand: Type, modifiers: &mut Modifiers) -> Option<Formula> {
    if !operand.is_integer() || operand.bits < 16 {
        return None;
    }
    let writes_carry = modifiers.take("cc");
    if writes_carry || matches!(opcode, "addc" | "subc" | "madc") {
        return with_carry(opcode, operand, modifiers, writes_carry);
    }
    let (value, widen) = (move |bits| operand.value(bits), operand.widener());
    let is_s32 = operand.is_signed() && operand.bits == 32;
    let (count, result): (usize, Lanewise) = match opcode {
        "add" if is_s32 && modifiers.take("sat") => {
            (2, costly(move |[a, b, ..]| operand.saturate(value(a) + value(b))))
        }
        "sub" if is_s32 && modifiers.take("sat") => {
            (2, costly(move |[a, b, ..]| operand.saturate(value(a) - value(b))))
        }
        "add" => (2, cheap(|[a, b, ..]| a.wrapping_add(b))),
        "sub" => (2, cheap(|[a, b, ..]| a.wrapping_sub(b))),
        "neg" if operand.is_signed() => (1, cheap(|[a, ..]| a.wrapping_neg())),
        "abs" if operand.is_signed() => (1, cheap(move |[a, ..]| (widen(a) as i64).unsigned_abs())),
        "min" | "max" if is_s32 && modifiers.take("relu") => {
            let pick = if opcode == "min" { i32::min } else { i32::max };
            (2, costly(move |[a, b, ..]| pick(a as i32, b as i32).max(0) as u64))
        }
        "min" | "max" => {
            let (key, wants_less) = (order(operand), opcode == "min");
            (2, cheap(move |[a, b, ..]| if (key(a) < key(b)) == wants_less { a } else { b }))
        }
        "sad" => {
            let distance = move |a, b| value(a).abs_diff(value(b)) as u64;
            (3, costly(move |[a, b, c, _]| distance(a, b).wrapping_add(c)))
        }
        "div" | "rem" => (2, divide(operand, opcode == "rem")),
        "mul" | "mad" => (2 + usize::from(opcode == "mad"), multiply(opcode, operand, modifiers)?),
        "mul24" | "mad24" if operand.bits == 32 => {
            let (factor, adds) = (Type { bits: 24, ..operand }.widener(), opcode == "mad24");
            let shift = if modifiers.one_of(&["lo", "hi"])? == "hi" { 16 } else { 0 };
            let product = move |a, b| factor(a).wrapping_mul(factor(b)) >> shift;
            let result =
                costly(move |[a, b, c, _]| product(a, b).wrapping_add(if adds { c } else { 0 }));
            (2 + usize::from(adds), result)
        }
        _ => return None,
    };
    Some(Formula::new(&[operand; 3][..count], result))
}

/// `add`, `min` and `max` on two 16-bit integers in one register.
pub fn halves(opcode: &str, half: &str, modifiers: &mut Modifiers) -> Option<Formula> {
    let half = Type::named(half)?;
    let combine: fn(i128, i128) -> i128 = match opcode {
        "add" => |a, b| a + b,
        "min" => i128::min,
        _ => i128::max,
    };
    let clamps = half.is_signed() && opcode != "add" && modifiers.take("relu");
    let least = if clamps { 0 } else { i128::MIN };
    let one = move |a, b| combine(half.value(a), half.value(b)).max(least) as u64 & half.mask();
    let result = costly(move |[a, b, ..]| one(a, b) | one(a >> 16, b >> 16) << 16);
    Some(Formula::new(&[Type::B32; 2], result))
}

/// Maps a register to a number that sorts as its value does.
pub fn order(operand: Type) -> impl Fn(u64) -> u64 + Copy + Send + Sync + 'static {
    let (mask, sign) = (operand.mask(), u64::from(operand.is_signed()) << (operand.bits - 1));
    move |bits| (bits & mask) ^ sign
}

fn divide(operand: Type, wants_remainder: bool) -> Lanewise {
    let widen = operand.widener();
    costly(move |[a, b, ..]| match (widen(a), widen(b), operand.is_signed(), wants_remainder) {
        // PTX leaves the result open, and it is no fault.
        (_, 0, ..) => u64::MAX,
        (a, b, false, false) => a / b,
        (a, b, false, true) => a % b,
        (a, b, true, false) => (a as i64).wrapping_div(b as i64) as u64,
        (a, b, true, true) => (a as i64).wrapping_rem(b as i64) as u64,
    })
}

fn multiply(opcode: &str, operand: Type, modifiers: &mut Modifiers) -> Option<Lanewise> {
    let (widen, addend) = (operand.widener(), if opcode == "mad" { u64::MAX } else { 0 });
    Some(match modifiers.one_of(&["lo", "hi", "wide"])? {
        "lo" => cheap(move |[a, b, c, _]| a.wrapping_mul(b).wrapping_add(c & addend)),
        "hi" => costly(move |[a, b, c, _]| high_product(operand, a, b).wrapping_add(c & addend)),
        _ if operand.bits == 64 => return None,
        _ => cheap(move |[a, b, c, _]| widen(a).wrapping_mul(widen(b)).wrapping_add(c & addend)),
    })
}

fn high_product(operand: Type, a: u64, b: u64) -> u64 {
    (operand.value(a).wrapping_mul(operand.value(b)) >> operand.bits) as u64
}

/// A subtraction adds the complement, so its carry is set when it does *not* borrow. The PTX manual
/// reads otherwise, but nvcc's own 128-bit division follows `subc.cc` with `addc`, and needs this.
fn with_carry(
    opcode: &str,
    operand: Type,
    modifiers: &mut Modifiers,
    writes_carry: bool,
) -> Option<Formula> {
    let reads_carry = opcode.ends_with('c');
    let (count, part) = match opcode.strip_suffix('c').unwrap_or(opcode) {
        "add" | "sub" => (2, None),
        "mad" => (3, Some(modifiers.one_of(&["lo", "hi"])? == "hi")),
        _ => return None,
    };
    let (subtracts, unsigned) = (opcode.starts_with("sub"), move |bits: u64| bits & operand.mask());
    let total = move |[a, b, c, carry]: [u64; 4]| {
        let (a, b) = match part {
            None => (a, b),
            Some(false) => (a.wrapping_mul(b), c),
            Some(true) => (high_product(operand, a, b), c),
        };
        let carry = if reads_carry { carry & 1 } else { subtracts.into() };
        u128::from(unsigned(a))
            + u128::from(unsigned(if subtracts { !b } else { b }))
            + u128::from(carry)
    };
    let mut formula = Formula::new(&[operand; 3][..count], costly(move |all| total(all) as u64));
    if writes_carry {
        formula.second = Second::Carry(costly(move |all| (total(all) >> operand.bits) as u64 & 1));
    }
    Some(formula)
}

pub fn dot_product(opcode: &str, modifiers: &mut Modifiers) -> Option<Formula> {
    let mut next = || modifiers.next_type().filter(|word| word.is_integer() && word.bits == 32);
    let (left, right) = (next()?, next()?);
    let (terms, skipped) = match opcode {
        "dp4a" => (4, 0),
        _ => (2, if modifiers.one_of(&["lo", "hi"])? == "hi" { 16 } else { 0 }),
    };
    let left_bits = 32 / terms;
    let (left_part, right_part) =
        (Type { bits: left_bits, ..left }.widener(), Type { bits: 8, ..right }.widener());
    let result = costly(move |[a, b, mut sum, _]| {
        for term in 0..terms {
            let factors =
                (left_part(a >> (term * left_bits)), right_part(b >> (skipped + term * 8)));
            sum = sum.wrapping_add(factors.0.wrapping_mul(factors.1));
        }
        sum
    });
    Some(Formula::new(&[left, right, left], result))
}

/// `vabsdiff4`, which `__vabsdiffu4` and `__vsadu4` become.
pub fn byte_distances(modifiers: &mut Modifiers) -> Option<Formula> {
    let mut next = || modifiers.next_type().filter(|word| word.is_integer() && word.bits == 32);
    let (_, left, right) = (next()?, next()?, next()?);
    let sums = modifiers.take("add");
    let result = costly(move |[a, b, c, _]| {
        let byte = |word: Type, bits: u64| Type { bits: 8, ..word }.value(bits);
        let distances = [0, 8, 16, 24].map(|at| byte(left, a >> at).abs_diff(byte(right, b >> at)));
        if sums {
            c.wrapping_add(distances.iter().sum::<u128>() as u64)
        } else {
            u32::from_le_bytes(distances.map(|distance| distance as u8)).into()
        }
    });
    Some(Formula::new(&[left, right, Type::U32], result))
}

/// The form of `vshl` and `vshr` that CUB uses.
pub fn shift_and_add(opcode: &str, modifiers: &mut Modifiers) -> Option<Formula> {
    for wanted in ["u32", "u32", "u32", "clamp", "add"] {
        modifiers.one_of(&[wanted])?;
    }
    let shift = if opcode == "vshl" { u32::unbounded_shl } else { u32::unbounded_shr };
    let result = costly(move |[a, b, c, _]| c.wrapping_add(shift(a as u32, b as u32).into()));
    Some(Formula::new(&[Type::U32; 3], result))
}
