//! The calls of cuBLAS that multiply and add real matrices, with the signatures of cublas_api.h.

use std::ffi::c_int;

use super::cublas_handle::{
    EXECUTION_FAILED, INVALID_VALUE, check_formats, format, settings, unserved,
};
use super::gemm::{self, Matrix, Scalars};
use super::{Device, compute};
use crate::error::{Code, Failure};
use crate::ffi::{Handle, Status};
use crate::float::Format::{self, F16, F32, F64};

/// A matrix as the API passes it: its address, its format, its pitch and its stride.
type Passed = (u64, Format, c_int, i64);

/// How many products a call makes, and how it finds each one's matrices.
#[derive(Clone, Copy)]
enum Batch {
    Strided(c_int),
    /// Each address is that of an array of addresses, on the device.
    Listed(c_int),
}

struct Product {
    transposes: [u32; 2],
    /// m, n and k.
    sizes: [c_int; 3],
    /// The addresses of alpha and beta, and their format.
    scalars: ([u64; 2], Format),
    matrices: [Passed; 3],
    batch: Batch,
}

fn matrix(passed: Passed, rows: c_int, columns: c_int, operation: u32) -> Result<Matrix, Code> {
    let (address, format, pitch, stride) = passed;
    let [Ok(rows), Ok(columns), Ok(pitch)] = [rows, columns, pitch].map(usize::try_from) else {
        return Err(INVALID_VALUE);
    };
    let matrix =
        Matrix { address, format, rows, columns, pitch, is_transposed: operation != 0, stride };
    if matrix.is_valid() && operation <= 2 { Ok(matrix) } else { Err(INVALID_VALUE) }
}

impl Batch {
    fn member(self, device: &Device, matrix: Matrix, index: c_int) -> Result<Matrix, Failure> {
        if let Self::Strided(_) = self {
            return Ok(matrix.in_batch(index.into()));
        }
        let entry =
            device.read(matrix.address.saturating_add(8 * index as u64), 8, "an address")?;
        Ok(Matrix { address: entry.try_into().map_or(0, u64::from_le_bytes), ..matrix })
    }
}

impl Product {
    /// # Safety
    /// Scalars on the host must be there to read.
    unsafe fn run(self, name: &'static str, handle: Handle) -> Status {
        let Self { transposes: [of_a, of_b], sizes: [m, n, k], matrices: [a, b, c], batch, .. } =
            self;
        let (settings, (addresses, sums)) = (settings(handle)?, self.scalars);
        let [a, b, c] = [matrix(a, m, k, of_a)?, matrix(b, k, n, of_b)?, matrix(c, m, n, 0)?];
        check_formats([a.format, b.format, c.format], sums)?;
        // SAFETY: the caller vouches for them.
        let scalars = unsafe { Scalars::at(addresses, sums, settings.pointer_mode == 1) };
        let (Batch::Strided(count) | Batch::Listed(count)) = batch;
        let (Some(scalars), 0..) = (scalars, count) else { return Err(INVALID_VALUE) };
        if m == 0 || n == 0 || count == 0 {
            return Ok(());
        }
        let multiply = move |device: &Device| {
            for index in 0..count {
                let [a, b, c] = [a, b, c].map(|matrix| batch.member(device, matrix, index));
                let [a, b, c] = [a?, b?, c?];
                c.check(device, "matrix C")?;
                let result = gemm::multiply(device, scalars.read(device)?, [a, b, c])?;
                c.write(device, &result, "matrix C")?;
            }
            Ok(())
        };
        compute(name, settings.stream, multiply).or(Err(EXECUTION_FAILED))
    }
}

/// The plain product for one element type, and those of a strided and of a listed batch.
macro_rules! products {
    ($($plain:ident $strided:ident $listed:ident: $format:ident;)*) => {$(
        products!(@ $plain, $format, Batch::Strided(1),);
        products!(@ $listed, $format, Batch::Listed(count), count);

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $strided(
            handle: Handle, of_a: u32, of_b: u32, m: c_int, n: c_int, k: c_int, alpha: u64,
            a: u64, a_pitch: c_int, a_stride: i64, b: u64, b_pitch: c_int, b_stride: i64,
            beta: u64, c: u64, c_pitch: c_int, c_stride: i64, count: c_int,
        ) -> Status {
            let matrices = [(a, a_pitch, a_stride), (b, b_pitch, b_stride), (c, c_pitch, c_stride)]
                .map(|(address, pitch, stride)| (address, $format, pitch, stride));
            let (transposes, scalars) = ([of_a, of_b], ([alpha, beta], $format));
            let batch = Batch::Strided(count);
            let product = Product { transposes, sizes: [m, n, k], scalars, matrices, batch };
            // SAFETY: the API asks the same of the caller.
            unsafe { product.run(stringify!($strided), handle) }
        }
    )*};
    (@ $name:ident, $format:ident, $batch:expr, $($count:ident)?) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            handle: Handle, of_a: u32, of_b: u32, m: c_int, n: c_int, k: c_int, alpha: u64,
            a: u64, a_pitch: c_int, b: u64, b_pitch: c_int, beta: u64, c: u64, c_pitch: c_int,
            $($count: c_int)?
        ) -> Status {
            let matrices = [(a, a_pitch), (b, b_pitch), (c, c_pitch)]
                .map(|(address, pitch)| (address, $format, pitch, 0));
            let (transposes, scalars) = ([of_a, of_b], ([alpha, beta], $format));
            let product = Product { transposes, sizes: [m, n, k], scalars, matrices, batch: $batch };
            // SAFETY: the API asks the same of the caller.
            unsafe { product.run(stringify!($name), handle) }
        }
    };
}

products! {
    cublasSgemm_v2 cublasSgemmStridedBatched cublasSgemmBatched: F32;
    cublasDgemm_v2 cublasDgemmStridedBatched cublasDgemmBatched: F64;
    cublasHgemm cublasHgemmStridedBatched cublasHgemmBatched: F16;
}

/// Products whose matrices each have a type. The choice of an algorithm that follows is not read.
macro_rules! typed_products {
    ($($name:ident($($last:ident: $kind:ty),*): $batch:expr, $sums:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            handle: Handle, of_a: u32, of_b: u32, m: c_int, n: c_int, k: c_int, alpha: u64,
            a: u64, a_type: u32, a_pitch: c_int, b: u64, b_type: u32, b_pitch: c_int,
            beta: u64, c: u64, c_type: u32, c_pitch: c_int, $($last: $kind),*
        ) -> Status {
            let matrices = [
                (a, format(a_type)?, a_pitch, 0),
                (b, format(b_type)?, b_pitch, 0),
                (c, format(c_type)?, c_pitch, 0),
            ];
            let (transposes, scalars) = ([of_a, of_b], ([alpha, beta], $sums));
            let product = Product { transposes, sizes: [m, n, k], scalars, matrices, batch: $batch };
            // SAFETY: the API asks the same of the caller.
            unsafe { product.run(stringify!($name), handle) }
        }
    )*};
}

typed_products! {
    cublasSgemmEx(): Batch::Strided(1), F32;
    cublasGemmEx(sums: u32): Batch::Strided(1), format(sums)?;
    cublasGemmBatchedEx(count: c_int, sums: u32): Batch::Listed(count), format(sums)?;
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
unsafe extern "C" fn cublasGemmStridedBatchedEx(
    handle: Handle, of_a: u32, of_b: u32, m: c_int, n: c_int, k: c_int, alpha: u64,
    a: u64, a_type: u32, a_pitch: c_int, a_stride: i64,
    b: u64, b_type: u32, b_pitch: c_int, b_stride: i64, beta: u64,
    c: u64, c_type: u32, c_pitch: c_int, c_stride: i64, count: c_int, sums: u32,
) -> Status {
    let matrices = [
        (a, format(a_type)?, a_pitch, a_stride),
        (b, format(b_type)?, b_pitch, b_stride),
        (c, format(c_type)?, c_pitch, c_stride),
    ];
    let (transposes, scalars) = ([of_a, of_b], ([alpha, beta], format(sums)?));
    let batch = Batch::Strided(count);
    let product = Product { transposes, sizes: [m, n, k], scalars, matrices, batch };
    // SAFETY: the API asks the same of the caller.
    unsafe { product.run("cublasGemmStridedBatchedEx", handle) }
}

/// A matrix times a vector, and `C = alpha * A + beta * B`, with which programs transpose.
macro_rules! others {
    ($($gemv:ident $geam:ident: $format:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $gemv(
            handle: Handle, of_a: u32, m: c_int, n: c_int, alpha: u64, a: u64, a_pitch: c_int,
            x: u64, x_step: c_int, beta: u64, y: u64, y_step: c_int,
        ) -> Status {
            if x_step < 0 || y_step < 0 {
                return Err(unserved(concat!(stringify!($gemv), " with a negative step")));
            }
            // As one row, a vector has its step as its pitch. So this is y' = x' * A'.
            let (transposes, sizes) = if of_a == 0 { ([0, 1], [1, m, n]) } else { ([0, 0], [1, n, m]) };
            let matrices = [(x, x_step), (a, a_pitch), (y, y_step)]
                .map(|(address, pitch)| (address, $format, pitch, 0));
            let (scalars, batch) = (([alpha, beta], $format), Batch::Strided(1));
            let product = Product { transposes, sizes, scalars, matrices, batch };
            // SAFETY: the API asks the same of the caller.
            unsafe { product.run(stringify!($gemv), handle) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $geam(
            handle: Handle, of_a: u32, of_b: u32, m: c_int, n: c_int, alpha: u64, a: u64,
            a_pitch: c_int, beta: u64, b: u64, b_pitch: c_int, c: u64, c_pitch: c_int,
        ) -> Status {
            let [a, b, c] = [(a, a_pitch, of_a), (b, b_pitch, of_b), (c, c_pitch, 0)]
                .map(|(address, pitch, of)| matrix((address, $format, pitch, 0), m, n, of));
            // SAFETY: the API asks the same of the caller.
            unsafe { add(stringify!($geam), handle, [alpha, beta], [a?, b?, c?]) }
        }
    )*};
}

others! {
    cublasSgemv_v2 cublasSgeam: F32;
    cublasDgemv_v2 cublasDgeam: F64;
}

/// # Safety
/// Scalars on the host must be there to read.
unsafe fn add(
    name: &'static str,
    handle: Handle,
    scalars: [u64; 2],
    [a, b, c]: [Matrix; 3],
) -> Status {
    let settings = settings(handle)?;
    // SAFETY: the caller vouches for them.
    let scalars = unsafe { Scalars::at(scalars, c.format, settings.pointer_mode == 1) };
    let scalars = scalars.ok_or(INVALID_VALUE)?;
    let add = move |device: &Device| {
        c.check(device, "matrix C")?;
        let [alpha, beta] = scalars.read(device)?;
        let (a, b) = (a.scaled(device, alpha, "matrix A")?, b.scaled(device, beta, "matrix B")?);
        c.write(device, &Vec::from_iter(a.iter().zip(b).map(|(a, b)| a + b)), "matrix C")
    };
    compute(name, settings.stream, add).or(Err(EXECUTION_FAILED))
}
