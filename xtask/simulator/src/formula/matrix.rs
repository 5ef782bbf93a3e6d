//! The product of `mma` and `wmma.mma`.
//!
//! PTX leaves the order and the rounding of the sum open. It is formed in `f64` and rounded once.

use super::fragment::{Element, Fragment, Role, Shape};
use super::{Lanes, Modifiers, vectorised};
use crate::float::{Format, Rounding};

const ROLES: [Role; 4] = [Role::Sum, Role::A, Role::B, Role::Sum];

/// `d = a * b + c`
pub struct Product {
    shape: Shape,
    /// Of d, a, b and c.
    pub fragments: [Fragment; 4],
    term: Term,
    saturates: bool,
}

/// How a pair of elements joins the sum.
#[derive(Clone, Copy)]
enum Term {
    /// Their product is exact in `f64`.
    Product,
    /// `.xor.popc`
    Difference,
    Fused(Rounding),
}

impl Product {
    pub fn of_mma(modifiers: &mut Modifiers) -> Option<Self> {
        let shape = modifiers.find(Shape::named)?;
        let by_rows = [by_rows(modifiers)?, by_rows(modifiers)?];
        let mut next = || modifiers.find(Element::named);
        let [d, a, b, c] = [next()?, next()?, next()?, next()?];
        let Shape { m, n, k } = shape;
        if [m, n, k] == [8, 8, 4] && a == Element::F16 {
            let fragments = [
                Fragment::of_quad_pairs(Role::Sum, d, true),
                Fragment::of_quad_pairs(Role::A, a, by_rows[0]),
                Fragment::of_quad_pairs(Role::B, b, by_rows[1]),
                Fragment::of_quad_pairs(Role::Sum, c, true),
            ];
            return Self::new(shape, fragments, modifiers);
        }
        // Each lane has one, two or, with `f64`, four registers of b.
        let registers = k as u32 * a.bits() / (4 * a.bits().max(32));
        let is_known = match (m, registers) {
            (8, 1) => matches!(a, Element::Integer(_) | Element::F64),
            (16, 1 | 2) => true,
            (16, 4) => a == Element::F64,
            _ => false,
        };
        if !is_known || n != 8 || by_rows != [true, false] {
            return None;
        }
        let [d, a, b, c] =
            [0, 1, 2, 3].map(|at| Fragment::tiled(ROLES[at], [d, a, b, c][at], shape));
        Self::new(shape, [d?, a?, b?, c?], modifiers)
    }

    pub fn of_wmma(modifiers: &mut Modifiers) -> Option<Self> {
        modifiers.one_of(&["mma"])?;
        let shape = modifiers.find(Shape::named)?;
        // The layouts matter only to the loads.
        by_rows(modifiers).and(by_rows(modifiers))?;
        let elements = match [(); 4].map(|()| modifiers.find(Element::named)) {
            [Some(d), Some(c), None, None] => [d, Element::F16, Element::F16, c],
            [d, a, b, c] => [d?, a?, b?, c?],
        };
        let [d, a, b, c] = [0, 1, 2, 3].map(|at| Fragment::of_wmma(ROLES[at], elements[at], shape));
        Self::new(shape, [d?, a?, b?, c?], modifiers)
    }

    fn new(shape: Shape, fragments: [Fragment; 4], modifiers: &mut Modifiers) -> Option<Self> {
        let [d, a, b, c] = fragments.each_ref().map(|fragment| fragment.element);
        if !a.goes_with(b) || !a.sums_into(c) || !a.sums_into(d) {
            return None;
        }
        let term = match a {
            Element::F64 => Term::Fused(modifiers.rounding("").unwrap_or(Rounding::Nearest)),
            _ if a.bits() > 1 => Term::Product,
            _ => {
                modifiers.one_of(&["popc"])?;
                let is_xor = modifiers.one_of(&["xor", "and"])? == "xor";
                if is_xor { Term::Difference } else { Term::Product }
            }
        };
        let saturates = d == Element::S32 && modifiers.take("satfinite");
        Some(Self { shape, fragments, term, saturates })
    }

    /// `from` has the slots of a, b and c. `room` only saves an allocation.
    pub fn compute(
        &self,
        registers: &mut [Lanes],
        to: &[usize],
        from: &[Vec<usize>; 3],
        room: &mut [Vec<f64>; 3],
    ) {
        for ((fragment, from), matrix) in self.fragments[1..].iter().zip(from).zip(&mut *room) {
            fragment.read(registers, from, matrix);
        }
        let [a, b, sums] = room;
        match self.term {
            Term::Product => accumulate(self.shape, a, b, sums, |a, b, sum| sum + a * b),
            Term::Difference => accumulate(self.shape, a, b, sums, |a, b, sum| sum + (a - b).abs()),
            Term::Fused(rounding) => accumulate(self.shape, a, b, sums, |a, b, sum| {
                let real = Format::F64.multiply_add(a, b, sum, rounding);
                f64::from_bits(Format::F64.round(real, rounding))
            }),
        }
        if self.saturates {
            sums.iter_mut().for_each(|sum| *sum = sum.clamp(i32::MIN.into(), i32::MAX.into()));
        }
        self.fragments[0].write(registers, to, sums);
    }
}

vectorised! {
    fn accumulate[F: Fn(f64, f64, f64) -> f64](shape: Shape, a: &[f64], b: &[f64], sums: &mut [f64], add: F) -> () {
        // Eight columns at a time stay in the host's registers.
        let (Shape { m, k, .. }, runs, b) = (shape, shape.n / 8, b.as_chunks::<8>().0);
        for (row, sums) in sums.as_chunks_mut::<8>().0.chunks_mut(runs).enumerate() {
            // The oldest `mma` computes four products, whose matrices follow each other.
            let (a, b) = (&a[row * k..][..k], &b[row / m * k * runs..]);
            for (run, sums) in sums.iter_mut().enumerate() {
                let mut totals = *sums;
                for (inner, &a) in a.iter().enumerate() {
                    for (total, b) in totals.iter_mut().zip(b[inner * runs + run]) {
                        *total = add(a, b, *total);
                    }
                }
                *sums = totals;
            }
        }
    }
}

fn by_rows(modifiers: &mut Modifiers) -> Option<bool> {
    Some(modifiers.one_of(&["row", "col"])? == "row")
}
