//! Links the simulator, with the locked compiler, into libraries that look like NVIDIA's.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use archfit_simulator::FILES;
use rayon::prelude::*;
use xshell::{Cmd, Shell};

use super::compile::{self, text_of};
use crate::image::conventions::DRIVER_NEEDS;
use crate::oci::Digest;
use crate::support::{cache, files, progress};
use crate::toolchain::{Kit, Prefix};

/// In the simulator's folder. `LD_AUDIT` names it to turn the stand-ins on.
pub(super) const REDIRECT: &str = "stand-ins/redirect.so";

struct Library {
    /// From the simulator's folder. The file's name is the soname.
    path: &'static str,
    /// The list of what NVIDIA's exports, and the error with which a call that is not served fails.
    real: Option<(&'static str, u32)>,
    /// What it exports beside that, as a version script's patterns.
    own: &'static str,
    /// Whether its symbols have the soname as their version.
    is_versioned: bool,
}

const CUBLAS: Library = Library {
    path: "stand-ins/libcublas.so.12",
    real: Some(("exports/libcublas.txt", 15)),
    own: "",
    is_versioned: true,
};
const LIBRARIES: [Library; 6] = [
    Library {
        path: "libcuda.so.1",
        real: Some(("exports/libcuda.txt", 801)),
        own: "archfit_simulated_driver;",
        is_versioned: false,
    },
    Library { path: "libnvidia-ml.so.1", real: None, own: "nvml*;", is_versioned: false },
    Library { path: REDIRECT, real: None, own: "la_*;", is_versioned: false },
    CUBLAS,
    Library { path: "stand-ins/libcublas.so.13", ..CUBLAS },
    Library {
        path: "stand-ins/libcurand.so.10",
        real: Some(("exports/libcurand.txt", 999)),
        ..CUBLAS
    },
];

/// The folder with libcuda, NVML and `stand-ins/`.
pub fn build(shared: &Prefix) -> Result<PathBuf> {
    if let Some(kit) = Kit::embedded(shared.target)? {
        return Ok(kit.folder.join(Kit::SIMULATOR));
    }
    let recipe = [include_str!("compile.rs"), include_str!("link.rs")];
    let key = Digest::of_debug(&(FILES, recipe, shared));
    let folder = cache::folder()?.join("simulator").join(key.short());
    let libraries = folder.join("lib");
    files::fill_once(&folder, || {
        let _step = progress::step("Compiling", "the simulated driver");
        let archive = compile::archive(shared)?;
        files::create_folder(&libraries.join("stand-ins"))?;
        LIBRARIES
            .par_iter()
            .try_for_each(|library| library.link(shared, &archive.path, &folder))?;
        files::open_to_all(&libraries)
    })?;
    Ok(libraries)
}

/// Writes the program that compares a real driver with the simulator.
pub(super) fn comparer(shared: &Prefix, output: &Path) -> Result<()> {
    let (archive, shell) = (compile::archive(shared)?, Shell::new()?);
    Ok(gcc(&shell, shared, &archive.path, output)
        .arg("-Wl,--defsym=main=archfit_sim_compare")
        .run()?)
}

/// Rust's unwinder comes from libgcc_eh, because the real driver does not need libgcc_s.
fn gcc<'a>(shell: &'a Shell, shared: &Prefix, archive: &Path, output: &Path) -> Cmd<'a> {
    (shell.cmd(shared.tool("gcc")).quiet().arg(shared.no_rpath_argument()))
        .args(["-static-libgcc", "-s", "-Wl,--gc-sections", "-Wl,-z,defs", "-o"])
        .arg(output)
        .arg("-Wl,--whole-archive")
        .arg(archive)
        .args(["-Wl,--no-whole-archive", "-Wl,--no-as-needed"])
        // It needs what the real driver needs, so an image that lacks one of those fails here too.
        .args(DRIVER_NEEDS.map(|needed| format!("-l:{needed}")))
}

impl Library {
    fn link(&self, shared: &Prefix, archive: &Path, folder: &Path) -> Result<()> {
        let soname = self.path.rsplit('/').next().unwrap_or_default();
        let (stubs, script) =
            (folder.join(format!("{soname}.c")), folder.join(format!("{soname}.ld")));
        let (stubs_text, script_text) = self.stubs_and_script(soname)?;
        files::write(&stubs, stubs_text.as_bytes())?;
        files::write(&script, script_text.as_bytes())?;
        let shell = Shell::new()?;
        let gcc = gcc(&shell, shared, archive, &folder.join("lib").join(self.path));
        // Programs call it from their exit handlers, so it is never unloaded.
        let gcc = gcc.args([
            "-shared",
            "-fPIC",
            "-Wl,-Bsymbolic,-z,nodelete",
            &format!("-Wl,-soname,{soname}"),
        ]);
        Ok(gcc.args([stubs, script]).run()?)
    }

    /// Every real export gets a weak stub, which the simulator's own function replaces if it has one.
    fn stubs_and_script(&self, soname: &str) -> Result<(String, String)> {
        let mut stubs = "void archfit_sim_unserved(const char *name);\n".to_owned();
        let (mut aliases, mut exports) = (String::new(), self.own.to_owned());
        if let Some((list, error)) = self.real {
            for line in text_of(list)?.lines().filter(|line| !line.starts_with('#')) {
                let name = line.trim_end_matches(" data");
                write!(exports, "\n{name};")?;
                // These differ only in which stream is the default.
                if let Some(plain) = name.strip_suffix("_ptsz").or(name.strip_suffix("_ptds")) {
                    writeln!(aliases, "{name} = {plain};")?;
                } else if name != line {
                    writeln!(stubs, "char {name}[4096];")?;
                } else {
                    let body = format!("archfit_sim_unserved(__func__); return {error};");
                    writeln!(stubs, "__attribute__((weak)) int {name}(void) {{ {body} }}")?;
                }
            }
        }
        let version = if self.is_versioned { soname } else { "" };
        Ok((
            stubs,
            format!("{aliases}VERSION {{ {version} {{ global: {exports} local: *; }}; }}\n"),
        ))
    }
}
