//! The compilers alone, with the locked toolchain: the least that any way of building must pay.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Cmd, Shell};

use super::{quietly, side_by_side};
use archfit_xtask::config::Variant;
use archfit_xtask::internals::{
    Environment, Plan, Project, System, Toolchain, cargo, gencode_arguments,
};

pub(super) struct Compilers<'a> {
    project: &'a Project,
    plans: Vec<Plan<'a>>,
}

impl<'a> Compilers<'a> {
    pub fn new(project: &'a Project) -> Result<Self> {
        let prepare = |variant| Plan::prepare(project, variant, System::host()?);
        let plans = project.config.variants.iter().map(prepare).collect::<Result<_>>()?;
        Ok(Self { project, plans })
    }

    /// One `cargo build` for each set of features, in turn, since they share a target folder.
    pub fn cargo(&self) -> Result<()> {
        let mut built = BTreeSet::new();
        for Plan { variant, toolchain, .. } in &self.plans {
            let settings = &variant.cargo;
            let packages = self.project.metadata()?.packages_for(settings)?;
            let selection = settings.selection(&packages, variant.target);
            if built.insert(selection.clone()) {
                let shell = Shell::new()?;
                let bins = settings.bins.iter().map(|bin| format!("--bin={bin}"));
                let build = cargo_build(&shell, self.project, variant, toolchain)?;
                quietly(build.args(selection).args(bins))?;
            }
        }
        Ok(())
    }

    /// One nvcc for each GPU variant, side by side.
    pub fn nvcc(&self, source: &str) -> Result<()> {
        side_by_side(&self.plans, |Plan { variant, toolchain, .. }| {
            let Some(gpu) = &variant.gpu else { return Ok(()) };
            let (shell, paths) = (Shell::new()?, &self.project.paths);
            let nvcc = shell.cmd(toolchain.own.as_ref().context("there is no toolkit")?.nvcc());
            let nvcc = (nvcc.args(["--fatbin", "--threads=0"]).args(gencode_arguments(&gpu.archs)))
                .arg("-ccbin")
                .arg(toolchain.shared.tool("g++"))
                .arg("-o")
                .arg(paths.target.join(Path::new(&variant.name).with_extension("fatbin")));
            quietly(nvcc.arg(paths.root.join(source))).map(drop)
        })
    }
}

/// In the variant's environment, and in a target folder that archfit does not use.
pub(super) fn cargo_build<'a>(
    shell: &'a Shell,
    project: &Project,
    variant: &Variant,
    toolchain: &Toolchain,
) -> Result<Cmd<'a>> {
    let paths = &project.paths;
    let build = cargo::command(shell, &paths.root)
        .args(["build", "--profile", &variant.cargo.profile, "--target-dir"])
        .arg(paths.target.join("alone"));
    Environment::for_variant(&paths.root, variant, toolchain)?.apply(build)
}
