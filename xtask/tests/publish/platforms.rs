//! examples/adler from its sources to a registry, with one job for each platform.

use std::process::Command;

use serde_json::{Value, json};

use crate::fixture::{PROVENANCE, Registry, copy, git};
use crate::support::{Run, Workspace, test_tool};

const CONFIG: &str = "docker/images.yaml";
const PLATFORMS: [&str; 2] = ["linux/amd64", "linux/arm64"];

#[test]
#[ignore = "needs Docker and the test tools: run `cargo xtask ci`"]
fn one_tag_holds_a_tested_image_for_each_platform() {
    let (workspace, registry) = (Workspace::example("adler"), Registry::start());
    let repository = format!("{}/{}", registry.address, workspace.repository);
    workspace.edit(CONFIG, "repository: adler", &format!("repository: {repository}"));
    // The CPU variant would cost two more builds of the gate.
    workspace.edit(CONFIG, "  cpu:\n    suffix: \"\"\n", "");
    workspace.write(".gitignore", "/target\n");
    for arguments in [&["init", "-q"][..], &["add", "."], &["commit", "-qm", "First"]] {
        git(&workspace, arguments);
    }
    let crane = |arguments: &[&str]| Run::of(Command::new(test_tool("bin/crane")).args(arguments));

    let [x86, arm] = PLATFORMS.map(|platform| build_in_a_job(&workspace, platform));
    assert_eq!((&x86.1["program"], &x86.1["emulated"]), (&json!("executed"), &Value::Null));
    assert_eq!((&arm.1["program"], &arm.1["evidence"]), (&json!("executed"), &json!("simulated")));
    assert!(arm.1["emulated"].as_str().unwrap().starts_with("QEMU "));
    for gpu in ["GB10", "GH200"] {
        let run = arm.0.run(&["simulate", "cuda", "--gpu", gpu]).succeeds();
        assert!(run.stdout.ends_with(" on cuda, aarch64\n"), "{run:?}");
    }

    collect(&x86.0, &workspace);
    workspace
        .run(&["publish", "--allow-dirty"])
        .fails_with(&["cuda (linux/arm64) has not been built"]);
    assert_eq!(crane(&["ls", &repository]).stdout, "");
    collect(&arm.0, &workspace);
    workspace.run(&["publish", "--allow-dirty"]).succeeds();

    let tag = format!("{repository}:latest-cuda");
    let index = crane(&["manifest", &tag]).succeeds().json();
    let fetch = |kind: &str, descriptor: &Value| {
        let digest = descriptor["digest"].as_str().unwrap();
        crane(&[kind, &format!("{repository}@{digest}")]).succeeds().json()
    };
    for (position, (platform, (_, built))) in PLATFORMS.iter().zip([&x86, &arm]).enumerate() {
        crane(&["validate", "--platform", platform, "--remote", &tag]).succeeds();
        assert_eq!(crane(&["digest", "--platform", platform, &tag]).stdout.trim(), built["digest"]);
        let attestations = &index["manifests"][PLATFORMS.len() + position];
        assert_eq!(attestations["annotations"]["vnd.docker.reference.digest"], built["digest"]);
        let provenance = fetch("blob", &fetch("manifest", attestations)["layers"][1]);
        assert_eq!(provenance["predicateType"], PROVENANCE);
        let checks = &provenance["predicate"]["buildDefinition"]["internalParameters"]["gates"];
        assert_eq!(checks["smoke"]["emulated"], built["emulated"]);
    }

    let again = workspace.run_without_engine(&["images", "--no-smoke", "--json"]).succeeds().json();
    assert_eq!(
        [0, 1].map(|index| &again["images"][index]["digest"]),
        [&x86.1["digest"], &arm.1["digest"]]
    );

    workspace.edit(CONFIG, "      linux/amd64: {}\n", "");
    workspace.edit(CONFIG, "variants:", "version: 0.2.0\nvariants:");
    workspace.run(&["images"]).succeeds();
    workspace
        .run(&["publish", "--allow-dirty"])
        .fails_with(&["latest-cuda stops working on linux/amd64", "--allow-breaking"]);

    workspace.edit(CONFIG, "image:\n", "image:\n  files: [{ from: /bin/true, to: /opt/helper }]\n");
    workspace
        .run(&["images"])
        .fails_with(&["/opt/helper is built for linux/amd64, and the image is for linux/arm64"]);
}

/// Its checkout, and what it reported of its image.
fn build_in_a_job(source: &Workspace, platform: &str) -> (Workspace, Value) {
    let mut job = Workspace::empty();
    job.repository.clone_from(&source.repository);
    copy(&source.path(""), &job.path(""));
    let report = job.run(&["images", "--platform", platform, "--json"]).succeeds().json();
    let [image] = &report["images"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(image["platform"], platform);
    (job, image.clone())
}

/// As a workflow merges artefacts: each file replaces one of the same name.
fn collect(job: &Workspace, into: &Workspace) {
    for folder in ["target/images", "target/packs"] {
        copy(&job.path(folder), &into.path(folder));
    }
}
