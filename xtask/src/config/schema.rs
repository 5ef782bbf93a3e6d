//! images.yaml as it is written, before the shared settings are merged into each variant.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;

use super::naming::ArchEntry;
use super::platforms::Platforms;
use super::spec::Spec;
use super::template::{Quoted, Template};
use super::values::{
    AbsolutePath, Destination, Driver, Interval, Name, Port, Repository, Text, Toolkit, User,
};
use crate::support::size::ByteSize;

/// Declares a section with the keys that the top level and each variant have in common.
/// `#[serde(flatten)]` would do, but it cannot refuse unknown keys.
macro_rules! with_shared_keys {
    (struct $name:ident { $($own:tt)* }) => {
        #[derive(Clone, Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "kebab-case")]
        pub(super) struct $name {
            $($own)*
            #[serde(default)]
            pub packages: Vec<Spec>,
            #[serde(default)]
            pub build_packages: Vec<Spec>,
            pub platforms: Option<Platforms>,
            #[serde(default)]
            pub cargo: Cargo,
            #[serde(default)]
            pub kernels: Vec<String>,
            #[serde(default)]
            pub libraries: Vec<String>,
            #[serde(default, deserialize_with = "super::values::base")]
            pub base: Option<Base>,
            #[serde(default)]
            pub image: Image,
            pub smoke: Option<Vec<Text>>,
            pub smoke_simulated: Option<bool>,
            pub smoke_server: Option<bool>,
            #[serde(default)]
            pub waivers: Vec<Waiver>,
            #[serde(default)]
            pub locks: Vec<super::OtherLock>,
        }
    };
}

with_shared_keys!(
    struct File {
        #[serde(rename = "schema")]
        pub _schema: u64,
        pub repository: Repository,
        pub version: Option<Text>,
        pub rust: Option<Text>,
        pub build_on: Option<Platforms>,
        #[serde(default = "Template::defaults")]
        pub tags: Vec<Template>,
        #[serde(default)]
        pub may_differ: Vec<String>,
        #[serde(default)]
        pub toolchain_crates: Vec<String>,
        pub variants: IndexMap<Name, Variant>,
    }
);

with_shared_keys!(
    struct Variant {
        pub prefix: Option<Quoted>,
        pub suffix: Option<Quoted>,
        pub flavour: Option<Name>,
        pub toolkit: Option<Toolkit>,
        pub archs: Option<Vec<ArchEntry>>,
        #[serde(default)]
        pub one_per_arch: bool,
        pub min_driver: Option<Driver>,
    }
);

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Cargo {
    pub package: Option<String>,
    pub bins: Vec<String>,
    pub features: Vec<String>,
    pub default_features: Option<bool>,
    pub profile: Option<Name>,
    pub env: BTreeMap<String, Text>,
    pub uses_toolkit: Option<bool>,
    pub static_runtime: Option<bool>,
    pub per_arch: Option<bool>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct Image {
    pub user: Option<User>,
    pub workdir: Option<AbsolutePath>,
    pub entrypoint: Option<Vec<Text>>,
    pub command: Option<Vec<Text>>,
    pub env: BTreeMap<String, Option<Text>>,
    pub ports: Vec<Port>,
    pub volumes: Vec<AbsolutePath>,
    pub labels: BTreeMap<String, Text>,
    pub healthcheck: Option<Healthcheck>,
    pub stop_signal: Option<Text>,
    pub files: Vec<ExtraFile>,
    pub tools: Vec<Spec>,
    pub ca_certificates: Option<bool>,
    pub time_zones: Option<bool>,
    pub max_size: Option<ByteSize>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Healthcheck {
    pub command: Vec<Text>,
    pub interval: Option<Interval>,
    pub timeout: Option<Interval>,
    pub start_period: Option<Interval>,
    pub retries: Option<u32>,
}

/// A file or folder of the workspace to put in the image.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ExtraFile {
    pub from: String,
    pub to: Destination,
    /// Whether a link out of `from` may lead to a file that git does not track.
    #[serde(default)]
    pub follow_links: bool,
}

/// Excuses the audit's findings about the files that match a glob.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Waiver {
    pub file: String,
    pub reason: String,
}

/// Exactly one of `image` and `dockerfile` is set.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Base {
    pub image: Option<String>,
    pub dockerfile: Option<String>,
    pub context: Option<String>,
    /// The Dockerfile's stage.
    pub target: Option<String>,
    /// The Dockerfile's build arguments.
    pub args: BTreeMap<String, Text>,
    /// The `USER` that the base is known to set, where that is not `image.user`.
    pub user: Option<String>,
}

impl Waiver {
    /// A pattern without a slash matches the file's name in any folder.
    pub fn covers(&self, path: &str) -> bool {
        let subject =
            if self.file.contains('/') { path } else { path.rsplit('/').next().unwrap_or(path) };
        wildmatch::WildMatch::new(&self.file).matches(subject)
    }
}
