use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use archfit::text::printable;
use serde::Serialize;
use walkdir::WalkDir;

use super::print;
use crate::support::hint::hinted;
use crate::support::size::ByteSize;
use crate::support::{cache, files, progress};

/// The cache's folders, and what each one holds.
const PARTS: [(&str, &str); 13] = [
    ("packages", "conda packages, as downloaded"),
    ("toolchains", "installed compilers and libraries"),
    ("compilers", "the scripts around them, and what ptxas has passed"),
    ("repodata", "conda-forge's index, for `lock`"),
    ("bases", "base images"),
    ("layers", "compressed layers of libraries"),
    ("digests", "remembered digests of large files"),
    ("gate", "the gate, and its build"),
    ("simulator", "the simulated driver"),
    ("emulator", "what runs arm64 images here"),
    ("kit", "what `verify` copies into a container"),
    ("no-driver", "the stand-in for libcuda"),
    ("spool", "temporary copies"),
];

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Delete it; the next run downloads or builds again what it needs
    Clear {
        /// The parts to delete, as `cache` names them [default: all]
        #[arg(value_name = "PART")]
        parts: Vec<String>,
    },
}

#[derive(Serialize)]
struct Usage {
    schema: u32,
    folder: PathBuf,
    /// In bytes. A file that two parts share counts in the first.
    size: u64,
    parts: Vec<Part>,
}

#[derive(Serialize)]
struct Part {
    name: String,
    size: u64,
}

/// Prints what the cache holds, after any clearing.
pub(super) fn run(args: &Args, json: bool) -> Result<()> {
    let folder = cache::location()?;
    if let Some(Action::Clear { parts }) = &args.action {
        clear(&folder, parts)?;
    }
    let usage = measure(folder);
    print(if json { serde_json::to_string_pretty(&usage)? } else { usage.to_text() })
}

fn clear(folder: &Path, named: &[String]) -> Result<()> {
    let present = part_names(folder);
    let is_known = |name: &String| PARTS.iter().any(|(known, _)| known == name);
    if let Some(unknown) = named.iter().find(|name| !is_known(name)) {
        let known = PARTS.map(|(name, _)| name).join(", ");
        bail!(hinted(format!("the cache has no part `{unknown}`"), format!("there are {known}")));
    }
    let _exclusive = cache::exclusive()?;
    // A toolchain's licence texts stay with its packages, so it cannot outlive them.
    let is_named = |name: &str| {
        named.iter().any(|named| named == name || (&**named, name) == ("packages", "toolchains"))
    };
    let doomed = present.iter().filter(|name| named.is_empty() || is_named(name));
    // All are moved first, so that a run which is stopped leaves no half of a toolchain in use.
    let bin = folder.join(".cleared");
    files::remove_folder(&bin)?;
    files::create_folder(&bin)?;
    for name in doomed.rev() {
        progress::status("Removing", name);
        let part = folder.join(name);
        fs::rename(&part, bin.join(name)).with_context(|| files::cannot_write(&part))?;
    }
    files::remove_folder(&bin)
}

/// Anything else in the folder is somebody else's, such as a checkout that is also called archfit.
fn part_names(folder: &Path) -> Vec<String> {
    let is_present = |name: &&str| folder.join(name).symlink_metadata().is_ok();
    PARTS.iter().map(|(name, _)| *name).filter(is_present).map(str::to_owned).collect()
}

fn measure(folder: PathBuf) -> Usage {
    let mut counted = HashSet::new();
    let mut parts = Vec::new();
    for name in part_names(&folder) {
        let entries = WalkDir::new(folder.join(&name)).into_iter().flatten();
        let size = entries
            .filter_map(|entry| entry.metadata().ok())
            .filter(|file| file.is_file() && counted.insert((file.dev(), file.ino())))
            .map(|file| file.len())
            .sum();
        parts.push(Part { name, size });
    }
    Usage { schema: 1, folder, size: parts.iter().map(|part| part.size).sum(), parts }
}

impl Usage {
    fn to_text(&self) -> String {
        let folder = printable(&self.folder.display().to_string());
        let mut text = format!("{folder} holds {}", ByteSize(self.size));
        for Part { name, size } in &self.parts {
            let purpose = PARTS.iter().find(|(known, _)| known == name).map_or("", |part| part.1);
            let (name, size) = (printable(name), ByteSize(*size).to_string());
            text += format!("\n  {name:<12}{size:>10}  {purpose}").trim_end();
        }
        text
    }
}
