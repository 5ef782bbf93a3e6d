//! Matrices in device memory, and their products.
//!
//! The sums are in `f64` whatever the elements, so a result is at least as exact as cuBLAS's.

use std::ops::Range;
use std::slice;

use super::Device;
use crate::error::Failure;
use crate::float::{Format, Rounding};
use crate::memory::pointer;

#[derive(Clone, Copy)]
pub struct Matrix {
    pub address: u64,
    pub format: Format,
    /// Its size after any transposition.
    pub rows: usize,
    pub columns: usize,
    /// The elements from one stored column to the next.
    pub pitch: usize,
    pub is_transposed: bool,
    /// The elements from one matrix of a batch to the next.
    pub stride: i64,
}

pub fn element_bytes(format: Format) -> usize {
    (format.sign_bit().ilog2() as usize + 1) / 8
}

pub fn read_element(format: Format, bytes: &[u8]) -> f64 {
    format.read(match *bytes {
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        _ => bytes.first_chunk().copied().map_or(0, u64::from_le_bytes),
    })
}

impl Matrix {
    /// The rows and the columns as they are stored.
    fn stored(self) -> (usize, usize) {
        if self.is_transposed { (self.columns, self.rows) } else { (self.rows, self.columns) }
    }

    pub fn is_valid(self) -> bool {
        self.pitch >= self.stored().0.max(1)
    }

    pub fn in_batch(self, index: i64) -> Self {
        let offset =
            index.wrapping_mul(self.stride).wrapping_mul(element_bytes(self.format) as i64);
        Self { address: self.address.wrapping_add_signed(offset), ..self }
    }

    /// From its first byte to its last.
    fn size(self) -> usize {
        let elements = match self.stored() {
            (0, _) | (_, 0) => 0,
            (rows, columns) => (columns - 1).saturating_mul(self.pitch).saturating_add(rows),
        };
        elements.saturating_mul(element_bytes(self.format))
    }

    fn read(self, device: &Device, name: &str) -> Result<Vec<u8>, Failure> {
        device.read(self.address, self.size(), name)
    }

    /// Where an element is among the stored bytes.
    fn place(self, row: usize, column: usize) -> Range<usize> {
        let (inner, outer) = if self.is_transposed { (column, row) } else { (row, column) };
        let size = element_bytes(self.format);
        let start = (outer * self.pitch + inner) * size;
        start..start + size
    }

    fn places(self) -> impl Iterator<Item = Range<usize>> {
        (0..self.columns)
            .flat_map(move |column| (0..self.rows).map(move |row| self.place(row, column)))
    }

    /// Its values times `factor`, column by column. As in BLAS, a factor of 0 reads nothing.
    pub fn scaled(self, device: &Device, factor: f64, name: &str) -> Result<Vec<f64>, Failure> {
        if factor == 0.0 {
            return Ok(vec![0.0; self.rows * self.columns]);
        }
        let bytes = self.read(device, name)?;
        Ok(self.places().map(|place| factor * read_element(self.format, &bytes[place])).collect())
    }

    /// Fails unless it lies in one allocation.
    pub fn check(self, device: &Device, name: &str) -> Result<(), Failure> {
        device.check(self.address, self.size(), name)
    }

    /// What lies between its columns stays.
    pub fn write(self, device: &Device, values: &[f64], name: &str) -> Result<(), Failure> {
        let mut bytes = self.read(device, name)?;
        for (place, &value) in self.places().zip(values) {
            let bits = self.format.round(value.into(), Rounding::Nearest).to_le_bytes();
            bytes[place.clone()].copy_from_slice(&bits[..place.len()]);
        }
        device.write(self.address, &bytes, name)
    }
}

/// `alpha * A * B + beta * C`, column by column. The matrices must be valid, and their sizes must agree.
pub fn multiply(
    device: &Device,
    [alpha, beta]: [f64; 2],
    [a, b, c]: [Matrix; 3],
) -> Result<Vec<f64>, Failure> {
    assert!((a.rows, a.columns, b.columns) == (c.rows, b.rows, c.columns));
    let mut result = c.scaled(device, beta, "matrix C")?;
    if alpha == 0.0 {
        return Ok(result);
    }
    let (left, right) = (a.scaled(device, 1.0, "matrix A")?, b.scaled(device, 1.0, "matrix B")?);
    let (m, k, n) = (a.rows, a.columns, b.columns);
    // SAFETY: each vector has rows times columns values, which is what these steps reach.
    unsafe {
        let (left, right, result) = (left.as_ptr(), right.as_ptr(), result.as_mut_ptr());
        let (down_m, down_k) = (m as isize, k as isize);
        matrixmultiply::dgemm(
            m, k, n, alpha, left, 1, down_m, right, 1, down_k, 1.0, result, 1, down_m,
        );
    }
    Ok(result)
}

/// Alpha and beta. Those on the device are read when the work is done, and the others at the call.
#[derive(Clone, Copy)]
pub enum Scalars {
    Values([f64; 2]),
    OnDevice([u64; 2], Format),
}

impl Scalars {
    /// `None` if an address is null.
    ///
    /// # Safety
    /// Scalars on the host must be there to read.
    pub unsafe fn at(addresses: [u64; 2], format: Format, is_on_device: bool) -> Option<Self> {
        if addresses.contains(&0) {
            return None;
        }
        if is_on_device {
            return Some(Self::OnDevice(addresses, format));
        }
        // SAFETY: the caller vouches for it.
        let bytes =
            |address| unsafe { slice::from_raw_parts(pointer(address), element_bytes(format)) };
        Some(Self::Values(addresses.map(|address| read_element(format, bytes(address)))))
    }

    pub fn read(self, device: &Device) -> Result<[f64; 2], Failure> {
        match self {
            Self::Values(values) => Ok(values),
            Self::OnDevice([alpha, beta], format) => {
                let read = |address, name| {
                    Ok(read_element(format, &device.read(address, element_bytes(format), name)?))
                };
                Ok([read(alpha, "alpha")?, read(beta, "beta")?])
            }
        }
    }
}
