//! The keys that the top level or one variant of a first config gets for its crates.

use indexmap::{IndexMap, IndexSet};

use crate::workspace::crate_table::Need;

/// Each list holds YAML.
#[derive(Default)]
pub(super) struct Section {
    pub comments: IndexSet<String>,
    /// By each package's name.
    pub packages: IndexMap<String, String>,
    pub libraries: IndexSet<String>,
    /// Lines under `cargo`.
    pub cargo: Vec<String>,
    env: IndexSet<String>,
    /// Lines under `image`.
    pub image: Vec<String>,
    files: IndexSet<String>,
}

impl Section {
    pub fn add_package(&mut self, name: &str, spec: &str) {
        let text = if spec.contains(['>', '<']) { format!("{spec:?}") } else { spec.to_owned() };
        self.packages.entry(name.to_owned()).or_insert(text);
    }

    pub fn add(&mut self, need: &Need) {
        let row = need.row;
        if row.has_settings() {
            self.comments.insert(format!("{}.", need.reason()));
        }
        need.packages().for_each(|spec| self.add_package(&spec.package, &spec.text));
        self.libraries.extend(row.libraries.iter().map(|glob| format!("{glob:?}")));
        self.env.extend(row.env.iter().map(|(name, value)| format!("{name}: {value:?}")));
        self.files.extend(row.files.iter().map(ToString::to_string));
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.comments.iter().map(|text| format!("# {text}")));
        lines.extend(list("packages", self.packages.values()));
        lines.extend(list("libraries", &self.libraries));
        let env = nested("env", self.env.iter().cloned());
        lines.extend(nested("cargo", self.cargo.iter().cloned().chain(env)));
        let files = nested("files", self.files.iter().map(|file| format!("- {file}")));
        lines.extend(nested("image", self.image.iter().cloned().chain(files)));
        lines
    }
}

fn list<'a>(key: &str, items: impl IntoIterator<Item = &'a String>) -> Option<String> {
    let items = Vec::from_iter(items.into_iter().map(String::as_str));
    (!items.is_empty()).then(|| format!("{key}: [{}]", items.join(", ")))
}

/// Nothing, if there is nothing to put under the key.
pub(super) fn nested(key: &str, lines: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut lines = Vec::from_iter(lines.into_iter().map(|line| format!("  {line}")));
    if !lines.is_empty() {
        lines.insert(0, format!("{key}:"));
    }
    lines
}
