//! Reads a package's crate graph for how its CUDA build is switched on, and what that build needs.

use std::path::Path;

use anyhow::{Result, bail};
use archfit::gpu::CudaVersion;

use crate::platform::System;
use crate::support::hint::hinted;
use crate::workspace::cargo::Package;
use crate::workspace::graph::{Cudarc, Graph, GraphError};
use archfit::binary::gpu_libraries;

/// Crates whose `cuda` feature a package can use without having one of its own.
const CANDLE: [&str; 3] = ["candle-core", "candle-nn", "candle-transformers"];

/// A build crate that compiles for one arch only.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum KernelBuilder {
    BindgenCuda,
    /// From 90 on it adds the `a` suffix, which ties the code to that one GPU.
    Cudaforge,
}

pub(super) struct Needs {
    /// What the GPU variants turn on.
    pub gpu_features: Vec<String>,
    /// The default features without those, where the defaults include any of them.
    pub cpu_defaults: Option<Vec<String>>,
    /// False where no choice of features leaves the CUDA crates out.
    pub has_cpu_build: bool,
    pub kernel_builder: Option<KernelBuilder>,
    pub cudarc: Option<Cudarc>,
    /// The toolkits that cudarc has bindings for. Empty where any will do.
    pub known_toolkits: Vec<CudaVersion>,
}

impl Needs {
    pub fn read(root: &Path, package: &Package) -> Result<Self> {
        let gpu_features = gpu_features(package);
        let defaults = package.features.get("default").cloned().unwrap_or_default();
        let others: Vec<String> =
            defaults.iter().filter(|name| !turns_on_cuda(package, name)).cloned().collect();
        let cpu = graph(root, package, &others)?;
        let gpu = graph(root, package, &[&defaults[..], &gpu_features].concat())?;

        let cudarc = gpu.cudarc();
        let known_toolkits = match &cudarc {
            Some(Cudarc { version: None, .. }) => {
                let qualified = |name: &String| match name.contains('/') {
                    true => name.clone(),
                    false => format!("{}/{name}", package.name),
                };
                Cudarc::known_versions(root, &Vec::from_iter(gpu_features.iter().map(qualified)))?
            }
            _ => Vec::new(),
        };
        let builders =
            [("cudaforge", KernelBuilder::Cudaforge), ("bindgen_cuda", KernelBuilder::BindgenCuda)];
        let is_cuda_crate =
            |(name, _): (&str, &str)| package.name != name && gpu_libraries::is_cuda(name);
        Ok(Self {
            cpu_defaults: (others.len() < defaults.len()).then_some(others),
            has_cpu_build: !cpu.crates().any(is_cuda_crate),
            kernel_builder: builders
                .into_iter()
                .find(|(name, _)| gpu.has(name))
                .map(|(_, kind)| kind),
            gpu_features,
            cudarc,
            known_toolkits,
        })
    }
}

/// The package's own switch, or else candle's.
fn gpu_features(package: &Package) -> Vec<String> {
    let own =
        package.features.keys().filter(|name| *name != "default" && turns_on_cuda(package, name));
    // An optional dependency gets a feature of its own name, which is rarely the whole switch.
    let rank = |name: &&String| {
        let is_dependency = package.dependencies.iter().any(|dependency| dependency.name == **name);
        (*name != "cuda", is_dependency, *name != "gpu", !name.contains("cuda"), name.len())
    };
    if let Some(name) = own.min_by_key(rank) {
        return vec![name.clone()];
    }
    let used = package.dependencies.iter().filter(|dependency| {
        CANDLE.contains(&&*dependency.name)
            && dependency.kind == cargo_metadata::DependencyKind::Normal
    });
    used.map(|used| format!("{}/cuda", used.rename.as_ref().unwrap_or(&used.name))).collect()
}

/// Whether the feature, or one that it turns on, is named like CUDA.
fn turns_on_cuda(package: &Package, feature: &str) -> bool {
    let (mut pending, mut seen) = (vec![feature], Vec::new());
    while let Some(name) = pending.pop() {
        if name.split(['/', ':']).any(gpu_libraries::is_cuda) {
            return true;
        }
        if !seen.contains(&name) {
            seen.push(name);
            pending.extend(package.features.get(name).into_iter().flatten().map(String::as_str));
        }
    }
    false
}

/// With exactly these features on. Cargo writes Cargo.lock if there is none.
fn graph(root: &Path, package: &Package, features: &[String]) -> Result<Graph> {
    let mut selection = vec![
        format!("--package={}", package.name),
        format!("--target={}", System::DEFAULT.rust_target),
        "--no-default-features".to_owned(),
    ];
    let named = features.iter().filter(|name| !name.starts_with("dep:"));
    selection.extend(named.map(|name| format!("--features={name}")));
    selection.extend(root.join("Cargo.lock").exists().then(|| "--locked".to_owned()));
    match Graph::read(root, &selection) {
        Ok(graph) => Ok(graph),
        Err(GraphError::StaleLock) => {
            bail!(hinted(
                "Cargo.lock does not match Cargo.toml",
                "run `cargo update --workspace` first"
            ))
        }
        Err(GraphError::Other(error)) => bail!(hinted(
            format!("Cargo cannot resolve the crates:\n{error}"),
            "without a network, run `cargo fetch` beforehand"
        )),
    }
}
