//! A GPU's primary context, with the modules and memory that live in it.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;
use std::thread;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUcontext, CUdeviceptr, CUfunction, CUmodule};

use super::probe::nonce;
use super::{Device, call};
use crate::pack::Fatbin;
use crate::probe::facts::Failure;

const HELD_EXCLUSIVELY: u32 = 46;
/// In exclusive mode, gates that start together hold the GPU in turn, each for a moment.
const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE_MILLISECONDS: std::ops::Range<u64> = 20..200;

/// Current on the thread that made it, which its raw pointer keeps it on.
pub(crate) struct Context {
    device: Device,
    _handle: CUcontext,
}

pub(crate) struct Module<'a> {
    context: &'a Context,
    handle: CUmodule,
}

pub(crate) struct Buffer<'a> {
    context: &'a Context,
    address: CUdeviceptr,
    length: usize,
}

pub(crate) enum Argument<'a> {
    Buffer(&'a Buffer<'a>),
    Word(u32),
}

impl Context {
    /// While another process holds the GPU, it tells `on_held` and tries again, briefly.
    pub fn open(device: Device, on_held: impl Fn(&Failure)) -> Result<Self, Failure> {
        let started = Instant::now();
        loop {
            let failure = match Self::new(device) {
                Ok(context) => return Ok(context),
                Err(_) if device.is_prohibited() => return Err(Failure::Prohibited),
                Err(failure) => failure,
            };
            if failure.code() != Some(HELD_EXCLUSIVELY) || started.elapsed() > PATIENCE {
                return Err(failure);
            }
            on_held(&failure);
            // At random, so that those who wait do not all come back together.
            let std::ops::Range { start, end } = PAUSE_MILLISECONDS;
            thread::sleep(Duration::from_millis(start + u64::from(nonce()) % (end - start)));
        }
    }

    fn new(device: Device) -> Result<Self, Failure> {
        let mut handle: CUcontext = null_mut();
        // SAFETY: the pointer is to a live local.
        unsafe { call!(device.driver, cuDevicePrimaryCtxRetain(&raw mut handle, device.handle)) }?;
        let context = Self { device, _handle: handle };
        // SAFETY: the context was just retained.
        unsafe { call!(device.driver, cuCtxSetCurrent(handle)) }?;
        Ok(context)
    }

    pub(super) fn free_mib(&self) -> Option<u64> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: both pointers are to live locals.
        unsafe { call!(self.device.driver, cuMemGetInfo_v2(&raw mut free, &raw mut total)) }
            .ok()?;
        Some(free as u64 >> 20)
    }

    pub fn load(&self, fatbin: &Fatbin) -> Result<Module<'_>, Failure> {
        // SAFETY: a `Fatbin` is as long as its headers say.
        unsafe { self.load_image(fatbin.as_bytes()) }
    }

    /// # Safety
    /// The driver takes no length. `image` must be a whole fatbin or cubin, or text with a NUL.
    pub unsafe fn load_image(&self, image: &[u8]) -> Result<Module<'_>, Failure> {
        let (mut handle, image): (CUmodule, _) = (null_mut(), image.as_ptr().cast());
        // SAFETY: the caller vouches for the image.
        unsafe { call!(self.device.driver, cuModuleLoadData(&raw mut handle, image)) }?;
        Ok(Module { context: self, handle })
    }

    pub fn allocate(&self, length: usize) -> Result<Buffer<'_>, Failure> {
        let mut address: CUdeviceptr = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(self.device.driver, cuMemAlloc_v2(&raw mut address, length)) }?;
        Ok(Buffer { context: self, address, length })
    }

    fn synchronize(&self) -> Result<(), Failure> {
        // SAFETY: null names the default stream.
        unsafe { call!(self.device.driver, cuStreamSynchronize(null_mut())) }
    }
}

impl Module<'_> {
    /// Runs a kernel to its end, as one block.
    ///
    /// # Safety
    /// `arguments` must match the kernel's parameters, and the kernel must stay inside the buffers.
    pub unsafe fn run(
        &self,
        name: &CStr,
        threads: u32,
        arguments: &[Argument],
    ) -> Result<(), Failure> {
        let driver = self.context.device.driver;
        let mut function: CUfunction = null_mut();
        let mut pointers: Vec<*mut c_void> = arguments
            .iter()
            .map(|argument| match argument {
                Argument::Buffer(buffer) => (&raw const buffer.address).cast_mut().cast(),
                Argument::Word(word) => (&raw const *word).cast_mut().cast(),
            })
            .collect();
        // SAFETY: the driver only reads the arguments, which the caller vouches for.
        unsafe {
            call!(driver, cuModuleGetFunction(&raw mut function, self.handle, name.as_ptr()))?;
            call!(
                driver,
                cuLaunchKernel(
                    function,
                    1,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    0,
                    null_mut(),
                    pointers.as_mut_ptr(),
                    null_mut()
                )
            )?;
        }
        self.context.synchronize()
    }
}

impl Buffer<'_> {
    pub fn download(&self) -> Result<Vec<u8>, Failure> {
        let mut bytes = vec![0_u8; self.length];
        let (driver, target) = (self.context.device.driver, bytes.as_mut_ptr().cast());
        // SAFETY: both sides hold `length` bytes, and the copy ends before `bytes` is used.
        unsafe {
            call!(driver, cuMemcpyDtoHAsync_v2(target, self.address, self.length, null_mut()))
        }?;
        self.context.synchronize().map(|()| bytes)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let Device { driver, handle } = self.device;
        // SAFETY: modules and buffers borrow the context, so they are gone.
        unsafe {
            let _ = call!(driver, cuCtxSetCurrent(null_mut()));
            let _ = call!(driver, cuDevicePrimaryCtxRelease_v2(handle));
        }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        // SAFETY: `run` waits for its kernel, so none is in flight.
        let _ = unsafe { call!(self.context.device.driver, cuModuleUnload(self.handle)) };
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: the address came from `allocate`, and is freed once.
        let _ = unsafe { call!(self.context.device.driver, cuMemFree_v2(self.address)) };
    }
}
