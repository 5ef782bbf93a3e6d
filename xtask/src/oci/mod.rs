//! OCI images on disk: blobs, layers, layouts and archives. Knows nothing of CUDA or Cargo.

pub mod archive;
mod digest;
mod filesystem;
mod layer;
mod layout;
pub mod name;
pub mod spec;
mod unpack;

pub use digest::{DiffId, Digest, Hashing};
pub use filesystem::{Change, Entry, Filesystem, Kind};
pub use layer::{Content, Layer, Node, Tree};
pub use layout::{Image, Layout};
