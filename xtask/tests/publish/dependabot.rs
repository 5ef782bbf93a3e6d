//! `check` on this repository's own dependabot.yml, and on edits that look harmless.

use std::fs;

use crate::support::{Run, Workspace, repository_root};

const FILE: &str = ".github/dependabot.yml";
const OPENCV: &str = "      - dependency-name: opencv\n";

fn check_after(edits: &[(&str, &str)]) -> Run {
    let workspace = Workspace::gate_only("toolchain-crates: [cudarc, opencv]");
    workspace.write(FILE, fs::read(repository_root().join(FILE)).unwrap());
    edits.iter().for_each(|(from, to)| workspace.edit(FILE, from, to));
    workspace.run(&["check"])
}

#[test]
fn the_file_passes_as_it_is_and_with_a_wildcard() {
    check_after(&[]).succeeds();
    check_after(&[("name: opencv", "name: \"opencv*\"")]).succeeds();
}

#[test]
fn a_dropped_dash_fails() {
    for entry in ["dependency-name: opencv", "package-ecosystem: github-actions"] {
        let edit = (&*format!("- {entry}"), &*format!("  {entry}"));
        check_after(&[edit]).fails_with(&[FILE, "is repeated", "its own `- `"]);
    }
}

#[test]
fn a_crate_in_the_list_of_another_ecosystem_fails() {
    let actions = "  - package-ecosystem: github-actions\n";
    let run = check_after(&[(OPENCV, ""), (actions, &format!("{actions}    ignore:\n{OPENCV}"))]);
    assert!(!run.fails_with(&["`opencv`"]).stderr.contains("cudarc"));
}

#[test]
fn a_file_that_does_not_update_the_workspaces_crates_passes() {
    check_after(&[(OPENCV, ""), ("directory: /\n", "directory: /examples\n")]).succeeds();
    let workspace = Workspace::gate_only("toolchain-crates: [cudarc]");
    workspace.write(FILE, "updates: [{ package-ecosystem: github-actions, directory: / }]");
    workspace.run(&["check"]).succeeds();
}

#[test]
fn a_rule_that_ignores_only_some_updates_fails() {
    for limit in ["versions: [\">=1\"]", "update-types: [\"version-update:semver-major\"]"] {
        let run = check_after(&[(OPENCV, &format!("{OPENCV}        {limit}\n"))]);
        assert!(!run.fails_with(&["`opencv`"]).stderr.contains("cudarc"));
    }
}
