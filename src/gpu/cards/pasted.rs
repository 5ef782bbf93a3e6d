//! Takes off what tools and bug reports print around a card's name.

use super::words::is_number;
use crate::gpu::Branch;

/// The column after the name in nvidia-smi's table: persistence on Linux, the driver model on Windows.
const MODES: [&str; 6] = ["on", "off", "n/a", "wddm", "tcc", "mcdm"];
/// Of `nvidia-smi --query-gpu`.
const UNITS: [&str; 7] = ["mib", "mb", "gib", "gb", "w", "mhz", "%"];
/// First words of fields that are about something else, or of the header above them.
const TOPICS: &str = "compute_cap cuda driver driver_version index memory.free memory.total \
    memory.used pci.bus_id uuid vmm vram [n/a]";

/// The name in a row of nvidia-smi's table, whose bus ID can look like a model. Other text stays whole.
pub(super) fn name_in_row(line: &str) -> &str {
    let name = |cell| {
        let (index, rest) = str::trim(cell).split_once(' ')?;
        let (name, mode) = rest.rsplit_once(' ')?;
        (is_number(index) && MODES.contains(&&*mode.to_ascii_lowercase())).then_some(name)
    };
    if line.contains('|') { line.split('|').find_map(name).unwrap_or(line) } else { line }
}

/// Whether a field between commas is a driver's version, a quantity, an identifier or a heading.
pub(super) fn is_other_field(field: &str) -> bool {
    let field = field.trim().to_ascii_lowercase();
    let is_made_of =
        |text: &str, signs: &str| text.chars().all(|c| c.is_ascii_hexdigit() || signs.contains(c));
    let is_topic = |word: &str| TOPICS.split(' ').any(|topic| topic == word.trim_end_matches(':'));
    match field.split_whitespace().collect::<Vec<_>>()[..] {
        [word] if word.contains('.') && word.parse::<Branch>().is_ok() => true,
        [word] if word.matches(':').count() == 2 && is_made_of(word, ":.") => true,
        [word] if word.len() == 40 && word.starts_with("gpu-") => is_made_of(&word[4..], "-"),
        [amount, unit] if UNITS.contains(&unit) => amount.parse::<f32>().is_ok(),
        [word] | [word, _] | [word, "version" | "version:", _] | [word, _, "mib"] => is_topic(word),
        _ => false,
    }
}

/// Parts `RTX 4090 (compute capability 8.9)` into the rest and `8.9`.
pub(super) fn stated_capability(field: &str) -> Option<(String, &str)> {
    let lower = field.to_ascii_lowercase();
    let (before, after) = lower.split_once("capability")?;
    let start = field.len() - after.trim_start_matches([' ', ':', '=']).len();
    let is_end = |c: char| !c.is_ascii_alphanumeric() && !"._".contains(c);
    let end = field[start..].find(is_end).map_or(field.len(), |length| start + length);
    let before = before.trim_end().trim_end_matches("compute").trim_end().trim_end_matches("cuda");
    Some((format!("{before} {}", &field[end..]), field[start..end].trim_end_matches('.')))
}
