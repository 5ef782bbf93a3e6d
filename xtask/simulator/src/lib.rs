//! A simulated NVIDIA driver, which interprets PTX. docs/simulator.md says what it proves.
//!
//! It shares no code with `archfit`, so that each checks the other's rules. `cargo-archfit` builds
//! it as a static library, and links that into libcuda, NVML and the stand-ins.
//!
//! Each module uses only the ones before it. The hidden ones are public for the tests and the fuzzer.

/// Each file's path in this crate, and its text.
#[cfg(feature = "sources")]
pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/files.rs"));

#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod error;

#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod memory;

#[cfg(feature = "driver")]
mod float;

#[cfg(feature = "driver")]
mod ptx;

#[cfg(feature = "driver")]
mod formula;

#[cfg(feature = "driver")]
mod program;

#[cfg(feature = "driver")]
mod decode;

#[cfg(feature = "driver")]
mod run;

#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod interpreter;

#[cfg(feature = "driver")]
#[doc(hidden)]
pub mod cases;

#[cfg(feature = "driver")]
mod host;

#[cfg(feature = "driver")]
mod report;

#[cfg(feature = "driver")]
mod image;

#[cfg(feature = "driver")]
mod ffi;

#[cfg(feature = "driver")]
mod driver;

#[cfg(feature = "driver")]
mod nvml;

#[cfg(feature = "driver")]
mod stand_in;

#[cfg(feature = "driver")]
mod runtime;

#[cfg(feature = "driver")]
mod compare;
