//! The instructions that only compute: each becomes a function of up to four registers.
//!
//! A function handles all 32 lanes of a warp in one call. Choices that depend on the modifiers are
//! made here, once. `None` always means that the instruction is not known in this form.

mod atomic;
mod bits;
mod compare;
mod convert;
mod fast;
mod float;
mod fragment;
mod integer;
mod matrix;
mod modifiers;
mod vectors;

pub use atomic::{Update, update};
pub use fast::shortcut;
pub use fragment::{Element, Fragment, Role, Shape};
pub use matrix::Product;
pub use modifiers::Modifiers;
pub use vectors::cheap;
#[cfg(target_arch = "x86_64")]
pub use vectors::has_avx2;
pub(crate) use vectors::vectorised;

use crate::ptx::Type;

pub const WARP: usize = 32;
/// One register of every thread in a warp.
pub type Lanes = [u64; WARP];
/// Takes the operands and the mask of lanes that matter, and writes the result.
pub type Lanewise = Box<dyn Fn([&Lanes; 4], u32, &mut Lanes) + Send + Sync>;

pub struct Formula {
    /// The type of each operand. Where there are fewer than four, the fourth is the carry flag.
    pub inputs: Vec<Type>,
    pub result: Lanewise,
    pub second: Second,
}

/// What an instruction computes beside its result.
pub enum Second {
    Nothing,
    Carry(Lanewise),
    /// The `q` of `setp p|q`.
    Predicate(Lanewise),
}

pub fn formula(opcode: &str, modifiers: &mut Modifiers) -> Option<Formula> {
    match opcode {
        "cvt" => convert::convert(modifiers),
        "setp" | "set" | "selp" | "slct" | "testp" => compare::formula(opcode, modifiers),
        "vabsdiff4" => integer::byte_distances(modifiers),
        "vshl" | "vshr" => integer::shift_and_add(opcode, modifiers),
        "dp4a" | "dp2a" => integer::dot_product(opcode, modifiers),
        "add" | "min" | "max" if modifiers.take("u16x2") => {
            integer::halves(opcode, "u16", modifiers)
        }
        "add" | "min" | "max" if modifiers.take("s16x2") => {
            integer::halves(opcode, "s16", modifiers)
        }
        _ => {
            let operand = modifiers.next_type()?;
            if opcode == "mov" {
                Some(Formula::new(&[operand], copy()))
            } else if operand.format().is_some() {
                float::formula(opcode, operand, modifiers)
            } else {
                bits::formula(opcode, operand, modifiers)
                    .or_else(|| integer::formula(opcode, operand, modifiers))
            }
        }
    }
}

impl Formula {
    fn new(inputs: &[Type], result: Lanewise) -> Self {
        Self { inputs: inputs.to_vec(), result, second: Second::Nothing }
    }
}

pub fn copy() -> Lanewise {
    cheap(|[from, ..]| from)
}

pub fn add(constant: u64) -> Lanewise {
    cheap(move |[a, ..]| a.wrapping_add(constant))
}

/// Computes only the lanes that matter.
fn costly(function: impl Fn([u64; 4]) -> u64 + Send + Sync + 'static) -> Lanewise {
    Box::new(move |[a, b, c, d], mask, result| {
        for lane in lanes(mask) {
            result[lane] = function([a[lane], b[lane], c[lane], d[lane]]);
        }
    })
}

/// The lanes whose bit is set, lowest first.
#[inline(always)]
pub fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % WARP);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// A GPU's arithmetic gives one NaN only.
#[inline(always)]
fn from_single(value: f32) -> u64 {
    if value.is_nan() { 0x7fff_ffff } else { value.to_bits().into() }
}
