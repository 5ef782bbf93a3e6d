//! Types, state spaces and numbers, as PTX spells them.

use crate::float::Format;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Predicate,
    Bits,
    Unsigned,
    Signed,
    Float(Format),
    /// Two floats in one register.
    Pair(Format),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub kind: Kind,
    pub bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Register,
    Global,
    Constant,
    Shared,
    Local,
    Parameter,
    /// The address itself says which of the others is meant.
    Generic,
}

#[derive(Clone, Copy, Debug)]
pub enum Literal {
    Integer(u64),
    Single(f32),
    Double(f64),
}

impl Type {
    pub const PREDICATE: Self = Self { kind: Kind::Predicate, bits: 1 };
    pub const B32: Self = Self { kind: Kind::Bits, bits: 32 };
    pub const U32: Self = Self { kind: Kind::Unsigned, bits: 32 };
    pub const U64: Self = Self { kind: Kind::Unsigned, bits: 64 };

    pub fn named(name: &str) -> Option<Self> {
        let (kind, bits) = match name {
            "pred" => (Kind::Predicate, 1),
            "f64" => (Kind::Float(Format::F64), 64),
            "f32" => (Kind::Float(Format::F32), 32),
            "tf32" => (Kind::Float(Format::Tf32), 32),
            "f16" => (Kind::Float(Format::F16), 16),
            "bf16" => (Kind::Float(Format::Bf16), 16),
            "f16x2" => (Kind::Pair(Format::F16), 32),
            "bf16x2" => (Kind::Pair(Format::Bf16), 32),
            "e4m3x2" => (Kind::Pair(Format::E4m3), 16),
            "e5m2x2" => (Kind::Pair(Format::E5m2), 16),
            _ => {
                let (letter, bits) = name.split_at_checked(1)?;
                let kind = match letter {
                    "b" => Kind::Bits,
                    "u" => Kind::Unsigned,
                    "s" => Kind::Signed,
                    _ => return None,
                };
                (kind, bits.parse().ok().filter(|bits| [8, 16, 32, 64].contains(bits))?)
            }
        };
        Some(Self { kind, bits })
    }

    pub fn bytes(self) -> usize {
        self.bits.div_ceil(8) as usize
    }

    pub fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    pub fn is_integer(self) -> bool {
        matches!(self.kind, Kind::Signed | Kind::Unsigned)
    }

    pub fn is_signed(self) -> bool {
        self.kind == Kind::Signed
    }

    pub fn format(self) -> Option<Format> {
        match self.kind {
            Kind::Float(format) | Kind::Pair(format) => Some(format),
            _ => None,
        }
    }

    /// Widens a register's low bits to 64. A register may hold anything above its type's width, so
    /// whatever depends on those bits starts with this.
    pub fn widener(self) -> impl Fn(u64) -> u64 + Copy + Send + Sync + 'static {
        let (mask, sign) = (self.mask(), u64::from(self.is_signed()) << (self.bits - 1));
        move |bits| ((bits & mask) ^ sign).wrapping_sub(sign)
    }

    pub fn value(self, bits: u64) -> i128 {
        let wide = self.widener()(bits);
        if self.is_signed() { (wide as i64).into() } else { wide.into() }
    }

    pub fn saturate(self, value: i128) -> u64 {
        let largest = i128::from(self.mask() >> u32::from(self.is_signed()));
        value.clamp(if self.is_signed() { -largest - 1 } else { 0 }, largest) as u64
    }
}

impl Space {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "reg" => Self::Register,
            "global" => Self::Global,
            "const" => Self::Constant,
            "shared" | "shared::cta" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Parameter,
            _ => return None,
        })
    }
}

impl Literal {
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_suffix('U').unwrap_or(text);
        let number = |digits: &str, radix| u64::from_str_radix(digits, radix).ok();
        Some(match digits.split_at_checked(2).unwrap_or_default() {
            ("0f" | "0F", bits) if bits.len() == 8 => {
                Self::Single(f32::from_bits(number(bits, 16)? as u32))
            }
            ("0d" | "0D", bits) if bits.len() == 16 => {
                Self::Double(f64::from_bits(number(bits, 16)?))
            }
            ("0x" | "0X", digits) => Self::Integer(number(digits, 16)?),
            ("0b" | "0B", digits) => Self::Integer(number(digits, 2)?),
            _ if digits.contains(['.', 'e', 'E']) => Self::Double(digits.parse().ok()?),
            _ => Self::Integer(number(digits, if digits.starts_with('0') { 8 } else { 10 })?),
        })
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Integer(value) => Self::Integer(value.wrapping_neg()),
            Self::Single(value) => Self::Single(-value),
            Self::Double(value) => Self::Double(-value),
        }
    }

    /// `None` where an operand of this type cannot be written this way.
    pub fn bits_as(self, operand: Type) -> Option<u64> {
        match (self, operand.kind, operand.bits) {
            (Self::Integer(value), Kind::Predicate, _) => Some(u64::from(value != 0)),
            (Self::Integer(value), Kind::Bits | Kind::Signed | Kind::Unsigned, _) => Some(value),
            (Self::Single(value), Kind::Float(_) | Kind::Bits, 32) => Some(value.to_bits().into()),
            (Self::Single(value), Kind::Float(_), 64) => Some(f64::from(value).to_bits()),
            (Self::Double(value), Kind::Float(_), 32) => Some((value as f32).to_bits().into()),
            (Self::Double(value), Kind::Float(_) | Kind::Bits, 64) => Some(value.to_bits()),
            _ => None,
        }
    }
}
