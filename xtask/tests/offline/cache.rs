//! Seeing and clearing the cache.

use serde_json::json;

use crate::support::foreign::Foreign;
use crate::support::{Run, Workspace};

#[test]
fn the_cache_is_shown_by_part_and_cleared_in_part_or_whole() {
    let workspace = Workspace::empty();
    let cache = |arguments: &[&str]| {
        let mut tool = workspace.tool();
        Run::of(tool.arg("cache").args(arguments).env("XDG_CACHE_HOME", workspace.path("")))
    };
    assert_eq!(cache(&["--json"]).succeeds().json()["size"], 0);
    workspace.write("archfit/packages/gcc", [0; 3000]);
    workspace.write("archfit/toolchains/own", [0; 20]);
    workspace.write("archfit/bases/blob", [0; 100]);
    workspace.write("neighbour", "");
    std::fs::hard_link(
        workspace.path("archfit/packages/gcc"),
        workspace.path("archfit/toolchains/gcc"),
    )
    .unwrap();
    let usage = cache(&["--json"]).json();
    assert_eq!(
        (&usage["size"], &usage["parts"][1]),
        (&json!(3120), &json!({"name": "toolchains", "size": 20}))
    );
    assert!(cache(&[]).stdout.contains("archfit holds 3.1 kB\n  packages        3.0 kB  conda"));

    cache(&["clear", "../neighbour"]).fails_with(&["the cache has no part `../neighbour`"]);
    let left = cache(&["clear", "packages", "--json"]).succeeds().json();
    assert_eq!(left["parts"], json!([{"name": "bases", "size": 100}]));
    assert_eq!(cache(&["clear", "--json"]).succeeds().json()["parts"], json!([]));
    assert!(workspace.path("neighbour").exists());
}

#[test]
fn clearing_leaves_what_archfit_did_not_make() {
    let workspace = Workspace::empty();
    workspace.write("archfit/src/main.rs", "mine");
    workspace.write("archfit/bases/blob", "");
    let clear = |parts: &[&str]| {
        let mut tool = workspace.tool();
        Run::of(tool.args(["cache", "clear"]).args(parts).env("XDG_CACHE_HOME", workspace.path("")))
    };
    clear(&[]).succeeds();
    clear(&["src"]).fails_with(&["the cache has no part `src`"]);
    assert_eq!(workspace.read("archfit/src/main.rs"), "mine");
    assert!(!workspace.path("archfit/bases").exists());
}

#[test]
fn interrupted_downloads_go_once_no_other_run_uses_the_cache() {
    let workspace = Workspace::empty();
    Foreign::python().write(&workspace, "image");
    let paths =
        ["packages/.gcc-13Ab12Cd/bin/gcc", "bases/blobs/sha256/.tmpAb12Cd", "packages/gcc/a"];
    paths.iter().for_each(|path| workspace.write(&format!("archfit/{path}"), ""));
    let left_after_a_run = || {
        let mut tool = workspace.tool();
        tool.args(["verify", "image=cpu"]).env("ARCHFIT_ENGINE", "no-such-engine");
        Run::of(tool.env("XDG_CACHE_HOME", workspace.path(""))).succeeds();
        paths.map(|path| workspace.path("archfit").join(path).exists())
    };
    let other_run = std::fs::File::create(workspace.path("archfit/in-use.lock")).unwrap();
    other_run.lock_shared().unwrap();
    assert_eq!(left_after_a_run(), [true; 3]);
    other_run.unlock().unwrap();
    assert_eq!(left_after_a_run(), [false, false, true]);
}
