//! Every program that the config names is there, and the kernel could start it.

use indexmap::IndexSet;

use super::{Recipe, Subject, rebuild};
use crate::image::conventions::GATE;
use crate::image::script::Script;
use crate::image::start::{self, MOST_INTERPRETERS};
use crate::oci::file_name;
use crate::support::finding::{Finding, Severity};

const ADD_IT: &str =
    "add it with `cargo.bins` or `image.files`; without a `base` there is no shell";

pub(super) fn check(subject: &Subject, recipe: &Recipe) -> Vec<Finding> {
    let (variant, config) = (recipe.variant, &subject.image.config.config);
    let mut findings = Vec::new();
    if config.entrypoint.iter().flatten().next().map(String::as_str) != Some(GATE) {
        findings.push(rebuild(format!("the entrypoint is not {GATE}")));
    }
    let started = variant.image.entrypoint.first().or(variant.image.command.first());
    let health =
        variant.image.healthcheck.as_ref().and_then(|check| Some(&check.command.first()?.0));
    let named = started.into_iter().chain(health).chain(&variant.cargo.bins).map(String::as_str);
    let mut checked = IndexSet::new();
    for program in IndexSet::<&str>::from_iter([GATE].into_iter().chain(named)) {
        match find(subject, program) {
            Some(path) if checked.insert(path.clone()) => {
                findings.extend(obstacle(subject, &path, MOST_INTERPRETERS));
            }
            Some(_) => {}
            None => {
                let message =
                    format!("the program {program} is not in the image, or not executable");
                findings.push(Finding::error(message, ADD_IT));
            }
        }
    }
    // Nothing says that the other scripts on PATH are ever run, so they get only a warning.
    for (path, file) in recipe.own_contents.files() {
        let is_on_path = || find(subject, file_name(path)).is_some_and(|found| found == path);
        if (file.script.is_some() || file.findings.binary().is_some())
            && file.linked_elf().is_none()
            && !checked.contains(path)
            && is_on_path()
        {
            let finding = obstacle(subject, path, MOST_INTERPRETERS);
            findings.extend(
                finding.map(|it| Finding { severity: Severity::Warning, ..it }.about(path)),
            );
        }
    }
    findings
}

fn find(subject: &Subject, program: &str) -> Option<String> {
    start::find(subject.contents, &subject.image.config.config, program)
}

/// Why the file at `path` would not start.
fn obstacle(subject: &Subject, path: &str, interpreters_left: usize) -> Option<Finding> {
    let (file, target) = (subject.contents.file(path)?, subject.target);
    let error = |problem: &str, hint: &str| {
        Some(Finding::error(archfit::text::printable(&format!("{path} {problem}")), hint))
    };
    if let Some(other) = subject.loader.foreign_system(file) {
        let hint = format!("ship its build for {target}");
        return error(&format!("is a program for {other}, and the image is for {target}"), &hint);
    }
    let line = match &file.script {
        Some(Script::Line(line)) => line,
        Some(Script::AfterBom) => {
            return error("has a byte order mark before its `#!`", "save it as UTF-8 without one");
        }
        // The C library hands any other file to the shell.
        None if file.findings.binary().is_none() && find(subject, "/bin/sh").is_none() => {
            let hint =
                "start a script with `#!` and its interpreter; without a `base` there is no shell";
            return error("is neither a program nor a script with a `#!` line", hint);
        }
        _ => return None,
    };
    if line.ends_with('\r') {
        return error(
            "has Windows line endings, so its `#!` line names nothing that can run",
            "save it with LF, and keep it so with `eol=lf` in .gitattributes",
        );
    }
    let Some(left) = interpreters_left.checked_sub(1) else {
        return error("is a script whose interpreters are scripts without end", "name a program");
    };
    for (interpreter, found) in
        start::interpreters(subject.contents, &subject.image.config.config, line)
    {
        let Some(found) = found else {
            let hint = "use a `base` that has it; without one there is no shell and no Python";
            return error(
                &format!("is a script for {interpreter}, which is not in the image"),
                hint,
            );
        };
        if let Some(finding) = obstacle(subject, &found, left) {
            return Some(finding);
        }
    }
    None
}
