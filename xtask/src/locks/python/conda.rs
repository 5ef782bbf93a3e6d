//! conda's explicit lists and conda-lock.yml.

use anyhow::{Context, Result, bail, ensure};
use archfit::text::printable;
use pep508_rs::MarkerTree;
use serde::Deserialize;

use super::location::{commit_of, path_of};
use super::pin::{Pin, at_commit};
use super::requirements::requirement;
use super::selection::{DEV, Names, Offer, Selection, list, names};
use crate::locks::{Manager, normalise};
use crate::support::hint::{Hinted, hinted};
use crate::support::yaml;

const MAIN: &str = "main";

#[derive(Deserialize)]
struct Lock {
    version: u32,
    package: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    manager: String,
    platform: String,
    url: String,
    category: Option<String>,
}

/// From a package's URL or path, which ends in `NAME-VERSION-BUILD.conda`.
pub(super) fn pin(url: &str, place: &str) -> Option<Pin> {
    let path = path_of(url).replace("%21", "!");
    let file = path.rsplit('/').next()?;
    let mut parts = file.strip_suffix(".conda").or(file.strip_suffix(".tar.bz2"))?.rsplitn(3, '-');
    let (build, version, name) = (parts.next()?, parts.next()?, parts.next()?);
    let pin = Pin::new(name, Some(version.to_owned()), MarkerTree::TRUE, place);
    Some(Pin { manager: Manager::Conda, name: printable(name), build: printable(build), ..pin })
}

pub(super) fn wrong_platform(selection: &Selection, own: &Names) -> Hinted {
    let wanted = selection.target.conda_subdir;
    let other = selection.origin.choose("", ", or pass --platform");
    hinted(
        format!("it is for {}, and not for {wanted}", list(own)),
        format!("lock it for {wanted}{other}"),
    )
}

pub(super) fn read_explicit(text: &str, selection: &mut Selection) -> Result<Vec<Pin>> {
    selection.choose(&Offer::default())?;
    let mut pins = Vec::new();
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let place = format!("{}:{number}", printable(selection.file));
        // conda-lock lists pip's packages in comments, and installs them.
        if let Some(line) = line.strip_prefix("# pip ")
            && (line.contains(" @ ") || line.contains("=="))
        {
            pins.extend(requirement(line, &place, selection).context(format!("line {number}"))?);
        } else if !line.is_empty() && !line.starts_with('#') && line != "@EXPLICIT" {
            let url = line.split(" #").next().unwrap_or(line).trim_end();
            pins.push(
                pin(url, &place).context(format!("line {number} is not a conda package's URL"))?,
            );
            let path = path_of(url);
            let subdir = path.rsplit('/').nth(1).unwrap_or_default();
            let is_platform = ["linux-", "osx-", "win-"].iter().any(|os| subdir.starts_with(os));
            if is_platform && subdir != selection.target.conda_subdir {
                bail!(wrong_platform(selection, &Names::from([printable(subdir)])));
            }
        }
    }
    Ok(pins)
}

pub(super) fn read_lock(text: &str, selection: &mut Selection) -> Result<Vec<Pin>> {
    let Lock { version, mut package } = yaml::read_generated(text)?;
    let message = format!("it has version {version} of conda-lock's format, and only 1 is known");
    ensure!(
        version == 1,
        hinted(message, "name the explicit list that `conda-lock render` makes of it")
    );
    let platforms = names(package.iter().map(|package| &package.platform));
    package.retain(|package| package.platform == selection.target.conda_subdir);
    ensure!(platforms.is_empty() || !package.is_empty(), wrong_platform(selection, &platforms));

    let categories = package.iter().filter_map(|package| package.category.as_ref());
    let (groups, extras): (Vec<_>, Vec<_>) =
        categories.partition(|name| [MAIN, DEV].contains(&name.as_str()));
    selection.choose(&Offer::new(extras, groups))?;
    let mut pins: Vec<Pin> = Vec::new();
    for Package { name, version, manager, url, category, .. } in package {
        let category = normalise(category.as_deref().unwrap_or(MAIN));
        if category != MAIN
            && !selection.extras.contains(&category)
            && !selection.groups.contains(&category)
        {
            continue;
        }
        let pin = if manager == "conda" {
            pin(&url, selection.file)
                .context(format!("the URL of {name} is not a conda package's"))?
        } else {
            python_pin(&name, &version, &url, selection.file)
        };
        // A package is listed once for each category that needs it.
        if !pins.iter().any(|other| (&other.name, other.manager) == (&pin.name, pin.manager)) {
            pins.push(pin);
        }
    }
    Ok(pins)
}

/// One of pip's packages in a conda environment.
pub(super) fn python_pin(name: &str, version: &str, url: &String, place: &str) -> Pin {
    let version =
        commit_of(url).map_or(version.to_owned(), |commit| at_commit(Some(version), &commit));
    Pin::new(name, Some(version), MarkerTree::TRUE, place).served_by(Some(url))
}
