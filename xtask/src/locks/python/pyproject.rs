//! pyproject.toml, for what a lock file does not record.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::pin::{parse_toml, read_text};
use super::selection::{Names, Selection, names};
use crate::locks::normalise;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Pyproject {
    project: Project,
    dependency_groups: BTreeMap<String, Vec<GroupEntry>>,
    tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    name: String,
    dependencies: Vec<String>,
    optional_dependencies: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum GroupEntry {
    Requirement(String),
    Include {
        #[serde(rename = "include-group")]
        group: String,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tools {
    uv: Uv,
    poetry: Poetry,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Uv {
    default_groups: Option<DefaultGroups>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub(super) enum DefaultGroups {
    Named(Vec<String>),
    /// "all".
    Word(String),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Poetry {
    dependencies: Dependencies,
    dev_dependencies: Dependencies,
    extras: BTreeMap<String, Vec<String>>,
    group: BTreeMap<String, Group>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Group {
    optional: bool,
    include_groups: Vec<String>,
    dependencies: Dependencies,
}

/// Each value is a version, a table, or a list of tables.
type Dependencies = BTreeMap<String, toml::Value>;

/// A package that a Poetry project asks for itself.
pub(super) struct Wanted {
    pub name: String,
    pub source: Option<String>,
}

impl DefaultGroups {
    pub fn among(&self, offered: &Names) -> Names {
        match self {
            Self::Named(groups) => &names(groups) & offered,
            Self::Word(word) if word == "all" => offered.clone(),
            Self::Word(_) => Names::new(),
        }
    }
}

impl Pyproject {
    /// The one in `folder`, which starts at the lock file's own.
    pub fn beside(root: &Path, selection: &Selection, folder: &str) -> Result<Option<Self>> {
        let file = Path::new(selection.file).with_file_name(folder).join("pyproject.toml");
        if !root.join(&file).exists() {
            return Ok(None);
        }
        let file = file.display().to_string();
        let text = read_text(root, &file, selection.origin)?;
        parse_toml(&text).with_context(|| format!("cannot read {file}"))
    }

    pub fn uvs_default_groups(self) -> Option<DefaultGroups> {
        self.tool.uv.default_groups
    }

    pub fn poetrys_groups(&self) -> Names {
        let mut groups = names(self.dependency_groups.keys().chain(self.tool.poetry.group.keys()));
        if !self.tool.poetry.dev_dependencies.is_empty() {
            groups.insert("dev".to_owned());
        }
        groups
    }

    pub fn is_optional(&self, group: &str) -> bool {
        self.tool.poetry.group.iter().any(|(name, own)| own.optional && normalise(name) == group)
    }

    /// What the selection's extras and groups ask for, on its platform.
    pub fn wanted_by_poetry(&self, selection: &Selection) -> Result<Vec<Wanted>> {
        let (project, poetry) = (&self.project, &self.tool.poetry);
        let (mut lines, mut tables) =
            (Vec::from_iter(&project.dependencies), vec![&poetry.dependencies]);
        let (mut pending, mut seen) = (Vec::from_iter(selection.groups.clone()), Names::new());
        while let Some(group) = pending.pop().map(|group| normalise(&group)) {
            if !seen.insert(group.clone()) {
                continue;
            }
            for entry in named(&self.dependency_groups, &group).into_iter().flatten() {
                match entry {
                    GroupEntry::Requirement(line) => lines.push(line),
                    GroupEntry::Include { group } => pending.push(group.clone()),
                }
            }
            if let Some(own) = named(&poetry.group, &group) {
                tables.push(&own.dependencies);
                pending.extend(own.include_groups.iter().cloned());
            }
            tables.extend((group == "dev").then_some(&poetry.dev_dependencies));
        }

        let (mut wanted, mut for_extras) = (Vec::new(), Names::new());
        let (mut extras, mut seen) = (Vec::from_iter(selection.extras.clone()), Names::new());
        loop {
            for line in lines.drain(..) {
                let (requirement, marker) = line.rsplit_once(';').unzip();
                let mut words = requirement
                    .unwrap_or(line)
                    .split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
                let name = normalise(words.next().unwrap_or_default());
                if selection.condition(marker, &selection.extras)?.is_false() {
                    continue;
                }
                // `all = ["app[cpu,web]"]` stands for other extras.
                if name == normalise(&project.name) {
                    extras.extend(words.map(normalise));
                }
                wanted.push(Wanted { name, source: None });
            }
            let Some(extra) = extras.pop() else { break };
            if seen.insert(extra.clone()) {
                lines.extend(named(&project.optional_dependencies, &extra).into_iter().flatten());
                for_extras.extend(names(named(&poetry.extras, &extra).into_iter().flatten()));
            }
        }
        for_extras.extend(wanted.iter().map(|wanted| wanted.name.clone()));

        for (name, value) in tables.into_iter().flatten() {
            let name = normalise(name);
            for choice in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                let text = |key| choice.get(key).and_then(toml::Value::as_str);
                let is_optional =
                    choice.get("optional").and_then(toml::Value::as_bool) == Some(true);
                let applies = (!is_optional || for_extras.contains(&name))
                    && text("platform").is_none_or(|platform| platform == "linux")
                    && !selection.condition(text("markers"), &selection.extras)?.is_false();
                if applies {
                    let source = Some(normalise(text("source").unwrap_or(PYPI)));
                    wanted.push(Wanted { name: name.clone(), source });
                }
            }
        }
        Ok(wanted)
    }
}

/// Poetry's name for the default source.
pub(super) const PYPI: &str = "pypi";

fn named<'a, T>(table: &'a BTreeMap<String, T>, name: &str) -> Option<&'a T> {
    table.iter().find(|(key, _)| normalise(key) == name).map(|(_, value)| value)
}
