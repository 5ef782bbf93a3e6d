//! `compare-locks`: the check of `locks` in images.yaml, for files that the command line names.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::Report;
use crate::config::OtherLock;
use crate::locks::may_differ;
use crate::locks::python::{self, Flavour, Locked, Origin};
use crate::platform::System;
use crate::support::finding::{self, Finding};
use crate::support::hint::hinted;
use crate::support::progress;

#[derive(clap::Args)]
pub(super) struct Args {
    /// A variant and its lock file, such as cpu=uv.lock:cpu. A NAME that starts with `cpu` is a CPU
    /// variant; repeat a NAME for more files. A PART is an extra, a group, a member of a uv
    /// workspace or a pixi environment
    #[arg(value_name = "NAME=FILE[:PART,...]", required = true)]
    locks: Vec<String>,

    /// Let the packages whose names match differ between the variants; repeat it for several
    #[arg(long, value_name = "GLOB")]
    may_differ: Vec<String>,

    /// Accept any build of the packages whose names match, such as a CPU build in a CUDA variant
    #[arg(long, value_name = "GLOB")]
    allow_builds: Vec<String>,

    /// Count only the groups that are named, as `uv sync --no-default-groups` does
    #[arg(long)]
    no_default_groups: bool,

    /// Count what is installed on linux/amd64 or linux/arm64
    #[arg(long, default_value_t = System::DEFAULT)]
    platform: System,
}

pub(super) fn run(args: &Args, folder: &Path, report: &mut Report) -> Result<()> {
    let mut variants: Vec<Locked> = Vec::new();
    for argument in &args.locks {
        let (name, lock) = parse(argument, args, folder)?;
        match variants.iter_mut().find(|variant| variant.name == name) {
            Some(variant) => variant.locks.push(lock),
            None => variants.push(Locked {
                name,
                flavour: Flavour::of_variant(name),
                target: args.platform,
                locks: vec![lock],
            }),
        }
    }
    let mut used = BTreeSet::new();
    let comparison = python::compare(&variants, folder, &args.may_differ, Origin::Flags, &mut used);
    for line in &comparison.read {
        progress::status("Read", line);
    }
    let mut findings = comparison.findings;
    if variants.len() > 1 && variants.iter().all(|variant| variant.locks == variants[0].locks) {
        findings.push(Finding::warning(
            "every variant names the same packages, so none could differ",
            "name the extra, group or environment of each, as in cpu=uv.lock:cpu",
        ));
    }
    for pattern in args.may_differ.iter().filter(|pattern| !used.contains(pattern)) {
        findings.push(may_differ::idle(pattern, "--may-differ", "leave it out".to_owned()));
    }
    report.warnings = finding::conclude("the comparison", findings)?;
    let names = Vec::from_iter(variants.iter().map(|variant| variant.name));
    progress::status("Checked", format_args!("the locks of {}", names.join(", ")));
    Ok(())
}

fn parse<'a>(argument: &'a str, args: &Args, folder: &Path) -> Result<(&'a str, OtherLock)> {
    let hint = "download it, and name the copy";
    ensure!(!argument.contains("://"), hinted("a lock file cannot be a URL", hint));
    let (name, rest) = argument.split_once('=').unwrap_or_default();
    let (file, parts) = match rest.rsplit_once(':') {
        Some(split) if !folder.join(rest).exists() => split,
        _ => (rest, ""),
    };
    ensure!(
        !name.is_empty() && !file.is_empty(),
        hinted(
            format!("`{argument}` is not NAME=FILE"),
            "name each file's variant, as in cpu=requirements-cpu.txt cuda=uv.lock:cu128"
        )
    );
    let parts = parts.split(',').map(str::trim).filter(|part| !part.is_empty());
    let lock = OtherLock {
        file: file.to_owned(),
        parts: parts.map(str::to_owned).collect(),
        default_groups: Some(!args.no_default_groups),
        allow_builds: args.allow_builds.clone(),
        ..OtherLock::default()
    };
    Ok((name, lock))
}
