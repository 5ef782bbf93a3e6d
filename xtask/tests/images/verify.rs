//! `verify` launches the probe in images that have glibc and nothing of archfit's.

use std::fs;
use std::path::Path;

use archfit_xtask::oci::{Layout, Node, archive};

use crate::support::foreign::{Foreign, OLD_GPUS};
use crate::support::{Workspace, docker};

/// This machine's glibc, and no other library.
pub fn with_glibc() -> Foreign {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let libc = maps.split_whitespace().find(|word| word.ends_with("/libc.so.6")).unwrap();
    let own = |name: &str| Node::program(Path::new(libc).with_file_name(name));
    let mut image = Foreign::python().kernels("kernels/_C.so", OLD_GPUS);
    for name in archfit_xtask::conventions::DRIVER_NEEDS {
        image = image.node(&format!("/usr/lib64/{name}"), own(name));
    }
    let loader = "ld-linux-x86-64.so.2";
    image.node(&format!("/lib64/{loader}"), own(loader)).env("LD_LIBRARY_PATH=/opt/lib:/usr/lib64")
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_probe_runs_in_a_layout_and_in_the_engine_and_leaves_nothing_behind() {
    let workspace = Workspace::empty();
    // A layer of this size is read as the engine streams it.
    let noise: Vec<u8> = std::iter::repeat_with(|| fastrand::u8(..)).take(6 << 20).collect();
    with_glibc().file("/noise", noise).env("CUDA_VISIBLE_DEVICES=99").write(&workspace, "layout");
    let from_layout = workspace.run(&["verify", "layout=60,90", "--json"]).succeeds().json();
    let image = &from_layout["images"][0];
    assert_eq!((&image["evidence"], &image["program"]), (&"simulated".into(), &"inspected".into()));
    assert_ne!(docker(&["image", "inspect", image["id"].as_str().unwrap()]).code, 0);

    let (tag, tar) = (format!("{}:cuda", workspace.repository), workspace.path("image.tar"));
    let layout = Layout::at(&workspace.path("layout")).image().unwrap();
    archive::write(&layout, std::slice::from_ref(&tag), fs::File::create(&tar).unwrap()).unwrap();
    docker(&["load", "--input", tar.to_str().unwrap()]).succeeds();
    let run = workspace.run(&["verify", &tag, "image.tar", "--json"]);
    docker(&["rmi", &tag]).succeeds();
    for image in run.succeeds().json()["images"].as_array().unwrap() {
        assert_eq!(image["launch"]["result"], "passed");
        assert_eq!(image["covers"], "50,60,70,75,80,86,89,90");
    }

    workspace
        .run_without_engine(&["verify", "layout"])
        .fails_with(&["no container engine answers"]);
    workspace
        .run_without_engine(&["verify", "layout", "--no-smoke"])
        .succeeds()
        .logs(&["no kernel was launched"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_driver_that_cannot_load_is_found() {
    let workspace = Workspace::empty();
    with_glibc().without("librt").write(&workspace, "trimmed");
    let stub = Node::program(crate::stub_libcuda());
    with_glibc().node("/opt/lib/libcuda.so.1", stub).write(&workspace, "shadowed");
    let run = workspace.run(&["verify", "trimmed", "shadowed", "--waive=libcuda*=fine", "--json"]);
    let report = run
        .fails_with(&["trimmed: librt.so.1 is missing", "shadowed: the launch failed", "stub"])
        .json();
    assert_eq!([0, 1].map(|index| &report["images"][index]["launch"]["result"]), ["failed"; 2]);
}

#[test]
#[ignore = "needs Docker: run `cargo xtask ci`"]
fn a_name_without_a_tag_is_latest_alone() {
    let workspace = Workspace::empty();
    let (name, tar) = (&workspace.repository, workspace.path("image.tar"));
    let tags = ["latest", "cuda"].map(|tag| format!("{name}:{tag}"));
    for (tag, module) in tags.iter().zip(["latest.so", "cuda.so"]) {
        Foreign::python().kernels(module, OLD_GPUS).write(&workspace, module);
        let image = Layout::at(&workspace.path(module)).image().unwrap();
        archive::write(&image, std::slice::from_ref(tag), fs::File::create(&tar).unwrap()).unwrap();
        docker(&["load", "--input", tar.to_str().unwrap()]).succeeds();
    }
    let run = workspace.run(&["inspect", name, "--json"]);
    docker(&["rmi", &tags[0], &tags[1]]).succeeds();
    let path = run.succeeds().json()["files"][0]["path"].take();
    assert_eq!(path, format!("{}/latest.so", crate::support::foreign::SITE));
}
