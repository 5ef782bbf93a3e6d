//! The only reader of images.yaml. It hands out variants with the shared settings already merged in.

mod naming;
mod per_arch;
mod platforms;
mod schema;
mod spec;
mod tags;
mod template;
mod toolkits;
mod tools;
mod validate;
mod values;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use archfit::catalog::GpuSupport;

use crate::platform::System;
use crate::support::hint::{docs_page, hinted};
use crate::support::size::ByteSize;
use crate::support::yaml::Document;
pub use schema::{Base, ExtraFile, Healthcheck, Waiver};
pub use spec::Spec;
pub use tags::Tags;
pub use template::{Stamp, Template};
pub use toolkits::compiles;
pub use tools::{OLDEST_RUST, Role, Tools};
pub use values::{Arch, OtherLock, User};

/// Where a workspace keeps its config.
pub const PATH: &str = "docker/images.yaml";
pub const SCHEMA: u64 = 1;
/// The package with Mozilla's bundle.
pub const CERTIFICATES: &str = "ca-certificates";
/// In `image.files`, a crate's name and `}` follow it.
pub const OUT_DIR: &str = "${out-dir:";

#[derive(Clone, Debug)]
pub struct Config {
    pub repository: String,
    /// Overrides the Cargo package's version in the tags.
    pub version: Option<String>,
    pub tags: Vec<Template>,
    /// The templates that this run leaves out, whose tags other runs write.
    pub other_tags: Vec<Template>,
    pub may_differ: Vec<String>,
    /// Crates that must move with the toolchain, and so not with Dependabot.
    pub toolchain_crates: Vec<String>,
    /// In order of preference, with one item for each of a variant's platforms.
    pub variants: Vec<Variant>,
}

#[derive(Clone, Debug)]
pub struct Variant {
    pub name: String,
    /// What its tags have before and after each template.
    pub prefix: String,
    pub suffix: String,
    /// Advice stays among the variants of one flavour. `None` is the default one.
    pub flavour: Option<String>,
    /// The machine that its image is for.
    pub target: System,
    /// `None` for a CPU variant.
    pub gpu: Option<GpuSupport>,
    /// For every variant of this platform. On amd64, a compiler and a sysroot are among them.
    pub shared_packages: Vec<Spec>,
    /// Beyond the shared ones. On amd64, a GPU variant's include its toolkit.
    pub packages: Vec<Spec>,
    /// What builds it, where that is locked apart from its packages.
    pub tools: Vec<Tools>,
    pub cargo: Cargo,
    /// Empty for a CPU variant.
    pub kernels: Vec<String>,
    /// Globs of sonames that are loaded with dlopen, and so cannot be found by following links.
    pub libraries: Vec<String>,
    pub base: Option<Base>,
    pub image: ImageSettings,
    pub smoke: Vec<String>,
    /// Whether `smoke` must launch a kernel on simulated GPUs, or gets none. With `None` it is tried.
    pub smoke_simulated: Option<bool>,
    /// Whether `smoke` runs beside the image's own command.
    pub smoke_server: bool,
    pub waivers: Vec<Waiver>,
    /// The lock files of other tools, which must agree with the other variants'.
    pub locks: Vec<OtherLock>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cargo {
    pub package: Option<String>,
    pub bins: Vec<String>,
    pub features: Vec<String>,
    pub default_features: bool,
    pub profile: String,
    pub env: BTreeMap<String, String>,
    pub uses_toolkit: bool,
    /// Whether nvcc's static CUDA runtime is kept, which cannot be simulated.
    pub static_runtime: bool,
    /// Whether each arch gets a build of its own in the one image. See [`Variant::builds`].
    pub per_arch: bool,
}

#[derive(Clone, Debug)]
pub struct ImageSettings {
    pub user: User,
    /// Without it, a base keeps its own.
    pub workdir: Option<String>,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    /// `None` removes a variable that archfit or the base would set.
    pub env: BTreeMap<String, Option<String>>,
    pub ports: Vec<String>,
    pub volumes: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub healthcheck: Option<Healthcheck>,
    pub stop_signal: Option<String>,
    pub files: Vec<ExtraFile>,
    /// Packages whose programs go on `PATH`.
    pub tools: Vec<Spec>,
    /// With `None`, they ship if something in the image speaks TLS.
    pub ca_certificates: Option<bool>,
    pub time_zones: bool,
    pub max_size: Option<ByteSize>,
}

impl Config {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let document = Document::parse(PATH, bytes)?;
        if let Some(schema) = document.integer("schema").filter(|&schema| schema != SCHEMA) {
            let message = format!("this cargo-archfit reads schema {SCHEMA}, not {schema}");
            return Err(document.error(
                &["schema"],
                message,
                "upgrade cargo-archfit, or write `schema: 1`",
            ));
        }
        let hint = format!("the keys and their types are listed in {}", docs_page("config.md"));
        let file: schema::File = document.read(&hint)?;
        validate::resolve(&document, file)
    }

    /// The named variants, or all of them, in the config's order and on each of their platforms.
    pub fn variants_named(&self, names: &[String]) -> Result<Vec<&Variant>> {
        let all: Vec<&str> = self.one_of_each().map(|variant| &*variant.name).collect();
        if let Some(unknown) = names.iter().find(|name| !all.contains(&name.as_str())) {
            bail!(hinted(
                format!("there is no variant `{unknown}`"),
                format!("{PATH} has {}", all.join(", "))
            ));
        }
        let is_wanted = |variant: &&Variant| names.is_empty() || names.contains(&variant.name);
        Ok(self.variants.iter().filter(is_wanted).collect())
    }

    /// Whether `may-differ` names the package.
    pub fn lets_differ(&self, package: &str) -> bool {
        self.may_differ.iter().any(|pattern| wildmatch::WildMatch::new(pattern).matches(package))
    }
}

impl ImageSettings {
    /// The folder that the user owns for its data.
    pub fn owned_folder(&self) -> &str {
        self.workdir.as_deref().unwrap_or("/data")
    }
}

impl ExtraFile {
    /// The crate whose build script made it, and its path in that script's `OUT_DIR`.
    pub fn made_by(&self) -> Option<(&str, &str)> {
        let (name, below) = self.from.strip_prefix(OUT_DIR)?.split_once('}')?;
        Some((name, below.trim_start_matches('/')))
    }
}

impl Variant {
    /// Whether it lists packages beyond those that its other settings imply.
    pub fn has_own_packages(&self) -> bool {
        self.packages
            .iter()
            .any(|spec| !["cuda-nvcc-impl", "cuda-version", CERTIFICATES].contains(&&*spec.package))
    }

    /// The fatbins that its pack must hold, each with its source. `None` is the probe's.
    pub fn fatbins(&self) -> Vec<(String, Option<&str>)> {
        let probe = self.gpu.iter().map(|_| (archfit::pack::PROBE_FILE.to_owned(), None));
        probe
            .chain(self.kernels.iter().map(|source| (fatbin_name(source), Some(&**source))))
            .collect()
    }
}

fn fatbin_name(source: &str) -> String {
    let stem = std::path::Path::new(source).file_stem().unwrap_or_default();
    format!("{}.fatbin", stem.display())
}

/// Checks a repository that was given on the command line.
pub fn parse_repository(text: &str) -> Result<String, String> {
    text.parse::<values::Repository>()
        .map(|repository| repository.0)
        .map_err(|error| error.to_string())
}

/// The next step, for a variant whose linker lacks `packages`.
pub fn how_to_add(packages: &[String]) -> String {
    let (list, tool) = (packages.join(", "), crate::support::tool::name());
    format!("add {list} to the variant's `packages` in {PATH}, then run `{tool} lock`")
}
