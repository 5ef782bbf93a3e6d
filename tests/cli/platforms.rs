//! `pick` and `affinity` on catalogs with one platform and with two, and the termination log.

use std::fs;

use archfit::catalog::Catalog;
use serde_json::Value;

use crate::support::{catalog, catalog_of_two_platforms};
use crate::{ARCHFIT, Run, isolated, run};

fn with_catalog(catalog: &Catalog, arguments: &[&str]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, catalog).unwrap();
    run(isolated(ARCHFIT).args(arguments).env("ARCHFIT_CATALOG", file.path()))
}

#[test]
fn pick_says_that_there_is_no_arm_image() {
    for machine in [
        &["--gpu", "NVIDIA GB10"][..],
        &["--gpu", "GH200"],
        &["--gpu", "Jetson AGX Orin"],
        &["--gpu", "9.0", "--platform", "linux/arm64"],
        &["--platform", "aarch64"],
    ] {
        let text = with_catalog(&catalog("cpu"), &[&["pick"], machine].concat());
        assert_eq!((text.code, &*text.stdout), (3, ""), "{text:?}");
        assert!(text.stderr.contains("no Arm image"), "{text:?}");
        let json = with_catalog(&catalog("cpu"), &[&["pick", "--json"], machine].concat());
        assert_eq!((json.code, json.json().get("switch_to")), (3, Some(&Value::Null)));
    }
    assert_eq!(with_catalog(&catalog("cpu"), &["pick", "--platform", "linux/z80"]).code, 2);
}

#[test]
fn pick_goes_by_the_image_of_the_machines_platform() {
    let runs = [
        "GH200",
        "T4 --platform=arm64",
        "Orin",
        "12.1 --platform=linux/amd64",
        "GH200 --platform=linux/amd64",
    ]
    .map(|machine| {
        let arguments = Vec::from_iter(["pick", "--gpu"].into_iter().chain(machine.split(' ')));
        format!("# {machine}\n{}", with_catalog(&catalog_of_two_platforms("cpu"), &arguments))
    });
    insta::assert_snapshot!(runs.join("\n"));
}

#[test]
fn affinity_is_for_this_image_or_the_named_variant() {
    let affinity =
        |arguments: &[&str]| with_catalog(&catalog("cuda"), &[&["affinity"], arguments].concat());
    insta::assert_snapshot!(format!("{}\n{}", affinity(&["gpu"]), affinity(&["cuda-legacy"])));
    assert_eq!(affinity(&["--json"]).json()["tags"][0], "archfit:latest-cuda");
}

#[test]
fn a_refusal_goes_to_the_termination_log_and_a_start_does_not() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let exec = |required: &str| {
        let mut command = isolated(ARCHFIT);
        command.env("ARCHFIT_TERMINATION_LOG", log.path()).env("ARCHFIT_REQUIRE_GPU", required);
        (run(command.args(["exec", "--", "true"])), fs::read_to_string(&log).unwrap())
    };
    assert_eq!(exec("0").1, "");
    let (refused, logged) = exec("1");
    assert!(refused.code == 5 && logged == refused.stderr, "{refused:?} {logged}");
}
