//! pixi.lock: the URLs that each environment installs on each platform.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::conda::{self, python_pin, wrong_platform};
use super::location::{commit_of, is_folder};
use super::pin::Pin;
use super::selection::{Offer, Selection, list, names};
use crate::locks::{Manager, normalise};
use crate::support::hint::hinted;
use crate::support::yaml;

const DEFAULT: &str = "default";

#[derive(Deserialize)]
struct Lock {
    version: u32,
    /// From version 7, a platform can have a name of its own.
    #[serde(default)]
    platforms: Vec<Platform>,
    environments: BTreeMap<String, Environment>,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Platform {
    name: String,
    subdir: Option<String>,
}

#[derive(Deserialize)]
struct Environment {
    #[serde(default)]
    packages: BTreeMap<String, Vec<Entry>>,
}

#[derive(Deserialize)]
struct Entry {
    conda: Option<String>,
    pypi: Option<String>,
    /// As `NAME[HASH] @ SOURCE`.
    conda_source: Option<String>,
}

#[derive(Deserialize)]
struct Package {
    /// Its key was `url` or `path` before version 6.
    #[serde(alias = "url", alias = "path")]
    pypi: Option<String>,
    conda: Option<String>,
    name: Option<String>,
    version: Option<String>,
}

pub(super) fn read(text: &str, selection: &mut Selection) -> Result<Vec<Pin>> {
    let lock: Lock = yaml::read_generated(text)?;
    let message =
        format!("it has version {} of pixi's format, and only 4 to 7 are known", lock.version);
    ensure!((4..=7).contains(&lock.version), hinted(message, "upgrade cargo-archfit"));
    let entries = lock.entries(selection)?;
    let packages: HashMap<&String, &Package> = (lock.packages.iter())
        .filter_map(|package| Some((package.pypi.as_ref().or(package.conda.as_ref())?, package)))
        .collect();

    let mut pins = Vec::new();
    for Entry { conda, pypi, conda_source } in entries {
        if let Some(pin) = conda.as_ref().and_then(|url| conda::pin(url, selection.file)) {
            pins.push(pin);
        } else if let Some((name, source)) =
            conda_source.as_ref().and_then(|it| it.split_once(" @ "))
        {
            if !is_folder(source) {
                let name = name.split('[').next().unwrap_or(name);
                let pin = Pin::new(
                    name,
                    commit_of(source),
                    selection.condition(None, &selection.extras)?,
                    selection.file,
                );
                pins.push(Pin { manager: Manager::Conda, ..pin });
            }
        } else {
            let url = pypi
                .as_ref()
                .or(conda.as_ref())
                .context("it lists a package of an unknown kind")?;
            if is_folder(url) {
                continue;
            }
            let Some(Package { name: Some(name), version: Some(version), .. }) = packages.get(url)
            else {
                bail!("an environment lists a package that `packages` lacks")
            };
            pins.push(python_pin(name, version, url, selection.file));
        }
    }
    Ok(pins)
}

impl Lock {
    /// Those of the chosen environment. One with several platforms for this CPU is `NAME/PLATFORM`.
    fn entries(&self, selection: &mut Selection) -> Result<&[Entry]> {
        let is_ours = |name: &String| {
            let own = self.platforms.iter().find(|platform| platform.name == *name);
            own.and_then(|own| own.subdir.as_ref()).unwrap_or(name) == selection.target.conda_subdir
        };
        let mut offered = BTreeMap::new();
        for (name, environment) in &self.environments {
            let ours =
                Vec::from_iter(environment.packages.iter().filter(|(name, _)| is_ours(name)));
            for &(platform, entries) in &ours {
                let name = if ours.len() > 1 { format!("{name}/{platform}") } else { name.clone() };
                offered.insert(normalise(&name), entries);
            }
        }
        let platforms = names(self.environments.values().flat_map(|it| it.packages.keys()));
        ensure!(!offered.is_empty() || platforms.is_empty(), wrong_platform(selection, &platforms));
        let offer = Offer { environments: names(offered.keys()), ..Offer::default() };
        selection.choose(&offer)?;
        if selection.environments.is_empty() {
            selection.environments.insert(DEFAULT.to_owned());
        }
        match Vec::from_iter(selection.environments.iter().map(|name| offered.get(name)))[..] {
            [Some(entries)] => Ok(entries),
            _ => bail!(hinted(
                "a variant installs one of its environments",
                format!("name one of these: {}", list(&offer.environments))
            )),
        }
    }
}
