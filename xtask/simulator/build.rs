//! Lists the files that the `sources` feature embeds, so that the list cannot go stale.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const EMBEDDED: [&str; 5] = ["c", "cu", "ptx", "rs", "txt"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_SOURCES").is_none() {
        return Ok(());
    }
    let root = env::current_dir()?;
    let mut files = vec![PathBuf::from("Cargo.toml")];
    for folder in ["src", "exports", "cases"] {
        println!("cargo::rerun-if-changed={folder}");
        collect(Path::new(folder), &mut files)?;
    }
    files.sort();

    // A packaged crate has a lock of its own, and a checkout has the workspace's.
    let mut locks = root.ancestors().map(|folder| folder.join("Cargo.lock"));
    let lock = locks.find(|lock| lock.exists()).ok_or(io::Error::other("no Cargo.lock"))?;
    let mut list = format!("&[(\"Cargo.lock\", include_str!({lock:?})),");
    for file in files {
        _ = write!(list, "({file:?}, include_str!({:?})),", root.join(&file));
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    fs::write(out.join("files.rs"), list + "]")
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|end| EMBEDDED.iter().any(|it| end == *it)) {
            files.push(path);
        }
    }
    Ok(())
}
