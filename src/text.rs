//! Small steps from text to values and back.

use std::fmt::Display;

/// `text` with everything that could steer a terminal written out as an escape, such as `\u{1b}`.
/// Line breaks are escaped too, so pass one name or reason at a time.
///
/// ```
/// assert_eq!(archfit::text::printable("a\x1b[2J\n.so"), r"a\u{1b}[2J\n.so");
/// assert_eq!(archfit::text::printable(r"C:\données"), r"C:\données");
/// ```
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        // These break a line, or reverse the order in which it is shown.
        let moves_text = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || moves_text {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// What follows the last slash.
pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Digits alone: `str::parse` would also take a sign.
pub(crate) fn number(text: &str) -> Option<u32> {
    text.bytes().all(|byte| byte.is_ascii_digit()).then(|| text.parse().ok())?
}

pub(crate) fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
