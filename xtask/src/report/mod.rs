//! What a run prints and writes for people to read.

mod amd_table;
pub mod gpu_table;
pub mod readme;
pub mod summary;
pub mod verification;
