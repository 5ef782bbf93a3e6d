//! What a further arch of examples/embed costs, beside the time that nvcc takes for that arch.

use anyhow::{Context, Result, ensure};
use xshell::Shell;

use super::compilers::cargo_build;
use super::{copy_of, images_without_engine, quietly, row, timed};
use archfit_xtask::config;
use archfit_xtask::internals::{Plan, Project, System, files, progress};

/// Its build script runs nvcc, and does nothing else.
const KERNELS_CRATE: &str = "candle-kernels";
const ARCHS: &str = "archs: [75, 80]";

pub(super) fn run(project: &Project) -> Result<()> {
    let original = Project::find(&project.paths.root.join("examples/embed"))?;
    let example = copy_of(&original, &super::folder(project).join("candle"))?;
    let (root, shell) = (&example.paths.root, Shell::new()?);
    files::remove_folder(&example.paths.target)?;
    // Nothing is started, so it needs no model.
    files::create_folder(&root.join("model"))?;
    let settings = String::from_utf8(files::read(&root.join(config::PATH))?)?;
    ensure!(settings.contains(ARCHS), "examples/embed no longer has `{ARCHS}`");
    let build = |archs: &str| {
        let _step = progress::step("Timing", format_args!("candle with {archs}"));
        files::write(&root.join(config::PATH), settings.replace(ARCHS, archs).as_bytes())?;
        anyhow::Ok(timed(|| quietly(images_without_engine(&shell, root)?))?.0.as_secs_f64())
    };

    row("candle", &["archfit", "nvcc alone", "times that"])?;
    row("the first arch, sm_75", &[&format!("{:.0} s", build("archs: [75]")?)])?;
    let further = build(ARCHS)?;

    let step = progress::step("Timing", "nvcc alone");
    let variant = example.config.variants.first().context("there is no variant")?;
    let toolchain = Plan::prepare(&example, variant, System::host()?)?.toolchain;
    // Cargo builds a crate alone only if it needs no feature of another. The lock has its version.
    let manifest = root.join("Cargo.toml");
    let dependency = format!("\n[dependencies.{KERNELS_CRATE}]\nversion = \"*\"\n");
    files::write(&manifest, &[files::read(&manifest)?, dependency.into()].concat())?;
    let kernels = |arch: &str| {
        let build = cargo_build(&shell, &example, variant, &toolchain)?;
        let selection = ["--offline", "--target", variant.target.rust_target, "-p", KERNELS_CRATE];
        quietly(build.args(selection).env("CUDA_COMPUTE_CAP", arch))
    };
    // This compiles the build script, which then fails at once, since there is no such arch.
    let _ = kernels("none");
    let nvcc = timed(|| kernels("80"))?.0.as_secs_f64();
    drop(step);
    let figures =
        [format!("{further:.0} s"), format!("{nvcc:.0} s"), format!("{:.2}x", further / nvcc)];
    row("a further arch, sm_80", &figures.each_ref().map(String::as_str))
}
