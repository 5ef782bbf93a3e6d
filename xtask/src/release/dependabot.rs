//! Proves that Dependabot leaves alone the crates that must move with the toolchain.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Deserialize;
use wildmatch::WildMatch;

use crate::config;
use crate::support::files;
use crate::support::finding::Finding;
use crate::support::yaml::Document;
use crate::workspace::Project;

const PATHS: [&str; 2] = [".github/dependabot.yml", ".github/dependabot.yaml"];

#[derive(Deserialize)]
struct File {
    updates: Vec<Update>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Update {
    package_ecosystem: String,
    directory: Option<String>,
    #[serde(default)]
    directories: Vec<String>,
    #[serde(default)]
    ignore: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
struct Rule {
    dependency_name: Option<String>,
    versions: Option<serde_json::Value>,
    update_types: Option<Vec<String>>,
}

/// A repository without Dependabot has nothing to prove.
pub fn check(project: &Project) -> Result<Vec<Finding>> {
    let Some((top, name)) = find(&project.paths.root) else { return Ok(Vec::new()) };
    // A dropped dash repeats a key. Many parsers keep the last value in silence; ours fails.
    let file = Document::parse(name, &files::read(&top.join(name))?)
        .and_then(|document| document.read::<File>("see GitHub's Dependabot options reference"));
    let updates = match file {
        Ok(file) => file.updates,
        Err(error) => return Ok(vec![malformed(&error)]),
    };
    let folder = project.paths.root.strip_prefix(&top)?.to_string_lossy();
    let own: Vec<&Update> = updates.iter().filter(|update| update.is_cargo_in(&folder)).collect();
    let crates = project.config.toolchain_crates.iter();
    let unprotected = crates.filter(|name| !own.iter().all(|it| it.ignores(name)));
    let finding = |krate: &String| {
        Finding::error(
            format!(
                "{name} does not ignore every update of `{krate}` for cargo in /{folder}, though \
                 {} lists it under `toolchain-crates`",
                config::PATH
            ),
            format!(
                "put `- dependency-name: {krate}` in that entry's `ignore` list, without \
                 `versions` or `update-types`"
            ),
        )
    };
    Ok(unprotected.map(finding).collect())
}

/// The file is at the top of the git repository, which may be above the workspace.
fn find(root: &Path) -> Option<(PathBuf, &'static str)> {
    let top = root.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(root);
    [root, top].into_iter().find_map(|folder| {
        Some((folder.to_owned(), PATHS.into_iter().find(|path| folder.join(path).exists())?))
    })
}

fn malformed(error: &anyhow::Error) -> Finding {
    let mut finding = Finding::of_error(error, "repair the file");
    if finding.message.contains("is repeated") {
        finding.hint = "start each entry with its own `- `".to_owned();
    }
    finding
}

impl Update {
    fn is_cargo_in(&self, folder: &str) -> bool {
        let matches = |pattern: &String| {
            let pattern = pattern.trim_start_matches("./").trim_matches('/');
            WildMatch::new(if pattern == "." { "" } else { pattern }).matches(folder)
        };
        self.package_ecosystem == "cargo"
            && self.directory.iter().chain(&self.directories).any(matches)
    }

    fn ignores(&self, krate: &str) -> bool {
        let is_total = |rule: &&Rule| rule.versions.is_none() && rule.update_types.is_none();
        let mut names = self.ignore.iter().filter(is_total).flat_map(|rule| &rule.dependency_name);
        names.any(|pattern| WildMatch::new(pattern).matches(krate))
    }
}
