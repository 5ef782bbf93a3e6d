//! Runs candle-core's own CUDA tests against the simulated driver. They come from the crate's
//! download, and are built with the locks of examples/embed.

use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use archfit_xtask::internals::{
    Environment, Plan, Project, System, cargo, files, print, simulator_for,
};
use serde_json::Value;
use xshell::Shell;

/// Where nvcc's script leaves the PTX of the quantised products, which candle links as machine code.
const KEPT_PTX: &str = "ptx";

/// What the tests name beside candle-core. The example's lock has them all.
const ADDED_TO_MANIFEST: &str = r#"
[profile.release.package.embed]
opt-level = 0

[dev-dependencies]
cudarc = { version = "*", default-features = false }
float8 = { version = "*", default-features = false }
half = { version = "*", default-features = false }
num-traits = { version = "*", default-features = false }
rand = { version = "0.9", default-features = false }

[lints.rust]
unexpected_cfgs = "allow"
"#;

struct Tester {
    shell: Shell,
    simulator: PathBuf,
    library_path: std::ffi::OsString,
    report: PathBuf,
}

pub(super) fn run(project: &Project) -> Result<()> {
    let example = Project::find(&project.paths.root.join("examples/embed"))?;
    let variant = example.config.variants.first().context("there is no variant")?;
    let toolchain = Plan::prepare(&example, variant, System::host()?)?.toolchain;
    let folder = project.paths.work().join("candle-tests");
    write_package(&example.paths.root, &folder)?;

    let shell = Shell::new()?;
    let environment = Environment::for_variant(&example.paths.root, variant, &toolchain)?;
    let messages = (environment.apply(cargo::command(&shell, &folder))?)
        .env("CUDA_COMPUTE_CAP", "80")
        .env("ARCHFIT_PTX", folder.join(KEPT_PTX))
        .args(["test", "--no-run", "--release", "--features=cuda", "--tests"])
        .args(["--message-format=json-render-diagnostics", "--target", variant.target.rust_target])
        .read()?;

    let simulator = simulator_for(&example, variant)?;
    let libraries = toolchain.prefixes().flat_map(|prefix| prefix.library_folders());
    let library_path = env::join_paths([simulator.clone()].into_iter().chain(libraries))?;
    let tester = Tester { shell, simulator, library_path, report: folder.join("report.jsonl") };
    let (mut passed, mut failed) = (0, 0);
    for line in messages.lines() {
        let message: Value = serde_json::from_str(line)?;
        if let (Some(file), Some(program)) =
            (message["target"]["name"].as_str(), message["executable"].as_str())
        {
            let (passes, failures) = tester.run_file(file, program)?;
            (passed, failed) = (passed + passes, failed + failures);
        }
    }
    print(format!("{passed} of {} CUDA tests pass on simulated A100s", passed + failed))?;
    ensure!(passed > 0 && failed == 0, "{failed} tests fail");
    Ok(())
}

/// The example's package, with candle-core's tests in place of its source.
fn write_package(example: &Path, folder: &Path) -> Result<()> {
    let shell = Shell::new()?;
    let metadata = cargo::command(&shell, example)
        .args(["metadata", "--locked", "--format-version=1"])
        .read()?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let candle = packages.find(|package| package["name"] == "candle-core");
    let manifest =
        candle.and_then(|candle| candle["manifest_path"].as_str()).context("no candle-core")?;

    let text = [files::read(&example.join("Cargo.toml"))?, ADDED_TO_MANIFEST.into()].concat();
    files::write(&folder.join("Cargo.toml"), &text)?;
    files::write(&folder.join("Cargo.lock"), &files::read(&example.join("Cargo.lock"))?)?;
    files::write(&folder.join("src/lib.rs"), b"")?;
    files::remove_folder(&folder.join("tests"))?;
    Ok(symlink(Path::new(manifest).with_file_name("tests"), folder.join("tests"))?)
}

impl Tester {
    /// How many tests that use the GPU pass and fail. Each has a process and a report of its own.
    fn run_file(&self, file: &str, program: &str) -> Result<(usize, usize)> {
        let command = || {
            (self.shell.cmd(program).quiet().env("LD_LIBRARY_PATH", &self.library_path))
                .env("LD_AUDIT", self.simulator.join("stand-ins/redirect.so"))
                // One test copies between two devices.
                .env("ARCHFIT_SIM_GPUS", "A100:8.0:40960:40960;A100:8.0:40960:40960")
                .env("ARCHFIT_SIM_PTX", self.report.with_file_name(KEPT_PTX))
                .env("ARCHFIT_SIM_REPORT", &self.report)
        };
        let (mut passed, mut failed) = (0, 0);
        let list = command().args(["--list", "--format=terse"]).read()?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        for name in names.filter(|name| !name.ends_with("_cpu")) {
            files::write(&self.report, b"")?;
            let output = command().args(["--exact", name]).ignore_status().output()?;
            let report = String::from_utf8(files::read(&self.report)?)?;
            let used_gpu = report.lines().any(|line| line != r#"{"event":"redirect"}"#);
            if output.status.success() {
                passed += usize::from(used_gpu);
                continue;
            }
            failed += 1;
            let (said, printed) =
                (String::from_utf8_lossy(&output.stderr), String::from_utf8_lossy(&output.stdout));
            print(format!("{file}::{name} fails: {}", said.lines().next().unwrap_or(&printed)))?;
        }
        if passed + failed > 0 {
            print(format!("{file}: {passed} of {}", passed + failed))?;
        }
        Ok((passed, failed))
    }
}
