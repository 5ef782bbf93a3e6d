//! The pure core: arch rules, GPU names, the readers of GPU code, and the decision.

mod arch;
mod decision;
mod gpu_code;
mod hosts;
mod properties;
#[path = "../support/mod.rs"]
mod support;
