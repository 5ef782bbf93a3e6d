//! Runs the `cargo xtask` steps of the real release workflow, in folders that stand for its jobs.

use std::fs;
use std::process::Command;

use archfit_xtask::yaml::Document;
use serde_json::Value;

use crate::support::{Workspace, repository_root};

const PATH: &str = ".github/workflows/release.yml";

/// The job's one step that calls the tool, as bash would run it in `workspace`.
pub fn step(job: &str, workspace: &Workspace) -> Command {
    let bytes = fs::read(repository_root().join(PATH)).unwrap();
    let workflow: Value = Document::parse(PATH, &bytes).unwrap().read("").unwrap();
    let steps = workflow["jobs"][job]["steps"].as_array().unwrap().iter();
    let scripts = steps.filter_map(|step| step["run"].as_str());
    let scripts: Vec<&str> = scripts.filter(|script| script.contains("cargo xtask")).collect();
    assert_eq!(scripts.len(), 1, "{job}");

    // Only `cargo xtask` is replaced; the tool itself still needs the real Cargo.
    let script = format!("cargo() {{ \"$TOOL\" \"${{@:2}}\"; }}\n{}", scripts[0]);
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", &script])
        .current_dir(workspace.path(""))
        .env("TOOL", env!("CARGO_BIN_EXE_cargo-archfit"))
        .env("GITHUB_OUTPUT", workspace.path("output"))
        .env("GITHUB_STEP_SUMMARY", workspace.path("summary.md"))
        .env_remove("CARGO_TARGET_DIR");
    bash
}
