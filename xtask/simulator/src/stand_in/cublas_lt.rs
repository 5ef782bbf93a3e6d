//! cuBLASLt's descriptors and its product, with the signatures and the numbers of cublasLt.h.
//!
//! A program may pass a cuBLAS handle in place of one of these, so handles are not looked up.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_2_PI;
use std::ffi::c_int;
use std::slice;
use std::sync::Mutex;

use super::cublas_handle::{
    self, EXECUTION_FAILED, INVALID_VALUE, check_formats, format, unserved,
};
use super::gemm::{self, Matrix, Scalars};
use super::{Device, compute};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give};
use crate::report;

// The attributes of a layout.
const TYPE: u32 = 0;
const ORDER: u32 = 1;
const ROWS: u32 = 2;
const COLUMNS: u32 = 3;
const PITCH: u32 = 4;
const BATCH_COUNT: u32 = 5;
const BATCH_STRIDE: u32 = 6;

// Those of a product.
const COMPUTE_TYPE: u32 = 0;
const SCALE_TYPE: u32 = 1;
const POINTER_MODE: u32 = 2;
const TRANSPOSE_A: u32 = 3;
const TRANSPOSE_B: u32 = 4;
const EPILOGUE: u32 = 7;
const BIAS: u32 = 8;
const BIAS_STRIDE: u32 = 10;
const BIAS_TYPE: u32 = 26;
/// How many multiprocessors to use, and whether to sum fast.
const HINTS: [u32; 2] = [15, 25];

// The bits of an epilogue.
const PLAIN: u64 = 1;
const WITH_RELU: u64 = 2;
const WITH_BIAS: u64 = 4;
const WITH_GELU: u64 = 32;

/// Each is the attributes that were set.
static DESCRIPTORS: Handles<Mutex<Descriptor>> = Handles::new();

#[derive(Clone)]
struct Descriptor(BTreeMap<u32, u64>);

impl Descriptor {
    fn of(handle: Handle) -> Result<Self, Code> {
        Ok(DESCRIPTORS.get(handle).or(Err(INVALID_VALUE))?.lock().unwrap().clone())
    }

    fn get(&self, attribute: u32, default: u64) -> u64 {
        self.0.get(&attribute).copied().unwrap_or(default)
    }

    /// An attribute that is set and not read would change the result.
    fn check(&self, what: &str, is_read: impl Fn(u32) -> bool) -> Status {
        match self.0.iter().find(|&(&attribute, &value)| value != 0 && !is_read(attribute)) {
            Some((attribute, _)) => {
                Err(unserved(&format!("cublasLtMatmul with attribute {attribute} of {what}")))
            }
            None => Ok(()),
        }
    }

    fn matrix(&self, address: u64, is_transposed: bool) -> Result<Matrix, Code> {
        self.check("a layout", |attribute| attribute <= BATCH_STRIDE)?;
        let is_by_rows = match self.get(ORDER, 0) {
            order @ 2.. => return Err(unserved(&format!("cublasLtMatmul with the order {order}"))),
            order => order == 1,
        };
        let [rows, columns, pitch] = [ROWS, COLUMNS, PITCH].map(|it| self.get(it, 0) as usize);
        let (rows, columns) = if is_transposed { (columns, rows) } else { (rows, columns) };
        let (format, stride) =
            (format(self.get(TYPE, 0) as u32)?, self.get(BATCH_STRIDE, 0) as i64);
        let is_transposed = is_transposed != is_by_rows;
        let matrix = Matrix { address, format, rows, columns, pitch, is_transposed, stride };
        if matrix.is_valid() { Ok(matrix) } else { Err(INVALID_VALUE) }
    }
}

fn create<const N: usize>(out: Out<Handle>, attributes: [(u32, u64); N]) -> Status {
    give(out, DESCRIPTORS.add(Mutex::new(Descriptor(attributes.into())))).or(Err(INVALID_VALUE))
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtCreate(handle: Out<Handle>) -> Status {
    cublas_handle::start("cuBLASLt")?;
    create(handle, [])
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulPreferenceCreate(out: Out<Handle>) -> Status {
    create(out, [])
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulDescCreate(out: Out<Handle>, sums: u32, scalars: u32) -> Status {
    create(out, [(COMPUTE_TYPE, sums.into()), (SCALE_TYPE, scalars.into())])
}

#[unsafe(no_mangle)]
extern "C" fn cublasLtMatrixLayoutCreate(
    out: Out<Handle>,
    kind: u32,
    rows: u64,
    columns: u64,
    pitch: u64,
) -> Status {
    create(out, [(TYPE, kind.into()), (ROWS, rows), (COLUMNS, columns), (PITCH, pitch)])
}

macro_rules! descriptors {
    ($($destroy:ident $($set:ident)?;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $destroy(handle: Handle) -> Status {
            if handle == 0 { Ok(()) } else { DESCRIPTORS.remove(handle).map(drop).or(Err(INVALID_VALUE)) }
        }

        $(#[unsafe(no_mangle)]
        unsafe extern "C" fn $set(handle: Handle, attribute: u32, value: *const u8, size: usize) -> Status {
            let mut bytes = [0; 8];
            if value.is_null() || size > bytes.len() {
                return Err(INVALID_VALUE);
            }
            // SAFETY: the caller gives this many bytes.
            bytes[..size].copy_from_slice(unsafe { slice::from_raw_parts(value, size) });
            let descriptor = DESCRIPTORS.get(handle).or(Err(INVALID_VALUE))?;
            descriptor.lock().unwrap().0.insert(attribute, u64::from_le_bytes(bytes));
            Ok(())
        })?
    )*};
}

descriptors! {
    cublasLtDestroy;
    cublasLtMatmulDescDestroy cublasLtMatmulDescSetAttribute;
    cublasLtMatrixLayoutDestroy cublasLtMatrixLayoutSetAttribute;
    cublasLtMatmulPreferenceDestroy cublasLtMatmulPreferenceSetAttribute;
}

/// There is one algorithm, which needs no workspace. Its result is 96 bytes of zeros.
#[rustfmt::skip]
#[unsafe(no_mangle)]
extern "C" fn cublasLtMatmulAlgoGetHeuristic(
    _handle: Handle, product: Handle, a: Handle, b: Handle, c: Handle, d: Handle,
    _preference: Handle, wanted: c_int, results: Out<[u8; 96]>, count: Out<c_int>,
) -> Status {
    for descriptor in [product, a, b, c, d] {
        Descriptor::of(descriptor)?;
    }
    if wanted < 1 {
        return Err(INVALID_VALUE);
    }
    give(results, [0; 96]).and(give(count, 1)).or(Err(INVALID_VALUE))
}

/// cuBLASLt's GELU is the form with `tanh`.
fn activate(epilogue: u64, value: f64) -> f64 {
    match epilogue & !WITH_BIAS {
        WITH_RELU => value.max(0.0),
        WITH_GELU => {
            0.5 * value * (1.0 + (FRAC_2_PI.sqrt() * (value + 0.044715 * value.powi(3))).tanh())
        }
        _ => value,
    }
}

/// The bias as a matrix of the result's size, all of whose columns are the same.
fn bias_of(product: &Descriptor, result: Matrix) -> Result<Option<Matrix>, Code> {
    let epilogue = product.get(EPILOGUE, PLAIN);
    if !matches!(epilogue & !WITH_BIAS, 0 | PLAIN | WITH_RELU | WITH_GELU) {
        return Err(unserved(&format!("cublasLtMatmul with the epilogue {epilogue}")));
    }
    let format = match product.get(BIAS_TYPE, u32::MAX.into()) as u32 {
        u32::MAX => result.format,
        kind => format(kind)?,
    };
    let (address, stride) = (product.get(BIAS, 0), product.get(BIAS_STRIDE, 0) as i64);
    let bias = Matrix { address, format, stride, pitch: 0, is_transposed: false, ..result };
    Ok((epilogue & WITH_BIAS != 0).then_some(bias))
}

#[rustfmt::skip]
#[unsafe(no_mangle)]
unsafe extern "C" fn cublasLtMatmul(
    _handle: Handle, product: Handle, alpha: u64, a: u64, a_layout: Handle, b: u64,
    b_layout: Handle, beta: u64, c: u64, c_layout: Handle, d: u64, d_layout: Handle,
    _algorithm: usize, _workspace: u64, _workspace_bytes: usize, stream: Handle,
) -> Status {
    report::stand_in("cuBLASLt");
    let (product, d_layout) = (Descriptor::of(product)?, Descriptor::of(d_layout)?);
    let others = [EPILOGUE, BIAS, BIAS_STRIDE, BIAS_TYPE];
    product.check("a product", |it| it <= TRANSPOSE_B || others.contains(&it) || HINTS.contains(&it))?;
    let a = Descriptor::of(a_layout)?.matrix(a, product.get(TRANSPOSE_A, 0) != 0)?;
    let b = Descriptor::of(b_layout)?.matrix(b, product.get(TRANSPOSE_B, 0) != 0)?;
    let (c, d) = (Descriptor::of(c_layout)?.matrix(c, false)?, d_layout.matrix(d, false)?);
    let size = (d.rows, d.columns);
    if a.columns != b.rows || (a.rows, b.columns) != size || (c.rows, c.columns) != size {
        return Err(INVALID_VALUE);
    }
    check_formats([a.format, b.format, d.format], format(product.get(COMPUTE_TYPE, 0) as u32)?)?;
    let is_on_device = match product.get(POINTER_MODE, 0) {
        mode @ 2.. => return Err(unserved(&format!("cublasLtMatmul with the pointer mode {mode}"))),
        mode => mode == 1,
    };
    let format = format(product.get(SCALE_TYPE, 0) as u32)?;
    // SAFETY: the API asks the same of the caller.
    let scalars = unsafe { Scalars::at([alpha, beta], format, is_on_device) }.ok_or(INVALID_VALUE)?;
    let (bias, epilogue) = (bias_of(&product, d)?, product.get(EPILOGUE, PLAIN));
    let multiply = move |device: &Device| {
        for index in 0..d_layout.get(BATCH_COUNT, 1) as i64 {
            let [a, b, c, d] = [a, b, c, d].map(|matrix| matrix.in_batch(index));
            d.check(device, "matrix D")?;
            let mut result = gemm::multiply(device, scalars.read(device)?, [a, b, c])?;
            if let Some(bias) = bias {
                let bias = bias.in_batch(index).scaled(device, 1.0, "the bias")?;
                result.iter_mut().zip(bias).for_each(|(value, bias)| *value += bias);
            }
            result.iter_mut().for_each(|value| *value = activate(epilogue, *value));
            d.write(device, &result, "matrix D")?;
        }
        Ok(())
    };
    compute("cublasLtMatmul", stream, multiply).or(Err(EXECUTION_FAILED))
}
