//! A variant's lock: every native package by channel, file name and SHA-256, and never by URL.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use rattler_conda_types::{Matches, PackageRecord, Version};
use serde::{Deserialize, Serialize};

use crate::config::Spec;
use crate::platform::System;
use crate::support::digest::Digest;
use crate::support::hint::{Explain, hinted};
use crate::support::{files, tool};

use super::LockedTools;

const SCHEMA: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    pub schema: u32,
    pub variant: String,
    pub platform: String,
    /// The specs that it was solved for, which tie it to the config.
    pub shared_specs: Vec<String>,
    pub variant_specs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<LockedBase>,
    /// Sorted by name.
    pub packages: Vec<Package>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<LockedTools>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockedBase {
    pub image: String,
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub channel: String,
    pub subdir: String,
    pub file: String,
    pub sha256: String,
    pub size: u64,
    pub license: Option<String>,
    /// Names only, without virtual packages.
    pub depends: Vec<String>,
}

/// Some packages of a lock with all that they depend on.
pub struct Closure<'a> {
    pub packages: Vec<&'a Package>,
    /// Each name that the lock lacks, with the package that needs it.
    pub missing: BTreeMap<&'a str, Option<&'a str>>,
}

impl Lock {
    pub fn new(
        variant: &str,
        target: System,
        shared: &[Spec],
        own: &[Spec],
        mut packages: Vec<Package>,
    ) -> Self {
        packages.sort_by(|a, b| a.name.cmp(&b.name));
        Self {
            schema: SCHEMA,
            variant: variant.to_owned(),
            platform: target.conda_subdir.to_owned(),
            shared_specs: spec_texts(shared),
            variant_specs: spec_texts(own),
            base: None,
            packages,
            tools: Vec::new(),
        }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let (name, relock) = (path.display(), format!("{} lock", tool::name()));
        let json = files::text(&name, &files::read(path)?)?;
        if let Some(index) = json.lines().position(|line| line.starts_with("<<<<<<<")) {
            bail!(hinted(
                format!("{name}:{} has the markers of a merge conflict", index + 1),
                format!("keep one side, as `git checkout --ours` does, and run `{relock}`")
            ));
        }
        if let Some(schema) = newer_schema(json.as_bytes()) {
            bail!(hinted(
                format!("{name} has schema {schema}, which needs a newer cargo-archfit"),
                "upgrade cargo-archfit"
            ));
        }
        Self::parse(json.as_bytes()).explain(|| {
            hinted(
                format!("{name} is malformed"),
                format!("restore it from git; or delete it, pins and all, and run `{relock}`"),
            )
        })
    }

    pub fn parse(json: &[u8]) -> Result<Self> {
        let lock: Self = serde_json::from_slice(json)?;
        lock.all_packages().try_for_each(Package::validate)?;
        Ok(lock)
    }

    /// One package a line, so that a diff shows what moved.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut outline = self.clone();
        let mut lists = vec![(std::mem::take(&mut outline.packages), "  ")];
        lists.extend(
            outline.tools.iter_mut().map(|tools| (std::mem::take(&mut tools.packages), "      ")),
        );
        let mut text = serde_json::to_string_pretty(&outline)? + "\n";
        for (packages, indent) in lists {
            let line =
                |package| serde_json::to_string(package).map(|json| format!("{indent}  {json}"));
            let lines: Vec<String> = packages.iter().map(line).collect::<Result<_, _>>()?;
            let list = format!("\"packages\": [\n{}\n{indent}]", lines.join(",\n"));
            text = text.replacen("\"packages\": []", &list, 1);
        }
        files::write(path, text.as_bytes())
    }

    pub fn package(&self, name: &str) -> Option<&Package> {
        self.packages.iter().find(|package| package.name == name)
    }

    pub fn closure<'a>(&'a self, specs: &'a [Spec]) -> Closure<'a> {
        closure(&self.packages, specs)
    }
}

pub(super) fn closure<'a>(packages: &'a [Package], specs: &'a [Spec]) -> Closure<'a> {
    let mut closure = Closure { packages: Vec::new(), missing: BTreeMap::new() };
    let mut seen = BTreeSet::new();
    let mut pending: Vec<(&str, Option<&str>)> =
        specs.iter().map(|spec| (&*spec.package, None)).collect();
    while let Some((name, needed_by)) = pending.pop() {
        match packages.iter().find(|package| package.name == name) {
            _ if !seen.insert(name) => {}
            Some(package) => {
                closure.packages.push(package);
                pending
                    .extend(package.depends.iter().map(|dependency| (&**dependency, Some(name))));
            }
            None => drop(closure.missing.insert(name, needed_by)),
        }
    }
    closure.packages.sort_by_key(|package| &package.name);
    closure
}

impl Package {
    pub fn satisfies(&self, spec: &Spec) -> bool {
        spec.match_spec().is_ok_and(|spec| self.record().is_ok_and(|record| spec.matches(&record)))
    }

    /// As rattler knows it.
    pub fn record(&self) -> Result<PackageRecord> {
        let version: Version = self.version.parse()?;
        let mut record = PackageRecord::new(self.name.parse()?, version, self.build().parse()?);
        record.subdir.clone_from(&self.subdir);
        record.depends.clone_from(&self.depends);
        let sha256 = rattler_digest::parse_digest_from_hex::<rattler_digest::Sha256>(&self.sha256);
        record.sha256 = Some(sha256.with_context(|| format!("{} has no valid sha256", self.name))?);
        Ok(record)
    }

    /// The build string, which the file's name ends with.
    pub fn build(&self) -> &str {
        let stem = self.file.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
        stem.rsplit('-').next().unwrap_or_default()
    }

    fn validate(&self) -> Result<()> {
        let name = &self.name;
        let is_hash = format!("sha256:{}", self.sha256).parse::<Digest>().is_ok();
        ensure!(is_hash, "the sha256 of {name} is missing or not 64 hex digits");
        let is_plain = |text: &String| !text.contains(['/', '\\', ':']) && !text.starts_with('.');
        ensure!(
            [&self.channel, &self.subdir, &self.file].into_iter().all(is_plain),
            "{name} has a URL or a path"
        );
        let is_its_own = self.file.starts_with(&format!("{name}-{}-", self.version));
        ensure!(is_its_own, "{name} {} has the file {}", self.version, self.file);
        Ok(())
    }
}

fn newer_schema(json: &[u8]) -> Option<u32> {
    #[derive(Deserialize)]
    struct Versioned {
        schema: u32,
    }
    let Versioned { schema } = serde_json::from_slice(json).ok()?;
    (schema > SCHEMA).then_some(schema)
}

/// Sorted, because their order in the config does not matter.
pub fn spec_texts(specs: &[Spec]) -> Vec<String> {
    let texts: BTreeSet<&String> = specs.iter().map(|spec| &spec.text).collect();
    texts.into_iter().cloned().collect()
}
