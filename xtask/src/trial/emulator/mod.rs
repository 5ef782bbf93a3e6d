//! Runs an image for another CPU under the locked QEMU, with no binfmt and no privilege.
//!
//! QEMU is copied in with a loader and libraries of its own, and a launcher becomes the entrypoint.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::Shell;

use crate::config::{Role, Variant};
use crate::engine::ContainerConfig;
use crate::locks::Lock;
use crate::oci::spec::RunConfig;
use crate::platform::System;
use crate::support::{cache, files};
use crate::toolchain::Prefix;
use archfit::binary::Binary;

/// How many times longer a container may take.
pub const SLOWDOWN: u32 = 5;
const MOUNT: &str = "/run/archfit-emulator";
const PACKAGE: &str = "qemu-execve-aarch64";
/// Each file to compile, with its source and its flags.
const PROGRAMS: [(&str, &str, &[&str]); 2] = [
    ("launcher", include_str!("launcher.c"), &["-static"]),
    ("mend.so", include_str!("mend.c"), &["-shared", "-fPIC", "-fno-builtin", "-U_FORTIFY_SOURCE"]),
];
/// glibc loads it only when a thread ends.
const LOADED_LATE: &str = "libgcc_s.so.1";

#[derive(Clone, Debug)]
pub struct Emulator {
    /// As evidence names it.
    pub name: String,
    folder: PathBuf,
    target: System,
}

impl Emulator {
    /// `None` where `host` runs the variant's image itself.
    pub fn install(host: System, variant: &Variant, lock: &Lock) -> Result<Option<Self>> {
        if host == variant.target {
            return Ok(None);
        }
        let tools = lock.tools_for(Role::Emulator, host).context("the lock has no emulator")?;
        let version = &tools.package(PACKAGE).context("the lock has no QEMU")?.version;
        let folder =
            cache::entry("emulator", &cache::key(&tools.packages, &(PROGRAMS, MOUNT)), |folder| {
                let prefix = Prefix::install_tools(tools, host, variant.target)?;
                copy_qemu(&prefix, folder)?;
                compile(&prefix, folder)?;
                files::open_to_all(folder)
            })?;
        Ok(Some(Self { name: format!("QEMU {version}"), folder, target: variant.target }))
    }

    /// Makes `container` start under the emulator what it would have started of an image with `run`.
    pub fn wrap(&self, run: &RunConfig, container: &mut ContainerConfig) {
        let given = std::mem::take(&mut container.arguments);
        let (entrypoint, arguments) = match container.entrypoint.replace(self.launcher()) {
            Some(entrypoint) => (Some(vec![entrypoint]), Some(given)),
            None if given.is_empty() => (run.entrypoint.clone(), run.cmd.clone()),
            None => (run.entrypoint.clone(), Some(given)),
        };
        container.arguments = entrypoint.into_iter().chain(arguments).flatten().collect();
        container.folders.push((self.folder.clone(), MOUNT.to_owned()));
        container.platform = Some(self.target.into());
    }

    /// In the container: the program that starts its arguments under the emulator.
    pub fn launcher(&self) -> String {
        format!("{MOUNT}/launcher")
    }
}

fn copy_qemu(prefix: &Prefix, folder: &Path) -> Result<()> {
    let search = [prefix.glibc_folder(), prefix.folder.join("lib")];
    let find = |soname: &str| {
        let path = search.iter().map(|folder| folder.join(soname)).find(|path| path.exists());
        path.with_context(|| format!("QEMU needs {soname}, which its packages lack"))
    };
    let mut pending = vec![
        ("qemu".to_owned(), prefix.folder.join("bin").join(PACKAGE)),
        ("loader".to_owned(), find(prefix.target.loader)?),
        (LOADED_LATE.to_owned(), find(LOADED_LATE)?),
    ];
    while let Some((name, source)) = pending.pop() {
        std::fs::copy(&source, folder.join(name))?;
        for soname in Binary::linked_elf(&source)?.unwrap_or_default().needed {
            if !folder.join(&soname).exists() {
                pending.push((soname.clone(), find(&soname)?));
            }
        }
    }
    Ok(())
}

fn compile(prefix: &Prefix, folder: &Path) -> Result<()> {
    let shell = Shell::new()?;
    for (name, source, flags) in PROGRAMS {
        let gcc = shell.cmd(prefix.tool("gcc")).quiet().arg(prefix.no_rpath_argument());
        let gcc = gcc.args(["-O2", "-s", &format!("-DFOLDER=\"{MOUNT}\"")]).args(flags);
        gcc.args(["-xc", "-", "-o"]).arg(folder.join(name)).stdin(source).run()?;
    }
    Ok(())
}
