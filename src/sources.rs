//! This crate's own source, from which `cargo-archfit` builds the gate for other workspaces.
//! The stereo workload is left out: no gate needs it.

macro_rules! embed {
    ($($path:literal)*) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $path)))),*]
    };
}

/// Each file's path in the crate, and its text.
pub const FILES: &[(&str, &str)] = embed! {
    "Cargo.lock"
    "Cargo.toml"
    "LICENSE-APACHE"
    "LICENSE-MIT"
    "src/arch.rs"
    "src/cards.rs"
    "src/catalog.rs"
    "src/cli/doctor.rs"
    "src/cli/exec.rs"
    "src/cli/inspect.rs"
    "src/cli/mod.rs"
    "src/cli/pick.rs"
    "src/cli/smoke.rs"
    "src/decision/advice.rs"
    "src/decision/faults.rs"
    "src/decision/judge.rs"
    "src/decision/mod.rs"
    "src/decision/pick.rs"
    "src/decision/verdict.rs"
    "src/decision/visible.rs"
    "src/driver.rs"
    "src/facts.rs"
    "src/gpu_code/coverage.rs"
    "src/gpu_code/cubin.rs"
    "src/gpu_code/fatbin.rs"
    "src/gpu_code/mod.rs"
    "src/gpu_code/ptx.rs"
    "src/host/child.rs"
    "src/host/cuda/context.rs"
    "src/host/cuda/mod.rs"
    "src/host/cuda/probe.rs"
    "src/host/environment.rs"
    "src/host/job.rs"
    "src/host/kernel.rs"
    "src/host/mod.rs"
    "src/host/nvml.rs"
    "src/host/worker.rs"
    "src/inspect.rs"
    "src/lib.rs"
    "src/main.rs"
    "src/mapping.rs"
    "src/options.rs"
    "src/pack.rs"
    "src/probe.cu"
    "src/report.rs"
    "src/startup.rs"
};
