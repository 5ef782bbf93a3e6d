//! Progress on stderr: spinners on a terminal, plain lines anywhere else.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, Once, PoisonError, Weak};
use std::thread;
use std::time::{Duration, Instant};

use archfit::text::printable;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use crate::support::url::without_secrets;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
/// A step that took at least this long gets a closing line with its time.
const NOTEWORTHY: Duration = Duration::from_secs(5);

/// A log has no spinner, so it is told what still goes on after this long without a line.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
static LOG: LazyLock<Mutex<Log>> =
    LazyLock::new(|| Mutex::new(Log { last_line: Instant::now(), running: Vec::new() }));

struct Log {
    last_line: Instant,
    /// In the order in which they started.
    running: Vec<Weak<Work>>,
}

struct Work {
    text: String,
    started: Instant,
    detail: Mutex<String>,
}

/// Keeps a log from falling silent for as long as it lives.
#[derive(Clone)]
pub struct Heartbeat(Arc<Work>);

/// Shown for as long as it lives.
pub struct Step {
    text: String,
    bar: ProgressBar,
    heartbeat: Heartbeat,
}

/// File names and other programs' output end up here, so control characters are escaped.
pub fn line(text: impl Display) {
    coloured_line(&printable_lines(&text.to_string()));
}

/// Only for what a compiler rendered for this terminal.
pub fn coloured_line(text: &str) {
    let text = without_secrets(text);
    locked(&LOG).last_line = Instant::now();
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
    let heartbeat = heartbeat(format!("{} {subject}", verb.to_lowercase()));
    Step { text: subject.to_string(), bar, heartbeat }
}

/// For work that shows its own progress on a terminal. `text` is such as "building cuda".
pub fn heartbeat(text: String) -> Heartbeat {
    static WATCH: Once = Once::new();
    if !io::stderr().is_terminal() {
        WATCH.call_once(|| drop(thread::spawn(break_silences)));
    }
    let work = Arc::new(Work { text, started: Instant::now(), detail: Mutex::default() });
    let mut log = locked(&LOG);
    log.running.retain(|work| work.strong_count() > 0);
    log.running.push(Arc::downgrade(&work));
    Heartbeat(work)
}

fn break_silences() {
    loop {
        thread::sleep(Duration::from_secs(1));
        let overdue = locked(&LOG).overdue(Instant::now());
        if let Some(text) = overdue {
            status("Still", text);
        }
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Log {
    /// What to say of the newest work, if nothing has been said for too long.
    fn overdue(&self, now: Instant) -> Option<String> {
        let work = self.running.iter().rev().find_map(Weak::upgrade)?;
        if now - self.last_line.max(work.started) < LONGEST_SILENCE {
            return None;
        }
        let line = format!("{} ({:.0?}); {}", work.text, now - work.started, locked(&work.detail));
        Some(line.trim_end_matches("; ").to_owned())
    }
}

impl Heartbeat {
    pub fn say(&self, detail: String) {
        *locked(&self.0.detail) = detail;
    }
}

impl Step {
    /// Something to call with how far the step has come.
    pub fn reporter(&self) -> impl Fn(String) + Send + Sync + 'static {
        let (bar, heartbeat) = (self.bar.clone(), self.heartbeat.clone());
        move |text| {
            bar.set_message(printable(&text));
            heartbeat.say(text);
        }
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
        let time = self.heartbeat.0.started.elapsed();
        if time >= NOTEWORTHY {
            status("Took", format_args!("{time:.0?}: {}", self.text));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Arc, Duration, Log, heartbeat};

    #[test]
    fn a_silence_is_broken_with_the_newest_work_that_still_goes_on() {
        let [outer, inner] = ["building cuda", "solving cpu"].map(|it| heartbeat(it.to_owned()));
        outer.say("build scripts to finish: whisper-rs-sys".to_owned());
        let (start, running) = (inner.0.started, [&outer, &inner].map(|it| Arc::downgrade(&it.0)));
        let after = |seconds| start + Duration::from_secs(seconds);
        let log = Log { last_line: after(10), running: running.into() };
        assert_eq!(log.overdue(after(39)), None);
        assert_eq!(log.overdue(after(40)).unwrap(), "solving cpu (40s)");
        drop(inner);
        assert!(
            log.overdue(after(40))
                .unwrap()
                .ends_with("s); build scripts to finish: whisper-rs-sys")
        );
        drop(outer);
        assert_eq!(log.overdue(after(40)), None);
    }
}
