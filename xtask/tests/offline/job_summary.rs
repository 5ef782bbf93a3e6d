//! What `verify` says of an image stays text, in a job's summary and in a hint to paste.

use std::path::Path;
use std::process::Command;

use crate::support::foreign::{Foreign, OLD_GPUS};
use crate::support::{Run, Workspace, repository_root};

/// The action's own script, with the tool on `PATH`.
fn action(workspace: &Workspace, images: &str) -> Run {
    let tool = Path::new(env!("CARGO_BIN_EXE_cargo-archfit")).parent().unwrap();
    let mut script = Command::new(repository_root().join(".github/actions/verify/verify.sh"));
    script.current_dir(workspace.path("")).env("ARCHFIT_ENGINE", "no-such-engine");
    script.env("PATH", format!("{}:{}", tool.display(), std::env::var("PATH").unwrap()));
    script.envs(["MAY_DIFFER", "WAIVE", "PREVIOUS", "COMMAND", "FLAGS"].map(|name| (name, "")));
    Run::of(script.env("IMAGES", images).env("GITHUB_STEP_SUMMARY", "summary.md"))
}

#[test]
fn the_summary_leads_with_the_findings_and_shows_an_images_text_as_text() {
    let workspace = Workspace::empty();
    let metadata = "Name: ev<img src=x>[click](x)\nVersion: 1\n";
    let image = Foreign::python().file("/lib/site-packages/ev-1.dist-info/METADATA", metadata);
    image.kernels("<b>.so", OLD_GPUS).write(&workspace, "a|`b");
    Foreign::python().write(&workspace, "cpu");
    assert_eq!(action(&workspace, "a|`b=120\ncpu=cpu").code, 1);
    insta::assert_snapshot!(workspace.read("summary.md"));
}

#[test]
fn the_waiver_that_a_hint_offers_can_be_pasted_into_a_shell() {
    let workspace = Workspace::empty();
    Foreign::python().kernels("k'$(touch RAN)'=.fatbin", OLD_GPUS).write(&workspace, "image");
    let run = workspace.run_without_engine(&["verify", "image=cpu", "--json"]).json();
    let hint = run["findings"][0]["hint"].as_str().unwrap();
    let pasted = format!("\"$0\" verify image=cpu {}", &hint[hint.find("--waive").unwrap()..]);
    let mut shell = workspace.tool_through(&["sh", "-c", &pasted]);
    let run = Run::of(shell.env("ARCHFIT_ENGINE", "no-such-engine"));
    assert!(!workspace.path("RAN").exists());
    run.succeeds();
}
