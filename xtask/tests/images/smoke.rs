use std::fs;

use archfit_xtask::oci::Node;
use serde_json::{Value, json};

use crate::support::{Workspace, docker};
use crate::{built, tamper, whiteout};

fn evidence(summary: &Value) -> Vec<&str> {
    summary["images"]
        .as_array()
        .unwrap()
        .iter()
        .map(|image| image["evidence"].as_str().unwrap())
        .collect()
}

#[test]
#[ignore = "needs the toolchain, Docker and a GPU: run `cargo xtask ci`"]
fn on_a_real_gpu_the_evidence_is_launched() {
    assert!(evidence(&built().run(&["images", "--json"]).succeeds().json()).contains(&"launched"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn with_no_driver_evidence_is_named_and_reused_only_for_the_same_level() {
    let workspace = built();
    let first = workspace.run(&["images", "--json"]).succeeds().json();
    assert_eq!(first["images"][0]["tags"][1], format!("{}:1.0.0-cuda", workspace.repository));
    assert_eq!(first["coverage"][4]["min_driver"], json!({"cuda": null, "cuda-legacy": 525}));
    assert_eq!(evidence(&first), ["simulated", "simulated", "host"]);

    let tag = format!("{}:latest-cuda", workspace.repository);
    docker(&["rmi", &tag]).succeeds();
    assert_eq!(
        workspace.run(&["images", "--json"]).logs(&["Reusing the smoke test of cuda"]).json(),
        first
    );
    docker(&["run", "--rm", &tag]).succeeds();
    workspace
        .run(&["images", "cuda", "--require-gpu"])
        .fails_with(&["cuda: the launch was only simulated"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn smoke_says_when_the_image_is_older_than_the_sources() {
    let workspace = built();
    let findings =
        || workspace.run(&["smoke", "cpu", "--json"]).succeeds().json()["findings"].clone();
    assert_eq!(findings(), json!([]));
    workspace.write("src/main.rs", "fn main() {}");
    assert_eq!(findings()[0]["message"], "cpu: src/main.rs changed after it was built");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn without_an_engine_it_builds_audits_and_says_what_did_not_run() {
    let workspace = Workspace::gate_only("");
    let run = workspace.run_without_engine(&["images", "cpu", "--json"]).fails_with(&[
        "the smoke test did not run",
        "install Docker or Podman",
        "--no-smoke",
    ]);
    assert_eq!(evidence(&run.json()), ["inspected"]);
    let accepted = workspace
        .run_without_engine(&["images", "cpu", "--no-smoke"])
        .succeeds()
        .logs(&["did not run"]);
    assert!(accepted.stdout.contains("inspected only"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn it_catches_on_its_own_what_the_audit_would_have() {
    let workspace = built();
    // A pack that agrees with its catalog's hash, and holds the other variant's code.
    let wrong = fs::read(workspace.path("target/packs/cuda-legacy/probe.fatbin")).unwrap();
    let mut catalog: Value =
        serde_json::from_str(&workspace.read("target/packs/cuda/catalog.json")).unwrap();
    catalog["kernels"]["probe.fatbin"] = archfit::pack::checksum(&wrong).into();
    let pack = vec![
        ("/usr/share/archfit/probe.fatbin", Node::data(wrong)),
        ("/usr/share/archfit/catalog.json", Node::data(catalog.to_string())),
    ];
    tamper(&workspace, "cuda", pack, |_| {});
    tamper(&workspace, "cuda-legacy", vec![("/usr/lib64/.wh.librt.so.1", whiteout())], |_| {});
    let misnamed =
        workspace.read("target/packs/cpu/catalog.json").replace(":latest-cuda\"", ":gone\"");
    tamper(
        &workspace,
        "cpu",
        vec![("/usr/share/archfit/catalog.json", Node::data(misnamed))],
        |_| {},
    );
    workspace.run(&["smoke"]).fails_with(&[
        "cuda: a kernel on each declared arch with driver 580: the kernel did not run on Simulated sm_75",
        "error while loading shared libraries: librt.so.1",
        ":gone",
    ]);
}
