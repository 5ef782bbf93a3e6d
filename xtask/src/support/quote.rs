//! Keeps other people's text from being read as a command or as markup.

/// One word for a shell.
pub fn shell_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Text that Markdown shows as it is.
pub fn as_text(words: &str) -> String {
    let mut text = String::new();
    for (at, letter) in words.char_indices() {
        // Inside a word, as in `x86_64`, it means nothing.
        let is_plain = letter == '_'
            && words[..at].ends_with(char::is_alphanumeric)
            && words[at + 1..].starts_with(char::is_alphanumeric);
        if "\\`*_[]<>|&#~$".contains(letter) && !is_plain {
            text.push('\\');
        }
        text.push(letter);
    }
    text
}

/// A span of code in Markdown, on one line.
pub fn as_code(words: &str) -> String {
    let longest_run = words.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", archfit::text::printable(words))
}
