//! Which file the engine and the kernel start for a program's name.

use archfit::text::file_name;

use super::contents::Contents;
use super::script::Script;
use crate::oci::spec::RunConfig;

/// Linux follows no more interpreters than this.
pub const MOST_INTERPRETERS: usize = 4;

/// The real path of `program` or, for a script, of its last interpreter.
pub fn binary_behind(contents: &Contents, run: &RunConfig, program: &str) -> Option<String> {
    let mut path = find(contents, run, program)?;
    for _ in 0..MOST_INTERPRETERS {
        let Some(Script::Line(line)) = &contents.file(&path)?.script else { break };
        path = interpreters(contents, run, line).pop()?.1?;
    }
    Some(path)
}

/// The real path of the file that the engine would start.
pub fn find(contents: &Contents, run: &RunConfig, program: &str) -> Option<String> {
    if program.contains('/') {
        return open(contents, run, program);
    }
    let variables = run.variables();
    let mut folders = variables.get("PATH")?.split(':');
    folders.find_map(|folder| open(contents, run, &format!("{folder}/{program}")))
}

fn open(contents: &Contents, run: &RunConfig, path: &str) -> Option<String> {
    let workdir = run.working_dir.as_deref().unwrap_or_default();
    let path = if path.starts_with('/') { path.to_owned() } else { format!("{workdir}/{path}") };
    let entry = contents.open(&path)?;
    (entry.file().is_some() && entry.mode & 0o111 != 0).then(|| contents.real_path(&path))?
}

/// What a `#!` line names, and for `env` the program that it starts, each with its real path.
pub fn interpreters<'a>(
    contents: &Contents,
    run: &RunConfig,
    line: &'a str,
) -> Vec<(&'a str, Option<String>)> {
    let line = line.trim();
    let (first, argument) = line.split_once([' ', '\t']).unwrap_or((line, ""));
    let mut named = vec![(first, open(contents, run, first))];
    if file_name(first) == "env" {
        // The kernel passes the rest as one argument, which only `-S` splits.
        let program = match argument.trim_start().strip_prefix("-S") {
            Some(words) => words.split_whitespace().find(|word| !word.contains('=')),
            None => Some(argument.trim_start()),
        };
        let program = program.filter(|program| !program.starts_with('-'));
        named.extend(program.map(|program| (program, find(contents, run, program))));
    }
    named
}
