//! What is published is what is checked out.

use std::fs;

use serde_json::Value;

use crate::fixture::{FRONT, PROVENANCE, Stage, git, repository};
use crate::support::Run;

#[track_caller]
fn assert_refused(stage: &Stage, text: &str) {
    stage.publish(&["--force", "--allow-breaking"]).fails_with(&[text, "hint: "]);
    assert_eq!(FRONT.writes(), [""; 0]);
}

fn run(stage: &Stage, arguments: &[&str]) -> Run {
    Run::of(stage.isolate(stage.workspace.tool()).args(arguments))
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn any_change_after_the_build_is_refused_but_a_stray_file_is_none() {
    let stage = Stage::new();
    let workspace = &stage.workspace;
    for path in [".gitignore", "docker/images.yaml", "docker/locks/cpu.lock"] {
        workspace.write(path, workspace.read(path) + "\n");
        assert_refused(&stage, &format!("cpu: {path} changed after it was built"));
        git(workspace, &["checkout", path]);
    }
    workspace.write("src/bin/new.rs", "");
    assert_refused(&stage, "src/bin/new.rs changed");
    fs::rename(workspace.path("src/bin/new.rs"), workspace.path("notes.txt")).unwrap();
    stage.publish(&["--dry-run"]).succeeds();

    git(workspace, &["commit", "--allow-empty", "-qm", "Second"]);
    let commit = git(workspace, &["rev-parse", "--short=12", "HEAD"]);
    assert_refused(&stage, &format!("and the checkout is at commit {commit}"));
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn files_that_no_commit_holds_are_compared_too_with_git_and_without() {
    let stage = Stage::new();
    let workspace = &stage.workspace;
    stage.drop_gpu_variants();
    workspace.write(".gitignore", "/target\n/model\n");
    workspace.write("model/weights", vec![1; 2 << 20]);
    workspace.write("data.txt", "one");
    workspace.edit(
        "docker/images.yaml",
        "suffix: \"\"",
        "image: { files: [{ from: model, to: /model }] }",
    );
    for has_git in [true, false] {
        if !has_git {
            fs::remove_dir_all(workspace.path(".git")).unwrap();
            assert_refused(&stage, "the checkout is at no commit");
        }
        stage.rebuild(&[]);
        for path in ["model/weights", "data.txt"] {
            let built = fs::read(workspace.path(path)).unwrap();
            workspace.write(path, vec![2; built.len()]);
            assert_refused(&stage, &format!("{path} changed"));
            workspace.write(path, built);
        }
        // A job that only publishes need not download what git ignores.
        fs::rename(workspace.path("model"), workspace.path("target/model")).unwrap();
        assert_eq!(stage.publish(&["--dry-run"]).code == 0, has_git);
        fs::rename(workspace.path("target/model"), workspace.path("model")).unwrap();
    }
    stage.publish(&[]).succeeds().logs(&["files that no commit holds"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_pass_of_another_smoke_command_does_not_stand() {
    let stage = Stage::new();
    let digest = stage.record("cpu")["digest"].clone();
    stage.workspace.edit("docker/images.yaml", "suffix: \"\"", "suffix: \"\"\n    smoke: [absent]");
    let outcome = run(&stage, &["images", "--no-smoke", "--json"]).succeeds().json();
    assert_eq!(
        (&outcome["images"][2]["digest"], &outcome["images"][2]["evidence"]),
        (&digest, &"inspected".into())
    );
    assert_refused(&stage, "no passing smoke test record");
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn passing_the_checks_again_does_not_bring_back_a_lost_source() {
    let stage = Stage::new();
    fs::remove_file(stage.workspace.path("target/images/cpu/archfit-record.json")).unwrap();
    run(&stage, &["audit", "cpu"]).succeeds();
    run(&stage, &["smoke", "cpu"]).succeeds();
    assert_eq!(stage.record("cpu")["source"]["dirty"], true);
    assert_refused(&stage, "cpu: no record says what it was built from");
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_pass_of_an_older_release_does_not_stand() {
    let stage = Stage::new();
    stage.edit_record("cpu", |record| record["smoke"]["settings"] = record["digest"].clone());
    assert_refused(&stage, "no passing smoke test record");
    stage.edit_record("cpu", |record| record["audit"]["settings"] = Value::Null);
    assert_refused(&stage, "no passing audit record");
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_checkout_that_git_distrusts_gets_gits_own_remedy() {
    let stage = Stage::new();
    let mut publisher = stage.publisher();
    publisher.env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1");
    publisher.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    Run::of(&mut publisher).fails_with(&["dubious ownership", "--add safe.directory"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_waiver_goes_out_with_the_release_and_advice_that_would_be_refused_does_not() {
    let stage = Stage::new();
    // It needs driver 555, where the variant's toolkit alone needs 525.
    let ptx = ".version 8.5\n.target sm_60\n.address_size 64\n.visible .entry k()\n{\nret;\n}\n";
    stage.workspace.write("new.ptx", ptx);
    let file = "\n    image: { files: [{ from: new.ptx, to: /opt/new.ptx }] }";
    let waiver = "\n    waivers: [{ file: new.ptx, reason: \"<b>unused</b>\" }]";
    stage.rebuild(&[
        ("[60, 86]", &format!("[60, 86]{file}")),
        ("suffix: \"\"", &format!("suffix: \"\"{file}{waiver}")),
    ]);
    assert_refused(&stage, "on driver 525 to cuda-legacy, which refuses it");
    assert_refused(&stage, "set `min-driver: 555` on cuda-legacy");
    stage.rebuild(&[("[60, 86]", "[60, 86]\n    min-driver: 555")]);

    // From another folder, where the two paths must not end up.
    let mut publisher = stage.publisher();
    publisher.current_dir(stage.workspace.path("docker/locks")).args(["-C", "../.."]);
    let run =
        Run::of(publisher.args(["--json", "--summary=summary.md", "--assets=out"])).succeeds();
    assert!(stage.workspace.read("out/images.txt").contains(&repository()));
    assert!(stage.workspace.read("summary.md").contains(r"(waived: \<b\>unused\</b\>)"));
    let waivers = &run.json()["images"][2]["waivers"];
    assert_eq!(
        (&waivers[0]["file"], &waivers[0]["reason"]),
        (&"/opt/new.ptx".into(), &"<b>unused</b>".into())
    );
    let provenance = &stage.statement("latest", PROVENANCE)["predicate"];
    assert_eq!(provenance["buildDefinition"]["internalParameters"]["waivers"], *waivers);
    let sbom = stage.statement("latest", "https://spdx.dev/Document");
    assert!(sbom["predicate"]["packages"][0]["comment"].as_str().unwrap().contains("unused"));
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn images_from_uncommitted_files_go_out_only_if_that_is_asked_for() {
    let stage = Stage::new();
    stage.drop_gpu_variants();
    stage.rebuild(&[]);
    for arguments in [&["publish", "--force"][..], &["publish", "--dry-run"]] {
        run(&stage, arguments)
            .fails_with(&["no commit holds: docker/images.yaml", "--allow-dirty"]);
    }
    assert_eq!(FRONT.writes(), [""; 0]);
    run(&stage, &["publish", "--allow-dirty"]).succeeds();
    let provenance = &stage.statement("latest", PROVENANCE)["predicate"]["buildDefinition"];
    assert_eq!(provenance["externalParameters"]["source"]["dirty"], true);
}
