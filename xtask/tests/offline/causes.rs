//! A message names the real cause, and not the step that happened to fail.

use std::fs;

use crate::support::{Run, Workspace};

#[test]
fn a_config_with_merge_markers_or_another_name_is_named_as_that() {
    let workspace = Workspace::gate_only("<<<<<<< HEAD\nsmoke: [a]\n=======\n>>>>>>> other");
    workspace.run(&["check"]).fails_with(&["a merge left its conflict markers", "| <<<<<<< HEAD"]);
    fs::rename(workspace.path("docker/images.yaml"), workspace.path("docker/images.yml")).unwrap();
    workspace.run(&["check"]).fails_with(&["/docker/images.yml\nhint: rename it to"]);
    // A config further up must not stand in for it.
    workspace.write("docker/images.yaml", "");
    workspace.write("inner/docker/images.yml", "");
    workspace.run(&["check", "-C", "inner"]).fails_with(&["inner/docker/images.yml"]);
}

#[test]
fn a_missing_temporary_folder_is_not_blamed_on_the_engine() {
    let workspace = Workspace::gate_only("");
    Run::of(workspace.tool().arg("images").env("TMPDIR", workspace.path("gone"))).fails_with(&[
        "cannot write to the temporary folder",
        "/gone",
        "set TMPDIR",
    ]);
}

#[test]
fn an_empty_variable_counts_as_unset() {
    let workspace = Workspace::gate_only("");
    let names = ["REPOSITORY", "SMOKE_TIMEOUT", "LOAD_TIMEOUT", "ENGINE"];
    let empty = names.map(|name| (format!("ARCHFIT_{name}"), ""));
    Run::of(workspace.tool().arg("smoke").envs(empty)).fails_with(&["cuda has not been built"]);
}

#[test]
fn reproduce_names_what_lies_outside_the_workspace() {
    let (workspace, outside) =
        (Workspace::gate_only("cargo: { package: app }"), Workspace::empty());
    outside.write("Cargo.toml", "[package]\nname = 'shared'\nedition = '2024'");
    outside.write("src/lib.rs", "");
    let path = format!("../{}", outside.path("").file_name().unwrap().display());
    let manifest = "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\nshared.path";
    workspace.write("Cargo.toml", format!("{manifest} = '{path}'"));
    workspace.write("src/main.rs", "fn main() {}");
    workspace.lock_crates();
    workspace
        .run(&["reproduce", "cpu"])
        .fails_with(&[&format!("Cargo.toml names {path}, which is outside")]);
}

#[test]
fn the_configs_own_text_cannot_steer_the_terminal() {
    let workspace = Workspace::gate_only("kernels: [\"a\\e[2J.cu\"]");
    let run = workspace.run(&["check"]).fails_with(&[r"a\u{1b}[2J.cu"]);
    assert!(!run.stderr.contains('\x1b'));
}
