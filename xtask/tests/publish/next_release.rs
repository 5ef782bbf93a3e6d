//! Publishing into a repository that already holds a release.

use serde_json::json;

use crate::fixture::{FRONT, PROVENANCE, Stage, git, repository};
use crate::support::Run;
use crate::workflow;

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_version_tag_is_overwritten_only_by_force() {
    let stage = Stage::new();
    stage.publish(&[]).succeeds();
    stage.crane(&["tag", &format!("{}:1.0.0", stage.direct), "1.0.0-cuda"]).succeeds();
    stage.edit_record("cpu", |record| record["source"]["dirty"] = json!(true));
    let before = stage.tags();
    stage.publish(&["--allow-dirty"]).fails_with(&[
        ":1.0.0-cuda exists with other content: another image",
        ":1.0.0 exists with other content: the same image with other attestations",
        "--force",
    ]);
    assert_eq!(stage.tags(), before);

    stage.publish(&["--force", "--allow-dirty"]).succeeds().logs(&["files that no commit holds"]);
    assert_eq!(stage.tags()["1.0.0-cuda"], before["latest-cuda"]);
    let definition = &stage.statement("1.0.0", PROVENANCE)["predicate"]["buildDefinition"];
    assert_eq!(definition["externalParameters"]["source"]["dirty"], true);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_breaking_release_says_who_is_affected_and_needs_its_flag() {
    let stage = Stage::new();
    stage.publish(&[]).succeeds();
    let (before, repository) = (stage.tags(), repository());
    stage.rebuild(&[
        ("1.0.0", "2.0.0"),
        ("[75, 86, 120+PTX]", "[86, 120+PTX]"),
        ("[60, 86]", "[75, 86]"),
        ("variants:", "image: { user: \"1001:1001\" }\nvariants:"),
    ]);
    FRONT.heal();
    stage.publish(&["--force"]).fails_with(&[
        &format!(":latest-cuda stops working on Turing 7.5 (RTX 2080, T4)\n  hint: they need {repository}:latest-cuda-legacy."),
        &format!("Pascal 6.1 (GTX 1080, P40)\n  hint: they need {repository}:1.0.0-cuda-legacy"),
        ":latest changes its UID from 1000 to 1001",
        "--allow-breaking",
    ]);
    assert_eq!(FRONT.writes(), [""; 0]);

    git(&stage.workspace, &["commit", "-qam", "Second"]);
    stage.rebuild(&[]);
    let mut step = stage.isolate(workflow::step("publish", &stage.workspace));
    Run::of(step.env("GITHUB_REF_NAME", "v2.0.0").env("BREAKING", "yes")).succeeds();
    assert!(stage.workspace.read("summary.md").contains("stops working on Turing"));
    let after = stage.tags();
    assert_eq!(after["latest-cuda"], after["2.0.0-cuda"]);
    assert_eq!(after["1.0.0-cuda"], before["1.0.0-cuda"]);

    // The first release, published again, must not pull `latest` back.
    stage.restore_first_release();
    stage.publish(&[]).succeeds().logs(&["the `latest` tags stay on 2.0.0"]);
    assert_eq!(stage.tags(), after);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_prerelease_moves_no_latest_tag_and_only_warns_of_a_dropped_variant() {
    let stage = Stage::new();
    stage.publish(&[]).succeeds();
    let mut expected = stage.tags();
    stage.drop_gpu_variants();
    stage.rebuild(&[("1.0.0", "1.1.0-rc.1")]);

    let run = stage.publish(&["--json"]).succeeds().logs(&[":latest-cuda is no longer built"]);
    let outcome = run.json();
    assert!(outcome["blobs"]["present"].as_u64().unwrap() > 0);
    expected.insert("1.1.0-rc.1".into(), outcome["images"][0]["index"].as_str().unwrap().into());
    assert_eq!(stage.tags(), expected);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn an_image_that_archfit_did_not_build_is_compared_by_its_user() {
    let stage = Stage::new();
    let (latest, layer) = (format!("{}:latest", stage.direct), stage.workspace.path("layer.tar"));
    stage.workspace.write("layer.tar", [0; 1024]);
    stage.crane(&["append", "-f", layer.to_str().unwrap(), "-t", &latest]).succeeds();
    stage.crane(&["mutate", &latest, "--set-platform=linux/amd64"]).succeeds();
    stage
        .publish(&[])
        .fails_with(&["changes its UID from 0 to 1000", "its GPUs were not compared"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn another_tools_index_keeps_its_platforms_and_its_newer_version() {
    let stage = Stage::new();
    let (name, layer) =
        (|tag: &str| format!("{}:{tag}", stage.direct), stage.workspace.path("layer.tar"));
    stage.workspace.write("layer.tar", [0; 1024]);
    for cpu in ["amd64", "arm64"] {
        stage.crane(&["append", "-f", layer.to_str().unwrap(), "-t", &name(cpu)]).succeeds();
        let platform = format!("--set-platform=linux/{cpu}");
        let label = "--label=org.opencontainers.image.version=3.0.0";
        stage.crane(&["mutate", &name(cpu), &platform, "--user=1000", label]).succeeds();
    }
    stage
        .crane(&[
            "index",
            "append",
            "-m",
            &name("amd64"),
            "-m",
            &name("arm64"),
            "-t",
            &name("latest"),
        ])
        .succeeds();
    let before = stage.tags()["latest"].clone();
    stage.publish(&[]).succeeds().logs(&["the `latest` tags stay on 3.0.0"]);
    stage.publish(&["--force"]).fails_with(&[":latest stops working on linux/arm64", &before]);
    assert_eq!(stage.tags()["latest"], before);
    stage.publish(&["--force", "--allow-breaking"]).succeeds();
    assert_ne!(stage.tags()["latest"], before);
}
