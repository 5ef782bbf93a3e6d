//! Times `cargo xtask images` against the compilers alone and against the baseline, in a copy of
//! this repository that it is free to edit.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;

use anyhow::{Result, ensure};
use walkdir::WalkDir;
use xshell::Shell;

use super::baseline::Baseline;
use super::compilers::Compilers;
use super::{as_typed, copy_of, median, quietly, row, timed};
use archfit_xtask::internals::{ByteSize, Project, files, print, progress};
use archfit_xtask::oci::{Digest, Image, Layout};

/// A file, and a line that changes what it compiles to. `N` is new each time.
type Change = (&'static str, &'static str);

const CHANGES: [(&str, Option<Change>); 3] = [
    ("nothing changed", None),
    (
        "one line of a kernel",
        Some((
            "src/bin/archfit-stereo/block_match.cu",
            "__global__ void bench(int *x) { *x = N; }",
        )),
    ),
    (
        "one line of the workload",
        Some(("src/bin/archfit-stereo/main.rs", "#[used] static BY_THE_TIMER: u32 = N;")),
    ),
];

/// Each time is the median of `runs`.
pub(super) fn run(project: &Project, docker: &str, runs: usize) -> Result<()> {
    let copy = copy_of(project, &super::folder(project).join("rebuild"))?;
    let workspace = &copy.paths.root;
    let ours = || quietly(as_typed(&Shell::new()?, workspace));
    let step = progress::step("Warming", "the caches of all three");
    let (baseline, compilers) = (Baseline::prepare(project, docker)?, Compilers::new(&copy)?);
    borrow_dependencies(&project.paths.target.join("debug"), &workspace.join("target/debug"))?;
    std::thread::scope(|scope| {
        // Most of a first build is on one core.
        let alone = scope.spawn(|| compilers.cargo());
        ours()?;
        baseline.build_and_run(workspace)?;
        alone.join().expect("a build does not panic")
    })?;
    drop(step);
    print(sizes(&images(&copy)?))?;

    row("change", &["archfit", "compilers alone", "times that", "BuildKit", "speed-up"])?;
    for (title, change) in CHANGES {
        let step = progress::step("Timing", title);
        let (mut own, mut alone, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..runs {
            let before = images(&copy)?[0].digest().clone();
            if let Some((path, line)) = change {
                let original = String::from_utf8(files::read(&project.paths.root.join(path))?)?;
                let line = line.replace('N', &fastrand::u16(..).to_string());
                files::write(&workspace.join(path), format!("{original}{line}\n").as_bytes())?;
            }
            own.push(timed(ours)?.0);
            ensure!(
                change.is_some() == (*images(&copy)?[0].digest() != before),
                "`{title}` did not do what it says"
            );
            let compile = || match change {
                Some((path, _)) if path.ends_with(".cu") => compilers.nvcc(path),
                _ => compilers.cargo(),
            };
            alone.push(timed(compile)?.0);
            theirs.push(timed(|| baseline.build_and_run(workspace))?.0);
        }
        drop(step);
        let [own, alone, theirs] = [own, alone, theirs].map(median);
        let figures = [
            format!("{own:.2} s"),
            format!("{alone:.2} s"),
            format!("{:.2}x", own / alone),
            format!("{theirs:.2} s"),
            format!("{:.2}x", theirs / own),
        ];
        row(title, &figures.each_ref().map(String::as_str))?;
    }
    Ok(())
}

/// Copies the tool's compiled dependencies. Compiling them is a part of the cold start, not of this.
fn borrow_dependencies(from: &Path, to: &Path) -> Result<()> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        match entry.depth() {
            1 => [".fingerprint", "build", "deps"].contains(&&*name),
            // Not our own crates, and not the tests' programs.
            2 => {
                !name.contains("archfit")
                    && (entry.file_type().is_dir() || name.contains('.') && !name.ends_with(".o"))
            }
            _ => true,
        }
    };
    for entry in WalkDir::new(from).into_iter().filter_entry(is_wanted).flatten() {
        let copy = to.join(entry.path().strip_prefix(from)?);
        if entry.file_type().is_dir() {
            files::create_folder(&copy)?;
        } else if entry.file_type().is_file() && !copy.exists() {
            fs::copy(entry.path(), &copy)?;
            File::open(&copy)?.set_modified(entry.metadata()?.modified()?)?;
        }
    }
    Ok(())
}

fn images(project: &Project) -> Result<Vec<Image>> {
    let variants = project.config.variants.iter();
    variants.map(|variant| Layout::at(&project.paths.layout(&variant.name)).image()).collect()
}

fn sizes(images: &[Image]) -> String {
    let switch = |from: &Image, to: &Image| {
        let present: BTreeSet<&Digest> = from.blobs().map(|blob| &blob.digest).collect();
        to.blobs().filter(|blob| !present.contains(&blob.digest)).map(|blob| blob.size).sum()
    };
    let dearest = images.iter().flat_map(|from| images.iter().map(|to| switch(from, to))).max();
    let [largest, dearest] = [images.iter().map(Image::compressed_size).max(), dearest]
        .map(|size| ByteSize(size.unwrap_or(0)));
    format!("largest image: {largest}\nlargest download to switch tags: {dearest}")
}
