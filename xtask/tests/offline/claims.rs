//! What `verify` says that an image covers, which drivers and CPUs it needs, and who owns its files.

use archfit_xtask::oci::Node;
use serde_json::json;

use crate::support::compiled::{compile, shared};
use crate::support::foreign::{Foreign, NEW_GPUS, OLD_GPUS, SITE};
use crate::support::transcript::Transcript;

fn legacy() -> Foreign {
    Foreign::python().kernels("k/_C.so", OLD_GPUS)
}

#[test]
fn what_it_covers_passes_as_a_claim() {
    let mut log = Transcript::new();
    let profiled = legacy()
        .kernels("triton/backends/nvidia/lib/cupti/libnvperf_host.so", NEW_GPUS)
        .kernels("k/libk_static.a", NEW_GPUS);
    let optional = legacy()
        .kernels("k/linalg.so", NEW_GPUS)
        .file(&format!("{SITE}/k-1.dist-info/RECORD"), "k/_C.so,,\nk/linalg.so,,");
    for (name, image) in [("profiled", profiled), ("optional", optional)] {
        log.image(name, image);
        let report = log.report(name, 0);
        assert_eq!(report["gpu_code_in"], json!(["k"]));
        log.run(&format!("{name}={}", report["covers"].as_str().unwrap()), 0);
    }
    log.case("archive", Foreign::python().kernels("k/libk.a", OLD_GPUS), "=75", 1);
    assert_eq!(log.report("archive", 0)["covers"], json!(null));
    insta::assert_snapshot!(log.text);
}

#[test]
fn the_driver_floor_includes_what_nvidias_runtime_asks() {
    let mut log = Transcript::new();
    let requiring = |text| legacy().env(&format!("NVIDIA_REQUIRE_CUDA={text}"));
    log.image("old", requiring("cuda>=12.0"));
    log.image("new", requiring("cuda>=12.9 brand=tesla,driver>=535,driver<536"));
    log.image("free", requiring("cuda>=12.9").env("NVIDIA_DISABLE_REQUIRE=1"));
    assert!(log.run("new=90", 0).contains("| H100 | driver 575+ |"));
    let report = log.report("new=90 --previous=old", 1);
    let mut rows = report["generations"].as_array().unwrap().iter();
    assert_eq!(rows.find(|row| row["capability"] == "9.0").unwrap()["min_driver"], 575);
    log.run("free=90 --previous=old", 0);
    log.case("word", legacy().env("NVIDIA_DRIVER_CAPABILITIES=compute,utility,gpu"), "=90", 1);
    log.case("gke", legacy().env("LD_LIBRARY_PATH=/opt/lib"), "=90", 0);
    insta::assert_snapshot!(log.text);
}

#[test]
fn shipped_compilers_and_cpu_levels_are_judged() {
    let (mut log, base) = (Transcript::new(), Foreign::glibc());
    let ptxas = |release: &str| {
        let text = format!("const char v[] = \"Cuda compilation tools, release {release}, V\";");
        compile(&(text + "int main() { return 0; }"), &[], &[])
    };
    let own = format!("{SITE}/triton/backends/nvidia/bin/ptxas");
    let triton = base.clone().server(&[], &[]).program(&own, ptxas("12.8"));
    log.case("triton", triton.clone(), "=103,120,121", 0);
    assert_eq!(log.report("triton=90", 0)["notes"].as_array().unwrap().len(), 1);
    let told = triton.clone().env("TRITON_PTXAS_PATH=/opt/ptxas");
    log.case("told", told.clone().program("/opt/ptxas", ptxas("13.0")), "=103", 0);
    log.case("told-of-nothing", told, "=103", 0);
    log.case("second", triton.program(&(own + "-blackwell"), ptxas("13.0")), "=103", 0);

    let nvrtc = base
        .clone()
        .file("/usr/lib/libnvrtc.so.12.9.86", shared("libnvrtc.so.12", "", &[], &[]))
        .link("/usr/lib/libnvrtc.so.12", "libnvrtc.so.12.9.86");
    log.case("nvrtc", nvrtc.clone().server(&["libnvrtc.so.12"], &[]), "=90", 0);
    log.case("nvrtc-unused", nvrtc.server(&[], &[]), "=90", 0);

    log.image("plain", base.clone().server(&[], &[]));
    log.image("avx", base.server(&[], &["-Wl,-z,x86-64-v4"]));
    assert!(log.run("avx=90", 0).contains("- CPU: x86-64-v4 (AVX-512), for `/app/server`"));
    log.run("avx=90 --previous=plain", 1);
    log.run("plain=90 --previous=avx", 0);
    insta::assert_snapshot!(log.text);
}

#[test]
fn cpu_builds_and_lagging_tags_get_a_warning() {
    let mut log = Transcript::new();
    let mixed = legacy()
        .wheel("onnxruntime", "1.23.0")
        .wheel("jaxlib", "0.6.1")
        .wheel("torch", "2.8.0+cpu");
    log.case("mixed", mixed, "=90", 0);
    let labelled = |image: Foreign, version| {
        image.set("Labels", json!({"org.opencontainers.image.version": version}))
    };
    log.image("cpu", labelled(Foreign::python(), "2.4.0"));
    log.image("lagging", labelled(legacy(), "2.1.0"));
    log.image("suffixed", labelled(legacy(), "v2.4.0-cuda12"));
    log.run("lagging cpu", 0);
    log.run("suffixed cpu", 0);
    let alone = log.run("cpu", 0);
    log.text += &alone;
    insta::assert_snapshot!(log.text);
}

#[test]
fn every_uid_that_can_own_a_volume_stays_the_same() {
    let mut log = Transcript::new();
    let dropping = |uid| Foreign::python().account(uid).set("User", json!(""));
    let owning = |path, uid| dropping(1000).node(path, Node::Folder { mode: 0o755, uid, gid: 0 });
    log.image("a", dropping(1000));
    log.image("b", dropping(10001));
    log.run("a b", 1);
    log.run("a b --may-differ=uid", 0);
    log.run("b --previous=a", 1);
    for (name, path, uids, code) in [
        ("data", "/app/data", [1000, 0], 1),
        ("system", "/var/cache/apt/partial", [100, 42], 0),
        ("unpacked", "/opt/node", [1001, 0], 0),
    ] {
        for uid in uids {
            log.image(&format!("{name}{uid}"), owning(path, uid));
        }
        log.run(&format!("{name}{} {name}{}", uids[0], uids[1]), code);
        log.run(&format!("{name}{} --previous={name}{}", uids[1], uids[0]), code);
    }

    let linked = Foreign::python().link("/etc/passwd", "/nix/store/abc-users");
    log.case("linked", linked.file("/nix/store/abc-users", "app:x:7:7::/:/bin/sh\n"), "", 0);
    let grouped = Foreign::python().set("User", json!("1000:staff"));
    log.case("no-group", grouped.clone(), "", 1);
    log.image("own-group", Foreign::python());
    log.image("group", grouped.file("/etc/group", "staff:x:50:\n"));
    log.run("group --previous=own-group", 0);
    insta::assert_snapshot!(log.text);
}
