//! What needs no toolchain, engine or network.

mod cache;
mod causes;
mod compare_locks;
mod config;
mod crate_graph;
mod inspect;
mod layers;
mod locks;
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
