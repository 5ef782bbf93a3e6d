//! A real kube-scheduler places each variant's pod on the nodes that `pick` says it fits, and on
//! no others. docs/large-check.md says how to run this.

mod servers;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::process::Command;

use archfit::catalog::Catalog;
use serde_json::{Value, json};

use servers::{Cluster, wait_for};
use support::catalog_of_two_platforms;

const GPUS: [&str; 10] = ["3.7", "5.2", "6.1", "7.5", "8.6", "8.7", "9.0", "12.0", "12.1", "13.0"];
const DRIVERS: [&str; 4] = ["470", "550", "580", "590"];

struct Node {
    arch: &'static str,
    gpu: &'static str,
    driver: &'static str,
}

impl Node {
    fn name(&self) -> String {
        format!("{}-{}-{}", self.arch, self.gpu, self.driver)
    }

    fn manifest(&self) -> Value {
        let (major, minor) = self.gpu.split_once('.').unwrap();
        // Older releases of GPU Feature Discovery have only the first name.
        let driver_label = if self.driver == "550" { "driver" } else { "driver-version" };
        let labels = json!({
            "name": self.name(),
            "kubernetes.io/arch": self.arch,
            "nvidia.com/gpu.compute.major": major,
            "nvidia.com/gpu.compute.minor": minor,
            format!("nvidia.com/cuda.{driver_label}.major"): self.driver,
            "feature.node.kubernetes.io/cpu-cpuid.AVX2": "true",
            "feature.node.kubernetes.io/cpu-cpuid.FMA3": "true",
        });
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": { "name": self.name(), "labels": labels },
            "status": { "allocatable": { "pods": "10" }, "capacity": { "pods": "10" } },
        })
    }

    /// `alone` lists one variant, so `pick` says whether that one fits.
    fn is_fitted_by(&self, alone: &Catalog) -> bool {
        let (sm, Self { driver, arch, .. }) = (self.gpu.replace('.', ""), self);
        let arguments = format!("--gpu sm_{sm} --driver {driver} --platform {arch}");
        let pick = archfit(alone, &format!("pick --json {arguments}"));
        let pick: Value = serde_json::from_str(&pick).unwrap_or_default();
        let runs_on_gpu = pick["warn"] == false && pick["gpus"][0]["fits"] == "yes";
        pick["switch_to"].is_object() && (alone.variants[0].gpu.is_none() || runs_on_gpu)
    }

    /// A pod that can go to this node or to none.
    fn pod(&self, name: &str, affinity: &str) -> String {
        let affinity = affinity.replace('\n', "\n    ");
        format!(
            "apiVersion: v1\nkind: Pod\nmetadata: {{ name: {name} }}\nspec:\n  \
             containers: [{{ name: app, image: app }}]\n  nodeSelector: {{ name: {} }}\n  \
             affinity:\n    {affinity}",
            self.name()
        )
    }
}

fn archfit(catalog: &Catalog, arguments: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, catalog).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_archfit"));
    command.env_clear().env("ARCHFIT_CATALOG", file.path()).args(arguments.split(' '));
    String::from_utf8(command.output().unwrap().stdout).unwrap()
}

/// Whether each pod was placed, once the scheduler has considered all of them.
fn placements(cluster: &Cluster) -> Option<BTreeMap<String, bool>> {
    let pods: Value = serde_json::from_str(&cluster.kubectl("get pods -o json").ok()?).unwrap();
    let mut placed = BTreeMap::new();
    for pod in pods["items"].as_array()? {
        let is_scheduled = pod["status"]["conditions"][0]["status"].as_str()? == "True";
        placed.insert(pod["metadata"]["name"].as_str()?.to_owned(), is_scheduled);
    }
    Some(placed)
}

#[test]
fn the_scheduler_agrees_with_pick() {
    let mut manifests = String::new();
    let mut nodes = Vec::new();
    for arch in ["amd64", "arm64"] {
        nodes.extend(GPUS.iter().flat_map(|&gpu| DRIVERS.map(|driver| Node { arch, gpu, driver })));
    }
    for node in &nodes {
        writeln!(manifests, "---\n{}", node.manifest()).unwrap();
    }
    let catalog = catalog_of_two_platforms("cpu");
    let mut expected = BTreeMap::new();
    for variant in &catalog.variants {
        let affinity = archfit(&catalog, &format!("affinity {}", variant.name));
        let alone = Catalog::new("archfit".to_owned(), "1.0.0".to_owned(), vec![variant.clone()]);
        for node in &nodes {
            let name = format!("{}-on-{}", variant.name, node.name());
            writeln!(manifests, "---\n{}", node.pod(&name, &affinity)).unwrap();
            expected.insert(name, node.is_fitted_by(&alone));
        }
    }

    let cluster = Cluster::start();
    cluster.create(&manifests);
    let placed = wait_for("the scheduler", || placements(&cluster));
    let wrong: Vec<_> = expected.iter().filter(|&(pod, fits)| placed[pod] != *fits).collect();
    assert!(wrong.is_empty(), "pick says {wrong:?}");
    assert!(expected["cuda-on-arm64-12.1-580"] && !expected["cuda-legacy-on-amd64-6.1-590"]);
    let placed = expected.values().filter(|&&fits| fits).count();
    println!("{placed} of {} pods were placed, on {} nodes", expected.len(), nodes.len());
}
