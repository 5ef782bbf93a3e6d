//! Opens any image, and says what is in it. None of this needs a workspace.

pub mod accounts;
pub mod caches;
pub mod components;
pub mod contents;
pub mod conventions;
mod inspection;
pub mod loader;
mod loader_settings;
mod open;
pub mod own_code;
pub mod packages;
pub mod platforms;
pub mod program;
pub mod record;
pub mod script;
pub mod start;

pub use inspection::inspection;
pub use open::{Opened, Opener};
