//! The CPU level that an image's files say they need.

use std::collections::HashSet;

use archfit::cpu::CpuLevel;
use archfit::text::file_name;

use super::Subject;

/// The highest level in an ELF note, with its file.
pub(super) fn level(subject: &Subject) -> Option<(CpuLevel, String)> {
    let files = || subject.contents.files();
    let linked: HashSet<&str> = files().flat_map(|(_, file)| file.links()).collect();
    let mut highest = None;
    for (path, file) in files() {
        let Some((elf, level)) = file.linked_elf().and_then(|elf| Some((elf, elf.cpu_level?)))
        else {
            continue;
        };
        // A library that nothing links may be one of several builds, of which the CPU's is opened.
        let name = file.soname().unwrap_or(file_name(path));
        let is_choice = name.starts_with("lib")
            && elf.interpreter.is_none()
            && !linked.contains(name)
            && !file.has_gpu_code()
            || path.contains("/glibc-hwcaps/");
        if !is_choice && !subject.is_waived(path) && !subject.stored.has(path) {
            highest = highest.max(Some((level, path)));
        }
    }
    highest.map(|(level, path)| (level, path.to_owned()))
}
