//! The crates that one build compiles, and what they ask of CUDA.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use archfit::gpu::CudaVersion;
use xshell::Shell;

use super::{Project, cargo, manifests};
use crate::support::digest::Digest;
use crate::support::files;
use archfit::binary::gpu_libraries::CudaLibrary;

/// The features that are on, by each crate's name and version.
#[derive(Default)]
pub struct Graph(BTreeMap<(String, String), BTreeSet<String>>);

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
        Self::ask_cargo(root, selection).map(|tree| Self::parse(&tree))
    }

    /// The same, without a call to Cargo if no manifest has changed since an earlier one.
    pub fn remembered(project: &Project, selection: &[String]) -> Result<Self, GraphError> {
        let (root, work) = (&project.paths.root, project.paths.work());
        let Some(inputs) = manifests::digest(project).filter(|_| work.exists()) else {
            return Self::read(root, selection);
        };
        let note = work.join("graphs").join(Digest::of_debug(&selection).short());
        let noted = std::fs::read_to_string(&note).unwrap_or_default();
        if let Some(tree) = noted.strip_prefix(inputs.hex()) {
            return Ok(Self::parse(tree));
        }
        let tree = Self::ask_cargo(root, selection)?;
        let _ = files::write(&note, format!("{}{tree}", inputs.hex()).as_bytes());
        Ok(Self::parse(&tree))
    }

    fn ask_cargo(root: &Path, selection: &[String]) -> Result<String, GraphError> {
        let run = |offline: Option<&str>| {
            let shell = Shell::new()?;
            let tree = cargo::command(&shell, root)
                .args(["tree", "--edges=no-dev", "--prefix=none", "--color=never"])
                .arg("--format={f}|{p}");
            tree.args(selection).args(offline).ignore_status().output()
        };
        // The graph needs each crate's manifest, so a first run may have to fetch some.
        let offline = run(Some("--offline")).ok().filter(|output| output.status.success());
        let output = offline.map_or_else(|| run(None), Ok);
        let output = output.map_err(|error| GraphError::Other(error.to_string()))?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false if stderr.contains("--locked was passed") => Err(GraphError::StaleLock),
            false => Err(GraphError::Other(stderr.trim().to_owned())),
        }
    }

    fn parse(tree: &str) -> Self {
        let mut graph = Self::default();
        for (features, package) in tree.lines().filter_map(|line| line.split_once('|')) {
            let mut words = package.split(' ').map(str::to_owned);
            let key = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
            graph.0.entry(key).or_default().extend(features.split(',').map(str::to_owned));
        }
        graph
    }

    /// Each name, with a version such as `v1.0.0`.
    pub fn crates(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.keys().map(|(name, version)| (&**name, &**version))
    }

    pub fn has(&self, name: &str) -> bool {
        self.crates().any(|(own, _)| own == name)
    }

    pub fn cudarc(&self) -> Option<Cudarc> {
        let copies = self.0.iter().filter(|((name, _), _)| name == "cudarc");
        let features: BTreeSet<&str> = copies.flat_map(|(_, on)| on).map(String::as_str).collect();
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
    pub fn known_versions(root: &Path, features: &[String]) -> anyhow::Result<Vec<CudaVersion>> {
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
