//! The program that a container starts is there, and the kernel and the loader could start it.

use archfit::binary::gpu_libraries::{is_driver_library, is_renamed};
use archfit::text::printable;
use indexmap::{IndexMap, IndexSet};

use super::libraries::folder;
use super::{Claim, Subject};
use crate::image::loader::Link;
use crate::image::script::Script;
use crate::image::start::{self, MOST_INTERPRETERS, Started};
use crate::support::finding::{Finding, Severity};

pub(super) fn check(subject: &Subject) -> Vec<Finding> {
    let run = &subject.image.config.config;
    let (mut findings, mut checked) = (Vec::new(), IndexSet::new());
    for (index, Started { name, is_direct }) in
        start::programs(subject.contents, run).into_iter().enumerate()
    {
        let Some(path) = start::find(subject.contents, run, name) else {
            if is_direct && subject.recipe.is_none() {
                findings.extend(absent(subject, name));
            }
            continue;
        };
        // The programs that a config names have a rule of their own.
        if is_direct && subject.recipe.is_none() {
            // The engine starts the first itself, and hands nothing to a shell.
            let file = subject.contents.file(&path);
            let is_text =
                file.is_some_and(|it| it.script.is_none() && it.findings.binary().is_none());
            let finding = if index == 0 && is_text {
                Some(no_program(&path))
            } else {
                obstacle(subject, &path, MOST_INTERPRETERS)
            };
            findings.extend(finding.map(|it| it.about(&path)));
        }
        if let Some(binary) = start::binary_behind(subject.contents, run, name)
            && checked.insert(binary.clone())
        {
            findings.extend(unloadable(subject, &binary, is_direct));
        }
    }
    findings
}

fn absent(subject: &Subject, name: &str) -> Option<Finding> {
    let run = &subject.image.config.config;
    let mut volumes = run.volumes.iter().flat_map(|volumes| volumes.keys());
    if volumes.any(|volume| name.starts_with(&format!("{}/", volume.trim_end_matches('/')))) {
        return None;
    }
    let (problem, hint) = match subject.contents.file(name) {
        Some(_) => ("is not executable", "copy it with `COPY --chmod=755`"),
        None => ("is not in the image", "copy it into the last stage, or correct its name"),
    };
    let finding = Finding::error(format!("its program {name} {problem}"), hint).about(name);
    // Without a PATH of the image's own, each engine searches its own default.
    let is_sure = name.contains('/') || run.variables().contains_key("PATH");
    Some(if is_sure { finding } else { Finding { severity: Severity::Warning, ..finding } })
}

/// Behind a script, which may set LD_LIBRARY_PATH, a library counts in any folder.
fn unloadable(subject: &Subject, path: &str, is_direct: bool) -> Vec<Finding> {
    let Some(program) = subject.loader.open(path) else { return Vec::new() };
    let error = |problem: String, hint: String| {
        Finding::error(format!("{path} cannot start, because {problem}"), hint).about(path)
    };
    if let Some(loader) = &program.elf.interpreter
        && subject.contents.file(loader).is_none()
        && !subject.is_archfits(path)
    {
        let hint = "use a base with the C library that it was built for".to_owned();
        return vec![error(format!("the image lacks its loader, {loader}"), hint)];
    }
    let mut links = subject.load(program);
    links.retain(|link| !subject.is_archfits(&link.from.path));

    let (mut findings, mut missing) = (Vec::new(), IndexSet::new());
    let mut off_path: IndexMap<&str, IndexSet<&str>> = IndexMap::new();
    for Link { from, soname, to, is_off_path } in &links {
        if is_driver_library(soname) && !is_renamed(soname) {
            if *is_off_path && is_direct && subject.claim == Some(&Claim::Cpu) {
                let problem = format!("it links {soname}, and a CPU image gets no driver");
                findings.push(error(problem, "build it without CUDA".to_owned()));
            }
            continue;
        }
        let Some(to) = to else {
            missing.insert(*soname);
            continue;
        };
        let lacking = from.lacking_versions(soname, to.elf).join(", ");
        if *is_off_path {
            off_path.entry(folder(&to.path)).or_default().insert(soname);
        } else if !lacking.is_empty() {
            let needer = if from.path == path { "it" } else { &from.path };
            let problem = format!("{needer} needs {lacking} of {soname}, and the image's is older");
            let hint = "build it on the release of the base that it runs on".to_owned();
            let severity = if is_direct { Severity::Error } else { Severity::Warning };
            findings.push(Finding { severity, ..error(problem, hint) });
        }
    }
    let list = |names: IndexSet<&str>| Vec::from_iter(names).join(", ");
    if !missing.is_empty() {
        let hint = subject.how_to_add_library().to_owned();
        findings.push(error(format!("the image has no {}", list(missing)), hint));
    }
    if is_direct {
        for (folder, names) in off_path {
            let problem = format!("the loader does not look for {} in {folder}", list(names));
            findings.push(error(problem, subject.how_to_reach(folder)));
        }
    }
    findings
}

fn no_program(path: &str) -> Finding {
    let problem = format!("{path} is neither a program nor a script with a `#!` line");
    Finding::error(printable(&problem), "start a script with `#!` and its interpreter")
}

/// Why the file at `path` would not start.
pub(super) fn obstacle(subject: &Subject, path: &str, interpreters_left: usize) -> Option<Finding> {
    let (file, target) = (subject.contents.file(path)?, subject.target);
    let error = |problem: &str, hint: &str| {
        Some(Finding::error(printable(&format!("{path} {problem}")), hint))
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
        None if file.findings.binary().is_none() && subject.contents.file("/bin/sh").is_none() => {
            return Some(no_program(path));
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
            let hint = match subject.recipe {
                Some(_) => "use a `base` that has it; without one there is no shell and no Python",
                None => "install it in the last stage, or name one that the image has",
            };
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
