//! Says what happened: problems on stderr, and every event in the file `ARCHFIT_SIM_REPORT`.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::sync::{LazyLock, Mutex};

use crate::error::{Code, Failure};
use crate::host::{Gpu, variable};

enum Value<'a> {
    Text(&'a str),
    Number(usize),
}
use Value::{Number, Text};

pub fn loaded(gpu: &Gpu, is_ptx: bool, target: &str, bytes: usize) {
    let code = if is_ptx { "ptx" } else { "machine" };
    let fields = [("code", Text(code)), ("target", Text(target)), ("bytes", Number(bytes))];
    record("loaded", Some(gpu), &fields);
}

pub fn refused(gpu: &Gpu, code: Code, bytes: usize) {
    record(
        "refused",
        Some(gpu),
        &[("error", Number(code.number() as usize)), ("bytes", Number(bytes))],
    );
}

pub fn executed(gpu: &Gpu, kernel: &str, source: &str) {
    record("executed", Some(gpu), &[("kernel", Text(kernel)), ("source", Text(source))]);
}

pub fn not_run(gpu: &Gpu, kernel: &str) {
    say(&format!(
        "{kernel} fits this GPU, but was not run: it is machine code, and there is no PTX of it to interpret"
    ));
    record("not-run", Some(gpu), &[("kernel", Text(kernel))]);
}

pub fn failed(gpu: Option<&Gpu>, kernel: &str, failure: &Failure) {
    let Failure { code, reason } = failure;
    say(&format!("{kernel} failed with error {}: {reason}", code.number()));
    let fields = [
        ("kernel", Text(kernel)),
        ("error", Number(code.number() as usize)),
        ("reason", Text(reason)),
    ];
    record("failed", gpu, &fields);
}

pub fn unserved(call: &str) {
    if is_first(call) {
        say(&format!("{call} is not served"));
        record("unserved", None, &[("call", Text(call))]);
    }
}

pub fn stand_in(library: &str) {
    if is_first(library) {
        record("stand-in", None, &[("library", Text(library))]);
    }
}

pub fn redirect() {
    record("redirect", None, &[]);
}

pub fn runtime_api() {
    if is_first("the runtime API") {
        say(
            "cuGetExportTable is not served, so the CUDA runtime API (libcudart, which PyTorch and \
             most NVIDIA libraries use) cannot start. Only programs on the driver API can be simulated",
        );
        record("runtime-api", None, &[]);
    }
}

/// Kernel names and quoted PTX are the user's text, so they get no control over the terminal.
pub fn say(problem: &str) {
    let line = format!("simulated driver: {}\n", problem.replace(char::is_control, " "));
    _ = io::stderr().write_all(line.as_bytes());
}

fn is_first(subject: &str) -> bool {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    SAID.lock().unwrap().insert(subject.to_owned())
}

/// One write a line, in append mode, so that the lines of several processes cannot mix.
fn record(event: &str, gpu: Option<&Gpu>, fields: &[(&str, Value)]) {
    static FILE: LazyLock<Option<File>> = LazyLock::new(|| {
        let path = variable("ARCHFIT_SIM_REPORT")?;
        let file = File::options().append(true).create(true).open(&path);
        file.inspect_err(|error| say(&format!("cannot write the report {path}: {error}"))).ok()
    });
    let Some(mut file) = FILE.as_ref() else { return };
    let mut line = format!("{{\"event\":\"{event}\"");
    if let Some(gpu) = gpu {
        _ = write!(line, ",\"gpu\":\"{}\"", gpu.capability());
    }
    for (name, value) in fields {
        _ = match value {
            Number(number) => write!(line, ",\"{name}\":{number}"),
            Text(text) => write!(line, ",\"{name}\":\"{}\"", escape(text)),
        };
    }
    if let Err(error) = file.write_all((line + "}\n").as_bytes()) {
        say(&format!("cannot write the report: {error}"));
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, " ")
}
