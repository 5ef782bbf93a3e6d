//! The programs that the lints and the tests use, locked as a variant's packages are.

use std::path::Path;

use anyhow::{Result, ensure};
use archfit_xtask::config::Spec;
use archfit_xtask::internals::{Prefix, Solver, System, cache, hinted};
use archfit_xtask::locks::Lock;

const TOOLS_LOCK: &str = "docker/test-tools.lock";
/// The tool embeds it.
const SCCACHE_LOCK: &str = "xtask/kit/sccache.lock";
/// cuda-compat is a real libcuda, and cuda-driver-dev is NVIDIA's stub of it.
const TOOLS: [&str; 18] = [
    "actionlint",
    "cargo-deny",
    "cosign",
    "crane",
    "cuda-compat",
    "cuda-driver-dev_linux-64",
    "openssl",
    "pip",
    "poetry",
    "python 3.13.*", // for spdx-tools, whose beartype does not start on 3.15
    "rust 1.94.0",   // our `rust-version`, which type-checks the library for the next two
    "rust-std-aarch64-apple-darwin",
    "rust-std-x86_64-pc-windows-msvc",
    "shellcheck",
    "spdx-tools",
    "syft",
    "uv",
    "zizmor",
];

pub(super) fn write_lock(root: &Path, host: System) -> Result<()> {
    let solver = Solver::new(&cache::folder()?, host)?;
    for (name, specs, path) in
        [("test-tools", specs()?, TOOLS_LOCK), ("sccache", vec!["sccache".parse()?], SCCACHE_LOCK)]
    {
        let packages = solver.solve(&specs, &[])?.packages()?;
        Lock::new(name, host, &[], &specs, packages).write(&root.join(path))?;
    }
    Ok(())
}

pub(super) fn install(root: &Path, host: System) -> Result<Prefix> {
    let (lock, specs) = (Lock::read(&root.join(TOOLS_LOCK))?, specs()?);
    let tools = lock.closure(&specs);
    ensure!(
        tools.missing.is_empty(),
        hinted(format!("{TOOLS_LOCK} is stale"), "run `cargo xtask ci --lock-tools`")
    );
    Prefix::install("the test tools", &tools.packages, host, host)
}

fn specs() -> Result<Vec<Spec>> {
    Ok(TOOLS.iter().map(|tool| tool.parse()).collect::<Result<_, _>>()?)
}
