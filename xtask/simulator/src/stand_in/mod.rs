//! Stand-ins for cuBLAS, cuBLASLt, cuDNN and cuRAND. NVIDIA's own reach the driver through private
//! tables, and hold machine code, so they cannot run on the simulator.
//!
//! Each is a library of its own, which reaches device memory only through the driver's API.
#![allow(unsafe_code)]

mod cublas;
mod cublas_handle;
mod cublas_lt;
mod cudnn;
mod curand;
mod gemm;
pub mod real;
mod redirect;

use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{Code, Failure};
use crate::ffi::{Handle, Library, Status, call};
use crate::host::HOST;
use crate::report;

/// A library of one CUDA major needs a driver of that major, or of a later one.
pub fn check_driver(major: u32) -> Status {
    const INSUFFICIENT_DRIVER: Code = Code::new(35);
    if HOST.cuda_version >= major * 1000 {
        return Ok(());
    }
    report::say(&format!("driver {} is too old for CUDA {major}", HOST.driver));
    for gpu in &HOST.gpus {
        report::refused(gpu, INSUFFICIENT_DRIVER, None);
    }
    Err(INSUFFICIENT_DRIVER)
}

/// Does `work` for the call `name`, now or each time that the graph which `stream` captures is
/// launched, and reports how it went.
fn compute(
    name: &'static str,
    stream: Handle,
    work: impl Fn(&Device) -> Result<(), Failure> + 'static,
) -> Status {
    type Job = Box<dyn Fn() -> Status>;
    extern "C" fn run_later(job: &Job) {
        // The report has the failure, which a host function cannot return.
        _ = job();
    }
    let job: Job = Box::new(move || {
        let device = Device::current().map_err(|failure| failure.code)?;
        match work(&device) {
            Ok(()) => report::computed(name),
            // The addresses of a batch are often written by a kernel.
            Err(failure) if failure.code == Code::ILLEGAL_ADDRESS && device.has_skipped() => {
                report::not_run(None, name);
            }
            Err(failure) => {
                report::failed(None, name, &failure);
                return Err(failure.code);
            }
        }
        Ok(())
    });
    let (driver, mut is_capturing) = (Device::current().map_err(|failure| failure.code)?.0, 0_u32);
    // SAFETY: these are the signatures of cuda.h. The job is never freed, since a graph may repeat it.
    unsafe {
        call!(driver, cuStreamIsCapturing(stream, &raw mut is_capturing))?;
        if is_capturing == 0 {
            return job();
        }
        call!(
            driver,
            cuLaunchHostFunc(
                stream,
                run_later as extern "C" fn(&Job),
                Box::into_raw(Box::new(job))
            )
        )
    }
}

/// The driver, with a context current on this thread.
struct Device(Library);

impl Device {
    /// Like NVIDIA's libraries, it takes the first device's primary context if there is no other.
    fn current() -> Result<Self, Failure> {
        let driver =
            Library::open("libcuda.so.1").map_err(|error| Code::NO_DEVICE.because(error))?;
        let mut context: Handle = 0;
        // SAFETY: these are the signatures of cuda.h.
        let mut start = || unsafe {
            call!(driver, cuCtxGetCurrent(&mut context => *mut Handle))?;
            if context != 0 {
                return Ok(());
            }
            call!(driver, cuInit(0 => u32))?;
            call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => c_int))?;
            call!(driver, cuCtxSetCurrent(context => Handle))
        };
        start().map(|()| Self(driver)).map_err(|code| code.because("there is no context"))
    }

    /// 86 is 8.6.
    fn arch(&self) -> Result<u32, Code> {
        let (mut device, mut major, mut minor): (c_int, u32, u32) = (0, 0, 0);
        // SAFETY: these are the signatures of cuda.h.
        unsafe {
            call!(self.0, cuCtxGetDevice(&raw mut device))?;
            call!(self.0, cuDeviceComputeCapability(&raw mut major, &raw mut minor, device))?;
        }
        Ok(major * 10 + minor)
    }

    fn has_skipped(&self) -> bool {
        let flag = self.0.symbol("archfit_sim_has_skipped");
        // SAFETY: the simulated driver exports this as an `AtomicBool`.
        flag.is_some_and(|flag| unsafe { &*flag.cast::<AtomicBool>() }.load(Ordering::Relaxed))
    }

    /// Fails unless one allocation has all of these bytes.
    fn check(&self, address: u64, size: usize, what: &str) -> Result<(), Failure> {
        let (mut start, mut length) = (0, 0);
        // SAFETY: this is the signature of cuda.h.
        let found = unsafe {
            call!(self.0, cuMemGetAddressRange_v2(&mut start => *mut u64, &mut length => *mut u64, address => u64))
        };
        if size > 0 && (found.is_err() || size as u64 > start + length - address) {
            return Err(
                Code::ILLEGAL_ADDRESS.because(format!("{what}, of {size} bytes, is out of bounds"))
            );
        }
        Ok(())
    }

    fn read(&self, address: u64, size: usize, what: &str) -> Result<Vec<u8>, Failure> {
        self.check(address, size, what)?;
        let mut bytes = vec![0; size];
        // SAFETY: this is the signature of cuda.h, and the vector has `size` bytes.
        unsafe { call!(self.0, cuMemcpyDtoH_v2(bytes.as_mut_ptr() => *mut u8, address => u64, size => usize)) }
            .map_err(|code| code.because(format!("{what} cannot be read")))?;
        Ok(bytes)
    }

    fn write(&self, address: u64, bytes: &[u8], what: &str) -> Result<(), Failure> {
        self.check(address, bytes.len(), what)?;
        // SAFETY: this is the signature of cuda.h, and the size is the slice's.
        unsafe { call!(self.0, cuMemcpyHtoD_v2(address => u64, bytes.as_ptr() => *const u8, bytes.len() => usize)) }
            .map_err(|code| code.because(format!("{what} cannot be written")))
    }
}
