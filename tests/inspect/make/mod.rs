//! Writes the smallest files that have what `inspect` reads.

mod archive;
mod binary;
mod bundle;
mod code;

pub use archive::{bzip2, gzip, tar, xz, zip, zstd};
pub use binary::{AMD64, ARM64, dll, elf, library, put};
pub use bundle::{bundle, compressed, with_section};
pub use code::{Stored, cubin, fatbin, fatbin_of, ptx};
