//! What is known about one built image, kept beside it so that it travels between CI jobs.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use anyhow::Result;
use archfit::cpu::Platform;
use archfit::text::printable;
use serde::{Deserialize, Serialize};

use super::platforms;
use super::program::{Program, Run};
use crate::config::{self, Role, Variant};
use crate::locks::Lock;
use crate::oci::{Digest, Image, Layout};
use crate::platform::System;
use crate::support::finding::Finding;
use crate::support::hint::{Explain, hinted};
use crate::support::{cache, files, tool};
use crate::workspace::{Checkout, Paths, Project, Uncommitted};

const SCHEMA: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub schema: u32,
    /// The manifest that all of this is about.
    pub digest: Digest,
    /// Absent for amd64.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    pub source: Source,
    /// Each is present only if that check passed.
    pub audit: Option<Pass>,
    pub smoke: Option<Pass>,
    /// What came of the `smoke` command, whether or not it passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<Run>,
}

/// What the image was built from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    /// `None` without git or a commit.
    pub commit: Option<String>,
    pub dirty: bool,
    pub rustc: String,
    /// The config and the locks, by path in the workspace.
    pub inputs: BTreeMap<String, Digest>,
    /// `None` in a record of release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncommitted: Option<Uncommitted>,
    /// What was different when the build ended. Nobody knows which version of it was built.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_during_build: Vec<String>,
}

/// An unknown source, which is never a clean one.
impl Default for Source {
    fn default() -> Self {
        let (rustc, inputs, changed_during_build) = Default::default();
        Self { commit: None, dirty: true, rustc, inputs, uncommitted: None, changed_during_build }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    /// Of the check's code and settings. A result is reused only while this is the same.
    #[serde(rename = "gate")]
    pub fingerprint: Digest,
    /// Of the tool's version and the variant's settings, so that another machine can compare them.
    /// `None` in a record of release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settings: Option<Digest>,
    pub evidence: Evidence,
    /// The emulator that ran it, where this machine's CPU could not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emulated: Option<String>,
    /// Absent in a record of release 0.1.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub program: Option<Program>,
    pub warnings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "evidence", rename_all = "lowercase")]
pub enum Evidence {
    /// Read from the image's bytes.
    Inspected,
    /// A CPU image started in a real container, and passed its smoke command if it has one.
    Host,
    /// The real image ran in a real container against the simulated driver.
    Simulated,
    /// The kernel ran on real hardware.
    Launched { gpu: String },
}

/// A pass's evidence, as reports and attestations give it.
#[derive(Clone, Debug, Serialize)]
pub struct Proof {
    #[serde(flatten)]
    pub evidence: Evidence,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub emulated: Option<String>,
}

/// An image in `target/images`, with its record.
pub struct Built {
    pub image: Image,
    pub record: Record,
}

impl Built {
    /// A record of another digest counts as no record, and a pass under other settings as no pass.
    pub fn open(paths: &Paths, variant: &Variant) -> Result<Self> {
        let (layout, label) = (Layout::at(&paths.layout(&variant.name)), variant.label());
        let rebuild = |problem: String| {
            hinted(problem, format!("run `{} images {}`", tool::name(), variant.selector()))
        };
        let image = platforms::open(&layout, variant.target)
            .explain(|| rebuild(format!("the image of {label} is damaged")))?
            .explain(|| rebuild(format!("{label} has not been built")))?;
        let record = Record::read_for(&layout, variant.target)
            .filter(|record| record.digest == *image.digest());
        let unknown = || Record::new(image.digest().clone(), Source::default());
        let mut record = record.unwrap_or_else(unknown).on(variant.target);
        record.withdraw_outdated(variant);
        Ok(Self { image, record })
    }

    pub fn save(&self) -> Result<()> {
        self.record.write(&self.image.layout)
    }
}

impl Source {
    /// At the end of a build that started with `checkout`.
    pub fn read(project: &Project, checkout: &Checkout, variant: &Variant) -> Result<Self> {
        let paths = &project.paths;
        let (inputs, changes) = (Self::inputs(paths, variant)?, checkout.changes(project)?);
        Ok(Self {
            commit: checkout.commit.clone(),
            dirty: checkout.is_dirty() || !changes.is_empty(),
            rustc: locked_rustc(paths, variant)?.unwrap_or_else(|| checkout.rustc.clone()),
            inputs,
            uncommitted: Some(checkout.uncommitted.clone()),
            changed_during_build: changes,
        })
    }

    pub fn change_during_build(&self) -> Option<String> {
        let paths = first_few(self.changed_during_build.iter().map(String::as_str).collect())?;
        Some(format!("{paths} changed while it was built"))
    }

    pub fn inputs(paths: &Paths, variant: &Variant) -> Result<BTreeMap<String, Digest>> {
        let mut inputs = BTreeMap::new();
        let own = [config::PATH.to_owned(), "Cargo.lock".to_owned(), Paths::lock_name(variant)];
        for name in own.into_iter().chain(variant.locks.iter().map(|lock| lock.file.clone())) {
            let path = paths.root.join(&name);
            if path.exists() {
                inputs.insert(name, Digest::of_file(&path)?);
            }
        }
        Ok(inputs)
    }
}

/// Some paths for a message. `None` if there is none.
pub fn first_few(paths: BTreeSet<&str>) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let named = printable(&Vec::from_iter(paths.iter().copied().take(MOST_NAMED)).join(", "));
    match paths.len() {
        0 => None,
        1..=MOST_NAMED => Some(named),
        count => Some(format!("{named} and {} more", count - MOST_NAMED)),
    }
}

fn locked_rustc(paths: &Paths, variant: &Variant) -> Result<Option<String>> {
    if variant.tools.iter().all(|tools| tools.role != Role::Rust) {
        return Ok(None);
    }
    let lock = Lock::read(&paths.lock(variant))?;
    let rust = lock.tools_for(Role::Rust, System::host()?).and_then(|tools| tools.package("rust"));
    Ok(rust.map(|rust| {
        format!("rustc {} ({}/{}/{})", rust.version, rust.channel, rust.subdir, rust.file)
    }))
}

impl Pass {
    pub fn proof(&self) -> Proof {
        Proof { evidence: self.evidence.clone(), emulated: self.emulated.clone() }
    }

    pub fn settings_of(variant: &Variant) -> Digest {
        cache::key(&archfit::VERSION, variant)
    }
}

impl Record {
    pub fn new(digest: Digest, source: Source) -> Self {
        Self { schema: SCHEMA, digest, platform: None, source, audit: None, smoke: None, run: None }
    }

    pub fn on(self, target: System) -> Self {
        Self { platform: (target != System::DEFAULT).then_some(target.platform), ..self }
    }

    pub fn read_for(layout: &Layout, target: System) -> Option<Self> {
        let record: Self =
            serde_json::from_slice(&files::read(&path(layout, target)).ok()?).ok()?;
        (record.schema == SCHEMA).then_some(record)
    }

    pub fn write(&self, layout: &Layout) -> Result<()> {
        let target = self.platform.and_then(System::of).unwrap_or(System::DEFAULT);
        files::write(&path(layout, target), &serde_json::to_vec_pretty(self)?)
    }

    pub fn program(&self) -> Option<&Program> {
        self.smoke.as_ref().or(self.audit.as_ref())?.program.as_ref()
    }

    /// Forgets each check that another release passed, or under other settings than `variant` has.
    pub fn withdraw_outdated(&mut self, variant: &Variant) {
        let now = Some(Pass::settings_of(variant));
        self.audit.take_if(|pass| pass.settings != now);
        self.smoke.take_if(|pass| pass.settings != now);
    }

    /// The strongest that there is.
    pub fn proof(&self) -> Option<Proof> {
        self.smoke.as_ref().or(self.audit.as_ref()).map(Pass::proof)
    }
}

fn path(layout: &Layout, target: System) -> PathBuf {
    layout.folder.join(format!("archfit-record{}.json", target.file_ending()))
}

impl fmt::Display for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.evidence, &self.emulated) {
            (evidence, None) => evidence.fmt(f),
            (Evidence::Host, Some(emulator)) => {
                write!(f, "started in a container, on a CPU emulated by {emulator}")
            }
            (evidence, Some(emulator)) => write!(f, "{evidence}, on a CPU emulated by {emulator}"),
        }
    }
}

impl fmt::Display for Evidence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inspected => f.write_str("inspected only: it has passed no smoke test"),
            Self::Host => f.write_str("started in a container, on the CPU"),
            Self::Simulated => f.write_str("simulated"),
            Self::Launched { gpu } => write!(f, "launched on {gpu}"),
        }
    }
}
