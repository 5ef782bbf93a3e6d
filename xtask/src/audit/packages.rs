//! Compares the packages that are installed in a family of images.

use std::collections::BTreeMap;

use archfit::text::printable;
use serde::Serialize;

use super::Sibling;
use crate::image::packages::Installation;
use crate::locks::Manager;
use crate::locks::may_differ;
use crate::support::finding::Finding;

#[derive(Debug, Default, Serialize)]
pub struct Comparison {
    /// How many packages several images have, at one version.
    pub agreeing: usize,
    pub differing: Vec<Difference>,
    pub only_in_some: Vec<Partial>,
    /// By image: damaged records, and the databases of other package managers.
    pub unread: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub manager: Manager,
    pub name: String,
    /// By image. One with several environments can have several.
    pub versions: BTreeMap<String, Vec<String>>,
    pub excused: bool,
}

#[derive(Debug, Serialize)]
pub struct Partial {
    pub manager: Manager,
    pub name: String,
    pub images: Vec<String>,
}

/// The patterns that excuse a difference, and what the user calls that setting.
pub struct MayDiffer<'a> {
    pub patterns: &'a [String],
    pub setting: &'a str,
}

/// One image's copies of one package.
type Holder<'a> = (&'a str, &'a [Installation]);

pub(super) fn compare(images: &[Sibling], may_differ: &MayDiffer) -> (Comparison, Vec<Finding>) {
    let (mut comparison, mut findings) = (Comparison::default(), Vec::new());
    let mut packages: BTreeMap<&(Manager, String), Vec<Holder>> = BTreeMap::new();
    for &Sibling { name: image, installed, .. } in images {
        for (key, copies) in &installed.packages {
            packages.entry(key).or_default().push((image, copies));
        }
        if let Some(first) = installed.unread.first()
            && images.len() > 1
        {
            let (count, first) = (installed.unread.len(), printable(first));
            let more = if count > 1 { format!(" and {} more", count - 1) } else { String::new() };
            let message =
                format!("the packages in {first}{more} were not read, and so not compared");
            let hint = "archfit reads the intact records of Python, conda and dpkg";
            findings.push(Finding::warning(message, hint).in_variant(image));
            comparison.unread.insert(image.to_owned(), installed.unread.clone());
        }
    }
    for ((manager, name), holders) in packages {
        if holders.len() < images.len() {
            let images = holders.iter().map(|&(image, _)| image.to_owned()).collect();
            comparison.only_in_some.push(Partial { manager: *manager, name: name.clone(), images });
        }
        if holders.len() > 1 {
            findings.extend(comparison.add(*manager, name, &holders, may_differ));
        }
    }
    (comparison, findings)
}

impl Comparison {
    fn add(
        &mut self,
        manager: Manager,
        name: &str,
        holders: &[Holder],
        may_differ: &MayDiffer,
    ) -> Option<Finding> {
        let is_same = |[a, b]: [&str; 2]| manager.is_same_version(a, b);
        let is_excused = |versions: [&str; 2]| {
            let mut patterns = may_differ.patterns.iter();
            patterns.any(|pattern| may_differ::excuses(pattern, manager, name, versions))
        };
        if unmatched(holders, is_same).is_none() {
            self.agreeing += 1;
            let build = |copy: &Installation| copy.package.build.clone();
            let first = build(&holders[0].1[0]);
            let has_other_build =
                |(_, copies): &Holder| copies.iter().all(|one| build(one) != first);
            if holders.iter().any(has_other_build) && !is_excused(["", ""]) {
                let hint =
                    format!("install one build, or add \"{name}\" to {}", may_differ.setting);
                return Some(Finding::warning(describe(manager, name, holders), printable(&hint)));
            }
            return None;
        }
        let unexcused = unmatched(holders, |versions| is_same(versions) || is_excused(versions));
        let finding = unexcused.map(|versions| {
            let (pattern, setting) =
                (may_differ::narrowest(manager, name, versions), may_differ.setting);
            let advice = match manager {
                Manager::Dpkg => "build all of them on one base, at the same time",
                Manager::Python | Manager::Conda => "install one version in all of them",
            };
            let every = if manager == Manager::Dpkg { " or \"dpkg:*\"" } else { "" };
            let hint =
                format!("{advice}; if they must differ, add \"{pattern}\"{every} to {setting}");
            Finding::error(describe(manager, name, holders), printable(&hint))
        });
        let versions = holders.iter().map(|&(image, copies)| {
            (image.to_owned(), copies.iter().map(|copy| copy.package.version.clone()).collect())
        });
        self.differing.push(Difference {
            manager,
            name: name.to_owned(),
            versions: versions.collect(),
            excused: unexcused.is_none(),
        });
        finding
    }
}

/// A version that one image has and another has no match for, with a version of that other image.
fn unmatched<'a>(
    holders: &[Holder<'a>],
    matches: impl Fn([&str; 2]) -> bool,
) -> Option<[&'a str; 2]> {
    for &(_, own) in holders {
        for &(_, theirs) in holders {
            for version in own.iter().map(|copy| &*copy.package.version) {
                if !theirs.iter().any(|other| matches([version, &other.package.version])) {
                    return Some([version, &theirs[0].package.version]);
                }
            }
        }
    }
    None
}

fn describe(manager: Manager, name: &str, holders: &[Holder]) -> String {
    let mut images_by_version: indexmap::IndexMap<String, Vec<&str>> = Default::default();
    for &(image, copies) in holders {
        let version = |Installation { package, record }: &Installation| {
            let build = package.build.as_ref().map(|build| format!(" {build}")).unwrap_or_default();
            let place = if copies.len() > 1 { format!(" ({record})") } else { String::new() };
            format!("{}{build}{place}", package.version)
        };
        let versions: Vec<String> = copies.iter().map(version).collect();
        images_by_version.entry(versions.join(" and ")).or_default().push(image);
    }
    let parts = images_by_version
        .iter()
        .map(|(version, images)| format!("{version} in {}", images.join(", ")));
    printable(&format!("the {manager} package {name} is {}", Vec::from_iter(parts).join("; ")))
}
