//! The CUDA driver, through cudarc's bindings, without its panics.
//!
//! cudarc's own wrappers panic on a missing symbol, and return a Rust enum that a driver can put
//! out of range. So each call is looked up here and returns a plain number. Only calls that a
//! CUDA 11.0 driver has are required.
#![allow(unsafe_code)]

mod context;
mod load;
mod probe;

use std::ffi::{CStr, c_char, c_int};

use cudarc::driver::sys::{self, CUdevice, CUdevice_attribute, CUuuid};
use libloading::Library;

use super::libcuda;
use crate::gpu::{Capability, CudaVersion};
use crate::probe::facts::{self, Failure};

pub(super) use load::load_files;
pub(super) use probe::probe_gpu;

/// Calls a driver function with the argument types of cudarc's binding for it.
macro_rules! call {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        let binding: unsafe fn($(call!(@infer $argument)),*) -> sys::CUresult = sys::$name;
        $driver.symbol(stringify!($name)).and_then(|function| {
            match $crate::probe::linux::cuda::Binding::typed_like(binding, function)($($argument),*) {
                0 => Ok(()),
                code => Err(Failure::Code { call: stringify!($name).to_owned(), code }),
            }
        })
    }};
    (@infer $argument:expr) => { _ };
}
use call;

/// One of cudarc's bindings, as the source of the type that the C function has.
trait Binding: Sized {
    type Raw: Copy;

    fn typed_like(self, function: Self::Raw) -> Self::Raw {
        function
    }
}

macro_rules! bindings {
    ($first:ident $($rest:ident)*) => {
        bindings!(@one $first $($rest)*);
        bindings!($($rest)*);
    };
    () => { bindings!(@one); };
    (@one $($argument:ident)*) => {
        impl<$($argument),*> Binding for unsafe fn($($argument),*) -> sys::CUresult {
            type Raw = unsafe extern "C" fn($($argument),*) -> u32;
        }
    };
}
bindings!(A B C D E F G H I J K);

#[derive(Clone, Copy)]
pub(crate) struct Driver {
    library: &'static Library,
}

impl Driver {
    /// `None` where there is no libcuda at all.
    pub fn load() -> Option<Result<Self, Failure>> {
        Some(libcuda::load()?.map(|library| Self { library }))
    }

    /// # Safety
    /// `F` must be the type of the function called `name`.
    unsafe fn symbol<F: Copy>(self, name: &str) -> Result<F, Failure> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        let symbol = unsafe { self.library.get::<F>(name) };
        symbol.map(|symbol| *symbol).map_err(|_| Failure::MissingSymbol(name.to_owned()))
    }

    fn version(self) -> Result<c_int, Failure> {
        let mut version: c_int = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(self, cuDriverGetVersion(&raw mut version)) }.map(|()| version)
    }

    fn describe(self) -> facts::Library {
        facts::Library {
            version: self.version().ok().and_then(CudaVersion::from_driver_api),
            path: libcuda::path_of(self.library),
            // SAFETY: the symbol is only looked for.
            simulated: unsafe { self.symbol::<usize>("archfit_simulated_driver") }.is_ok(),
        }
    }

    /// Starts the driver, and counts the visible GPUs.
    pub fn init(self) -> Result<u32, Failure> {
        let mut count: c_int = 0;
        // SAFETY: the flags must be zero, and the pointer is to a live local.
        unsafe {
            call!(self, cuInit(0))?;
            call!(self, cuDeviceGetCount(&raw mut count))?;
        }
        Ok(count.try_into().unwrap_or(0))
    }

    pub fn device(self, ordinal: u32) -> Result<Device, Failure> {
        let mut handle: CUdevice = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(self, cuDeviceGet(&raw mut handle, ordinal as c_int)) }?;
        Ok(Device { driver: self, handle })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Device {
    driver: Driver,
    handle: CUdevice,
}

impl Device {
    fn attribute(self, attribute: CUdevice_attribute) -> Option<u32> {
        let mut value: c_int = 0;
        // SAFETY: the pointer is to a live local.
        unsafe { call!(self.driver, cuDeviceGetAttribute(&raw mut value, attribute, self.handle)) }
            .ok()?;
        value.try_into().ok()
    }

    fn capability(self) -> Option<Capability> {
        Capability::new(
            self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        )
    }

    fn shares_host_memory(self) -> bool {
        self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_INTEGRATED) == Some(1)
    }

    fn is_prohibited(self) -> bool {
        let prohibited = sys::CUcomputemode::CU_COMPUTEMODE_PROHIBITED as u32;
        self.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) == Some(prohibited)
    }

    fn name(self) -> Option<String> {
        let mut name = [0_u8; 256];
        let start: *mut c_char = name.as_mut_ptr().cast();
        // SAFETY: the driver is told one byte less than there is, so a NUL always remains.
        unsafe { call!(self.driver, cuDeviceGetName(start, 255, self.handle)) }.ok()?;
        Some(CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned())
    }

    /// As nvidia-smi prints it. Only the CUDA 11.4 call tells a MIG slice from its card.
    fn uuid(self) -> Option<String> {
        let (mut card, mut slice) = (CUuuid { bytes: [0; 16] }, CUuuid { bytes: [0; 16] });
        // SAFETY: both pointers are to live locals.
        let (has_card, has_slice) = unsafe {
            (
                call!(self.driver, cuDeviceGetUuid(&raw mut card, self.handle)).is_ok(),
                call!(self.driver, cuDeviceGetUuid_v2(&raw mut slice, self.handle)).is_ok(),
            )
        };
        let (kind, uuid) = match (has_card, has_slice) {
            (true, true) if slice.bytes != card.bytes => ("MIG", slice),
            (true, _) => ("GPU", card),
            (false, true) => ("GPU", slice),
            (false, false) => return None,
        };
        let hex = hex::encode(uuid.bytes.map(|byte| byte.to_ne_bytes()[0]));
        let groups = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]];
        Some(format!("{kind}-{}", groups.join("-")))
    }
}
