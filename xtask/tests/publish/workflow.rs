//! Runs the `cargo xtask` steps of the real release workflow, in folders that stand for its jobs.

use std::fs;
use std::path::Path;
use std::process::Command;

use archfit_xtask::yaml::Document;
use serde_json::Value;

use crate::fixture::git;
use crate::support::{Run, Workspace, repository_root, test_tool};

const PATH: &str = ".github/workflows/release.yml";

/// The job's one step that calls the tool, as bash would run it in `workspace`.
pub fn step(job: &str, workspace: &Workspace) -> Command {
    // Only `cargo xtask` is replaced; the tool itself still needs the real Cargo.
    let script = format!("cargo() {{ \"$TOOL\" \"${{@:2}}\"; }}\n{}", script(job, "cargo xtask"));
    let mut bash = Command::new("bash");
    bash.args(["-eo", "pipefail", "-c", &script])
        .current_dir(workspace.path(""))
        .env("TOOL", env!("CARGO_BIN_EXE_cargo-archfit"))
        .env("GITHUB_OUTPUT", workspace.path("output"))
        .env("GITHUB_STEP_SUMMARY", workspace.path("summary.md"))
        .env_remove("CARGO_TARGET_DIR");
    bash
}

/// The job's one script that has `words` in it.
fn script(job: &str, words: &str) -> String {
    let bytes = fs::read(repository_root().join(PATH)).unwrap();
    let workflow: Value = Document::parse(PATH, &bytes).unwrap().read("").unwrap();
    let steps = workflow["jobs"][job]["steps"].as_array().unwrap().iter();
    let scripts = steps.filter_map(|step| step["run"].as_str());
    let scripts: Vec<&str> = scripts.filter(|script| script.contains(words)).collect();
    assert_eq!(scripts.len(), 1, "{job}");
    scripts[0].to_owned()
}

#[test]
fn a_release_is_a_draft_until_it_has_its_files_and_a_published_file_stays() {
    let workspace = Workspace::empty();
    workspace.write("assets/a", "");
    workspace.write("assets/b", "");
    // It prints what would change the release, which has the file `a` if it exists.
    let gh = r#"gh() { case "$*" in
        *isDraft*) echo "${DRAFT:-true}";;
        *"--json assets"*) echo a;;
        *view*) [ -n "$DRAFT" ];;
        *) echo "${*:2:3}";;
    esac; }"#;
    let script = format!("{gh}\n{}", script("attach", "gh release"));
    for (is_draft, changes) in [
        ("", "create v1 --draft\nupload v1 assets/a\nedit v1 --draft=false\n"),
        ("true", "upload v1 assets/a\nedit v1 --draft=false\n"),
        ("false", "upload v1 assets/b\n"),
    ] {
        let mut bash = Command::new("bash");
        bash.args(["-eo", "pipefail", "-c", &script]).current_dir(workspace.path(""));
        let run = Run::of(bash.env("GITHUB_REF_NAME", "v1").env("DRAFT", is_draft));
        assert_eq!(run.succeeds().stdout, changes);
    }
}

#[test]
#[ignore = "needs the test tools: run `cargo xtask ci`"]
fn init_writes_a_workflow_that_the_linters_pass_and_that_installs_only_an_intact_binary() {
    let workspace = Workspace::empty();
    workspace.write("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'");
    workspace.write("src/main.rs", "fn main() {}");
    git(&workspace, &["init", "-q"]);
    workspace.run(&["init"]).succeeds().logs(&["publishes each `v*` tag"]);
    let (workflow, action) = (".github/workflows/images.yml", ".github/actions/archfit/action.yml");
    assert!(!workspace.read(workflow).contains("xtask"));
    let here = |program: &Path| {
        let mut command = Command::new(program);
        command.current_dir(workspace.path(""));
        command
    };
    let shellcheck = test_tool("bin/shellcheck");
    Run::of(here(&test_tool("bin/actionlint")).arg("-shellcheck").arg(shellcheck)).succeeds();
    let strictly = ["--offline", "--strict-collection", ".github"];
    Run::of(here(&test_tool("bin/zizmor")).args(strictly)).succeeds();

    let steps: Value =
        Document::parse(action, workspace.read(action).as_bytes()).unwrap().read("").unwrap();
    let bash = |script: &str| {
        let mut bash = here("bash".as_ref());
        let folder = workspace.path("").display().to_string().replace(' ', "%20");
        bash.env("RELEASE", format!("file://{folder}")).env("CARGO_HOME", workspace.path("cargo"));
        Run::of(bash.env("TMPDIR", workspace.path("")).args(["-eo", "pipefail", "-c", script]))
    };
    let install = steps["runs"]["steps"][1]["run"].as_str().unwrap();
    let pack =
        "a=archfit-$(uname -m)-unknown-linux-gnu.tar.gz; echo $RANDOM | tee archfit > cargo-archfit
        tar -czf $a archfit cargo-archfit";
    bash(&format!("{pack}; sha256sum $a > $a.sha256")).succeeds();
    bash(install).succeeds();
    let installed = workspace.read("cargo-archfit");
    bash(&format!("{pack} src")).succeeds();
    bash(install).fails_with(&["did NOT match"]);
    assert_eq!(workspace.read("cargo/bin/cargo-archfit"), installed);

    workspace.write(workflow, "mine");
    fs::remove_file(workspace.path(action)).unwrap();
    workspace.run(&["init", "--only-workflow"]).succeeds().logs(&["images.yml, which exists"]);
    assert!(workspace.read(workflow) == "mine" && workspace.path(action).exists());
}
