//! The `platforms` key: which machines a variant has an image for, and what differs between them.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, bail};
use archfit::catalog::{self, PlatformImage};
use serde::Deserialize;
use serde::de::{self, Deserializer};

use super::naming::ArchEntry;
use super::schema::{self, Base, ExtraFile};
use super::{Config, PATH, Spec, Variant};
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::hint::hinted;
use crate::support::yaml::refuse;

/// A list of platforms, or a mapping from each to its own settings. It is never empty.
#[derive(Clone)]
pub(super) struct Platforms(BTreeMap<System, Entry>);

#[derive(Clone, Default)]
struct Entry {
    /// The platform as the config spells it.
    key: String,
    settings: Settings,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Settings {
    archs: Option<Vec<ArchEntry>>,
    packages: Vec<Spec>,
    cargo: schema::Cargo,
    #[serde(deserialize_with = "super::values::base")]
    base: Option<Base>,
    files: Vec<ExtraFile>,
}

/// A variant as it is written for one platform.
pub(super) struct View {
    pub target: System,
    pub own: schema::Variant,
    /// The path in the config that its `archs` came from.
    pub archs_at: Vec<String>,
}

impl Platforms {
    pub fn systems(&self) -> impl Iterator<Item = System> {
        self.0.keys().copied()
    }
}

/// One for each of the variant's platforms. A platform's settings win over the general ones.
pub(super) fn views(file: &schema::File, name: &str, own: &schema::Variant) -> Vec<View> {
    let listed = own.platforms.as_ref().or(file.platforms.as_ref());
    let targets = listed.map_or(vec![System::DEFAULT], |listed| listed.systems().collect());
    let mut views = Vec::new();
    for target in targets {
        let archs_at = path(&["variants", name, "archs"]);
        let mut view = View { target, own: own.clone(), archs_at };
        if let Some(Entry { key, settings }) = entry(&file.platforms, target) {
            // The top level speaks of every variant, and a CPU variant has no use for archs.
            let archs = if own.toolkit.is_some() { settings.archs.clone() } else { None };
            let settings = Settings { archs, packages: Vec::new(), ..settings.clone() };
            view.apply(settings, &["platforms", key, "archs"]);
        }
        if let Some(Entry { key, settings }) = entry(&own.platforms, target) {
            view.apply(settings.clone(), &["variants", name, "platforms", key, "archs"]);
        }
        views.push(view);
    }
    views
}

/// What the top level lists for every variant on `target`.
pub(super) fn shared_packages(file: &schema::File, target: System) -> Vec<Spec> {
    let own = entry(&file.platforms, target).map_or(&[][..], |entry| &entry.settings.packages);
    [&file.packages[..], own].concat()
}

fn entry(platforms: &Option<Platforms>, target: System) -> Option<&Entry> {
    platforms.as_ref()?.0.get(&target)
}

fn path(keys: &[&str]) -> Vec<String> {
    keys.iter().map(|&key| key.to_owned()).collect()
}

impl View {
    fn apply(&mut self, settings: Settings, archs_at: &[&str]) {
        let Settings { archs, packages, cargo, base, files } = settings;
        let own = &mut self.own;
        if archs.is_some() {
            (own.archs, self.archs_at) = (archs, path(archs_at));
        }
        own.packages.extend(packages);
        own.base = base.or(own.base.take());
        own.image.files.extend(files);

        let general = std::mem::take(&mut own.cargo);
        own.cargo = schema::Cargo {
            package: cargo.package.or(general.package),
            bins: [general.bins, cargo.bins].concat(),
            features: [general.features, cargo.features].concat(),
            default_features: cargo.default_features.or(general.default_features),
            profile: cargo.profile.or(general.profile),
            env: general.env.into_iter().chain(cargo.env).collect(),
            per_arch: cargo.per_arch.or(general.per_arch),
            static_runtime: cargo.static_runtime.or(general.static_runtime),
            uses_toolkit: cargo.uses_toolkit.or(general.uses_toolkit),
        };
    }
}

impl Variant {
    /// Names the files of this variant and platform: `cuda`, or `cuda.arm64`.
    pub fn key(&self) -> String {
        format!("{}{}", self.name, self.target.file_ending())
    }

    /// Names it in a message: `cuda`, or `cuda (linux/arm64)`.
    pub fn label(&self) -> String {
        match self.target {
            System::DEFAULT => self.name.clone(),
            other => format!("{} ({other})", self.name),
        }
    }

    /// The arguments that make a command take this image.
    pub fn selector(&self) -> String {
        match self.target {
            System::DEFAULT => self.name.clone(),
            other => format!("{} --platform {other}", self.name),
        }
    }

    /// Says whose finding it is.
    pub fn mark(&self, finding: Finding) -> Finding {
        let platform = (self.target != System::DEFAULT).then_some(self.target.platform);
        Finding { platform, ..finding.in_variant(&self.name) }
    }
}

impl Config {
    /// Each variant with all of its platforms, amd64 first.
    pub fn by_name(&self) -> impl Iterator<Item = &[Variant]> {
        self.variants.chunk_by(|one, other| one.name == other.name)
    }

    /// Each variant once, for what its platforms have in common.
    pub fn one_of_each(&self) -> impl Iterator<Item = &Variant> {
        self.by_name().map(|platforms| &platforms[0])
    }

    pub fn platforms_of(&self, name: &str) -> impl Iterator<Item = &Variant> {
        self.variants.iter().filter(move |variant| variant.name == name)
    }

    /// The named variants, or all of them, on `platform` alone if one is given.
    pub fn images(&self, names: &[String], platform: Option<System>) -> Result<Vec<&Variant>> {
        let mut images = self.variants_named(names)?;
        let Some(platform) = platform else { return Ok(images) };
        images.retain(|variant| variant.target == platform);
        let lacking = match names.iter().find(|&name| images.iter().all(|it| it.name != *name)) {
            Some(name) => format!("`{name}` is not"),
            None if images.is_empty() => "no variant is".to_owned(),
            None => return Ok(images),
        };
        bail!(hinted(
            format!("{lacking} built for {platform}"),
            format!("add it to `platforms` in {PATH}")
        ))
    }

    /// Names the platforms in a catalog's entry. With amd64 alone it stays as older readers know it.
    pub(super) fn describe_platforms(&self, entry: &mut catalog::Variant) {
        if self.platforms_of(&entry.name).all(|variant| variant.target == System::DEFAULT) {
            return;
        }
        for variant in self.platforms_of(&entry.name) {
            let own_gpu =
                if variant.target == System::DEFAULT { None } else { variant.gpu.clone() };
            entry.platforms.insert(variant.target.platform, PlatformImage::new(own_gpu));
        }
    }
}

impl<'de> Deserialize<'de> for Platforms {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let entries = deserializer.deserialize_any(ListOrMapping)?;
        let mut platforms = BTreeMap::new();
        for entry in entries {
            let system: System = entry.key.parse().map_err(|error| {
                refuse(hinted(error, "write it like [linux/amd64, linux/arm64]"))
            })?;
            if platforms.insert(system, entry).is_some() {
                return Err(refuse(hinted(format!("{system} is listed twice"), "keep one")));
            }
        }
        if platforms.is_empty() {
            return Err(refuse(hinted("there is no platform", "add one, such as linux/amd64")));
        }
        Ok(Self(platforms))
    }
}

struct ListOrMapping;

impl<'de> de::Visitor<'de> for ListOrMapping {
    type Value = Vec<Entry>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of platforms, or a mapping from each to its settings")
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Entry>, A::Error> {
        let mut entries = Vec::new();
        while let Some(key) = list.next_element()? {
            entries.push(Entry { key, ..Entry::default() });
        }
        Ok(entries)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Vec<Entry>, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, settings)) = map.next_entry::<String, Option<Settings>>()? {
            entries.push(Entry { key, settings: settings.unwrap_or_default() });
        }
        Ok(entries)
    }
}
