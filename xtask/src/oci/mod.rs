//! OCI images on disk: blobs, layers, layouts and archives. Knows nothing of CUDA or Cargo.

pub mod archive;
mod choice;
mod filesystem;
mod layer;
mod layout;
pub mod spec;
mod unpack;

pub use crate::support::digest::{Digest, Hashing};
pub use archfit::text::file_name;
pub use filesystem::{Change, Entry, Filesystem, Kind};
pub use layer::{Content, Layer, Node, Streamed, Tree};
pub use layout::{Image, Layout};
pub use spec::DiffId;
