//! What is known about GPUs without seeing one: capabilities, targets, drivers and card names.
//!
//! ```
//! use archfit::gpu::{self, Fit, Target};
//!
//! let card = gpu::lookup("GeForce RTX 3090")?;
//! assert_eq!("80".parse::<Target>()?.sass_fit(card), Fit::Yes);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod amd;
mod arch_list;
mod builds;
mod capability;
mod cards;
mod chip;
mod claims;
mod driver;
mod generations;
mod target;

pub use amd::{AMD_GENERATIONS, AmdGeneration, Gfx, ParseGfxError};
pub use arch_list::ArchList;
pub use builds::{BUILDS_FOLDER, build_of};
pub use capability::{Capability, ParseArchError};
pub use cards::{Card, LookupError, identify, lookup};
pub use chip::{AnyCard, Chip, Vendor};
pub use claims::{Claim, FUTURE_GPU, claims, claims_on};
pub use driver::{Branch, CudaVersion, ParseVersionError, PtxIsa};
pub use generations::{ARM_GENERATIONS, GENERATIONS, Generation};
pub use target::{Fit, Suffix, Target};
