//! What release 0.1.0 stored and accepted. The samples are its own output, and are never edited.

use std::fs;
use std::process::ExitCode;

use archfit_xtask::internals::System;
use archfit_xtask::locks::Lock;
use archfit_xtask::oci::Layout;
use archfit_xtask::record::Record;
use serde_json::{Value, json};

use crate::support::{Run, Workspace, repository_root, tool_in};

const STORED: [&str; 3] = ["docker/images.yaml", "docker/locks/cpu.lock", "docker/locks/cuda.lock"];

fn sample(path: &str) -> String {
    fs::read_to_string(repository_root().join("xtask/tests/data/released").join(path)).unwrap()
}

fn sample_json(path: &str) -> Value {
    serde_json::from_str(&sample(path)).unwrap()
}

/// Fields may be added. None may go, or change its value.
#[track_caller]
fn assert_keeps(now: &Value, released: &Value) {
    match (now, released) {
        (Value::Object(now), Value::Object(released)) => {
            for (name, value) in released {
                assert_keeps(now.get(name).unwrap_or_else(|| panic!("`{name}` is gone")), value);
            }
        }
        (Value::Array(now), Value::Array(released)) => {
            assert_eq!(now.len(), released.len());
            now.iter().zip(released).for_each(|(now, released)| assert_keeps(now, released));
        }
        _ => assert_eq!(now, released),
    }
}

#[test]
fn its_config_and_locks_pass_the_check_and_open_whole() {
    let workspace = Workspace::empty();
    STORED.iter().for_each(|path| workspace.write(path, sample(path)));
    let manifest = "[package]\nname = 'noise'\nversion = '0.1.0'\n[features]\ncuda = []\n";
    workspace.write("Cargo.toml", manifest);
    workspace.write("src/main.rs", "fn main() {}");
    workspace.lock_crates();
    assert_keeps(
        &workspace.run(&["check", "--json"]).succeeds().json(),
        &json!({ "schema": 1, "passed": true, "error": null, "findings": [] }),
    );
    for path in &STORED[1..] {
        let lock = Lock::read(&workspace.path(path)).unwrap();
        assert_keeps(&serde_json::to_value(lock).unwrap(), &sample_json(path));
    }
}

#[test]
fn its_record_opens_whole() {
    let workspace = Workspace::empty();
    workspace.write("archfit-record.json", sample("record.json"));
    let record = Record::read_for(&Layout::at(&workspace.path("")), System::DEFAULT).unwrap();
    assert_keeps(&serde_json::to_value(record).unwrap(), &sample_json("record.json"));
}

#[test]
fn the_matrix_keeps_its_fields() {
    let workspace = Workspace::gate_only("toolchain-crates: [cudarc, opencv]");
    workspace.edit("docker/images.yaml", "1.0.0", "0.1.0");
    let matrix = workspace.run(&["matrix", "--repository", "archfit"]).succeeds().json();
    assert_keeps(&matrix, &sample_json("matrix.json"));
}

/// With nothing to work on, a command line that is understood exits 1, and any other exits 2.
#[test]
fn its_flags_and_exit_codes_stand() {
    let folder = Workspace::empty();
    let code = |line: &str| Run::of(tool_in(&folder.path("")).args(line.split(' '))).code;
    for line in [
        "images a b --no-smoke --engine e --smoke-timeout 5 --json --repository r -C .",
        "images --require-gpu --workspace .",
        "lock --update",
        "check",
        "generate",
        "audit a b",
        "smoke a --require-gpu --smoke-timeout 5 --engine e",
        "publish --dry-run --force --allow-breaking --git-tag v1 --assets a --summary s",
        "matrix",
        "simulate a --gpu 8.6 --gpu T4 --driver 550 --engine e -- doctor",
        "reproduce a --engine e",
        "inspect ./absent.tar --gpu 8.6 --driver 550 --engine e --json",
        "init -C absent",
        "archfit check",
    ] {
        assert_eq!(code(line), 1, "{line}");
    }
    for line in ["images --no-smoke --require-gpu", "images --unknown", "simulate", "unknown"] {
        assert_eq!(code(line), 2, "{line}");
    }
    assert_eq!((code("--help"), code("--version")), (0, 0));
}

#[test]
fn the_library_is_still_called_with_the_arguments() {
    assert_eq!(archfit_xtask::run(["--version"]), ExitCode::SUCCESS);
    assert_eq!(archfit_xtask::run(vec![std::ffi::OsString::from("unknown")]), ExitCode::from(2));
}
