//! The child process, which runs checks on whichever libcuda the loader finds.
//!
//! Every call here has the signature of cuda.h, and every pointer is to a value that outlives it.

use std::ffi::{CStr, c_int, c_uint};
use std::fmt::Write;

use super::checks::{Argument, Check, Launch};
use crate::error::Code;
use crate::ffi::{Handle, Library, call};

/// A check that takes longer than this ends the process.
pub const SECONDS_PER_CHECK: c_uint = 60;

unsafe extern "C" {
    pub safe fn alarm(seconds: c_uint) -> c_uint;
}

/// The driver, with the first GPU's context current.
#[derive(Clone, Copy)]
pub struct Driver(Library);

impl Driver {
    pub fn open() -> Result<Self, String> {
        alarm(SECONDS_PER_CHECK);
        let driver = Library::open("libcuda.so.1")?;
        let failed = |call: &str, code: Code| {
            format!("{call} gave error {}: {}", code.number(), code.texts().1.to_string_lossy())
        };
        let mut context: Handle = 0;
        // SAFETY: see the top of the file.
        unsafe {
            call!(driver, cuInit(0 => u32)).map_err(|code| failed("cuInit", code))?;
            call!(driver, cuDevicePrimaryCtxRetain(&mut context => *mut Handle, 0 => c_int))
                .and_then(|()| call!(driver, cuCtxSetCurrent(context => Handle)))
                .map_err(|code| failed("opening the GPU", code))?;
        }
        Ok(Self(driver))
    }

    /// Whether it is simulated, its CUDA version, and its GPU as `ARCHFIT_SIM_GPUS` would have it.
    pub fn describe(self) -> Result<(bool, u32, String), Code> {
        let (mut version, mut major, mut minor, mut bytes, mut name) = (0, 0, 0, 0, [0; 256]);
        // SAFETY: see the top of the file.
        unsafe {
            call!(self.0, cuDriverGetVersion(&mut version => *mut u32))?;
            call!(self.0, cuDeviceGetAttribute(&mut major => *mut u32, 75 => u32, 0 => c_int))?;
            call!(self.0, cuDeviceGetAttribute(&mut minor => *mut u32, 76 => u32, 0 => c_int))?;
            call!(self.0, cuDeviceTotalMem_v2(&mut bytes => *mut usize, 0 => c_int))?;
            call!(self.0, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, 0 => c_int))?;
        }
        let name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy();
        let (name, mib) = (name.replace([':', ';'], " "), bytes >> 20);
        let is_simulated = self.0.symbol("archfit_simulated_driver").is_some();
        Ok((is_simulated, version, format!("{name}:{major}.{minor}:{mib}:{mib}")))
    }

    /// Prints a line for each check, and stops after an error that spoils the context.
    pub fn observe(self, checks: &[Check]) {
        for check in checks {
            alarm(SECONDS_PER_CHECK);
            match self.run(check) {
                Ok(bytes) => {
                    let hex = bytes.iter().fold(String::new(), |mut hex, byte| {
                        _ = write!(hex, "{byte:02x}");
                        hex
                    });
                    println!("bytes {hex}");
                }
                Err(code) => {
                    println!("error {}", code.number());
                    if code.is_sticky() {
                        return;
                    }
                }
            }
        }
    }

    /// The bytes of all buffers after the launch.
    fn run(self, check: &Check) -> Result<Vec<u8>, Code> {
        let mut module: Handle = 0;
        // SAFETY: see the top of the file. The image is a whole fatbin, or ends in a NUL.
        unsafe {
            call!(self.0, cuModuleLoadData(&mut module => *mut Handle, check.image.as_ptr() => *const u8))
        }?;
        let bytes =
            check.launch.as_ref().map_or(Ok(Vec::new()), |launch| self.launch(module, launch))?;
        // SAFETY: see the top of the file.
        unsafe { call!(self.0, cuModuleUnload(module => Handle)) }.map(|()| bytes)
    }

    /// The buffers are small, and go when the process does.
    fn launch(self, module: Handle, launch: &Launch) -> Result<Vec<u8>, Code> {
        let (mut values, mut buffers) = (Vec::new(), Vec::new());
        for argument in &launch.arguments {
            values.push(match *argument {
                Argument::Number(number) => number,
                Argument::Buffer(size) => {
                    let address = self.upload(size, 3 * buffers.len())?;
                    buffers.push((address, size));
                    address
                }
            });
        }
        let pointers: Vec<&u64> = values.iter().collect();
        let Launch { grid, block, .. } = launch;
        let (mut function, name, mut bytes) = (0, format!("{}\0", launch.kernel), Vec::new());
        // SAFETY: see the top of the file. Each buffer's size is the one that it was allocated with.
        unsafe {
            call!(self.0, cuModuleGetFunction(&mut function => *mut Handle, module => Handle, name.as_ptr() => *const u8))?;
            call!(self.0, cuLaunchKernel(
                function => Handle,
                grid[0] => u32, grid[1] => u32, grid[2] => u32,
                block[0] => u32, block[1] => u32, block[2] => u32,
                launch.shared_bytes => u32, 0 => Handle, pointers.as_ptr() => *const &u64, 0 => usize
            ))?;
            call!(self.0, cuCtxSynchronize())?;
            for (address, size) in buffers {
                let mut part = vec![0; size];
                call!(self.0, cuMemcpyDtoH_v2(part.as_mut_ptr() => *mut u8, address => u64, size => usize))?;
                bytes.extend(part);
            }
        }
        Ok(bytes)
    }

    /// Small values, since the stereo kernels take gradients of at most 62.
    fn upload(self, size: usize, shift: usize) -> Result<u64, Code> {
        let mut random = fastrand::Rng::with_seed(0);
        let pattern: Vec<u8> =
            std::iter::repeat_with(|| random.u8(..63)).skip(shift).take(size).collect();
        let mut address = 0;
        // SAFETY: see the top of the file. Both sides have `size` bytes.
        unsafe {
            call!(self.0, cuMemAlloc_v2(&mut address => *mut u64, size => usize))?;
            call!(self.0, cuMemcpyHtoD_v2(address => u64, pattern.as_ptr() => *const u8, size => usize))?;
        }
        Ok(address)
    }
}
