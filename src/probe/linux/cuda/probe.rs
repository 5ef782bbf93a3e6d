//! Identifies one GPU and launches the probe kernel on it, reporting after each step.

use std::hash::{BuildHasher, RandomState};
use std::path::Path;

use super::context::{Argument, Context};
use super::{Device, Driver};
use crate::pack::Fatbin;
use crate::probe::facts::{self, Failure};
use crate::probe::linux::job::Event;

const THREADS: u32 = 32;
const OUTPUT_WORDS: usize = THREADS as usize + 1;

/// Without `fatbin`, the GPU is only identified.
pub(in crate::probe) fn probe_gpu(ordinal: u32, fatbin: Option<&Path>, emit: &dyn Fn(Event)) {
    let started = match Driver::load() {
        None => return emit(Event::NoLibrary),
        Some(loaded) => loaded.and_then(|driver| {
            emit(Event::Library(driver.describe()));
            Ok((driver, driver.init()?))
        }),
    };
    emit(Event::Init(started.clone().map(|(_, count)| count)));
    let Ok((driver, 1..)) = started else { return };
    match driver.device(ordinal).and_then(|device| open(device, fatbin, emit)) {
        // Reported while the context lives: a driver that hangs on release must not undo the result.
        Ok((context, fatbin)) => emit(Event::Launch(launch(&context, &fatbin))),
        Err(failure) => emit(Event::Launch(Err(failure))),
    }
}

fn open(
    device: Device,
    fatbin: Option<&Path>,
    emit: &dyn Fn(Event),
) -> Result<(Context, Fatbin), Failure> {
    let identity = facts::Device {
        name: device.name(),
        uuid: device.uuid(),
        capability: device.capability(),
        free_mib: None,
    };
    emit(Event::Device(identity.clone()));
    let fatbin = fatbin.ok_or_else(|| Failure::NotRun("no launch was asked for".to_owned()))?;
    let fatbin = Fatbin::read(fatbin).map_err(|error| Failure::NotRun(error.to_string()))?;

    let context = Context::open(device, |failure| emit(Event::Held(failure.clone())))?;
    // With unified memory the page cache counts as used, so the figure means little.
    let free_mib = if device.shares_host_memory() { None } else { context.free_mib() };
    emit(Event::Device(facts::Device { free_mib, ..identity }));
    Ok((context, fatbin))
}

fn launch(context: &Context, fatbin: &Fatbin) -> Result<u32, Failure> {
    let module = context.load(fatbin)?;
    let out = context.allocate(OUTPUT_WORDS * size_of::<u32>())?;
    let nonce = nonce();
    let arguments = [Argument::Buffer(&out), Argument::Word(nonce)];
    // SAFETY: probe.cu takes these two arguments and writes `OUTPUT_WORDS` words.
    unsafe { module.run(c"archfit_probe", THREADS, &arguments) }?;
    let bytes = out.download()?;
    let words: Vec<u32> = bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect();
    verify(&words, nonce)
}

pub(super) fn nonce() -> u32 {
    RandomState::new().hash_one(std::process::id()) as u32
}

/// Checks every thread's word. The last word, `__CUDA_ARCH__`, is returned and never checked.
fn verify(out: &[u32], nonce: u32) -> Result<u32, Failure> {
    let expected = (0..THREADS).map(|thread| nonce.wrapping_add(thread));
    match out.split_last() {
        Some((&arch, words)) if words.iter().copied().eq(expected) => Ok(arch),
        _ => Err(Failure::WrongResult),
    }
}
