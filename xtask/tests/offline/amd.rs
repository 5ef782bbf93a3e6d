//! `verify` on ROCm images, alone and beside CUDA and CPU siblings.

use std::fs;

use serde_json::json;

use crate::support::foreign::{Foreign, NEW_GPUS, SITE, library};
use crate::support::transcript::Transcript;
use crate::support::{Workspace, repository_root};

fn sample(name: &str) -> Vec<u8> {
    fs::read(repository_root().join(format!("tests/data/amd/{name}"))).unwrap()
}

fn hip_library(name: &str) -> Vec<u8> {
    library(&["libamdhip64.so.6"], &sample(name))
}

fn rocm_base() -> Foreign {
    Foreign::python()
        .env("LD_LIBRARY_PATH=/opt/rocm/lib")
        .file("/opt/rocm/lib/libamdhip64.so.6.3.42134", library(&[], b""))
        .link("/opt/rocm/lib/libamdhip64.so.6", "libamdhip64.so.6.3.42134")
}

fn rocm(sample: &str) -> Foreign {
    rocm_base().file(&format!("{SITE}/k/_C.so"), hip_library(sample))
}

#[test]
fn a_rocm_tag_gets_its_own_table_beside_its_siblings() {
    let mut log = Transcript::new();
    log.image("cuda", Foreign::python().kernels("k/_C.so", NEW_GPUS));
    log.image("rocm", rocm("plain.hipfb"));
    log.image("cpu", Foreign::python());
    let family = log.run("cuda=80,90 rocm=gfx1030,gfx1100 cpu=cpu", 0);
    let alone = log.run("rocm cpu", 0);
    let report = log.report("rocm", 0);
    assert_eq!(
        (&report["covers"], &report["evidence"]),
        (&json!("gfx1030,gfx1100"), &json!("inspected"))
    );
    assert_eq!(report["generations"][0]["target"], "gfx900");
    insta::assert_snapshot!(format!("{family}\n{alone}\n{}", log.text));
}

#[test]
fn each_fault_of_a_rocm_image_is_named() {
    let mut log = Transcript::new();
    let (sound, claim) = (rocm("plain.hipfb"), "=gfx1030,gfx1100");
    log.case("rocm", sound.clone(), "=gfx1030,gfx1031,gfx1151", 1);
    for wrong in ["=cpu", "=86"] {
        log.run(&format!("rocm{wrong}"), 1);
    }
    log.case("cuda", Foreign::python().kernels("k/_C.so", NEW_GPUS), claim, 1);
    log.case("too-new", rocm("v3.hipfb"), claim, 1);
    log.case("spirv", rocm("spirv.hipfb"), claim, 1);
    log.case("no-runtime", sound.clone().without("libamdhip64"), claim, 1);
    let rocblas =
        |image: Foreign| image.file("/opt/rocm/lib/librocblas.so.4", hip_library("plain.hipfb"));
    log.case("no-tensile", rocblas(sound.clone()), claim, 1);
    let set = ["a", "b"].into_iter().fold(sound.clone(), |image, name| {
        image.file(&format!("/app/kernels/{name}_gfx1030.co"), sample("gfx1030.hsaco"))
    });
    log.case("set", set, claim, 1);
    log.run("set=gfx1100 --waive /app/kernels*=optional", 0);
    let rocrand = rocm_base().file("/opt/rocm/lib/librocrand.so.1", hip_library("plain.hipfb"));
    log.case("cpu-build", rocrand, claim, 1);
    log.run("cpu-build=gfx1030 --waive librocrand*=ctypes", 0);
    let provider = library(&["libmigraphx_c.so.3"], b"");
    log.case(
        "migraphx",
        Foreign::python().file(&format!("{SITE}/k/provider.so"), provider),
        "=cpu",
        1,
    );

    log.case("xnack", rocm("features.hipfb"), "=gfx908", 1);
    log.case("xnack-on", rocm("features.hipfb").env("HSA_XNACK=1"), "=gfx908", 0);
    log.case("override", sound.clone().env("HSA_OVERRIDE_GFX_VERSION=10.3.0"), claim, 0);
    log.case("no-such-code", sound.clone().env("HSA_OVERRIDE_GFX_VERSION=9.4.2"), claim, 1);
    for setting in ["", "gfx1030", "10.3", "\"10.3.0\""] {
        log.case(
            "bad",
            sound.clone().env(&format!("HSA_OVERRIDE_GFX_VERSION={setting}")),
            claim,
            1,
        );
    }
    log.case("hidden", sound.clone().env("CUDA_VISIBLE_DEVICES=all"), claim, 1);
    log.case("shown", sound.env("CUDA_VISIBLE_DEVICES=").env("HIP_VISIBLE_DEVICES=0"), claim, 0);
    for (claim, words) in
        [("gfx1100,86", "once for each"), ("gfx11-generic", "is no GPU"), ("gfx11", "like gfx1100")]
    {
        Workspace::empty()
            .run_without_engine(&["verify", &format!("rocm={claim}")])
            .fails_with(&[words]);
    }
    insta::assert_snapshot!(log.text);
}

#[test]
fn a_dropped_target_fails_and_a_cuda_image_ignores_a_wheels_rocm_builds() {
    let mut log = Transcript::new();
    log.image("old", rocm("plain.hipfb"));
    log.image("new", rocm("gfx1030.hsaco"));
    log.run("new=gfx1030 --previous=old", 1);
    log.run("old=gfx1030 --previous=new", 0);

    let cuda = Foreign::python().kernels("k/libk_cuda130.so", NEW_GPUS);
    log.case(
        "both",
        cuda.clone().file(&format!("{SITE}/k/libk_rocm64.so"), hip_library("v2.hipfb")),
        "=80,90",
        0,
    );
    log.case("cuda", cuda, "=80,90 --previous=both", 0);
    assert_eq!(log.report("both", 0)["covers"], log.report("cuda", 0)["covers"]);
    insta::assert_snapshot!(log.text);
}
