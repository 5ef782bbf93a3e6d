//! Opens any image, and says what is in it. None of this needs a workspace.

pub mod caches;
pub mod components;
pub mod contents;
pub mod conventions;
pub mod cuda_names;
pub mod elf;
pub mod executable;
pub mod forward_compat;
mod inspection;
mod open;
pub mod own_code;
pub mod packages;
pub mod platforms;
pub mod program;
pub mod record;

pub use inspection::{inspect, inspect_where};
pub use open::{Opened, Opener};
