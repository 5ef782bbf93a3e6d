//! The compilers as builds get them: each behind a script that enforces what an image needs.

mod ptxas;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::support::quote::shell_word;
use crate::support::{cache, files};
use crate::toolchain::Prefix;

pub(super) use ptxas::check_own_ptx;

const NVCC: &str = include_str!("nvcc.sh");
const PORTABLE: &str = include_str!("portable.sh");
/// Where nvcc's script keeps PTX.
pub(super) const PTX_VARIABLE: &str = "ARCHFIT_PTX";

/// The toolkit as NVIDIA's installer lays it out, with the script as its `bin/nvcc`. Build scripts
/// find the headers and the libraries from that path.
pub(super) fn cuda_home(toolkit: &Prefix) -> Result<PathBuf> {
    let real = toolkit.cuda_home()?;
    cache::entry("compilers", &cache::key(&NVCC, &real), |home| {
        files::create_folder(&home.join("bin"))?;
        for folder in ["", "bin"] {
            for entry in real.join(folder).read_dir()? {
                let name = Path::new(folder).join(entry?.file_name());
                if name != Path::new("bin") && name != Path::new("bin/nvcc") {
                    symlink(real.join(&name), home.join(&name))?;
                }
            }
        }
        write_script(&home.join("bin/nvcc"), "nvcc", &toolkit.nvcc(), NVCC)
    })
}

/// A folder with each of `compilers` under its name, refusing `-march=native`.
pub(super) fn portable(compilers: &BTreeMap<String, PathBuf>) -> Result<PathBuf> {
    cache::entry("compilers", &cache::key(&PORTABLE, compilers), |folder| {
        let mut scripts = compilers.iter();
        scripts.try_for_each(|(name, real)| {
            write_script(&folder.join(name), "compiler", real, PORTABLE)
        })
    })
}

fn write_script(path: &Path, variable: &str, real: &Path, body: &str) -> Result<()> {
    let real = shell_word(&real.display().to_string());
    files::write(
        path,
        format!("#!/bin/bash -p\nshopt -s extglob\n{variable}={real}\n{body}").as_bytes(),
    )?;
    Ok(fs::set_permissions(path, Permissions::from_mode(0o755))?)
}

/// Links the files that nvcc's script has left in `folders` into `to`, in place of what is there.
pub(super) fn gather_ptx<'a>(
    folders: impl IntoIterator<Item = &'a PathBuf>,
    to: &Path,
) -> Result<()> {
    files::remove_folder(to)?;
    for (number, folder) in folders.into_iter().enumerate() {
        for entry in folder.read_dir().into_iter().flatten() {
            let entry = entry?;
            files::create_folder(to)?;
            files::link_or_copy(
                &entry.path(),
                &to.join(format!("{number}-{}", entry.file_name().display())),
            )?;
        }
    }
    if to.exists() { files::open_to_all(to) } else { Ok(()) }
}
