//! A table of images and commands, with all that `verify` finds in each, for one snapshot.

use std::fmt::Write;

use super::Workspace;
use super::foreign::{Foreign, SITE};

pub struct Transcript {
    workspace: Workspace,
    pub text: String,
}

impl Transcript {
    pub fn new() -> Self {
        Self { workspace: Workspace::empty(), text: String::new() }
    }

    pub fn image(&self, name: &str, image: Foreign) {
        image.write(&self.workspace, name);
    }

    /// Verifies `image` alone. `claim` is empty, or starts with `=`.
    #[track_caller]
    pub fn case(&mut self, name: &str, image: Foreign, claim: &str, code: i32) {
        self.image(name, image);
        self.run(&format!("{name}{claim}"), code);
    }

    /// Returns what is printed, and notes the findings.
    #[track_caller]
    pub fn run(&mut self, arguments: &str, code: i32) -> String {
        let words =
            Vec::from_iter(["verify", "--no-smoke"].into_iter().chain(arguments.split(' ')));
        let run = self.workspace.run_without_engine(&words);
        assert_eq!(run.code, code, "{arguments}: {run:?}");
        writeln!(self.text, "$ verify {arguments}").unwrap();
        let lines = Vec::from_iter(run.stderr.lines());
        for pair in lines.windows(2).filter(|pair| pair[1].starts_with("  hint:")) {
            if !pair[0].contains("--no-smoke was given") {
                writeln!(self.text, "{}", pair.join("\n").replace(SITE, "SITE")).unwrap();
            }
        }
        writeln!(self.text, "exit {code}\n").unwrap();
        run.stdout
    }

    /// The report of the first image.
    #[track_caller]
    pub fn report(&mut self, arguments: &str, code: i32) -> serde_json::Value {
        let json = self.run(&format!("{arguments} --json"), code);
        serde_json::from_str::<serde_json::Value>(&json).unwrap()["images"][0].take()
    }
}
