//! Builds, audits, smoke-tests and publishes the CPU and CUDA images of a Cargo workspace.
//!
//! Install it as `cargo archfit`, or call it from a workspace's own xtask:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     archfit_xtask::run(std::env::args_os().skip(1))
//! }
//! ```

// From the bottom up: each uses only those before it, which tests/offline/layers.rs checks.
mod support;

mod platform;

#[doc(hidden)]
pub mod config;

mod workspace;

#[doc(hidden)]
pub mod locks;
mod toolchain;

mod engine;
#[doc(hidden)]
pub mod oci;
mod registry;

mod image;

mod build;

mod audit;
mod trial;

mod commands;
mod release;
mod report;

// Only `run` is a stable interface. What is hidden is public for the tests and for xtask/dev.
pub use commands::run;
#[doc(hidden)]
pub use {image::conventions, image::record, support::yaml};

#[doc(hidden)]
pub mod internals {
    pub use crate::build::{Environment, Plan, crate_licences, gencode_arguments};
    pub use crate::commands::simulator_for;
    pub use crate::commands::{command_line, exit_code, print};
    pub use crate::platform::System;
    pub use crate::support::hint::{Explain, hinted};
    pub use crate::support::size::ByteSize;
    pub use crate::support::{cache, files, interrupt, progress};
    pub use crate::toolchain::{Prefix, Solver, Toolchain};
    pub use crate::trial::kit::write_release as write_release_kit;
    pub use crate::workspace::{Project, cargo, copy_sources, crate_table};
}
