//! Every program that the config names is there, and the kernel could start it.

use std::path::Path;

use indexmap::IndexSet;

use super::{Recipe, Subject, rebuild};
use crate::audit::start::obstacle;
use crate::image::conventions::GATE;
use crate::image::start::{self, MOST_INTERPRETERS};
use crate::oci::file_name;
use crate::support::finding::{Finding, Severity};
use crate::toolchain::TOOLS_FOLDER;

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
    // Nothing says that the other scripts on PATH are ever run, so they get only a warning. A
    // tool's, such as curl-config, get none.
    for (path, file) in recipe.own_contents.files() {
        if (file.script.is_some() || file.findings.binary().is_some())
            && file.linked_elf().is_none()
            && !checked.contains(path)
            && !is_of_a_tool(path)
            && is_on_path(subject, path)
        {
            let finding = obstacle(subject, path, MOST_INTERPRETERS);
            findings.extend(
                finding.map(|it| Finding { severity: Severity::Warning, ..it }.about(path)),
            );
        }
    }
    findings
}

pub(super) fn is_on_path(subject: &Subject, path: &str) -> bool {
    find(subject, file_name(path)).is_some_and(|found| found == path)
}

pub(super) fn is_of_a_tool(path: &str) -> bool {
    Path::new(path).starts_with(TOOLS_FOLDER)
}

fn find(subject: &Subject, program: &str) -> Option<String> {
    start::find(subject.contents, &subject.image.config.config, program)
}
