//! Links the simulator, with the locked compiler, into libraries that look like NVIDIA's.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use archfit_simulator::FILES;
use rayon::prelude::*;
use xshell::{Cmd, Shell};

use super::compile::{self, text_of};
use crate::image::conventions::DRIVER_NEEDS;
use crate::support::{cache, files, progress};
use crate::toolchain::{Kit, Prefix};

/// In the simulator's folder. `LD_AUDIT` names it to turn the stand-ins on.
pub(super) const REDIRECT: &str = "stand-ins/redirect.so";

struct Library {
    /// From the simulator's folder. The file's name is the soname.
    path: &'static str,
    /// The list of what NVIDIA's exports, and the error with which a call that is not served fails.
    real: Option<(&'static str, u32)>,
    /// The simulator's function that reports such a call.
    reporter: &'static str,
    /// What it exports beside that, as a version script's patterns.
    own: &'static str,
    /// Whether its symbols have the soname as their version.
    is_versioned: bool,
}

const fn stand_in(path: &'static str, list: &'static str, error: u32) -> Library {
    let (real, reporter) = (Some((list, error)), "archfit_sim_unserved");
    Library { path, real, reporter, own: "", is_versioned: true }
}

const fn runtime(path: &'static str) -> Library {
    let reporter = "archfit_sim_unserved_in_runtime";
    Library { reporter, ..stand_in(path, "exports/libcudart.txt", 801) }
}

const LIBRARIES: [Library; 12] = [
    Library {
        own: "archfit_simulated_driver; archfit_sim_has_skipped;",
        is_versioned: false,
        ..stand_in("libcuda.so.1", "exports/libcuda.txt", 801)
    },
    Library { is_versioned: false, ..stand_in("libnvidia-ml.so.1", "exports/libnvidia-ml.txt", 3) },
    Library { path: REDIRECT, real: None, reporter: "", own: "la_*;", is_versioned: false },
    runtime("stand-ins/libcudart.so.12"),
    runtime("stand-ins/libcudart.so.13"),
    stand_in("stand-ins/libcublas.so.12", "exports/libcublas.txt", 15),
    stand_in("stand-ins/libcublas.so.13", "exports/libcublas.txt", 15),
    stand_in("stand-ins/libcublasLt.so.12", "exports/libcublasLt.txt", 15),
    stand_in("stand-ins/libcublasLt.so.13", "exports/libcublasLt.txt", 15),
    stand_in("stand-ins/libcudnn.so.8", "exports/libcudnn.txt", 9),
    stand_in("stand-ins/libcudnn.so.9", "exports/libcudnn.txt", 3000),
    stand_in("stand-ins/libcurand.so.10", "exports/libcurand.txt", 999),
];

/// The folder with libcuda, NVML and `stand-ins/`.
pub fn build(shared: &Prefix) -> Result<PathBuf> {
    if let Some(kit) = Kit::embedded(shared.target)? {
        return Ok(kit.folder.join(Kit::SIMULATOR));
    }
    let recipe = [include_str!("compile.rs"), include_str!("link.rs")];
    let key = cache::key(&(recipe, shared, compile::rustc_version(shared)?), &FILES);
    let folder = cache::entry("simulator", &key, |folder| {
        let libraries = folder.join("lib");
        let _step = progress::step("Compiling", "the simulated driver");
        let archive = compile::archive(shared)?;
        files::create_folder(&libraries.join("stand-ins"))?;
        LIBRARIES.par_iter().try_for_each(|library| library.link(shared, &archive.path, folder))?;
        files::open_to_all(&libraries)
    })?;
    Ok(folder.join("lib"))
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
        // The loader opens an audit library's needs afresh, and itself too. Some images have it only
        // where a program's header names it, which is on no search path.
        let beside_loader =
            (self.path == REDIRECT).then_some("-Wl,--enable-new-dtags,-rpath,/lib64");
        Ok(gcc.args(beside_loader).args([stubs, script]).run()?)
    }

    /// Every real export gets a weak stub, which the simulator's own function replaces if it has one.
    fn stubs_and_script(&self, soname: &str) -> Result<(String, String)> {
        let (mut stubs, mut aliases, mut exports) =
            (String::new(), String::new(), self.own.to_owned());
        if let Some((list, error)) = self.real {
            let (major, reporter) = (soname.rsplit('.').next().unwrap_or_default(), self.reporter);
            writeln!(
                stubs,
                "void {reporter}(const char *name);\nextern unsigned archfit_sim_major;"
            )?;
            let start = format!("archfit_sim_major = {major};");
            writeln!(stubs, "__attribute__((constructor)) static void start(void) {{ {start} }}")?;
            // A name may be followed by `data`, or by the one major that has it.
            for line in text_of(list)?.lines().filter(|line| !line.starts_with('#')) {
                let (name, mark) = line.split_once(' ').unwrap_or((line, major));
                if mark != major && mark != "data" {
                    continue;
                }
                write!(exports, "\n{name};")?;
                // These differ only in which stream is the default.
                let plain = name.replace("_ptsz", "").replace("_ptds", "");
                if plain != name {
                    writeln!(aliases, "{name} = {plain};")?;
                } else if mark == "data" {
                    writeln!(stubs, "char {name}[4096];")?;
                } else {
                    let body = format!("{reporter}(__func__); return {error};");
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
