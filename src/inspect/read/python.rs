//! The lists in which an installed Python distribution names its files.

use crate::inspect::facts::folder;
use crate::text::file_name;

/// The `RECORD` of PyTorch is 1 MB.
pub(super) const LARGEST_LIST: usize = 16 << 20;

pub(super) fn is_list(path: &str) -> bool {
    let info = folder(path);
    match file_name(path) {
        "RECORD" => info.ends_with(".dist-info/"),
        // Debian and conda ship distributions without a RECORD.
        "top_level.txt" => info.ends_with(".dist-info/") || info.ends_with(".egg-info/"),
        _ => false,
    }
}

/// The files in a list, or its folders, each with a slash at its end.
pub(super) fn names(path: &str, list: &[u8]) -> Vec<String> {
    let list = String::from_utf8_lossy(list);
    let lines = list.lines().map(str::trim).filter(|line| !line.is_empty());
    if file_name(path) != "RECORD" {
        return lines.map(|package| format!("{package}/")).collect();
    }
    let name = |line: &str| {
        // It is CSV, and only the first of its three fields can hold a comma.
        let field = line.rsplitn(3, ',').last().unwrap_or(line);
        field.trim_matches('"').replace("\"\"", "\"")
    };
    lines.map(name).filter(|name| !name.ends_with(".pyc")).collect()
}
