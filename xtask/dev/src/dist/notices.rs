//! The licences of the crates that are compiled into the two programs, as one file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Context, Result};
use archfit_xtask::internals::{cargo, crate_licences, files};
use cargo_metadata::{DependencyKind, Metadata, Package, PackageId};
use xshell::Shell;

const RULE: &str =
    "--------------------------------------------------------------------------------";

/// Each distinct text stands once, below the crates that carry it.
pub(super) fn text(root: &Path) -> Result<String> {
    let arguments = ["metadata", "--locked", "--format-version=1", "--filter-platform=host-tuple"];
    let shell = Shell::new()?;
    let json = cargo::command(&shell, root).args(arguments).arg("--features=cuda").read()?;
    let metadata: Metadata = serde_json::from_str(&json)?;

    let mut carriers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for package in linked_into(&metadata, "archfit-xtask")? {
        let licence = package.license.as_deref().unwrap_or("see its text");
        let title = format!("{} {} ({licence})", package.name, package.version);
        let mut texts = Vec::new();
        for path in crate_licences(package.manifest_path.as_ref()).1 {
            texts.push(String::from_utf8_lossy(&files::read(&path)?).trim().to_owned());
        }
        if texts.is_empty() {
            texts.push(
                "These crates name their licence, and are published without its text.".into(),
            );
        }
        for text in texts {
            carriers.entry(text).or_default().insert(title.clone());
        }
    }

    let mut notices = "cargo-archfit and archfit are built from these crates.\n".to_owned();
    for (text, titles) in carriers {
        writeln!(notices, "\n{RULE}\n{}\n{RULE}\n\n{text}", Vec::from_iter(titles).join("\n"))?;
    }
    Ok(notices)
}

/// Other people's crates, without those that only tests and build scripts use.
fn linked_into<'a>(metadata: &'a Metadata, name: &str) -> Result<Vec<&'a Package>> {
    let graph = metadata.resolve.as_ref().context("Cargo resolved no dependencies")?;
    let top = metadata.packages.iter().find(|package| package.name == name);
    let mut pending = vec![&top.with_context(|| format!("there is no package {name}"))?.id];
    let mut found: BTreeSet<&PackageId> = BTreeSet::new();
    while let Some(id) = pending.pop() {
        if !found.insert(id) {
            continue;
        }
        for dependency in &graph[id].deps {
            if dependency.dep_kinds.iter().any(|info| info.kind == DependencyKind::Normal) {
                pending.push(&dependency.pkg);
            }
        }
    }
    Ok(found.into_iter().map(|id| &metadata[id]).filter(|it| it.source.is_some()).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_notices_hold_what_is_linked_and_not_what_only_tests_use() {
        let notices = super::text(concat!(env!("CARGO_MANIFEST_DIR"), "/../..").as_ref()).unwrap();
        let lists = |name: &str| notices.contains(&format!("\n{name} "));
        assert!(["rattler", "aws-lc-sys", "cudarc", "nvml-wrapper"].into_iter().all(lists));
        assert!(!lists("insta"));
        assert!(notices.contains("Permission is hereby granted"));
    }
}
