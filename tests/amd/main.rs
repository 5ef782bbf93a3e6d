//! AMD's code against two witnesses: the real HIP runtime on made-up GPUs, and Debian's builds of
//! ROCm's libraries. docs/large-check.md says how to fetch them.

mod debian;
mod runtime;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

fn large(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("ARCHFIT_TEST_LARGE").expect("see docs/large-check.md")).join(name)
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn inspect(paths: &[impl AsRef<OsStr>], gpus: &[&str]) -> Value {
    let mut command = Command::new(env!("CARGO_BIN_EXE_archfit"));
    command
        .args(["inspect", "--json"])
        .args(paths)
        .args(gpus.iter().map(|it| format!("--gpu={it}")));
    serde_json::from_slice(&command.output().unwrap().stdout).unwrap()
}

fn verdicts(report: &Value) -> Vec<&str> {
    let rows = report["generations"].as_array().unwrap().iter();
    rows.map(|row| row["verdict"].as_str().unwrap()).collect()
}
