//! Which file the engine and the kernel start for a program's name.

use archfit::text::file_name;

use super::contents::Contents;
use super::conventions::GATE;
use super::script::Script;
use crate::oci::spec::RunConfig;

/// Linux follows no more interpreters than this.
pub const MOST_INTERPRETERS: usize = 4;
/// Docker's, for an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Programs that start another, and how many arguments of their own come first.
const LAUNCHERS: [(&str, usize); 7] = [
    ("tini", 0),
    ("tini-static", 0),
    ("dumb-init", 0),
    ("catatonit", 0),
    ("env", 0),
    ("gosu", 1),
    ("su-exec", 1),
];

/// A program that a container runs when it is given no command.
pub struct Started<'a> {
    pub name: &'a str,
    /// False if what comes before it could change its environment, or not run it at all.
    pub is_direct: bool,
}

/// The entrypoint, and what that starts in turn as far as the image's config shows.
pub fn programs<'a>(contents: &Contents, run: &'a RunConfig) -> Vec<Started<'a>> {
    let words = run.entrypoint.iter().chain(&run.cmd).flatten().map(String::as_str);
    let mut words = Vec::from_iter(words.skip_while(|word| word.is_empty()));
    let (mut programs, mut is_direct) = (Vec::new(), true);
    while let Some((&name, rest)) = words.split_first() {
        programs.push(Started { name, is_direct });
        let file = find(contents, run, name).and_then(|path| contents.file(&path));
        let launcher = LAUNCHERS.iter().find(|(launcher, _)| *launcher == file_name(name));
        let mut rest = match (file_name(name), rest) {
            ("sh" | "bash" | "dash" | "ash", ["-c", line, ..]) => {
                let words = Vec::from_iter(line.split_whitespace().skip_while(|&it| it == "exec"));
                // A name without a slash may be the shell's own, as `cd` is.
                is_direct &= words.first().is_some_and(|word| {
                    word.contains('/')
                        && word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c))
                });
                words
            }
            _ if launcher.is_some() => {
                rest.iter().copied().skip(launcher.map_or(0, |it| it.1)).collect()
            }
            // An entrypoint script usually ends with `exec "$@"`.
            _ if file_name(name) == GATE || file.is_some_and(|file| file.script.is_some()) => {
                is_direct = false;
                rest.iter().copied().skip_while(|&word| word == "exec").collect()
            }
            _ => break,
        };
        while let Some(own) = rest.first().filter(|it| it.starts_with('-') || it.contains('=')) {
            is_direct &= ["--", "-g", "-s"].contains(own);
            rest.remove(0);
        }
        words = rest;
    }
    programs
}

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
    let mut folders = variables.get("PATH").unwrap_or(&DEFAULT_PATH).split(':');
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
