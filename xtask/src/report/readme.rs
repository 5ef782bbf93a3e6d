//! The part of the README that is generated from the config. One function both writes and checks it.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::report::gpu_table;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted};
use crate::support::{files, progress, tool};
use crate::workspace::Project;

const README: &str = "README.md";
const START: &str = "<!-- archfit:tags -->";
const END: &str = "<!-- /archfit:tags -->";
/// A line that is indented further is code.
const DEEPEST_INDENT: usize = 3;

/// Says so if there is nothing to do.
pub fn generate(project: &Project) -> Result<()> {
    if !write(project)? {
        let why = format_args!("the table is current, or {README} has no `{START}`");
        progress::status("Unchanged", why);
    }
    Ok(())
}

/// Whether it had a table to bring up to date.
pub fn write(project: &Project) -> Result<bool> {
    let Some(text) = updated_readme(project)? else { return Ok(false) };
    let path = project.paths.root.join(README);
    replace_content(&path, &text).with_context(|| files::cannot_write(&path))?;
    Ok(true)
}

pub fn check(project: &Project) -> Result<Option<Finding>> {
    let hint = format!("run `{} generate`", tool::name());
    Ok(match updated_readme(project) {
        Ok(None) => None,
        Ok(Some(_)) => {
            Some(Finding::error(format!("the tag table in {README} is out of date"), hint))
        }
        Err(error) => Some(Finding::of_error(&error, "see that it is a file that you may read")),
    })
}

/// The README as it should be, if it has a table that is out of date.
fn updated_readme(project: &Project) -> Result<Option<Vec<u8>>> {
    let path = project.paths.root.join(README);
    if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let old = files::read(&path)?;
    let mut text = match files::text(README, &old) {
        // Without a table, its encoding is the user's business.
        Err(_) if !String::from_utf8_lossy(&old).contains(START) => return Ok(None),
        text => text?,
    };
    let places = table_places(&text)?;
    if places.is_empty() {
        return Ok(None);
    }
    // Only UTF-8 can be written back with the user's own bytes unchanged.
    let mark = (old.strip_suffix(text.as_bytes()))
        .explain(|| hinted(format!("{README} is saved as UTF-16"), "save it as UTF-8"))?;
    let mut table =
        format!("\n{}", gpu_table::markdown(&project.config.catalog(&project.version()?)));
    if text.contains("\r\n") {
        table = table.replace('\n', "\r\n");
    }
    for place in places.into_iter().rev() {
        text.replace_range(place, &table);
    }
    let new = [mark, text.as_bytes()].concat();
    Ok((new != old).then_some(new))
}

/// What lies between each pair of markers. A marker counts only on a line of its own and outside
/// code, so that the README can speak of it.
fn table_places(text: &str) -> Result<Vec<Range<usize>>> {
    let unpaired = |marker: &str, line: usize, partner: &str| {
        hinted(
            format!("{README}:{line}: `{marker}` has no `{partner}` to pair with"),
            "put each of the two on a line of its own, around the table",
        )
    };
    let (mut places, mut offset) = (Vec::new(), 0);
    let mut fence: Option<&str> = None;
    // The open marker's line, and where it ends.
    let mut open: Option<(usize, usize)> = None;
    for (number, line) in (1..).zip(text.split_inclusive('\n')) {
        let (words, indent) = (line.trim_ascii(), line.len() - line.trim_ascii_start().len());
        let begins = offset + indent;
        offset += line.len();
        match (fence, fence_in(words)) {
            (None, Some(opening)) => fence = Some(opening),
            (Some(opening), Some(closing)) if closing == words && closing.starts_with(opening) => {
                fence = None;
            }
            _ => {}
        }
        let rest = words.strip_prefix(START).map_or(words, str::trim_ascii_start);
        let ends = rest == END;
        if fence.is_some() || indent > DEEPEST_INDENT || !(ends || rest.is_empty()) {
            continue;
        }
        if rest != words
            && let Some((earlier, _)) = open.replace((number, begins + START.len()))
        {
            bail!(unpaired(START, earlier, END));
        }
        if ends {
            let (_, from) = open.take().ok_or_else(|| unpaired(END, number, START))?;
            places.push(from..begins + words.len() - END.len());
        }
    }
    match open {
        Some((line, _)) => bail!(unpaired(START, line, END)),
        None => Ok(places),
    }
}

/// The backticks or tildes that open or close a block of code.
fn fence_in(words: &str) -> Option<&str> {
    let mark = words.chars().next().filter(|mark| "`~".contains(*mark))?;
    let rest = words.trim_start_matches(mark);
    let fence = &words[..words.len() - rest.len()];
    (fence.len() >= 3 && !rest.contains('`')).then_some(fence)
}

/// Keeps the file's links and its mode.
fn replace_content(path: &Path, text: &[u8]) -> Result<()> {
    let real = path.canonicalize()?;
    let old = real.metadata()?;
    if old.nlink() > 1 {
        return overwrite(&real, old.len(), text);
    }
    files::write(&real, text)?;
    Ok(fs::set_permissions(real, old.permissions())?)
}

/// In place, for a file with hard links. No old byte changes before there is room for all new ones.
fn overwrite(path: &Path, old_length: u64, text: &[u8]) -> Result<()> {
    // Some filesystems need room even to overwrite, so a whole copy waits beside it meanwhile.
    let mut copy = files::temporary_in(path.parent().unwrap_or(path))?;
    copy.write_all(text)?;
    copy.as_file().sync_all()?;
    let file = File::options().write(true).open(path)?;
    let growth = text.get(old_length as usize..).unwrap_or_default();
    if let Err(error) = file.write_all_at(growth, old_length).and_then(|()| file.sync_all()) {
        file.set_len(old_length)?;
        return Err(error.into());
    }
    let written = file.write_all_at(text, 0).and_then(|()| file.set_len(text.len() as u64));
    if let Err(error) = written.and_then(|()| file.sync_all()) {
        let (_, kept) = copy.keep()?;
        bail!(hinted(error, format!("the whole text is in {}; copy it back", kept.display())));
    }
    Ok(())
}
