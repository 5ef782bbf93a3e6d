//! Floating-point arithmetic. An `.approx` instruction gives the correctly rounded result, which
//! is within the error that PTX allows it.

use super::{Formula, Lanewise, Modifiers, cheap, costly};
use crate::float::{Format, Real, Rounding};
use crate::ptx::{Kind, Type};

/// How an instruction reads its operands and writes its result.
#[derive(Clone, Copy, PartialEq)]
pub struct Mode {
    pub format: Format,
    pub rounding: Rounding,
    /// `.ftz`: subnormal numbers become zero.
    pub flushes: bool,
    pub clamp: Clamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Clamp {
    None,
    /// `.sat`
    ZeroToOne,
    /// `.relu`
    NotNegative,
}

impl Mode {
    pub fn plain(format: Format) -> Self {
        Self { format, rounding: Rounding::Nearest, flushes: false, clamp: Clamp::None }
    }

    #[inline]
    pub fn read(self, bits: u64) -> f64 {
        let value = self.format.read(bits);
        let is_flushed = self.flushes && value.abs() < self.format.least_normal();
        if is_flushed { 0.0_f64.copysign(value) } else { value }
    }

    pub fn write(self, real: Real) -> u64 {
        let bits = self.format.round(real, self.rounding);
        if !self.flushes && self.clamp == Clamp::None {
            return bits;
        }
        let value = self.read(bits);
        let value = match self.clamp {
            Clamp::ZeroToOne if value > 0.0 => value.min(1.0),
            Clamp::ZeroToOne => 0.0,
            Clamp::NotNegative if value <= 0.0 => 0.0,
            _ => value,
        };
        self.format.round(value.into(), self.rounding)
    }
}

impl Clamp {
    pub fn take(modifiers: &mut Modifiers) -> Self {
        match modifiers.one_of(&["sat", "relu"]) {
            Some("sat") => Self::ZeroToOne,
            Some(_) => Self::NotNegative,
            None => Self::None,
        }
    }
}

type Function = fn(Mode, [f64; 3]) -> Real;

pub fn formula(opcode: &str, operand: Type, modifiers: &mut Modifiers) -> Option<Formula> {
    let format = operand.format()?;
    if !matches!(format, Format::F64 | Format::F32 | Format::F16 | Format::Bf16) {
        return None;
    }
    let stated = modifiers.rounding("");
    let mode = Mode {
        format,
        rounding: stated.unwrap_or(Rounding::Nearest),
        flushes: modifiers.take("ftz"),
        clamp: Clamp::take(modifiers),
    };
    let precision = match opcode {
        "div" => modifiers.one_of(&["approx", "full"]),
        "rcp" | "sqrt" | "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => {
            modifiers.one_of(&["approx"])
        }
        _ => None,
    };
    let (is_approximate, is_rounded) = (precision.is_some(), stated.is_some());
    let (count, function): (usize, Function) = match opcode {
        "add" => (2, |mode, [a, b, _]| mode.format.multiply_add(a, 1.0, b, mode.rounding)),
        "sub" => (2, |mode, [a, b, _]| mode.format.multiply_add(a, 1.0, -b, mode.rounding)),
        "mul" => (2, |mode, [a, b, _]| mode.format.multiply_add(a, b, -0.0, Rounding::Nearest)),
        "fma" | "mad" if is_rounded => {
            (3, |mode, [a, b, c]| mode.format.multiply_add(a, b, c, mode.rounding))
        }
        "div" if precision == Some("approx") => (2, |_, [a, b, _]| fast_quotient(a, b).into()),
        "div" if is_rounded || is_approximate => (2, |mode, [a, b, _]| mode.format.divide(a, b)),
        "rcp" if is_rounded || is_approximate => (1, |mode, [a, ..]| mode.format.divide(1.0, a)),
        "sqrt" if is_rounded || is_approximate => (1, |mode, [a, ..]| mode.format.square_root(a)),
        "rsqrt" if is_approximate => (1, |_, [a, ..]| a.sqrt().recip().into()),
        "sin" if is_approximate => (1, |_, [a, ..]| a.sin().into()),
        "cos" if is_approximate => (1, |_, [a, ..]| a.cos().into()),
        "lg2" if is_approximate => (1, |_, [a, ..]| a.log2().into()),
        "ex2" if is_approximate => (1, |_, [a, ..]| a.exp2().into()),
        "tanh" if is_approximate => (1, |_, [a, ..]| a.tanh().into()),
        "abs" => (1, |_, [a, ..]| a.abs().into()),
        "neg" => (1, |_, [a, ..]| (-a).into()),
        "copysign" => (2, |_, [a, b, _]| b.copysign(a).into()),
        "min" | "max" if modifiers.take("NaN") => match opcode {
            "min" => (2, |_, [a, b, _]| either_nan(a, b).unwrap_or(least(a, b)).into()),
            _ => (2, |_, [a, b, _]| either_nan(a, b).unwrap_or(greatest(a, b)).into()),
        },
        "min" => (2, |_, [a, b, _]| least(a, b).into()),
        "max" => (2, |_, [a, b, _]| greatest(a, b).into()),
        _ => return None,
    };
    let is_native = mode == Mode::plain(format) && precision != Some("approx");
    let result = is_native.then(|| native(opcode, format)).flatten().unwrap_or_else(|| {
        let apply = each_half(operand, move |[a, b, c]| {
            mode.write(function(mode, [mode.read(a), mode.read(b), mode.read(c)]))
        });
        costly(move |[a, b, c, _]| apply([a, b, c]))
    });
    Some(Formula::new(&[operand; 3][..count], result))
}

/// Applies `function` to both halves of a pair, or to a lone float.
pub fn each_half<const N: usize>(
    operand: Type,
    function: impl Fn([u64; N]) -> u64,
) -> impl Fn([u64; N]) -> u64 {
    move |registers| match operand.kind {
        Kind::Pair(_) => function(registers) | function(registers.map(|bits| bits >> 16)) << 16,
        _ => function(registers),
    }
}

/// The usual case of `f64` is what the host's own arithmetic does.
fn native(opcode: &str, format: Format) -> Option<Lanewise> {
    let double = f64::from_bits;
    Some(match (opcode, format) {
        ("add", Format::F64) => cheap(move |[a, b, ..]| (double(a) + double(b)).to_bits()),
        ("sub", Format::F64) => cheap(move |[a, b, ..]| (double(a) - double(b)).to_bits()),
        ("mul", Format::F64) => cheap(move |[a, b, ..]| (double(a) * double(b)).to_bits()),
        ("div", Format::F64) => cheap(move |[a, b, ..]| (double(a) / double(b)).to_bits()),
        ("fma", Format::F64) => {
            costly(move |[a, b, c, _]| double(a).mul_add(double(b), double(c)).to_bits())
        }
        _ => return None,
    })
}

/// `div.approx` multiplies by a reciprocal, which is zero where it would be subnormal.
fn fast_quotient(a: f64, b: f64) -> f64 {
    if b.abs() * Format::F32.least_normal() > 1.0 { a * 0.0_f64.copysign(b) } else { a / b }
}

fn either_nan(a: f64, b: f64) -> Option<f64> {
    (a.is_nan() || b.is_nan()).then_some(f64::NAN)
}

/// Ignores a NaN, and puts -0 below +0.
fn least(a: f64, b: f64) -> f64 {
    if b.is_nan() || (!a.is_nan() && a.total_cmp(&b).is_lt()) { a } else { b }
}

fn greatest(a: f64, b: f64) -> f64 {
    -least(-a, -b)
}
