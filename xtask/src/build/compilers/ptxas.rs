//! Has the locked ptxas compile the workspace's own PTX, as a driver will. `nvcc --ptx` lets through
//! an instruction that is too new for the arch, and so does the simulator.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use archfit::gpu::{Target, claims_on};
use archfit::gpu_code::{self, Form, Kind};
use rayon::prelude::*;
use xshell::Shell;

use crate::config::{self, Variant};
use crate::oci::Digest;
use crate::support::finding::Finding;
use crate::support::hint::hinted;
use crate::support::{cache, files, progress};
use crate::toolchain::Prefix;

struct Module<'a> {
    /// In the image.
    file: &'a str,
    text: Vec<u8>,
    /// The oldest GPU that is given it.
    target: Target,
}

/// `own` are the files that the workspace compiled, by their path in the image. `kept` are the
/// folders in which nvcc's script has left their PTX.
pub(in crate::build) fn check_own_ptx(
    variant: &Variant,
    toolkit: &Prefix,
    own: &[(&str, &Path)],
    kept: &[PathBuf],
) -> Result<()> {
    let Some(gpu) = &variant.gpu else { return Ok(()) };
    let (mut modules, mut copies) = (Vec::new(), None);
    for &(file, source) in
        own.iter().filter(|(file, _)| !variant.waivers.iter().any(|it| it.covers(file)))
    {
        let bytes = files::read(source)?;
        for gpu_code::Module { range, container, .. } in gpu_code::modules(&bytes) {
            let claims = claims_on(&gpu.of_file(file).archs, variant.target.platform);
            let mut chosen =
                claims.iter().filter_map(|claim| Some((claim.gpu, container.choose(claim.gpu)?)));
            let Some((lowest, entry)) = chosen.find(|(_, entry)| entry.kind != Kind::Sass) else {
                continue;
            };
            // nvcc has run ptxas on the PTX that it also made machine code of.
            if container.entries.iter().any(|it| it.kind == Kind::Sass && it.target == entry.target)
            {
                continue;
            }
            let text = if container.form == Form::Ptx {
                bytes[range].to_vec()
            } else {
                let copies = copies.get_or_insert_with(|| fatbins_in(kept));
                let Some(copy) = copies.get(&Digest::of(&bytes[range])) else { continue };
                files::read(&copy.with_extension(format!("sm_{}.ptx", entry.target)))?
            };
            let target = Target { capability: lowest, ..entry.target };
            let target = if config::compiles(gpu.toolkit, target) { target } else { entry.target };
            modules.push(Module { file, text, target });
        }
    }
    let ptxas = toolkit.nvcc().with_file_name("ptxas");
    modules.par_iter().with_max_len(1).try_for_each(|module| module.compile(&ptxas))
}

fn fatbins_in(folders: &[PathBuf]) -> BTreeMap<Digest, PathBuf> {
    let paths = folders.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let fatbins = paths
        .map(|entry| entry.path())
        .filter(|it| it.extension().is_some_and(|end| end == "fatbin"));
    fatbins.filter_map(|path| Some((Digest::of_file(&path).ok()?, path))).collect()
}

impl Module<'_> {
    fn compile(&self, ptxas: &Path) -> Result<()> {
        let Self { file, text, target } = self;
        let key = cache::key(&ptxas, &(Digest::of(text), target));
        // Only a pass is kept.
        let mut is_too_new = false;
        let result = cache::entry("compilers", &key, |folder| {
            let _step = progress::step(
                "Checking",
                format_args!("PTX of {file} for sm_{target} with ptxas"),
            );
            files::write(&folder.join("module.ptx"), text)?;
            let shell = Shell::new()?;
            shell.change_dir(folder);
            let arguments = [
                &format!("--gpu-name=sm_{target}"),
                "-O0",
                "--output-file=/dev/null",
                "module.ptx",
            ];
            let output = shell.cmd(ptxas).args(arguments).ignore_status().output()?;
            std::fs::remove_file(folder.join("module.ptx"))?;
            if output.status.success() {
                return Ok(());
            }
            let said = String::from_utf8_lossy(&output.stderr);
            is_too_new = said.contains("Unsupported .version");
            let said = Vec::from_iter(said.lines().take(5)).join("\n");
            bail!(hinted(
                format!(
                    "no driver can compile the PTX in {file} for {}:\n{said}",
                    target.capability
                ),
                "guard the code that is too new with __CUDA_ARCH__, raise the lowest of `archs`, or list the file under `waivers`"
            ))
        });
        if is_too_new {
            let message =
                format!("{file} has PTX that is newer than the toolkit, so ptxas did not check it");
            progress::line(Finding::warning(message, "raise `toolkit`"));
            return Ok(());
        }
        result.map(drop)
    }
}
