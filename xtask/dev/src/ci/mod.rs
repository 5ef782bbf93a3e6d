//! This repository's own test command.

mod lint;
mod tools;

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Cmd, Shell};

use archfit_xtask::config::Variant;
use archfit_xtask::internals::{
    Environment, Plan, Prefix, Project, System, Toolchain, cargo, progress, simulator_for,
};

const SIMULATOR: [&str; 2] = ["--package=archfit-simulator", "--features=driver"];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Step {
    /// rustfmt, clippy, rustdoc, cargo-deny, the workflow linters and the other systems' type check
    Lint,
    /// This repository's three images, whose packs the later steps use
    Images,
    /// The tests of the simulator
    Simulator,
    /// The tests of the library, the gate and the stereo workload
    Library,
    /// The tests of cargo-archfit
    Tool,
}

#[derive(clap::Args)]
pub(super) struct Args {
    /// The steps to run [default: all]
    #[arg(value_name = "STEP", conflicts_with_all = ["lock_tools", "cargo"])]
    steps: Vec<Step>,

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
    let host = System::host()?;
    if args.lock_tools {
        return tools::write_lock(&project.paths.root, host);
    }
    let variant = project
        .config
        .variants
        .iter()
        .find(|variant| variant.gpu.is_none())
        .context("there is no CPU variant")?;
    let toolchain = Plan::prepare(project, variant, host)?.toolchain;
    let ci = Ci {
        project,
        shell: Shell::new()?,
        tools: tools::install(&project.paths.root, host)?,
        variant,
        toolchain,
    };
    if args.cargo.is_empty() {
        return ci.run_steps(if args.steps.is_empty() {
            Step::value_variants()
        } else {
            &args.steps
        });
    }
    let needs_opencv = args.cargo.iter().any(|argument| argument == "--all-features");
    let cargo = if needs_opencv { ci.cargo_with_toolchain()? } else { ci.cargo()? };
    execute(cargo.args(&args.cargo))
}

impl Ci<'_> {
    /// A step that fails does not hide what the later ones find.
    fn run_steps(&self, steps: &[Step]) -> Result<()> {
        let mut failures = Vec::new();
        for &step in steps {
            let _step = progress::step("Running", format_args!("the step {step:?}"));
            failures.extend(self.run_step(step).err().map(|error| format!("{step:?}: {error:#}")));
        }
        ensure!(failures.is_empty(), "some steps failed:\n{}", failures.join("\n"));
        Ok(())
    }

    fn run_step(&self, step: Step) -> Result<()> {
        let test = ["test", "--locked", "--no-fail-fast"];
        match step {
            Step::Lint => self.lint(),
            Step::Images => execute(self.cargo()?.args(["xtask", "images"])),
            Step::Simulator => {
                execute(self.cargo()?.args(test).args(SIMULATOR).args(self.runnable_tests()))
            }
            Step::Library => {
                execute(self.cargo()?.args(test).arg("--package=archfit"))?;
                execute(
                    self.cargo_with_toolchain()?
                        .args(test)
                        .arg("--all-features")
                        .args(self.runnable_tests()),
                )
            }
            Step::Tool => {
                let packages = ["--package=archfit-xtask", "--package=archfit-dev"];
                execute(self.cargo()?.args(test).args(packages).args(self.runnable_tests()))
            }
        }
    }

    /// The arguments for every test that this machine can run. A test's name starts with what it
    /// needs, and it fails without that.
    fn runnable_tests(&self) -> Vec<&'static str> {
        let output_of = |program, arguments: &[&str]| {
            self.shell.cmd(program).args(arguments).quiet().ignore_stderr().read()
        };
        let has_gpu = ["/dev/nvidiactl", "/dev/dxg"].iter().any(|node| Path::new(node).exists());
        let libraries = output_of("/sbin/ldconfig", &["-p"]).unwrap_or_default();
        let unshare = ["--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "true"];
        let mut arguments = vec!["--", "--include-ignored"];
        for (need, is_met) in [
            ("::on_a_real_gpu_", has_gpu),
            ("::with_no_driver_", !has_gpu && !libraries.contains("libcuda.so.1")),
            ("::in_a_user_namespace_", output_of("unshare", &unshare).is_ok()),
        ] {
            if !is_met {
                progress::status("Not running", format_args!("the tests *{need}*"));
                arguments.extend(["--skip", need]);
            }
        }
        arguments
    }

    /// With the variables through which the tests find their tools.
    fn cargo(&self) -> Result<Cmd<'_>> {
        let mut toolkits = Vec::new();
        for variant in self.project.config.variants.iter().filter(|variant| variant.gpu.is_some()) {
            let toolchain = Plan::prepare(self.project, variant, System::host()?)?.toolchain;
            toolkits.extend(toolchain.own.map(|prefix| prefix.folder));
        }
        Ok(cargo::command(&self.shell, &self.project.paths.root)
            .env("ARCHFIT_TEST_TOOLS", &self.tools.folder)
            .env("ARCHFIT_TEST_SIMULATOR", simulator_for(self.project, self.variant)?)
            .env("ARCHFIT_TEST_PACKS", self.project.paths.packs())
            .env("ARCHFIT_TEST_TOOLKITS", std::env::join_paths(toolkits)?)
            .env("ARCHFIT_TEST_CXX", self.toolchain.shared.tool("g++")))
    }

    /// For builds with OpenCV, which come from the locked toolchain and have a folder of their own.
    fn cargo_with_toolchain(&self) -> Result<Cmd<'_>> {
        let (project, shared) = (self.project, &self.toolchain.shared);
        let environment =
            Environment::for_variant(&project.paths.root, self.variant, &self.toolchain)?
                .running_here(shared);
        environment.apply(
            (self.cargo()?.env("CXX", shared.tool("g++")))
                .env("CARGO_BUILD_TARGET", self.variant.target.rust_target)
                .env("CARGO_TARGET_DIR", project.paths.work().join("tests")),
        )
    }
}

fn execute(command: Cmd) -> Result<()> {
    progress::status("Running", &command);
    Ok(command.run()?)
}
