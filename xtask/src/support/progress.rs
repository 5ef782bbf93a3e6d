//! Progress on stderr: spinners on a terminal, plain lines anywhere else.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use archfit::text::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::support::url::without_secrets;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
/// A step that took at least this long gets a closing line with its time.
const NOTEWORTHY: Duration = Duration::from_secs(5);

/// Shown for as long as it lives.
pub struct Step {
    text: String,
    bar: ProgressBar,
    started: Instant,
}

/// File names and other programs' output end up here, so control characters are escaped.
pub fn line(text: impl Display) {
    coloured_line(&printable_lines(&text.to_string()));
}

/// Only for what a compiler rendered for this terminal.
pub fn coloured_line(text: &str) {
    let text = without_secrets(text);
    BARS.suspend(|| drop(io::stderr().write_all(format!("{text}\n").as_bytes())));
}

/// `text` with its line breaks and tabs, and with nothing else that could steer a terminal.
pub fn printable_lines(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for piece in text.replace("\r\n", "\n").split_inclusive(['\n', '\t']) {
        let content = piece.trim_end_matches(['\n', '\t']);
        safe += &printable(content);
        safe += &piece[content.len()..];
    }
    safe
}

/// `verb` is a word such as "Installing", aligned as Cargo aligns its own.
pub fn status(verb: &str, subject: impl Display) {
    line(format_args!("{verb:>12} {}", printable(&subject.to_string())));
}

pub fn step(verb: &str, subject: impl Display) -> Step {
    status(verb, &subject);
    let style = ProgressStyle::with_template("{spinner:>12} {prefix} {msg} ({elapsed})");
    let bar = ProgressBar::new_spinner().with_style(style.expect("the template is valid"));
    let bar = BARS.add(bar.with_prefix(printable(&subject.to_string())));
    bar.enable_steady_tick(Duration::from_millis(100));
    Step { text: subject.to_string(), bar, started: Instant::now() }
}

impl Step {
    /// Something to call with how far the step has come. Only a terminal shows it.
    pub fn reporter(&self) -> impl Fn(String) + Send + Sync + 'static {
        let bar = self.bar.clone();
        move |text| bar.set_message(text)
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
        if self.started.elapsed() >= NOTEWORTHY {
            status("Took", format_args!("{:.0?}: {}", self.started.elapsed(), self.text));
        }
    }
}
