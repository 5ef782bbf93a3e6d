//! Decodes the instructions on matrices that a whole warp holds.

use std::sync::Arc;

use super::{Decoder, Problem, Result, known, wrong_operands};
use crate::formula::{Element, Fragment, Modifiers, Product, Role, Shape};
use crate::program::{Action, Matrix, Rows, Slot, Tile};
use crate::ptx::{Operand, Space, Type};

impl Decoder<'_, '_> {
    pub(super) fn matrix(&mut self, modifiers: &mut Modifiers) -> Result<Action> {
        known(modifiers.one_of(&["sync"]))?;
        known(modifiers.one_of(&["aligned"]))?;
        Ok(Action::Matrix(match self.instruction.opcode {
            "mma" => self.multiply(Product::of_mma, modifiers)?,
            "wmma" if modifiers.0.contains(&"mma") => self.multiply(Product::of_wmma, modifiers)?,
            "wmma" => self.tile(modifiers)?,
            "movmatrix" => {
                for wanted in ["m8n8", "trans", "b16"] {
                    known(modifiers.one_of(&[wanted]))?;
                }
                let [target, source] = self.operands()?;
                let (to, from) = (self.target(target)?, self.source(source, Type::B32)?);
                Matrix::Transpose { to, from }
            }
            _ => self.rows(modifiers)?,
        }))
    }

    fn multiply(
        &mut self,
        read: fn(&mut Modifiers) -> Option<Product>,
        modifiers: &mut Modifiers,
    ) -> Result<Matrix> {
        // A kernel has thousands of these, in a few forms.
        let form = format!("{}.{}", self.instruction.opcode, modifiers.0.join("."));
        if !self.linker.products.contains_key(&form) {
            let product = read(modifiers);
            let product = if modifiers.0.is_empty() { product } else { None };
            self.linker.products.insert(form.clone(), Arc::new(known(product)?));
        }
        modifiers.0.clear();
        let product = Arc::clone(&self.linker.products[&form]);
        let [d, a, b, c] = self.operands()?;
        let to = self.vector_targets(d, product.fragments[0].registers)?;
        let mut from = [const { Vec::new() }; 3];
        for (index, operand) in [a, b, c].into_iter().enumerate() {
            let fragment = &product.fragments[index + 1];
            from[index] =
                self.vector_sources(operand, fragment.registers, register_of(fragment))?;
        }
        Ok(Matrix::Multiply { to, from, product })
    }

    /// `wmma.load` and `wmma.store`.
    fn tile(&mut self, modifiers: &mut Modifiers) -> Result<Matrix> {
        let stores = known(modifiers.one_of(&["load", "store"]))? == "store";
        let role = match (stores, known(modifiers.one_of(&["a", "b", "c", "d"]))?) {
            (false, "a") => Role::A,
            (false, "b") => Role::B,
            (false, "c") | (true, "d") => Role::Sum,
            _ => return Err(Problem::UnknownInstruction),
        };
        let by_rows = known(modifiers.one_of(&["row", "col"]))? == "row";
        let shape = known(modifiers.find(Shape::named))?;
        let element =
            known(modifiers.find(Element::named).filter(|it| !stores || it.bits() >= 16))?;
        let fragment = known(Fragment::of_wmma(role, element, shape))?;
        let space = modifiers.space().unwrap_or(Space::Generic);
        known(matches!(space, Space::Generic | Space::Global | Space::Shared).then_some(()))?;
        let [first, second, rest @ ..] = &self.instruction.operands[..] else {
            return Err(wrong_operands());
        };
        let stride = match rest {
            [] if by_rows => self.linker.constant(fragment.columns as u64),
            [] => self.linker.constant((fragment.places.len() / fragment.columns) as u64),
            [stride] => self.source(stride, Type::U32)?,
            _ => return Err(wrong_operands()),
        };
        let (address, slots) = if stores {
            (first, self.vector_sources(second, fragment.registers, register_of(&fragment))?)
        } else {
            (second, self.vector_targets(first, fragment.registers)?)
        };
        let address = self.address(address, space)?;
        let tile = Box::new(Tile { slots, fragment, address, stride, by_rows });
        Ok(if stores { Matrix::StoreTile(tile) } else { Matrix::LoadTile(tile) })
    }

    /// `ldmatrix` and `stmatrix`.
    fn rows(&mut self, modifiers: &mut Modifiers) -> Result<Matrix> {
        known(modifiers.one_of(&["m8n8"]))?;
        known(modifiers.one_of(&["b16"]))?;
        let count = match known(modifiers.one_of(&["x1", "x2", "x4"]))? {
            "x1" => 1,
            "x2" => 2,
            _ => 4,
        };
        let is_shared = modifiers.one_of(&["shared", "shared::cta"]).is_some();
        let space = if is_shared { Space::Shared } else { Space::Generic };
        let transposes = modifiers.take("trans");
        let [first, second] = self.operands()?;
        Ok(if self.instruction.opcode == "ldmatrix" {
            let slots = self.vector_targets(first, count)?;
            Matrix::LoadRows(Rows { slots, address: self.address(second, space)?, transposes })
        } else {
            let slots = self.vector_sources(second, count, Type::B32)?;
            Matrix::StoreRows(Rows { slots, address: self.address(first, space)?, transposes })
        })
    }

    fn vector_targets(&mut self, vector: &Operand, count: usize) -> Result<Vec<Slot>> {
        parts(vector, count)?.iter().map(|part| self.target(part)).collect()
    }

    fn vector_sources(&mut self, vector: &Operand, count: usize, input: Type) -> Result<Vec<Slot>> {
        parts(vector, count)?.iter().map(|part| self.source(part, input)).collect()
    }
}

fn register_of(fragment: &Fragment) -> Type {
    Type { bits: fragment.element.bits().max(32), ..Type::B32 }
}

fn parts<'a, 'b>(vector: &'b Operand<'a>, count: usize) -> Result<&'b [Operand<'a>]> {
    match vector {
        Operand::Vector(parts) if parts.len() == count => Ok(parts),
        _ => Err(wrong_operands()),
    }
}
