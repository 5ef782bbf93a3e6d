//! The crates that one build compiles, and what they ask of CUDA.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use archfit::binary::gpu_libraries::{self, CudaLibrary};
use archfit::gpu::CudaVersion;
use xshell::{Cmd, Shell};

use super::{cargo, crate_table};

/// It only looks for a toolkit, so crates depend on it with CUDA off too.
const CUDA_FINDER: &str = "find_cuda_helper";

/// By each crate's name and version.
#[derive(Default)]
pub struct Graph(BTreeMap<(String, String), Crate>);

#[derive(Default)]
struct Crate {
    features: BTreeSet<String>,
    /// `None` unless it is a member or a path dependency.
    folder: Option<PathBuf>,
}

/// Why Cargo could not give a graph.
pub enum GraphError {
    StaleLock,
    Other(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linking {
    /// With `dlopen`, when the library is first called.
    AtRunTime,
    Dynamic,
    Static,
}

/// What cudarc's features ask for.
pub struct Cudarc {
    pub linking: Linking,
    /// The driver among them.
    pub libraries: Vec<CudaLibrary>,
    /// `None` where it goes by the toolkit that it finds.
    pub version: Option<CudaVersion>,
}

impl Graph {
    /// Of a build with the arguments `selection`.
    pub fn read(root: &Path, selection: &[String]) -> Result<Self, GraphError> {
        let shell = Shell::new().map_err(|error| GraphError::Other(error.to_string()))?;
        let tree = || cargo::command(&shell, root).args(["tree", "--edges=no-dev"]).args(selection);
        // The graph needs each crate's manifest, so a first run may have to fetch some.
        Self::ask(tree().arg("--offline")).or_else(|_| Self::ask(tree()))
    }

    /// The crates whose code can end up in the binaries: no macro, and nothing of a build script's.
    pub fn linked(cargo: Cmd, selection: &[String]) -> Result<Self> {
        let tree = cargo.args(["tree", "--edges=normal,no-proc-macro"]).args(selection);
        Self::ask(tree).map_err(|error| match error {
            GraphError::StaleLock => anyhow!("Cargo.lock does not match Cargo.toml"),
            GraphError::Other(said) => anyhow!("Cargo cannot resolve the crates:\n{said}"),
        })
    }

    fn ask(cargo_tree: Cmd) -> Result<Self, GraphError> {
        let tree = cargo_tree.args(["--prefix=none", "--color=never", "--format={f}|{p}|"]);
        let output = tree.ignore_status().output();
        let output = output.map_err(|error| GraphError::Other(error.to_string()))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(Self::parse(&String::from_utf8_lossy(&output.stdout))),
            false if stderr.contains("--locked was passed") => Err(GraphError::StaleLock),
            false => Err(GraphError::Other(stderr.trim().to_owned())),
        }
    }

    /// A line is such as `std,alloc|app v1.0.0 (/home/me/app)|`.
    fn parse(tree: &str) -> Self {
        let mut graph = Self::default();
        for (features, package) in tree.lines().filter_map(|line| line.split_once('|')) {
            let mut words = package.split([' ', '|']).map(str::to_owned);
            let key = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            let entry = graph.0.entry(key).or_default();
            entry.features.extend(features.split(',').map(str::to_owned));
            let folder = package.split_once(" (/").and_then(|(_, rest)| rest.rsplit_once(")|"));
            entry.folder = folder.map(|(folder, _)| Path::new("/").join(folder));
        }
        graph
    }

    /// Each name, with its folder.
    pub fn local_crates(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.0.iter().filter_map(|((name, _), it)| Some((&**name, it.folder.as_deref()?)))
    }

    /// Each name, with a version such as `v1.0.0`.
    pub fn crates(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys().map(|(name, version)| (&**name, &**version))
    }

    /// Those that a build without CUDA cannot have.
    pub fn cuda_crates(&self) -> impl Iterator<Item = (&str, &str)> {
        let switched = Vec::from_iter(crate_table::switched_to_cuda(self));
        self.crates().filter(move |(name, _)| {
            gpu_libraries::is_cuda(name) && *name != CUDA_FINDER || switched.contains(name)
        })
    }

    /// Whether any crate is known to.
    pub fn uses_cuda(&self) -> bool {
        self.cuda_crates().next().is_some()
            || crate_table::rows_for(self, true).iter().any(|need| need.row.toolkit.is_some())
    }

    /// The command that lets `package` name the features of a crate that it has through others.
    pub fn how_to_depend_on(&self, name: &str, package: &cargo::Package) -> String {
        let version = self.copies(name).map(|(version, _)| format!("@{version}")).next();
        format!(
            "cargo add {name}{} --no-default-features --package {}",
            version.unwrap_or_default(),
            package.name
        )
    }

    pub fn has(&self, name: &str) -> bool {
        self.crates().any(|(own, _)| own == name)
    }

    /// The version and the features of each copy of a crate.
    pub fn copies(&self, name: &str) -> impl Iterator<Item = (&str, &BTreeSet<String>)> {
        let copies = self.0.iter().filter(move |((own, _), _)| own == name);
        copies.map(|((_, version), it)| (version.trim_start_matches('v'), &it.features))
    }

    pub fn cudarc(&self) -> Option<Cudarc> {
        let features = self.copies("cudarc").flat_map(|(_, features)| features);
        let features: BTreeSet<&str> = features.map(String::as_str).collect();
        let linking = match features.contains("dynamic-linking") {
            true => Linking::Dynamic,
            false if features.contains("static-linking") => Linking::Static,
            false => Linking::AtRunTime,
        };
        let library = |feature: &&str| match *feature {
            "driver" => CudaLibrary::named("cuda"),
            "runtime" => CudaLibrary::named("cudart"),
            "nvtx" => CudaLibrary::named("nvToolsExt"),
            _ if feature.starts_with("cuda") => None,
            // Some name a version too, as `cudnn-09010` does.
            _ => CudaLibrary::named(feature.split('-').next()?),
        };
        let mut libraries: Vec<CudaLibrary> = features.iter().filter_map(library).collect();
        libraries.dedup();
        let version = features.iter().filter_map(|feature| Cudarc::version_of(feature)).max();
        self.has("cudarc").then_some(Cudarc { linking, libraries, version })
    }
}

impl Cudarc {
    /// `cuda-12060` is 12.6.
    fn version_of(feature: &str) -> Option<CudaVersion> {
        let number: u32 = feature.strip_prefix("cuda-")?.parse().ok()?;
        Some(CudaVersion { major: number / 1000, minor: number % 1000 / 10 })
    }

    /// The toolkits that the workspace's cudarc has bindings for, with these features on.
    pub fn known_versions(root: &Path, features: &[String]) -> Result<Vec<CudaVersion>> {
        let features = format!("--features={}", features.join(","));
        let arguments =
            ["metadata", "--format-version=1", "--filter-platform=host-tuple", &features];
        let metadata: cargo_metadata::Metadata =
            serde_json::from_str(&cargo::ask(root, &arguments)?)?;
        let copies = metadata.packages.iter().filter(|package| package.name == "cudarc");
        let declared = copies.flat_map(|package| package.features.keys());
        Ok(declared.filter_map(|feature| Self::version_of(feature)).collect())
    }
}
