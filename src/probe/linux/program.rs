//! Whether a program could start, going by its own dynamic loader. Nothing of it is run.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use rustix::fs::{Access, access};

use super::SONAME;
use crate::binary::Binary;

/// What `execvp` searches when there is no `PATH`.
const DEFAULT_PATH: &str = "/bin:/usr/bin";
const LONGEST_SHEBANG: u64 = 256;

#[derive(PartialEq, Eq)]
pub(crate) enum Start {
    /// Its loader finds a libcuda for it, perhaps by a RUNPATH that we do not share.
    WithLibcuda,
    /// Nothing is known to be in the way.
    Likely,
    /// With the reason.
    Impossible(String),
}

/// `library_path` takes the place of our own `LD_LIBRARY_PATH`.
pub(crate) fn foresee(name: &OsStr, library_path: Option<&OsStr>) -> Start {
    let Some(program) = resolve(name) else {
        return Start::Impossible("there is no such executable file".to_owned());
    };
    let loader = loader_of(&program);
    if let Some(missing) =
        loader.clone().or_else(|| shebang_of(&program)).filter(|path| !path.exists())
    {
        return Start::Impossible(format!("its interpreter {} is missing", missing.display()));
    }
    // glibc's and musl's loaders both know --list. Another might run the program instead.
    let is_known =
        |path: &PathBuf| path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-"));
    let listed = loader.filter(is_known).map(|loader| list(&loader, &program, library_path));
    listed.and_then(Result::ok).unwrap_or(Start::Likely)
}

/// With links followed, because `$ORIGIN` is the folder of the real file.
pub(crate) fn resolve(name: &OsStr) -> Option<PathBuf> {
    let candidates: Vec<PathBuf> = if name.as_bytes().contains(&b'/') {
        vec![name.into()]
    } else {
        let search = env::var_os("PATH").unwrap_or(DEFAULT_PATH.into());
        env::split_paths(&search).map(|folder| folder.join(name)).collect()
    };
    let is_executable = |path: &PathBuf| path.is_file() && access(path, Access::EXEC_OK).is_ok();
    let found = candidates.into_iter().find(is_executable)?;
    Some(fs::canonicalize(&found).unwrap_or(found))
}

fn loader_of(program: &Path) -> Option<PathBuf> {
    Binary::linked_elf(program).ok()??.interpreter.map(PathBuf::from)
}

fn shebang_of(program: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(program).ok()?.take(LONGEST_SHEBANG).read_to_end(&mut start).ok()?;
    let line = start.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let word = line.split(|byte| b" \t".contains(byte)).find(|word| !word.is_empty())?;
    Some(OsStr::from_bytes(word).into())
}

fn list(loader: &Path, program: &Path, library_path: Option<&OsStr>) -> io::Result<Start> {
    let mut command = Command::new(loader);
    command.arg("--list").arg(program).stdin(Stdio::null()).env_remove("LD_DEBUG");
    let output = command.envs(library_path.map(|path| ("LD_LIBRARY_PATH", path))).output()?;
    let (libraries, errors) =
        (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let first_error = errors.lines().find(|line| !line.ends_with("ignored."));
    Ok(match first_error {
        Some(line) if !output.status.success() => {
            let cause = line.split_once("shared libraries: ").map_or(line, |(_, cause)| cause);
            Start::Impossible(cause.to_owned())
        }
        _ if libraries.contains(&format!("{SONAME} => /")) => Start::WithLibcuda,
        _ => Start::Likely,
    })
}
