//! The calls of libcuda that are served. Each has the signature that cuda.h gives it.
//!
//! Work is done before its call returns, unless its stream is being captured.
#![allow(unsafe_code)]

mod allocation;
mod arguments;
mod attribute;
mod capture;
mod context;
mod copy;
mod device;
mod event;
mod function;
mod graph;
mod launch;
mod library;
mod lookup;
mod module;
mod stream;

pub use copy::{Rectangle, Side};
pub use launch::{Attribute, Config, Shape};

/// archfit looks for this symbol, so that it never reports a simulated launch as a real one.
#[unsafe(export_name = "archfit_simulated_driver")]
static IS_SIMULATED: std::ffi::c_int = 1;
