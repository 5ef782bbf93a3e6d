//! Talks to image registries, and is the only code that knows oci-client. Every call blocks.

mod credentials;
mod failure;
mod pull;
mod repository;
mod session;

pub use pull::{pull, resolve};
pub use repository::{Document, Repository};
pub use session::Access;
