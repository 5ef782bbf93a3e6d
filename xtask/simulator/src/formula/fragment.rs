//! How the elements of a matrix are spread over the registers of a warp.

use super::fast::half;
use super::{Lanes, WARP, from_single, single};
use crate::float::{Format, Rounding};
use crate::ptx::{Kind, Type};

/// a has m rows and k columns, b has k and n, and their sum has m and n.
#[derive(Clone, Copy)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    A,
    B,
    Sum,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Element {
    Float(Format),
    Integer(Type),
}

pub struct Fragment {
    pub element: Element,
    /// The index in the matrix, row after row, of each lane's first element, then of each lane's
    /// second, and so on.
    pub places: Vec<u16>,
    pub columns: usize,
    /// Any beyond those that `places` fills repeat the first ones.
    pub registers: usize,
}

impl Shape {
    pub fn named(name: &str) -> Option<Self> {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let size = |digits: &str| digits.parse().ok().filter(|it: &usize| it.is_power_of_two());
        Some(Self { m: size(m)?, n: size(n)?, k: size(k).filter(|&k| k <= 256)? })
    }
}

impl Element {
    pub const F16: Self = Self::Float(Format::F16);
    pub const F32: Self = Self::Float(Format::F32);
    pub const F64: Self = Self::Float(Format::F64);
    pub const S32: Self = Self::Integer(Type { kind: Kind::Signed, bits: 32 });

    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "e4m3" => Self::Float(Format::E4m3),
            "e5m2" => Self::Float(Format::E5m2),
            "b1" => Self::Integer(Type { kind: Kind::Unsigned, bits: 1 }),
            "u4" => Self::Integer(Type { kind: Kind::Unsigned, bits: 4 }),
            "s4" => Self::Integer(Type { kind: Kind::Signed, bits: 4 }),
            "u8" | "s8" | "s32" => Self::Integer(Type::named(name)?),
            "f16" | "bf16" | "tf32" | "f32" | "f64" => Self::Float(Type::named(name)?.format()?),
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Float(Format::Tf32) => 32,
            Self::Float(format) => format.sign_bit().ilog2() + 1,
            Self::Integer(integer) => integer.bits,
        }
    }

    /// How many share a register.
    pub fn packed(self) -> usize {
        32_u32.div_ceil(self.bits()) as usize
    }

    /// Whether a can have this type, and b the other.
    pub fn goes_with(self, other: Self) -> bool {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.bits == b.bits && a.bits <= 8,
            (Self::Float(_), Self::Float(_)) if self.bits() == 8 => other.bits() == 8,
            _ => self == other && self != Self::F32,
        }
    }

    pub fn sums_into(self, sum: Self) -> bool {
        match self {
            Self::Integer(_) => sum == Self::S32,
            Self::F64 => sum == Self::F64,
            Self::Float(Format::Bf16 | Format::Tf32) => sum == Self::F32,
            Self::Float(_) => sum == Self::F32 || sum == Self::F16,
        }
    }
}

impl Fragment {
    /// The matrix is cut into tiles of 8 lines, which are columns in b and rows otherwise. Four
    /// neighbouring lanes share a line of a tile.
    pub fn tiled(role: Role, element: Element, Shape { m, n, k }: Shape) -> Option<Self> {
        let (lines, length, run) = match role {
            Role::A => (m, k, element.packed()),
            Role::B => (n, k, element.packed()),
            Role::Sum => (m, n, 2),
        };
        if !length.is_multiple_of(4 * run) {
            return None;
        }
        let places = places(lines * length / WARP, |lane, index| {
            let tile = index / run;
            let line = tile % (lines / 8) * 8 + lane / 4;
            let along = (tile / (lines / 8) * 4 + lane % 4) * run + index % run;
            if role == Role::B { along * n + line } else { line * length + along }
        });
        Some(Self::new(element, places, if role == Role::A { k } else { n }))
    }

    /// PTX does not say where `wmma` keeps which element, so it uses the layout of `mma`.
    pub fn of_wmma(role: Role, element: Element, shape: Shape) -> Option<Self> {
        let is_known = match [shape.m, shape.n, shape.k] {
            [16, 16, 16] | [32, 8, 16] | [8, 32, 16] => {
                role == Role::Sum || matches!(element.bits(), 8 | 16)
            }
            [16, 16, 8] => element.bits() == 32,
            [8, 8, 4] => element == Element::F64,
            [8, 8, k @ (32 | 128)] => role == Role::Sum || k as u32 * element.bits() == 128,
            _ => false,
        };
        if !is_known {
            return None;
        }
        let mut fragment = Self::tiled(role, element, shape)?;
        if role != Role::Sum && element == Element::F16 {
            fragment.registers = 8;
        }
        Some(fragment)
    }

    /// `mma.m8n8k4` with `f16`, in which lanes 0 to 3 and 16 to 19 compute the first of four products.
    pub fn of_quad_pairs(role: Role, element: Element, by_rows: bool) -> Self {
        let count = if role == Role::Sum { 8 } else { 4 };
        let places = places(count, |lane, index| {
            let (own, half) = (lane % 4, lane / 16 * 4);
            let within = match (role, by_rows) {
                (Role::A, true) => (half + own) * 4 + index,
                (Role::A, false) => (half + index) * 4 + own,
                (Role::B, true) => own * 8 + half + index,
                (Role::B, false) => index * 8 + half + own,
                (Role::Sum, _) if element == Element::F16 => (half + own) * 8 + index,
                (Role::Sum, _) => (half + (own & 1) + (index & 2)) * 8 + (index & 5) + (own & 2),
            };
            lane / 4 % 4 * 8 * count + within
        });
        Self::new(element, places, if role == Role::A { 4 } else { 8 })
    }

    fn new(element: Element, places: Vec<u16>, columns: usize) -> Self {
        Self { element, registers: places.len() / WARP / element.packed(), places, columns }
    }

    pub fn read(&self, registers: &[Lanes], from: &[usize], matrix: &mut Vec<f64>) {
        matrix.resize(self.places.len(), 0.0);
        match self.element {
            // Whatever is in the low bits is ignored.
            Element::Float(Format::Tf32) => {
                self.read_with(registers, from, matrix, |bits| single(bits & !0x1fff).into())
            }
            Element::F32 => self.read_with(registers, from, matrix, |bits| single(bits).into()),
            Element::F16 => self.read_with(registers, from, matrix, |bits| half(bits).into()),
            Element::Float(format) => {
                self.read_with(registers, from, matrix, |bits| format.read(bits))
            }
            Element::Integer(integer) => {
                let widen = integer.widener();
                self.read_with(registers, from, matrix, |bits| (widen(bits) as i32).into())
            }
        }
    }

    fn read_with(
        &self,
        registers: &[Lanes],
        from: &[usize],
        matrix: &mut [f64],
        value: impl Fn(u64) -> f64,
    ) {
        let (packed, bits) = (self.element.packed(), self.element.bits() as usize);
        for (index, places) in self.places.chunks_exact(WARP).enumerate() {
            let shift = index % packed * bits;
            let values = registers[from[index / packed]].map(|word| value(word >> shift));
            for (&place, value) in places.iter().zip(values) {
                matrix[usize::from(place)] = value;
            }
        }
    }

    pub fn write(&self, registers: &mut [Lanes], to: &[usize], matrix: &[f64]) {
        let (packed, bits) = (self.element.packed(), self.element.bits() as usize);
        for (index, places) in self.places.chunks_exact(WARP).enumerate() {
            let register = &mut registers[to[index / packed]];
            let shift = index % packed * bits;
            for (&place, word) in places.iter().zip(register) {
                let value = matrix[usize::from(place)];
                let bits = match self.element {
                    Element::F32 => from_single(value as f32),
                    Element::Float(format) => format.round(value.into(), Rounding::Nearest),
                    Element::Integer(_) => value as i64 as u64,
                };
                *word = if shift == 0 { bits } else { *word | bits << shift };
            }
        }
    }
}

fn places(count: usize, place: impl Fn(usize, usize) -> usize) -> Vec<u16> {
    (0..count * WARP).map(|at| place(at % WARP, at / WARP) as u16).collect()
}
