//! Real libraries. The targets and counts are those that clang-offload-bundler 22 lists.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::{inspect, large, output_of, verdicts};

const DEBIANS_TEN: [&str; 10] = [
    "gfx803", "gfx900", "gfx906", "gfx908", "gfx90a", "gfx1010", "gfx1030", "gfx1100", "gfx1101",
    "gfx1102",
];

#[track_caller]
fn file<'a>(report: &'a Value, name: &str) -> (&'a Value, u64) {
    let mut files = report["files"].as_array().unwrap().iter();
    let file = files.find(|file| file["path"].as_str().unwrap().contains(name)).unwrap();
    let mut skipped = report["skipped"].as_array().unwrap().iter();
    assert_eq!(skipped.find(|it| it["may_hide_code"] == true), None);
    (&file["gfx"], file["containers"].as_u64().unwrap())
}

#[test]
fn rocrand_has_both_modes_of_gfx90a() {
    let report = inspect(&[large("librocrand1")], &["MI50", "gfx906:xnack+", "gfx90a:xnack+"]);
    let targets = json!([
        "gfx803",
        "gfx900:xnack-",
        "gfx906:xnack-",
        "gfx908:xnack-",
        "gfx90a:xnack-",
        "gfx90a:xnack+",
        "gfx1030"
    ]);
    assert_eq!(file(&report, "librocrand.so"), (&targets, 1));
    assert_eq!(verdicts(&report), ["yes", "no", "yes"]);
}

#[test]
fn rocblas_is_judged_as_one_set() {
    for (package, bundles) in [("librocblas0", 65), ("librocblas4", 66)] {
        let report =
            inspect(&[large(package)], &["gfx1030", "gfx1100", "gfx1031", "gfx1151", "gfx942"]);
        assert_eq!(file(&report, "librocblas.so"), (&json!(DEBIANS_TEN), bundles));
        assert_eq!(verdicts(&report), ["yes", "yes", "no", "no", "no"], "{package}");
    }
    let copy = tempfile::tempdir_in(large("")).unwrap();
    output_of(Command::new("cp").arg("-al").arg(large("librocblas4")).arg(copy.path()));
    let index =
        output_of(Command::new("find").arg(copy.path()).args(["-name", "*lazy_gfx1100.dat"]));
    fs::remove_file(Path::new(index.trim())).unwrap();
    assert_eq!(verdicts(&inspect(&[copy.path()], &["gfx1030", "gfx1100"])), ["yes", "no"]);
}

#[test]
fn llama_cpps_backend_has_no_mi300() {
    let report = inspect(&[large("libggml0-backend-hip")], &["RX 7900 XTX", "MI300X"]);
    assert_eq!(file(&report, "libggml-hip.so"), (&json!(DEBIANS_TEN), 140));
    assert_eq!(verdicts(&report), ["yes", "no"]);
}

#[test]
fn hipblaslt_has_a_file_for_one_chip_only() {
    let report = inspect(&[large("libhipblaslt1")], &["gfx908", "gfx1100"]);
    assert_eq!(file(&report, "hipblasltTransform.hsaco"), (&json!(["gfx908"]), 1));
    assert_eq!(verdicts(&report), ["yes", "no"]);
}

#[test]
fn the_runtime_and_the_compiler_hold_no_programs_code() {
    let names = ["amdhip64", "hsa-runtime64", "amd_comgr", "LLVM-19"];
    let report = inspect(&names.map(|name| large(&format!("hip/lib/lib{name}.so"))), &["gfx1100"]);
    assert_eq!((&report["files"], verdicts(&report)), (&json!([]), vec!["no-gpu-code"]));
}
