//! Shortcuts for the instructions that real kernels run most. Each gives the bits that the general
//! formula gives, and the test below holds every row of the table to that.

use super::{Lanewise, cheap, from_single, single};

/// An instruction as it is spelled, the width of its result, and its shortcut.
type Row = (&'static str, u32, fn() -> Lanewise);

const TABLE: &[Row] = &[
    ("add.f32", 32, || singles::<false>(|a, b, _| a + b)),
    ("add.rn.f32", 32, || singles::<false>(|a, b, _| a + b)),
    ("sub.f32", 32, || singles::<false>(|a, b, _| a - b)),
    ("sub.rn.f32", 32, || singles::<false>(|a, b, _| a - b)),
    ("mul.f32", 32, || singles::<false>(|a, b, _| a * b)),
    ("mul.rn.f32", 32, || singles::<false>(|a, b, _| a * b)),
    ("div.rn.f32", 32, || singles::<false>(|a, b, _| a / b)),
    ("div.full.f32", 32, || singles::<false>(|a, b, _| a / b)),
    ("fma.rn.f32", 32, || singles::<false>(f32::mul_add)),
    ("max.f32", 32, || singles::<false>(greatest)),
    ("add.ftz.f32", 32, || singles::<true>(|a, b, _| a + b)),
    ("sub.ftz.f32", 32, || singles::<true>(|a, b, _| a - b)),
    ("mul.ftz.f32", 32, || singles::<true>(|a, b, _| a * b)),
    ("fma.rn.ftz.f32", 32, || singles::<true>(f32::mul_add)),
    ("abs.ftz.f32", 32, || singles::<true>(|a, _, _| a.abs())),
    ("max.ftz.f32", 32, || singles::<true>(greatest)),
    ("add.f16x2", 32, || halves(|a, b| a + b)),
    ("mul.f16x2", 32, || halves(|a, b| a * b)),
    ("cvt.f32.f16", 32, || cheap(|[a, ..]| from_single(half(a)))),
    ("cvt.rn.f16.f32", 16, || cheap(|[a, ..]| from_half(single(a)))),
    ("cvt.rn.f16x2.f32", 32, || {
        cheap(|[a, b, ..]| from_half(single(a)) << 16 | from_half(single(b)))
    }),
    ("cvt.rn.f32.s32", 32, || cheap(|[a, ..]| (a as i32 as f32).to_bits().into())),
    ("cvt.u64.u32", 64, || cheap(|[a, ..]| (a as u32).into())),
    ("cvt.s64.s32", 64, || cheap(|[a, ..]| a as i32 as u64)),
    ("mul.lo.s32", 32, || cheap(|[a, b, ..]| wide_product(a, b))),
    ("mad.lo.s32", 32, || cheap(|[a, b, c, _]| wide_product(a, b).wrapping_add(c))),
    ("mul.hi.u32", 32, || cheap(|[a, b, ..]| wide_product(a, b) >> 32)),
    ("mul.wide.u32", 64, || cheap(|[a, b, ..]| wide_product(a, b))),
    ("mul.wide.s32", 64, || cheap(|[a, b, ..]| (i64::from(a as i32) * i64::from(b as i32)) as u64)),
    ("shr.s32", 32, || cheap(|[a, b, ..]| (a as i32 as u64) >> (b as u32).min(31))),
    ("dp4a.s32.s32", 32, || cheap(dot_product)),
    ("setp.eq.s32", 1, || cheap(|[a, b, ..]| (a as i32 == b as i32).into())),
    ("setp.ne.s32", 1, || cheap(|[a, b, ..]| (a as i32 != b as i32).into())),
    ("setp.lt.s32", 1, || cheap(|[a, b, ..]| ((a as i32) < b as i32).into())),
    ("setp.ge.s32", 1, || cheap(|[a, b, ..]| (a as i32 >= b as i32).into())),
    ("setp.gt.s32", 1, || cheap(|[a, b, ..]| (a as i32 > b as i32).into())),
    ("setp.lt.u32", 1, || cheap(|[a, b, ..]| ((a as u32) < b as u32).into())),
    ("setp.eq.s64", 1, || cheap(|[a, b, ..]| (a == b).into())),
];

pub fn shortcut(opcode: &str, modifiers: &[&str]) -> Option<Lanewise> {
    let is_spelled = |name: &str| name.split('.').skip(1).eq(modifiers.iter().copied());
    let has_opcode =
        |name: &str| name.strip_prefix(opcode).is_some_and(|rest| rest.starts_with('.'));
    TABLE.iter().find(|(name, ..)| has_opcode(name) && is_spelled(name)).map(|(.., make)| make())
}

fn singles<const FLUSHES: bool>(
    function: impl Fn(f32, f32, f32) -> f32 + Send + Sync + 'static,
) -> Lanewise {
    let flush = |value: f32| {
        if FLUSHES && value.abs() < f32::MIN_POSITIVE { 0.0_f32.copysign(value) } else { value }
    };
    cheap(
        #[inline(always)]
        move |[a, b, c, _]| {
            from_single(flush(function(flush(single(a)), flush(single(b)), flush(single(c)))))
        },
    )
}

/// `f32` has more than twice the digits, so rounding a sum or a product twice does no harm.
fn halves(function: impl Fn(f32, f32) -> f32 + Send + Sync + 'static) -> Lanewise {
    cheap(
        #[inline(always)]
        move |[a, b, ..]| {
            from_half(function(half(a), half(b)))
                | from_half(function(half(a >> 16), half(b >> 16))) << 16
        },
    )
}

/// Ignores a NaN, and puts -0 below +0.
#[inline(always)]
fn greatest(a: f32, b: f32, _: f32) -> f32 {
    if a == b {
        f32::from_bits(a.to_bits() & b.to_bits())
    } else if a > b || b.is_nan() {
        a
    } else {
        b
    }
}

/// The exponent field of the least normal `f16`, as an `f32`.
const LEAST_NORMAL: u32 = 113 << 23;
/// The difference between the two formats' biases.
const BIAS: u32 = 112 << 23;

#[inline(always)]
pub fn half(bits: u64) -> f32 {
    let (sign, shifted) = ((bits as u32 & 0x8000) << 16, (bits as u32 & 0x7fff) << 13);
    let magnitude = if shifted < 1 << 23 {
        (f32::from_bits(shifted + LEAST_NORMAL) - f32::from_bits(LEAST_NORMAL)).to_bits()
    } else if shifted < 31 << 23 {
        shifted + BIAS
    } else {
        shifted | 0xff << 23
    };
    f32::from_bits(sign | magnitude)
}

#[inline(always)]
fn from_half(value: f32) -> u64 {
    let (sign, magnitude) = (value.to_bits() >> 16 & 0x8000, value.abs().to_bits());
    let rounded = if magnitude < LEAST_NORMAL {
        // The last digit of 0.5 is worth as much as that of a subnormal `f16`.
        (value.abs() + 0.5).to_bits() - 0.5_f32.to_bits()
    } else {
        ((magnitude - BIAS + 0xfff + (magnitude >> 13 & 1)) >> 13).min(0x7c00)
    };
    (if value.is_nan() { 0x7fff } else { sign | rounded }).into()
}

#[inline(always)]
fn wide_product(a: u64, b: u64) -> u64 {
    u64::from(a as u32) * u64::from(b as u32)
}

#[inline(always)]
fn dot_product([a, b, c, _]: [u64; 4]) -> u64 {
    let term = |shift: u32| ((a as i32) << shift >> 24) * ((b as i32) << shift >> 24);
    ((c as i32).wrapping_add(term(0) + term(8) + term(16) + term(24)) as u32).into()
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::super::{Lanes, Modifiers, WARP, formula};
    use super::*;

    /// A float of this shape, which is often at an edge of its range or a tie for a narrower one.
    fn float(random: &mut Rng, exponent_bits: u32, fraction_bits: u32) -> u32 {
        let (top, ones) = ((1 << exponent_bits) - 1, (1 << fraction_bits) - 1);
        let near_one = (top / 2 + random.u32(..48)).saturating_sub(28).min(top);
        let exponents =
            [0, 1, top / 2 - 1, top / 2, top - 1, top, near_one, near_one, random.u32(..=top)];
        let short = random.u32(..) << random.u32(..fraction_bits);
        let fractions = [
            0,
            1,
            ones,
            ones - 1,
            ones << random.u32(..fraction_bits),
            short,
            short,
            random.u32(..),
        ];
        let (exponent, fraction) =
            (random.choice(exponents).unwrap(), random.choice(fractions).unwrap());
        (random.u32(..2) << exponent_bits | exponent) << fraction_bits | fraction & ones
    }

    /// A register may hold anything above its type's width.
    fn operand(random: &mut Rng) -> u64 {
        let low = match random.u8(..6) {
            0 => random.i32(-2..40) as u32,
            1 => random.u32(..),
            2 => float(random, 5, 10) << 16 | float(random, 5, 10),
            _ => float(random, 8, 23),
        };
        u64::from(random.u32(..) * random.u32(..2)) << 32 | u64::from(low)
    }

    #[test]
    fn every_shortcut_gives_the_bits_of_the_general_formula() {
        let mut random = Rng::with_seed(22);
        let inputs: Vec<[Lanes; 4]> = (0..1000)
            .map(|_| [(); 4].map(|()| [(); WARP].map(|()| operand(&mut random))))
            .collect();
        for &(name, bits, _) in TABLE {
            let (opcode, modifiers) = name.split_once('.').unwrap();
            let mut modifiers = Modifiers(modifiers.split('.').collect());
            let fast = shortcut(opcode, &modifiers.0).unwrap();
            let general = formula(opcode, &mut modifiers).unwrap().result;
            for from in &inputs {
                let (mut got, mut expected) = ([0; WARP], [0; WARP]);
                fast(from.each_ref(), u32::MAX, &mut got);
                general(from.each_ref(), u32::MAX, &mut expected);
                for lane in 0..WARP {
                    let [got, expected] =
                        [got, expected].map(|it| it[lane] & u64::MAX >> (64 - bits));
                    assert_eq!(got, expected, "{name} of {:x?}", from.map(|it| it[lane]));
                }
            }
        }
    }

    #[test]
    fn every_half_is_read_as_in_general() {
        for bits in 0..1 << 16 {
            let (got, expected) = (f64::from(half(bits)), crate::float::Format::F16.read(bits));
            assert!(
                got.to_bits() == expected.to_bits() || (got.is_nan() && expected.is_nan()),
                "{bits:x}"
            );
        }
    }
}
