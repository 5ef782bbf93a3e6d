//! uv.lock: one graph for every platform and extra, of which a variant installs a part.

mod lock;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use pep508_rs::MarkerTree;

use super::pin::{Pin, parse_toml};
use super::pyproject::Pyproject;
use super::selection::{DEV, Names, Offer, Selection, list, names};
use crate::support::hint::hinted;
use lock::{Dependency, Fork, Lock, Package};

/// As a `package`, it is `--all-packages`.
const ALL: &str = "*";

/// For each package, and each of its extras, when it is installed.
type Reached<'a> = BTreeMap<(usize, Option<&'a String>), MarkerTree>;

/// What `uv sync` starts from.
struct Start<'a> {
    lock: &'a Lock,
    root: Option<&'a Package>,
    members: Vec<&'a Package>,
    /// Whether the members were named one by one. Their groups then hide the root's.
    is_narrowed: bool,
}

pub(super) fn read(text: &str, folder: &Path, selection: &mut Selection) -> Result<Vec<Pin>> {
    let lock: Lock = parse_toml(text)?;
    let message = format!("it has version {} of uv's format, and only 1 is known", lock.version);
    ensure!(lock.version == 1, hinted(message, "name the file that `uv export` makes of it"));
    let start = Start::choose(&lock, selection)?;
    start.add_default_groups(folder, selection)?;

    // An extra that a dependency turns on, as `all = ["app[cpu]"]` does, chooses its fork too.
    let mut forks = start.forks(selection, &Reached::new())?;
    let mut reached = start.walk(selection, &forks)?;
    for _ in lock.conflicts.iter().flatten() {
        let more = start.forks(selection, &reached)?;
        if more == forks {
            break;
        }
        forks = more;
        reached = start.walk(selection, &forks)?;
    }

    let mut pins = Vec::new();
    for ((index, extra), condition) in reached {
        let package = &lock.package[index];
        if extra.is_none() && package.folder().is_none() {
            let url = package.source.get("registry").or(package.source.get("url"));
            pins.push(
                Pin::new(&package.name, package.pinned(), condition, selection.file).served_by(url),
            );
        }
    }
    Ok(pins)
}

impl<'a> Start<'a> {
    fn choose(lock: &'a Lock, selection: &mut Selection) -> Result<Self> {
        let root = lock.package.iter().find(|package| package.folder() == Some("."));
        let is_member = |package: &&Package| {
            package
                .folder()
                .is_some_and(|it| it == "." || lock.manifest.members.contains(&package.name))
        };
        let members = Vec::from_iter(lock.package.iter().filter(is_member));
        let mut start = Self { lock, root, members, is_narrowed: false };
        let mut packages = names(start.members.iter().map(|member| &member.name));
        if !lock.manifest.members.is_empty() || !selection.packages.is_empty() {
            packages.insert(ALL.to_owned());
        }
        selection.choose(&Offer { packages: packages.clone(), ..start.offer() })?;

        if selection.packages.is_empty() && root.is_some() {
            start.members = Vec::from_iter(root);
        } else if !selection.packages.is_empty() && !selection.packages.contains(ALL) {
            start.members.retain(|member| selection.packages.contains(&member.name));
            start.is_narrowed = true;
        }
        let Offer { extras, groups, .. } = start.offer();
        if let Some(name) =
            (&selection.extras - &extras).union(&(&selection.groups - &groups)).next()
        {
            let how = selection
                .origin
                .choose("name that member in `package`", "name that member as a part too");
            let message =
                format!("`{name}` belongs to a member of the workspace that is not installed");
            bail!(hinted(message, format!("{how}: {}", list(&packages))));
        }
        Ok(start)
    }

    fn offer(&self) -> Offer {
        let groups = self.members.iter().chain(&self.root).flat_map(|member| member.groups());
        let groups = groups.chain(self.lock.manifest.dependency_groups.keys());
        Offer::new(self.members.iter().flat_map(|member| member.extras()), groups)
    }

    /// Older locks leave them to pyproject.toml.
    fn add_default_groups(&self, folder: &Path, selection: &mut Selection) -> Result<()> {
        let owner = match self.members[..] {
            [member] if self.is_narrowed => Some(member),
            _ => self.root,
        };
        let recorded = owner.map_or(&self.lock.manifest.default_groups, |it| &it.default_groups);
        let own_folder = owner.and_then(Package::folder).filter(|own| *own != ".");
        let offered = self.offer().groups;
        let setting =
            match (recorded, Pyproject::beside(folder, selection, own_folder.unwrap_or_default())?)
            {
                (Some(recorded), _) => Some(recorded.clone()),
                (None, Some(project)) => project.uvs_default_groups(),
                (None, None) => {
                    selection.doubt_groups(&offered, "--no-default-groups");
                    None
                }
            };
        let mut groups = setting.map(|setting| setting.among(&offered)).unwrap_or_default();
        groups.remove(DEV);
        // uv refuses a default group beside its rival, so such a build has `--no-group`.
        for rivals in &self.lock.conflicts {
            if rivals.iter().any(|fork| self.names(fork, selection)) {
                groups
                    .retain(|group| !rivals.iter().any(|fork| fork.group.as_ref() == Some(group)));
            }
        }
        selection.add_default_groups(&groups);
        Ok(())
    }

    fn names(&self, fork: &Fork, selection: &Selection) -> bool {
        let is_own = |package: &&Package| package.name == fork.package;
        let is_member = self.members.iter().any(is_own);
        match (&fork.extra, &fork.group) {
            (Some(extra), _) => is_member && selection.extras.contains(extra),
            (_, Some(group)) => {
                (is_member || self.root.iter().all(is_own)) && selection.groups.contains(group)
            }
            _ => is_member,
        }
    }

    /// The forks that are taken, by the names that they have in uv's markers.
    fn forks(&self, selection: &Selection, reached: &Reached) -> Result<Names> {
        let is_reached = |fork: &Fork| {
            fork.group.is_none()
                && reached.keys().any(|&(index, extra)| {
                    self.lock.package[index].name == fork.package && extra == fork.extra.as_ref()
                })
        };
        let mut enabled = Names::new();
        for rivals in &self.lock.conflicts {
            let taken =
                rivals.iter().filter(|fork| self.names(fork, selection) || is_reached(fork));
            let chosen = names(taken.clone().map(Fork::name));
            if chosen.len() > 1 {
                let message = format!("{} conflict", Vec::from_iter(chosen).join(" and "));
                bail!(hinted(message, "give each variant one of them"));
            }
            enabled.extend(taken.map(Fork::marker_name));
        }
        Ok(enabled)
    }

    fn wanted(&self, selection: &Selection) -> Vec<&'a Dependency> {
        let mut wanted = Vec::from_iter(&self.lock.manifest.requirements);
        for member in &self.members {
            wanted.extend(&member.dependencies);
            let extras =
                selection.extras.iter().filter_map(|it| member.optional_dependencies.get(it));
            wanted.extend(extras.flatten());
        }
        let of_root =
            self.root.map_or(&self.lock.manifest.dependency_groups, |it| &it.dev_dependencies);
        for group in &selection.groups {
            let own = self.members.iter().filter_map(|member| member.dev_dependencies.get(group));
            if !self.is_narrowed || own.clone().next().is_none() {
                wanted.extend(of_root.get(group).into_iter().flatten());
            }
            wanted.extend(own.flatten());
        }
        wanted
    }

    fn walk(&self, selection: &Selection, forks: &Names) -> Result<Reached<'a>> {
        let mut reached = Reached::new();
        let mut pending =
            Vec::from_iter(self.wanted(selection).into_iter().map(|it| (it, MarkerTree::TRUE)));
        while let Some((dependency, mut condition)) = pending.pop() {
            condition.and(selection.condition(dependency.marker.as_deref(), forks)?);
            let packages = self.lock.package.iter().enumerate();
            let packages =
                Vec::from_iter(packages.filter(|(_, package)| dependency.may_be(package)));
            ensure!(!packages.is_empty(), "the pin for {:?} is missing", dependency.name);
            for &(index, package) in &packages {
                let mut condition = condition.clone();
                if packages.len() > 1 && !package.resolution_markers.is_empty() {
                    let markers = format!("({})", package.resolution_markers.join(") or ("));
                    condition.and(selection.condition(Some(&markers), forks)?);
                }
                if condition.is_false() {
                    continue;
                }
                for extra in [None].into_iter().chain(dependency.extra.iter().map(Some)) {
                    let known = reached.entry((index, extra)).or_insert(MarkerTree::FALSE);
                    let before = known.clone();
                    known.or(condition.clone());
                    let next = match extra {
                        _ if *known == before => None,
                        Some(extra) => package.optional_dependencies.get(extra),
                        None => Some(&package.dependencies),
                    };
                    pending
                        .extend(next.into_iter().flatten().map(|next| (next, condition.clone())));
                }
            }
        }
        // A lock that does not say where it starts is installed whole.
        let manifest = &self.lock.manifest;
        if self.members.is_empty()
            && manifest.requirements.is_empty()
            && manifest.dependency_groups.is_empty()
        {
            let always = selection.condition(None, forks)?;
            reached
                .extend((0..self.lock.package.len()).map(|index| ((index, None), always.clone())));
        }
        Ok(reached)
    }
}
