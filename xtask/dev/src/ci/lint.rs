//! Everything that reads the code without running it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use archfit_xtask::internals::{Environment, Plan, Project, System, cargo, files};
use xshell::Cmd;

use super::{Ci, SIMULATOR, execute};

const LINT: [&str; 3] = ["--all-targets", "--", "--deny=warnings"];
/// `--all-targets` leaves out the large checks.
const EVERY_TEST: &str = "--test=*";
const OTHER_SYSTEMS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-msvc"];
/// candle takes minutes to compile, so the large check is what compiles this one.
const LARGE_EXAMPLE: &str = "embed";

impl Ci<'_> {
    pub(super) fn lint(&self) -> Result<()> {
        execute(self.cargo()?.args(["fmt", "--all", "--check"]))?;
        execute(self.cargo()?.args(["xtask", "check"]))?;
        self.lint_workflows()?;
        let deny = self.tool("cargo-deny").args(["--workspace", "--locked", "check"]);
        execute(deny.args(["--config=xtask/dev/deny.toml", "licenses", "bans"]))?;
        for (cargo, selection) in [
            (self.cargo()?, &["--package=archfit"][..]),
            (self.cargo()?, &["--package=archfit", "--features=cuda"]),
            (self.cargo()?, &["--package=archfit-xtask", EVERY_TEST]),
            (self.cargo()?, &["--package=archfit-dev"]),
            (self.cargo()?, &SIMULATOR),
            (self.cargo_with_toolchain()?, &["--features=opencv"]),
            (self.cargo_with_toolchain()?, &["--all-features", EVERY_TEST]),
        ] {
            execute(cargo.args(["clippy", "--locked"]).args(selection).args(LINT))?;
        }
        for selection in [
            ["--package=archfit", "--features=cuda,sources"],
            ["--package=archfit-xtask", "--document-private-items"],
            SIMULATOR,
        ] {
            let rustdoc = self.cargo()?.env("RUSTDOCFLAGS", "--deny=warnings");
            execute(rustdoc.args(["doc", "--locked", "--no-deps", "--lib"]).args(selection))?;
        }
        self.check_other_systems()?;
        self.lint_fuzz_targets()?;
        self.lint_examples()?;
        self.check_arm_host()
    }

    fn lint_workflows(&self) -> Result<()> {
        execute(self.tool("actionlint").arg("-shellcheck").arg(self.tool_path("shellcheck")))?;
        execute(self.tool("zizmor").args([
            "--offline",
            "--quiet",
            "--strict-collection",
            ".github",
        ]))
    }

    /// With the oldest Rust that we support.
    fn check_other_systems(&self) -> Result<()> {
        let check = (self.tool("cargo").env("RUSTC", self.tool_path("rustc")))
            .env("CARGO_TARGET_DIR", self.project.paths.work().join("other-systems"))
            .args(["check", "--locked", "--package=archfit", "--features=cuda"])
            .args(["--lib", "--bins", "--example=startup"]);
        execute(check.args(OTHER_SYSTEMS.map(|target| format!("--target={target}"))))
    }

    /// The tool cannot be run on an Arm machine here. The example's lock has a cross-compiler.
    fn check_arm_host(&self) -> Result<()> {
        let paths = &self.project.paths;
        let example = Project::find(&paths.root.join("examples/adler"))?;
        let mut variants = example.config.variants.iter();
        let variant =
            variants.find(|variant| variant.gpu.is_none() && variant.target == System::ARM64);
        let plan =
            Plan::prepare(&example, variant.context("it has no arm64 variant")?, System::host()?)?;
        let check = cargo::command(&self.shell, &paths.root)
            .env("CARGO_TARGET_DIR", paths.work().join("arm-host"))
            .args(["check", "--locked", "--package=archfit-xtask"])
            .arg("--ignore-rust-version")
            .arg(format!("--target={}", System::ARM64.rust_target));
        let environment =
            Environment::for_variant(&example.paths.root, plan.variant, &plan.toolchain)?;
        // conda-forge has Rust for arm64 only up to 1.94, and rattler's locks need these features of 1.95.
        execute(environment.apply(check)?.env("RUSTC_BOOTSTRAP", "1").env(
            "CARGO_ENCODED_RUSTFLAGS",
            "-Zcrate-attr=feature(ptr_as_ref_unchecked,cfg_select,cold_path,atomic_try_update)",
        ))
    }

    fn lint_fuzz_targets(&self) -> Result<()> {
        let paths = &self.project.paths;
        let fuzz = paths.root.join("tests/fuzz");
        self.check_format(&fuzz)?;
        // It takes its versions from ours, so that it has no lock to go stale.
        files::write(&fuzz.join("Cargo.lock"), &files::read(&paths.root.join("Cargo.lock"))?)?;
        // Nothing is linked, so the variable saves compiling libFuzzer.
        let clippy =
            self.clippy(&fuzz, &paths.target).env("CUSTOM_LIBFUZZER_PATH", "unused/libfuzzer.a");
        execute(clippy.args(LINT))
    }

    fn lint_examples(&self) -> Result<()> {
        for program in self.project.paths.root.join("xtask/tests/stacks/programs").read_dir()? {
            self.check_format(&program?.path())?;
        }
        for entry in self.project.paths.root.join("examples").read_dir()? {
            let (name, root) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            if !root.join("Cargo.toml").exists() {
                continue;
            }
            self.check_format(&root)?;
            if name == LARGE_EXAMPLE {
                continue;
            }
            let example = Project::find(&root)?;
            let variant = example.config.variants.iter().find(|variant| variant.gpu.is_some());
            let plan = Plan::prepare(
                &example,
                variant.context("there is no GPU variant")?,
                System::host()?,
            )?;
            let environment = Environment::for_variant(&root, plan.variant, &plan.toolchain)?;
            let target = self.project.paths.work().join("examples").join(name);
            execute(environment.apply(self.clippy(&root, &target).arg("--locked").args(LINT))?)?;
        }
        Ok(())
    }

    fn check_format(&self, folder: &Path) -> Result<()> {
        execute(cargo::command(&self.shell, folder).args(["fmt", "--check"]))
    }

    fn clippy(&self, folder: &Path, target: &Path) -> Cmd<'_> {
        cargo::command(&self.shell, folder)
            .env("CARGO_TARGET_DIR", target)
            .args(["clippy", "--all-features"])
    }

    /// One of the test tools, to be run at the repository's root.
    fn tool(&self, name: &str) -> Cmd<'_> {
        self.shell.change_dir(&self.project.paths.root);
        self.shell.cmd(self.tool_path(name)).quiet()
    }

    fn tool_path(&self, name: &str) -> PathBuf {
        self.tools.folder.join("bin").join(name)
    }
}
