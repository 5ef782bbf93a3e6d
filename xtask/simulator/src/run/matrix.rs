//! Runs the instructions on matrices, for which all 32 lanes of a warp meet.

use super::spaces::{Access, Cell, Spaces, Verb};
use super::warp::Warp;
use super::{LaneResult, fail};
use crate::error::Code;
use crate::formula::{Lanes, WARP, lanes};
use crate::program::{Address, Matrix, Rows, Tile};

/// A row of an 8 by 8 matrix of 16-bit elements.
const ROW_BYTES: usize = 16;

impl Warp {
    /// The lanes in `mask` arrive, and the last to do so runs the instruction.
    pub fn meet(&mut self, matrix: &Matrix, mask: u32, spaces: &mut Spaces) -> LaneResult<()> {
        if mask != u32::MAX {
            if self.paths.alive() != u32::MAX {
                let reason =
                    "a matrix instruction needs all 32 lanes of its warp, but some have exited";
                return fail(mask.trailing_zeros() as usize, Code::LAUNCH_FAILED, reason);
            }
            self.paths.leave(mask, self.current);
            self.paths.gathering |= mask;
            let here =
                lanes(self.paths.gathering).filter(|&lane| self.paths.steps[lane] == self.current);
            if here.count() < WARP {
                return Ok(());
            }
            self.paths.release(u32::MAX);
        }
        match matrix {
            Matrix::Multiply { to, from, product } => {
                product.compute(&mut self.registers, to, from, &mut spaces.matrices)
            }
            &Matrix::Transpose { to, from } => {
                self.registers[to] = transposed(&self.registers[from])
            }
            Matrix::LoadRows(rows) => self.load_rows(rows, spaces)?,
            Matrix::StoreRows(rows) => self.store_rows(rows, spaces)?,
            Matrix::LoadTile(tile) => self.load_tile(tile, spaces)?,
            Matrix::StoreTile(tile) => self.store_tile(tile, spaces)?,
        }
        Ok(())
    }

    /// Eight lanes name the rows of each matrix, and four lanes share a row.
    fn load_rows(&mut self, rows: &Rows, spaces: &mut Spaces) -> LaneResult<()> {
        let mut loaded = [[0; ROW_BYTES]; WARP];
        for (lane, row) in loaded.iter_mut().enumerate().take(8 * rows.slots.len()) {
            self.cell(&rows.address, Access::aligned(Verb::Read, ROW_BYTES), lane, spaces)?
                .read(row);
        }
        for (&slot, matrix) in rows.slots.iter().zip(loaded.chunks(8)) {
            let words = matrix.as_flattened().as_chunks().0;
            let register = std::array::from_fn(|lane| u32::from_le_bytes(words[lane]).into());
            self.registers[slot] = if rows.transposes { transposed(&register) } else { register };
        }
        Ok(())
    }

    fn store_rows(&mut self, rows: &Rows, spaces: &mut Spaces) -> LaneResult<()> {
        for (index, &slot) in rows.slots.iter().enumerate() {
            let register = self.registers[slot];
            let register = if rows.transposes { transposed(&register) } else { register };
            let words = register.map(|word| (word as u32).to_le_bytes());
            for (lane, row) in (8 * index..).zip(words.as_flattened().chunks(ROW_BYTES)) {
                self.cell(&rows.address, Access::aligned(Verb::Write, ROW_BYTES), lane, spaces)?
                    .write(row);
            }
        }
        Ok(())
    }

    fn load_tile(&mut self, tile: &Tile, spaces: &mut Spaces) -> LaneResult<()> {
        let (packed, bits) =
            (tile.fragment.element.packed(), tile.fragment.element.bits() as usize);
        let mut loaded = vec![[0; WARP]; tile.fragment.places.len() / WARP / packed];
        for at in 0..tile.fragment.places.len() {
            let ((cell, shift), mut bytes) = (self.element(tile, at, Verb::Read, spaces)?, [0; 8]);
            cell.read(&mut bytes);
            let (index, value) =
                (at / WARP, u64::from_le_bytes(bytes) >> shift & u64::MAX >> (64 - bits));
            loaded[index / packed][at % WARP] |= value << (index % packed * bits);
        }
        for (&slot, register) in tile.slots.iter().zip(loaded.iter().cycle()) {
            self.registers[slot] = *register;
        }
        Ok(())
    }

    fn store_tile(&mut self, tile: &Tile, spaces: &mut Spaces) -> LaneResult<()> {
        let (packed, bits) =
            (tile.fragment.element.packed(), tile.fragment.element.bits() as usize);
        for at in 0..tile.fragment.places.len() {
            let index = at / WARP;
            let value =
                self.registers[tile.slots[index / packed]][at % WARP] >> (index % packed * bits);
            self.element(tile, at, Verb::Write, spaces)?.0.write(&value.to_le_bytes());
        }
        Ok(())
    }

    /// The bytes that hold the element at one of a fragment's places, and its first bit in them.
    fn element(
        &mut self,
        tile: &Tile,
        at: usize,
        verb: Verb,
        spaces: &mut Spaces,
    ) -> LaneResult<(Cell, u64)> {
        let Tile { fragment, address, .. } = tile;
        let (lane, place, bits) =
            (at % WARP, usize::from(fragment.places[at]), fragment.element.bits());
        let (row, column) = ((place / fragment.columns) as u64, (place % fragment.columns) as u64);
        let stride = u64::from(self.registers[tile.stride][lane] as u32);
        let index = if tile.by_rows { row * stride + column } else { column * stride + row };
        let bit = index * u64::from(bits);
        let address = Address { offset: address.offset.wrapping_add(bit / 8), ..*address };
        let access = Access::aligned(verb, bits.div_ceil(8) as usize);
        Ok((self.cell(&address, access, lane, spaces)?, bit % 8))
    }
}

fn transposed(matrix: &Lanes) -> Lanes {
    let element =
        |row: usize, column: usize| matrix[row * 4 + column / 2] >> (column % 2 * 16) & 0xffff;
    std::array::from_fn(|lane| {
        let (row, column) = (lane / 4, lane % 4 * 2);
        element(column, row) | element(column + 1, row) << 16
    })
}
