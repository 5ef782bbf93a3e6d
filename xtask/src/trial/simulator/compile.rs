//! Compiles the simulator's embedded source into a static library.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result};
use archfit_simulator::FILES;
use xshell::Shell;

use crate::support::{cache, files};
use crate::toolchain::Prefix;
use crate::workspace::cargo;

/// What a checkout's workspace, or a packaged crate's manifest, would otherwise decide.
const MANIFEST: &str = r#"
[package]
name = "archfit-simulator"
edition = "2024"

[lib]
crate-type = ["staticlib"]

[workspace]

[profile.release]
panic = "abort"
opt-level = 2
"#;

/// The library stays as it is for as long as this lives.
pub(super) struct Archive {
    pub path: PathBuf,
    _lock: File,
}

pub(super) fn text_of(file: &str) -> Result<&'static str> {
    let found = FILES.iter().find(|(path, _)| *path == file);
    Ok(found.with_context(|| format!("the simulator has no {file}"))?.1)
}

/// Every version of the source is compiled in one folder, so that an edit rebuilds one crate.
pub(super) fn archive(shared: &Prefix) -> Result<Archive> {
    shared.check_default_rust()?;
    let target = shared.target;
    let folder = cache::folder()?.join("simulator/crate");
    let lock = files::lock(&folder.with_extension("lock"))?;
    for &(path, text) in FILES.iter().filter(|(path, _)| *path != "Cargo.toml") {
        files::write(&folder.join(path), text.as_bytes())?;
    }
    let mut manifest: toml::Table = MANIFEST.parse()?;
    let original: toml::Table = text_of("Cargo.toml")?.parse()?;
    manifest
        .extend(original.into_iter().filter(|(key, _)| key == "dependencies" || key == "features"));
    files::write(&folder.join("Cargo.toml"), toml::to_string(&manifest)?.as_bytes())?;

    let (shell, output) = (Shell::new()?, folder.join("target"));
    // A bundle takes it to other machines, so none of the user's flags may tune it for this one.
    let messages = shared
        .with_its_rust(cargo::command(&shell, &folder))?
        .env_remove("RUSTUP_TOOLCHAIN")
        .env("CARGO_ENCODED_RUSTFLAGS", "--cap-lints=allow")
        .env("CARGO_BUILD_BUILD_DIR", &output)
        .args([
            "build",
            "--quiet",
            "--release",
            "--features=driver",
            "--target",
            target.rust_target,
        ])
        .arg("--target-dir")
        .arg(&output)
        .ignore_status()
        .output()
        .context("cannot run cargo")?;
    let text = String::from_utf8_lossy(&messages.stderr);
    anyhow::ensure!(
        messages.status.success(),
        "cannot compile the simulated driver:\n{}",
        text.trim()
    );
    let path = output.join(target.rust_target).join("release/libarchfit_simulator.a");
    Ok(Archive { path, _lock: lock })
}

/// Of the compiler that [`archive`] gets: the default one, and not one that a workspace pins.
pub(super) fn rustc_version(shared: &Prefix) -> Result<String> {
    let shell = Shell::new()?;
    shell.change_dir(cache::folder()?);
    let rustc = shared.with_its_rust(shell.cmd("rustc"))?.env_remove("RUSTUP_TOOLCHAIN");
    rustc.arg("--version").read().context("cannot run rustc")
}
