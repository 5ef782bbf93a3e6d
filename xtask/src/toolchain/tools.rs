//! The tools that are locked apart from a prefix: a cross-compiler, nvcc, Rust and the emulator.

use std::env;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use archfit::gpu::CudaVersion;
use xshell::{Cmd, Shell};

use super::Prefix;
use crate::config::{self, Role, Tools, Variant};
use crate::locks::{Lock, LockedTools};
use crate::platform::System;
use crate::support::hint::hinted;
use crate::support::{cache, files, tool};

/// In an image: the packages of `image.tools`, with libraries of their own.
pub const TOOLS_FOLDER: &str = "/opt/tools";
/// Where nvcc looks when its host compiler is for Arm. A package would bring the second.
const ARM_TOOLKIT_FOLDERS: [&str; 2] = ["aarch64-linux", "sbsa-linux"];

pub(super) fn check_host(host: System, variant: &Variant) -> Result<()> {
    let (target, path, tool) = (variant.target, config::PATH, tool::name());
    let compiles_here = |tools: &Tools| tools.role == Role::Compiler && tools.host == host;
    ensure!(
        host.builds_for(target),
        hinted(
            format!("{target} images cannot be built or run on this {host} machine"),
            format!("pass --platform {host}, and leave the others to an x86-64 machine")
        )
    );
    ensure!(
        target == System::DEFAULT || variant.tools.iter().any(compiles_here),
        hinted(
            format!("no compiler that runs on {host} is locked for {}", variant.label()),
            format!("add {host} to `build-on` in {path}, then run `{tool} lock`")
        )
    );
    Ok(())
}

impl Prefix {
    pub fn install_tools(tools: &LockedTools, host: System, image: System) -> Result<Self> {
        let target = if tools.role == Role::Compiler { image } else { host };
        let label = match tools.role {
            Role::Rust => tools.role.to_string(),
            role => format!("{role} for {image}"),
        };
        Self::install(&label, &Vec::from_iter(&tools.packages), host, target)
    }

    /// Those that ship, installed as if this prefix were the folder that they have in the image.
    pub(super) fn install_for_image(tools: &LockedTools, image: System) -> Result<Self> {
        let (label, packages) = (tools.role.to_string(), Vec::from_iter(&tools.packages));
        Self::install_as(Some(TOOLS_FOLDER), &label, &packages, image, image)
    }

    pub(super) fn with_tools(mut self, roles: &[Role], host: System, lock: &Lock) -> Result<Self> {
        for tools in roles.iter().filter_map(|&role| lock.tools_for(role, host)) {
            self.tools.insert(tools.role, Self::install_tools(tools, host, self.target)?);
        }
        Ok(self)
    }

    /// The prefix that has those tools. On amd64 it is this one.
    pub fn for_role(&self, role: Role) -> &Self {
        self.tools.get(&role).unwrap_or(self)
    }

    /// The prefix whose compilers make programs for this machine.
    pub fn for_this_machine(&self) -> &Self {
        self.tools.get(&Role::Build).unwrap_or(self.for_role(Role::Compiler))
    }

    pub fn is_cross(&self) -> bool {
        self.tools.contains_key(&Role::Build)
    }

    /// The folder with the locked `cargo` and `rustc`.
    pub fn rust(&self) -> Option<PathBuf> {
        Some(self.tools.get(&Role::Rust)?.folder.join("bin"))
    }

    /// Makes a plain `cargo` command use the locked Rust, if there is one.
    pub fn with_its_rust<'a>(&self, cargo: Cmd<'a>) -> Result<Cmd<'a>> {
        let Some(rust) = self.rust() else { return Ok(cargo) };
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([rust.clone()].into_iter().chain(env::split_paths(&inherited)))?;
        Ok(cargo.env("PATH", path).env("RUSTC", rust.join("rustc")))
    }

    /// For `PATH`, the first to be searched first. A cross-compiler brings a second gcc for this
    /// machine, so it comes last.
    pub fn program_folders(&self) -> Vec<PathBuf> {
        let roles = [Role::Rust, Role::Toolkit, Role::Build, Role::Compiler];
        let tools = roles.iter().filter_map(|role| self.tools.get(role));
        let own = (!self.is_foreign).then_some(self);
        tools.chain(own).map(|prefix| prefix.folder.join("bin")).collect()
    }

    /// The compilers that nvcc gets in a build script. Where it would refuse the cross-compiler,
    /// those for this machine still give PTX and fatbins.
    pub fn for_nvcc(&self, toolkit: CudaVersion) -> &Self {
        let refuses = |gcc: u32| match (toolkit.major, toolkit.minor) {
            (12, ..4) => gcc > 12,
            (12, ..8) => gcc > 13,
            (12, _) => gcc > 14,
            _ => false,
        };
        let versions = format!("lib/gcc/{}", self.target.conda_triple);
        let versions = entries(&self.for_role(Role::Compiler).folder.join(versions));
        let major = |path: &PathBuf| path.file_name()?.to_str()?.split('.').next()?.parse().ok();
        if versions.iter().filter_map(major).any(refuses) { self.for_this_machine() } else { self }
    }

    /// A CUDA home with the programs of `toolkit`, this prefix's libraries, and the headers of both.
    pub(super) fn cuda_home_with(&self, toolkit: &Self) -> Result<PathBuf> {
        if self.target != toolkit.target {
            toolkit.serve_arm()?;
        }
        let key = cache::key(&toolkit.folder, &self.folder);
        let home = self.folder.join(format!("archfit-cuda-{}", key.short()));
        files::fill_once(&home, || {
            files::create_folder(&home.join("include"))?;
            for prefix in [self, toolkit] {
                for header in entries(&prefix.cuda_target().join("include")) {
                    let link = home.join("include").join(header.file_name().unwrap_or_default());
                    if !link.exists() {
                        symlink(&header, link)?;
                    }
                }
            }
            for name in ["lib", "lib64"] {
                symlink(self.cuda_target().join("lib"), home.join(name))?;
            }
            for name in ["bin", "nvvm"] {
                symlink(toolkit.folder.join(name), home.join(name))?;
            }
            Ok(symlink(self.folder.join("targets"), home.join("targets"))?)
        })?;
        Ok(home)
    }

    /// CUDA's headers are the same for every CPU. Its libraries are left out, since they are not.
    fn serve_arm(&self) -> Result<()> {
        for name in ARM_TOOLKIT_FOLDERS {
            let folder = self.folder.join("targets").join(name);
            files::fill_once(&folder, || {
                for part in ["bin", "include", "nvvm"] {
                    symlink(self.cuda_target().join(part), folder.join(part))?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The gate and the simulator are compiled in the cache, with the machine's default Rust.
    pub fn check_default_rust(&self) -> Result<()> {
        self.check_rust(&cache::folder()?, &["RUSTUP_TOOLCHAIN"])
    }

    /// Fails early, and with the next step, where the Rust that runs in `folder` lacks the target.
    pub fn check_rust(&self, folder: &Path, variables_to_drop: &[&str]) -> Result<()> {
        if !self.is_cross() || self.rust().is_some() {
            return Ok(());
        }
        let (shell, target) = (Shell::new()?, self.target.rust_target);
        shell.change_dir(folder);
        let rustc =
            variables_to_drop.iter().fold(shell.cmd("rustc"), |rustc, name| rustc.env_remove(name));
        let libraries =
            rustc.args(["--print=target-libdir", "--target", target]).ignore_stderr().read();
        let (oldest, path, tool) = (config::OLDEST_RUST, config::PATH, tool::name());
        ensure!(
            libraries.is_ok_and(|libraries| Path::new(&libraries).is_dir()),
            hinted(
                format!("this machine's Rust has no standard library for {target}"),
                format!(
                    "run `rustup target add {target}` in {}; or add `rust: \"{oldest}\"` to {path} and run `{tool} lock`",
                    folder.display()
                )
            )
        );
        Ok(())
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}
