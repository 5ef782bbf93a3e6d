//! Holds both packages to the layers that docs/architecture.md lists.

use std::fs;
use std::path::Path;

use walkdir::WalkDir;

use crate::support::repository_root;

/// From the bottom up.
const LIBRARY: &str = "text cpu gpu binary gpu_code inspect catalog pack options probe decision signals \
                       startup cli sources";
const TOOL: &str = "support platform config workspace locks toolchain oci registry engine image \
                    build audit trial report release commands";
const MOST_LOOSE_FILES: usize = 6;

/// The first name of each path that starts with `prefix`, in groups too.
fn names_after<'a>(code: &'a str, prefix: &str) -> Vec<&'a str> {
    let first_name = |path: &'a str| {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };
    let mut names = Vec::new();
    for path in code.split(prefix).skip(1) {
        names.push(first_name(path));
        let mut depth = 0;
        for (index, letter) in path.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (letter, depth) {
                (_, 0) => break,
                ('{' | ',', 1) => names.push(first_name(&path[index + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

/// Each use of a higher layer, and each file or name that belongs to no layer.
fn violations(source: &Path, layers: &str) -> Vec<String> {
    let rank = |name: &str| layers.split_whitespace().position(|layer| layer == name);
    let mut found = Vec::new();
    for entry in WalkDir::new(source).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        let file = path.strip_prefix(source).unwrap().to_str().unwrap();
        let layer = file.split(['/', '.']).next().unwrap();
        if !file.ends_with(".rs") || ["lib", "main", "bin"].contains(&layer) {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let code: Vec<&str> = text.lines().filter(|line| !line.trim().starts_with("//")).collect();
        let code = code.join("\n");
        let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        // Enough `super`s reach the crate's root too.
        let depth = file.trim_end_matches("/mod.rs").split('/').count();
        for name in
            [names_after(code, "crate::"), names_after(code, &"super::".repeat(depth))].concat()
        {
            let is_allowed = rank(name).zip(rank(layer)).is_some_and(|(used, own)| used <= own);
            if !is_allowed && name != "VERSION" {
                found.push(format!("{file} uses {name}"));
            }
        }
        found.extend(rank(layer).is_none().then(|| format!("{file} is in no layer")));
    }
    found
}

#[test]
fn the_tool_keeps_to_its_layers() {
    let source = repository_root().join("xtask/src");
    assert_eq!(violations(&source, TOOL), [""; 0]);
    let loose = fs::read_dir(source).unwrap().flatten().filter(|entry| entry.path().is_file());
    assert!(loose.count() <= MOST_LOOSE_FILES);
}

#[test]
fn the_library_keeps_to_its_layers() {
    assert_eq!(violations(&repository_root().join("src"), LIBRARY), [""; 0]);
}

#[test]
fn every_way_to_reach_a_higher_layer_is_seen() {
    let workspace = crate::support::Workspace::empty();
    workspace.write("low/mod.rs", "use super::high::A;");
    workspace
        .write("low/part.rs", "use crate::{low::{high}, high::{B, C}};\nfn f() { super::high() }");
    workspace.write("high.rs", "use crate::low; fn f() { crate::Exported }");
    workspace.write("stray.rs", "");
    assert_eq!(
        violations(&workspace.path(""), "low high"),
        [
            "high.rs uses Exported",
            "low/mod.rs uses high",
            "low/part.rs uses high",
            "stray.rs is in no layer"
        ]
    );
}
