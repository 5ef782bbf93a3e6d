//! Reads a package's crate graph for how its CUDA build is switched on, and what that build needs.

use std::path::Path;
use std::slice;

use anyhow::{Result, bail};
use archfit::gpu::CudaVersion;
use indexmap::IndexSet;

use crate::platform::System;
use crate::support::hint::hinted;
use crate::workspace::cargo::{self, Package};
use crate::workspace::crate_table::{self, Need};
use crate::workspace::graph::{Cudarc, Graph, GraphError, Linking};
use archfit::binary::gpu_libraries;

pub(super) struct Needs {
    /// What the GPU variants turn on.
    pub gpu_features: Vec<String>,
    /// The default features without those, where the defaults include any of them.
    pub cpu_defaults: Option<Vec<String>>,
    /// False where no choice of features leaves the CUDA crates out.
    pub has_cpu_build: bool,
    pub cudarc: Option<Cudarc>,
    /// The toolkits that cudarc has bindings for. Empty where any will do.
    pub known_toolkits: Vec<CudaVersion>,
    /// What the crate table says of each build.
    pub cpu_rows: Vec<Need>,
    pub gpu_rows: Vec<Need>,
}

impl Needs {
    /// The crate that compiles for one arch at a time.
    pub fn one_arch_builder(&self) -> Option<&Need> {
        self.gpu_rows.iter().find(|need| need.row.one_per_arch)
    }

    pub fn read(root: &Path, package: &Package) -> Result<Self> {
        let mut gpu_features = Vec::from_iter(own_feature(package));
        let defaults = package.features.get("default").cloned().unwrap_or_default();
        let others: Vec<String> =
            defaults.iter().filter(|name| !turns_on_cuda(package, name)).cloned().collect();
        let cpu = graph(root, package, &others)?;
        let features = [&defaults[..], &gpu_features].concat();
        let mut gpu = graph(root, package, &features)?;
        let switches = further_switches(root, package, &features, &gpu);
        if !switches.is_empty() {
            gpu_features.extend(switches);
            gpu = graph(root, package, &[&defaults[..], &gpu_features].concat())?;
        }
        if let Some(off) = crate_table::switched_off(&gpu).first()
            && gpu_features.is_empty()
            && !gpu.uses_cuda()
            && !cargo::compiles_kernels(package)
        {
            bail!(hinted(
                format!(
                    "{} {}, and no dependency of {} can turn it on",
                    off.name, off.why, package.name
                ),
                format!("run `{}`, and then `init` again", gpu.how_to_depend_on(off.name, package))
            ));
        }

        let (mut cudarc, gpu_rows) = (gpu.cudarc(), crate_table::rows_for(&gpu, true));
        if let Some(cudarc) = cudarc.as_mut().filter(|it| it.linking == Linking::AtRunTime) {
            let spare = Vec::from_iter(gpu_rows.iter().flat_map(|need| &need.row.does_without));
            cudarc.libraries.retain(|library| !spare.iter().any(|name| *name == library.name));
        }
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
        let always_has_cuda = cpu.cuda_crates().any(|(name, _)| package.name != name)
            || gpu_features.is_empty() && cargo::compiles_kernels(package);
        Ok(Self {
            cpu_defaults: (others.len() < defaults.len()).then_some(others),
            has_cpu_build: !always_has_cuda,
            cpu_rows: if always_has_cuda { Vec::new() } else { crate_table::rows_for(&cpu, false) },
            gpu_rows,
            gpu_features,
            cudarc,
            known_toolkits,
        })
    }
}

/// The package's own switch.
fn own_feature(package: &Package) -> Option<String> {
    let own =
        package.features.keys().filter(|name| *name != "default" && turns_on_cuda(package, name));
    // An optional dependency gets a feature of its own name, which is rarely the whole switch.
    let rank = |name: &&String| {
        let is_dependency = package.dependencies.iter().any(|dependency| dependency.name == **name);
        (*name != "cuda", is_dependency, *name != "gpu", !name.contains("cuda"), name.len())
    };
    own.min_by_key(rank).cloned()
}

/// The features of its dependencies that turn CUDA on in a crate where `features` leave it off.
fn further_switches(
    root: &Path,
    package: &Package,
    features: &[String],
    with_features: &Graph,
) -> IndexSet<String> {
    let mut switches = IndexSet::new();
    for off in crate_table::switched_off(with_features) {
        let inverted = [selection(root, package, features), vec![format!("--invert={}", off.name)]];
        let users = Graph::read(root, &inverted.concat()).unwrap_or_default();
        for name in users.crates().filter_map(|(name, _)| cargo::dependency_name(package, name)) {
            let switch = format!("{name}/{}", off.feature);
            // Cargo fails if there is no such feature.
            let with = graph(root, package, &[features, slice::from_ref(&switch)].concat());
            if with
                .is_ok_and(|it| crate_table::switched_off(&it).iter().all(|it| it.name != off.name))
            {
                switches.insert(switch);
            }
        }
    }
    switches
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
fn selection(root: &Path, package: &Package, features: &[String]) -> Vec<String> {
    let mut selection = vec![
        format!("--package={}", package.name),
        format!("--target={}", System::DEFAULT.rust_target),
        "--no-default-features".to_owned(),
    ];
    let named = features.iter().filter(|name| !name.starts_with("dep:"));
    selection.extend(named.map(|name| format!("--features={name}")));
    selection.extend(root.join("Cargo.lock").exists().then(|| "--locked".to_owned()));
    selection
}

fn graph(root: &Path, package: &Package, features: &[String]) -> Result<Graph> {
    match Graph::read(root, &selection(root, package, features)) {
        Ok(graph) => Ok(graph),
        Err(GraphError::StaleLock) => {
            bail!(hinted(
                "Cargo.lock does not match Cargo.toml",
                "run `cargo update --workspace` first"
            ))
        }
        Err(GraphError::Other(error)) => bail!(hinted(
            format!("Cargo cannot resolve the crates:\n{error}"),
            "mend Cargo.toml as that says; without a network, run `cargo fetch` beforehand"
        )),
    }
}
