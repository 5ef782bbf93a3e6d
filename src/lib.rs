//! Tells whether a program's CUDA code fits this machine's GPU, and which image to pull if not.
//!
//! Decide once at start-up, and pass the [`Decision`] down:
//!
//! ```
//! use archfit::{Backend, Decision};
//!
//! fn run(decision: &Decision) {
//!     match (decision.backend, decision.device.as_ref().and_then(|gpu| gpu.ordinal)) {
//!         (Backend::Cuda, ordinal) => println!("on CUDA device {}", ordinal.unwrap_or(0)),
//!         (Backend::Cpu, _) => println!("on the CPU"),
//!     }
//! }
//!
//! let decision = archfit::decide()?;
//! if let Some(refusal) = decision.refusal() {
//!     // ARCHFIT_REQUIRE_GPU is set, and no GPU can be used.
//!     refusal.report();
//!     std::process::exit(refusal.exit_code().into());
//! }
//! eprintln!("{}", decision.log_line());
//! run(&decision);
//! # Ok::<(), archfit::OptionsError>(())
//! ```

#![warn(missing_docs)]
// Much of the decision is there for facts that only Linux has.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

pub mod catalog;
pub mod cpu;
pub mod gpu;
pub mod gpu_code;
pub mod inspect;
pub mod pack;
pub mod signals;
pub mod text;

mod options;
mod probe;
mod startup;

// Public for the binary and the tests, and not a stable interface.
#[doc(hidden)]
pub mod binary;
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod decision;
#[doc(hidden)]
pub use probe::facts;
#[cfg(feature = "sources")]
#[doc(hidden)]
pub mod sources {
    /// The path and the text of each file from which `cargo-archfit` builds the gate.
    pub const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));
}

pub use decision::{Condition, Decision, Gpu, Refusal, State, Switch};
pub use options::{Backend, Options, OptionsError, check_variables};
pub use startup::{decide, decide_with};

/// The version of this crate.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
