//! What every stage needs. It knows nothing of images, Cargo or CUDA.

pub mod cache;
pub mod digest;
pub mod files;
pub mod finding;
pub mod hint;
pub mod interrupt;
pub mod progress;
pub mod quote;
pub mod reference;
pub mod size;
pub mod tool;
pub mod url;
pub mod yaml;
