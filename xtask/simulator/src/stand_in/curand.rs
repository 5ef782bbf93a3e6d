//! cuRAND's pseudo-random generators, with the signatures of curand.h. A seed gives the same
//! numbers each time and the distributions are right, but the numbers are not cuRAND's.

use std::f64::consts::TAU;
use std::sync::Mutex;

use fastrand::Rng;

use super::{Device, compute};
use crate::error::Code;
use crate::ffi::{Handle, Handles, Out, Status, give};
use crate::memory::pointer;
use crate::report;

const NOT_INITIALIZED: Code = Code::new(101);
const TYPE_ERROR: Code = Code::new(103);
const LENGTH_NOT_MULTIPLE: Code = Code::new(105);
const LAUNCH_FAILURE: Code = Code::new(201);
const INITIALIZATION_FAILED: Code = Code::new(203);

static GENERATORS: Handles<Generator> = Handles::new();

struct Generator {
    writes_to_host: bool,
    stream: Mutex<Handle>,
    random: Mutex<Rng>,
}

fn create(handle: Out<Handle>, kind: u32, writes_to_host: bool) -> Status {
    // From 200 on they are quasi-random, which is another distribution.
    if !(100..200).contains(&kind) {
        report::unserved(&format!("curandCreateGenerator for the type {kind}"));
        return Err(TYPE_ERROR);
    }
    report::stand_in("cuRAND");
    give(
        handle,
        GENERATORS.add(Generator {
            writes_to_host,
            stream: Mutex::new(0),
            random: Mutex::new(Rng::with_seed(0)),
        }),
    )
}

/// # Safety
/// For a host generator, `out` must have room for `count` values.
unsafe fn generate<const N: usize>(
    handle: Handle,
    out: u64,
    count: usize,
    next: impl Fn(&mut Rng) -> [u8; N] + 'static,
) -> Status {
    let generator = GENERATORS.get(handle).or(Err(NOT_INITIALIZED))?;
    let (writes_to_host, stream) = (generator.writes_to_host, *generator.stream.lock().unwrap());
    let values = move || {
        let mut random = generator.random.lock().unwrap();
        (0..count).flat_map(|_| next(&mut random)).collect::<Vec<u8>>()
    };
    if writes_to_host {
        // SAFETY: the caller vouches for the room.
        unsafe { pointer(out).copy_from(values().as_ptr(), count * N) };
        return Ok(());
    }
    let write = move |device: &Device| {
        device.check(out, count.saturating_mul(N), "its output")?;
        device.write(out, &values(), "its output")
    };
    compute("curandGenerate", stream, write).or(Err(LAUNCH_FAILURE))
}

/// Above 0 and at most 1, as cuRAND's are.
fn uniform(random: &mut Rng) -> f64 {
    1.0 - random.f64()
}

/// By the Box-Muller transform.
fn normal(random: &mut Rng) -> f64 {
    (-2.0 * uniform(random).ln()).sqrt() * (TAU * uniform(random)).cos()
}

/// The distributions for one type of float.
macro_rules! distributions {
    ($($uniform:ident $normal:ident $log_normal:ident: $float:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $uniform(handle: Handle, out: u64, count: usize) -> Status {
            // SAFETY: the API asks the same of the caller.
            unsafe { generate(handle, out, count, |random| (uniform(random) as $float).to_le_bytes()) }
        }

        distributions!(@ $normal, $float, |value| value);
        distributions!(@ $log_normal, $float, <$float>::exp);
    )*};
    (@ $name:ident, $float:ty, $shape:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            handle: Handle, out: u64, count: usize, mean: $float, deviation: $float,
        ) -> Status {
            if count % 2 == 1 {
                return Err(LENGTH_NOT_MULTIPLE);
            }
            let shape: fn($float) -> $float = $shape;
            let next = move |random: &mut Rng| shape(mean + deviation * normal(random) as $float);
            // SAFETY: the API asks the same of the caller.
            unsafe { generate(handle, out, count, move |random| next(random).to_le_bytes()) }
        }
    };
}

distributions! {
    curandGenerateUniform curandGenerateNormal curandGenerateLogNormal: f32;
    curandGenerateUniformDouble curandGenerateNormalDouble curandGenerateLogNormalDouble: f64;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn curandGenerate(handle: Handle, out: u64, count: usize) -> Status {
    // SAFETY: the API asks the same of the caller.
    unsafe { generate(handle, out, count, |random| random.u32(..).to_le_bytes()) }
}

#[unsafe(no_mangle)]
extern "C" fn curandCreateGenerator(handle: Out<Handle>, kind: u32) -> Status {
    Device::current().or(Err(INITIALIZATION_FAILED))?;
    create(handle, kind, false)
}

#[unsafe(no_mangle)]
extern "C" fn curandCreateGeneratorHost(handle: Out<Handle>, kind: u32) -> Status {
    create(handle, kind, true)
}

#[unsafe(no_mangle)]
extern "C" fn curandDestroyGenerator(handle: Handle) -> Status {
    GENERATORS.remove(handle).map(drop).or(Err(NOT_INITIALIZED))
}

#[unsafe(no_mangle)]
extern "C" fn curandSetPseudoRandomGeneratorSeed(handle: Handle, seed: u64) -> Status {
    GENERATORS.get(handle).or(Err(NOT_INITIALIZED))?.random.lock().unwrap().seed(seed);
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn curandSetStream(handle: Handle, stream: Handle) -> Status {
    *GENERATORS.get(handle).or(Err(NOT_INITIALIZED))?.stream.lock().unwrap() = stream;
    Ok(())
}
