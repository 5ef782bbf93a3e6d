//! The checkout that is being built: its folders, its config, and what Cargo and git say of it.

pub mod cargo;
mod checkout;
mod copy;
pub mod cpu_level;
pub mod crate_table;
mod dockerignore;
mod git;
pub mod graph;
mod ignored;
mod paths;
mod project;
mod sources;

pub use checkout::{Checkout, Uncommitted};
pub use copy::{check_self_contained, copy_sources};
pub use dockerignore::Dockerignore;
pub use ignored::Ignored;
pub use paths::Paths;
pub use project::Project;
pub use sources::Sources;
