//! This repository's own test command.

use std::ffi::OsString;

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell};

use crate::build::Environment;
use crate::config::{Spec, Variant};
use crate::lock::Lock;
use crate::platform::PLATFORM;
use crate::project::{Project, cache_folder};
use crate::toolchain::{Prefix, Solver, Toolchain};
use crate::{cargo, gates, progress};

const TOOLS_LOCK: &str = "docker/test-tools.lock";
/// cuda-compat is a real libcuda, and cuda-driver-dev is NVIDIA's stub of it.
const TOOLS: [&str; 7] = [
    "actionlint",
    "crane",
    "cuda-compat",
    "cuda-driver-dev_linux-64",
    "shellcheck",
    "syft",
    "zizmor",
];

#[derive(clap::Args)]
pub(super) struct Args {
    /// Solve the test tools again and write their lock, instead of testing
    #[arg(long, conflicts_with = "cargo")]
    lock_tools: bool,

    /// Run only this Cargo command, with what the tests need; `images` must have run
    #[arg(last = true, value_name = "CARGO ARGUMENTS")]
    cargo: Vec<OsString>,
}

struct Ci<'a> {
    project: &'a Project,
    shell: Shell,
    tools: Prefix,
    /// The CPU variant, whose environment builds OpenCV's bindings.
    variant: &'a Variant,
    toolchain: Toolchain,
}

pub(super) fn run(project: &Project, args: &Args) -> Result<()> {
    project.ensure_is_archfit("ci")?;
    let specs: Vec<Spec> =
        TOOLS.iter().map(|tool| tool.parse().map_err(anyhow::Error::msg)).collect::<Result<_>>()?;
    let lock_path = project.root.join(TOOLS_LOCK);
    if args.lock_tools {
        let packages = Solver::new(&cache_folder()?)?.solve(&specs, None, &[])?.packages()?;
        return Lock::new("test-tools", &[], &specs, packages).write(&lock_path);
    }
    let lock = Lock::read(&lock_path)?;
    let tools = lock.closure(&specs);
    ensure!(
        tools.missing.is_empty(),
        "{TOOLS_LOCK} is stale\nhint: run `cargo xtask ci --lock-tools`"
    );

    let variant = project
        .config
        .variants
        .iter()
        .find(|variant| variant.gpu.is_none())
        .context("there is no CPU variant")?;
    let toolchain = Toolchain::install(
        &project.config,
        variant,
        &Lock::read(&project.lock_path(&variant.name))?,
    )?;
    let ci = Ci {
        project,
        shell: Shell::new()?,
        tools: Prefix::install("the test tools", &tools.packages)?,
        variant,
        toolchain,
    };
    if args.cargo.is_empty() {
        return ci.run_all();
    }
    let needs_opencv = args.cargo.iter().any(|argument| argument == "--all-features");
    let cargo = if needs_opencv { ci.cargo_with_toolchain()? } else { ci.cargo()? };
    execute(cargo.args(&args.cargo))
}

impl Ci<'_> {
    fn run_all(&self) -> Result<()> {
        let lint = ["--locked", "--all-targets", "--", "--deny=warnings"];
        let test = ["--locked", "--", "--include-ignored"];
        execute(self.cargo()?.args(["fmt", "--all", "--check"]))?;
        execute(self.cargo()?.args(["xtask", "check"]))?;
        self.lint_workflows()?;
        execute(self.cargo()?.args(["clippy", "--package=archfit"]).args(lint))?;
        execute(self.cargo()?.args(["clippy", "--package=archfit", "--features=cuda"]).args(lint))?;
        execute(
            self.cargo()?.args(["clippy", "--package=archfit-xtask", "--test=large"]).args(lint),
        )?;
        execute(self.cargo_with_toolchain()?.args(["clippy", "--features=opencv"]).args(lint))?;
        execute(self.cargo_with_toolchain()?.args(["clippy", "--all-features"]).args(lint))?;
        execute(self.cargo()?.args(["test", "--locked", "--package=archfit"]))?;
        execute(self.cargo()?.args(["xtask", "images"]))?;
        execute(self.cargo_with_toolchain()?.args(["test", "--all-features"]).args(test))?;
        execute(self.cargo()?.args(["test", "--package=archfit-xtask"]).args(test))
    }

    fn lint_workflows(&self) -> Result<()> {
        let tool = |name: &str| self.tools.0.join("bin").join(name);
        self.shell.change_dir(&self.project.root);
        let linter = |name: &str| self.shell.cmd(tool(name)).quiet();
        execute(linter("actionlint").arg("-shellcheck").arg(tool("shellcheck")))?;
        execute(linter("zizmor").args(["--offline", "--quiet", "--strict-collection", ".github"]))
    }

    /// With the variables through which the tests find their tools.
    fn cargo(&self) -> Result<Cmd<'_>> {
        Ok(cargo::command(&self.shell, &self.project.root)
            .env("ARCHFIT_TEST_TOOLS", &self.tools.0)
            .env("ARCHFIT_TEST_SIMULATOR", gates::simulator_for(self.project, self.variant)?)
            .env("ARCHFIT_TEST_PACKS", self.project.pack_folder("")?))
    }

    /// For builds with OpenCV, which come from the locked toolchain and have a folder of their own.
    fn cargo_with_toolchain(&self) -> Result<Cmd<'_>> {
        let (project, shared) = (self.project, &self.toolchain.shared);
        let environment = Environment::for_variant(&project.root, self.variant, &self.toolchain)?
            .running_here(shared);
        environment.apply(
            (self.cargo()?.env("CXX", shared.tool("g++")))
                .env("CARGO_BUILD_TARGET", PLATFORM.rust_target)
                .env("CARGO_TARGET_DIR", project.work_folder()?.join("tests")),
        )
    }
}

fn execute(command: Cmd) -> Result<()> {
    progress::status("Running", &command);
    Ok(command.run()?)
}
