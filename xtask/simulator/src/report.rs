//! Says what happened: problems on stderr, and every event in the file `ARCHFIT_SIM_REPORT`.
#![allow(unsafe_code)]

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::fmt::Write as _;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::process;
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

/// `bytes` is the size of the module, if it is one that was refused.
pub fn refused(gpu: &Gpu, code: Code, bytes: Option<usize>) {
    let mut fields = vec![("error", Number(code.number() as usize))];
    fields.extend(bytes.map(|bytes| ("bytes", Number(bytes))));
    count("refused", Some(gpu), &fields);
}

pub fn executed(gpu: &Gpu, kernel: &str, source: &str) {
    count("executed", Some(gpu), &[("kernel", Text(kernel)), ("source", Text(source))]);
}

pub fn computed(call: &str) {
    count("computed", None, &[("call", Text(call))]);
}

pub fn not_run(gpu: Option<&Gpu>, kernel: &str) {
    if gpu.is_some() && is_first("machine code") {
        say(
            "a kernel fits this GPU, but was not run: it is machine code, with no PTX to interpret. \
             Such launches are checked and skipped, so the program's results mean nothing",
        );
    }
    count("not-run", gpu, &[("kernel", Text(kernel))]);
}

pub fn failed(gpu: Option<&Gpu>, kernel: &str, failure: &Failure) {
    let Failure { code, reason } = failure;
    let problem = format!("{kernel} failed with error {}: {reason}", code.number());
    if is_first(&problem) {
        say(&problem);
    }
    let fields = [
        ("kernel", Text(kernel)),
        ("error", Number(code.number() as usize)),
        ("reason", Text(reason)),
    ];
    count("failed", gpu, &fields);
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

pub fn runtime_api(caller: Option<&Path>) {
    let file = caller.map(Path::to_string_lossy);
    let who = file.as_deref().unwrap_or("the program");
    if is_first(who) {
        say(&format!(
            "{who} cannot be simulated: it has a CUDA runtime of its own, which needs the driver's \
             private tables (cuGetExportTable). If it is yours, link it with `-cudart shared`"
        ));
        record("runtime-api", None, &Vec::from_iter(file.as_deref().map(|it| ("file", Text(it)))));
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

fn record(event: &str, gpu: Option<&Gpu>, fields: &[(&str, Value)]) {
    write(&open_line(event, gpu, fields), 1);
}

/// How often each line has happened in one process.
struct Counts {
    process: u32,
    is_exiting: bool,
    lines: BTreeMap<String, Count>,
}

#[derive(Default)]
struct Count {
    written: u64,
    held_back: u64,
}

static COUNTS: Mutex<Counts> =
    Mutex::new(Counts { process: 0, is_exiting: false, lines: BTreeMap::new() });

/// Records an event that may happen very often. Its first few are written at once, so that a crash
/// loses only a part of a count, and the others in batches that double.
fn count(event: &str, gpu: Option<&Gpu>, fields: &[(&str, Value)]) {
    const WRITTEN_SINGLY: u64 = 16;
    unsafe extern "C" {
        // No library of the simulator is ever unloaded, so the function stays.
        safe fn atexit(function: extern "C" fn()) -> c_int;
    }
    let (line, mut counts) = (open_line(event, gpu, fields), COUNTS.lock().unwrap());
    if counts.process == 0 {
        atexit(write_held_back);
    }
    // After a fork, what was held back is the parent's to write.
    if counts.process != process::id() {
        counts.process = process::id();
        counts.lines.clear();
    }
    let is_exiting = counts.is_exiting;
    let count = counts.lines.entry(line.clone()).or_default();
    count.held_back += 1;
    if is_exiting || count.written < WRITTEN_SINGLY || count.held_back >= count.written {
        write(&line, count.held_back);
        *count = Count { written: count.written + count.held_back, held_back: 0 };
    }
}

extern "C" fn write_held_back() {
    // A forked child may have inherited the lock from a thread that it does not have.
    let Ok(mut counts) = COUNTS.try_lock() else { return };
    counts.is_exiting = true;
    for (line, count) in std::mem::take(&mut counts.lines) {
        if count.held_back > 0 && counts.process == process::id() {
            write(&line, count.held_back);
        }
    }
}

/// A line of JSON without its closing brace.
fn open_line(event: &str, gpu: Option<&Gpu>, fields: &[(&str, Value)]) -> String {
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
    line
}

/// One write a line, in append mode, so that the lines of several processes cannot mix. The file is
/// opened each time, since a server may close the descriptors that it does not know.
fn write(line: &str, count: u64) {
    static PATH: LazyLock<Option<String>> = LazyLock::new(|| variable("ARCHFIT_SIM_REPORT"));
    let Some(path) = PATH.as_ref() else { return };
    let count = if count == 1 { String::new() } else { format!(",\"count\":{count}") };
    let file = File::options().append(true).create(true).open(path);
    let written = file.and_then(|mut file| file.write_all(format!("{line}{count}}}\n").as_bytes()));
    if let Err(error) = written
        && is_first("the report")
    {
        say(&format!("cannot write the report {path}: {error}"));
    }
}

fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('"', "\\\"").replace(char::is_control, " ")
}
