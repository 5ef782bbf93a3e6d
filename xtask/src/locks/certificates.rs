//! A program that speaks TLS needs Mozilla's bundle, which `lock` pins without being asked.

use std::path::Path;

use super::Lock;
use crate::config::{CERTIFICATES, Role, Spec, Tools, Variant};
use crate::workspace::cargo;

/// Every other client, such as reqwest, hyper or hf-hub, uses one of these.
pub const TLS_CRATES: [&str; 6] =
    ["rustls", "native-tls", "openssl", "openssl-probe", "boring", "s2n-tls"];

/// What to pin for `variant`, unless `lock` has the bundle already. It goes by all of Cargo.lock,
/// so that turning on a feature needs no new lock.
pub fn to_pin(root: &Path, variant: &Variant, lock: &Lock) -> Option<Tools> {
    let is_wanted = variant.image.ca_certificates.is_none()
        && variant.cargo.builds_something()
        && lock.package(CERTIFICATES).is_none()
        && lock.tools_for(Role::Certificates, variant.target).is_none()
        && TLS_CRATES.iter().any(|name| cargo::has_locked(root, name));
    let specs = Vec::from_iter(Spec::new(CERTIFICATES));
    is_wanted.then_some(Tools { role: Role::Certificates, host: variant.target, specs })
}
