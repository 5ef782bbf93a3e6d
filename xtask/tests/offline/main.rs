//! What needs no toolchain, engine or network.

mod amd;
mod cache;
mod causes;
#[cfg(target_arch = "x86_64")]
mod claims;
mod compare_locks;
mod config;
mod crate_graph;
mod crate_table;
mod inspect;
mod job_summary;
mod layers;
#[cfg(target_arch = "x86_64")]
mod libraries;
mod limits;
#[cfg(target_arch = "x86_64")]
mod loader;
mod locks;
mod mirror;
mod per_arch;
mod platforms;
mod python_locks;
mod readme;
mod released;
mod relock;
#[path = "../support/mod.rs"]
mod support;
mod tags;
mod verify;
