//! What must never go out. In each case nothing at all is written, for any variant.

use std::fs;

use serde_json::{Value, json};

use crate::fixture::{FRONT, Stage, copy, repository};
use crate::support::Workspace;

#[track_caller]
fn assert_refused(spoil: impl FnOnce(&Stage), texts: &[&str]) {
    let stage = Stage::new();
    spoil(&stage);
    let flags = ["--force", "--allow-breaking", "--assets=target/assets"];
    stage.publish(&flags).fails_with(texts).logs(&["hint: "]);
    assert_eq!(FRONT.writes(), [""; 0]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn an_image_that_did_not_pass_both_gates() {
    for (gate, text) in
        [("audit", "no passing audit record"), ("smoke", "no passing smoke test record")]
    {
        assert_refused(
            |stage| stage.edit_record("cpu", |record| record[gate] = Value::Null),
            &["cpu: ", text],
        );
    }
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn an_image_with_the_record_of_another_digest() {
    let spoil = |stage: &Stage| stage.edit_record("cuda", |record| *record = stage.record("cpu"));
    assert_refused(spoil, &["cuda: ", "no passing audit record"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_release_whose_cuda_job_left_no_artefact() {
    let spoil =
        |stage: &Stage| fs::remove_dir_all(stage.workspace.path("target/images/cuda")).unwrap();
    assert_refused(spoil, &["cuda has not been built"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn an_artefact_in_the_wrong_folder() {
    let spoil = |Stage { workspace, .. }: &Stage| {
        copy(&workspace.path("target/images/cpu"), &workspace.path("target/images/cuda"));
    };
    assert_refused(spoil, &["cuda: its folder holds the image of another variant"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn a_layer_or_a_pack_that_changed_after_the_tests() {
    let spoil_layer = |stage: &Stage| {
        let layout = archfit_xtask::oci::Layout::at(&stage.workspace.path("target/images/cpu"));
        let layers = layout.image().unwrap().manifest.layers;
        fs::copy(layout.blob_path(&layers[1].digest), layout.blob_path(&layers[0].digest)).unwrap();
    };
    assert_refused(spoil_layer, &["cpu: cannot read layer sha256:", "do not match its digest"]);
    let spoil_pack =
        |stage: &Stage| stage.workspace.write("target/packs/cuda/probe.fatbin", "other");
    assert_refused(spoil_pack, &["probe.fatbin differs from the file in the tested image"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn images_that_are_older_than_the_config() {
    let cases = [
        ("1.0.0", "1.0.1", "built as version 1.0.0, not 1.0.1"),
        ("[60, 86]", "[86]", "other variants or GPUs"),
    ];
    for (from, to, text) in cases {
        assert_refused(|stage| stage.workspace.edit("docker/images.yaml", from, to), &[text]);
    }
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn variants_from_different_commits() {
    let spoil =
        |stage: &Stage| stage.edit_record("cpu", |record| record["source"]["commit"] = json!("0"));
    assert_refused(spoil, &["cuda-legacy and cpu were built from different commits"]);
}

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn an_image_whose_catalog_names_another_repository() {
    let stage = Stage::new();
    let other = format!("{}-fork", repository());
    let text = format!("its catalog names the repository {}, not {other}", repository());
    stage.publish(&["--repository", &other]).fails_with(&[&text]);
    assert!(FRONT.requests().is_empty());
}

#[test]
fn a_repository_that_names_no_registry() {
    Workspace::gate_only("").run(&["publish"]).fails_with(&["names no registry", "--repository"]);
}
