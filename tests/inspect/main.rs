//! `archfit inspect` on small files of the same shape as real libraries and packages.

mod amd;
mod archives;
mod make;
mod packages;
mod streams;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

/// Where a test puts its files, and runs the binary.
struct Folder(TempDir);

#[derive(Debug)]
struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, bytes) in files {
            fs::create_dir_all(folder.path(name).parent().unwrap()).unwrap();
            fs::write(folder.path(name), bytes).unwrap();
        }
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn run(&self, arguments: &str) -> Run {
        self.run_with_input(arguments, &[])
    }

    fn run_with_input(&self, arguments: &str, input: &[u8]) -> Run {
        let mut child = Command::new(env!("CARGO_BIN_EXE_archfit"))
            .current_dir(&self.0)
            .arg("inspect")
            .args(arguments.split(' '))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let code = output.status.code().unwrap();
        Run { code, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    fn json(&self, arguments: &str) -> Value {
        let run = self.run(&format!("{arguments} --json"));
        serde_json::from_str(&run.stdout).unwrap_or_else(|error| panic!("{error}: {run:?}"))
    }

    /// Checks the verdict for one GPU in the JSON, the text and the exit codes, and that the text
    /// has `words`.
    #[track_caller]
    fn gives(&self, arguments: &str, verdict: &str, words: &str) {
        let (json, text) = (self.json(arguments), self.run(arguments));
        let row = &json["generations"][0];
        assert_eq!(row["verdict"], verdict, "{arguments}: {json:#}");
        let (runs, code) = match verdict {
            "no" => (Value::Bool(false), 3),
            "unknown" => (Value::Null, 4),
            _ => (Value::Bool(true), 0),
        };
        assert_eq!((&row["runs"], text.code), (&runs, code));
        assert_eq!(json["problems"].as_array().unwrap().is_empty(), verdict != "no");
        assert!(text.stdout.contains(words), "{arguments}: {}", text.stdout);
        let strict = self.run(&format!("{arguments} --strict")).code;
        assert_eq!(strict, if verdict == "yes" { 0 } else { 3 });
    }

    #[track_caller]
    fn refuses(&self, arguments: &str, words: &str) {
        let run = self.run(arguments);
        assert!(run.code == 1 && run.stdout.is_empty() && run.stderr.contains(words), "{run:?}");
    }
}
