//! A variant's affinity selects the nodes that `pick` says it fits, and no others.

use std::collections::BTreeMap;

use archfit::catalog::{Catalog, GpuSupport, Variant};
use archfit::cpu::{Cpu, CpuLevel, Platform};
use archfit::decision::{Choice, NodeAffinity, choose, pick};
use archfit::facts::Device;
use archfit::gpu::{Branch, Capability, Fit};
use serde_json::Value;

use crate::support::{archs, catalog_of_two_platforms};

type Labels = BTreeMap<String, String>;

/// As Kubernetes reads it: any term, all of its expressions, and never a missing label.
fn selects(affinity: &Value, node: &Labels) -> bool {
    let holds = |expression: &Value| {
        let Some(label) = node.get(expression["key"].as_str().unwrap()) else { return false };
        let values = expression["values"].as_array().unwrap();
        let bound = || values[0].as_str().unwrap().parse::<u32>().unwrap();
        match expression["operator"].as_str().unwrap() {
            "In" => values.contains(&label.as_str().into()),
            "Gt" => label.parse::<u32>().is_ok_and(|label| label > bound()),
            "Lt" => label.parse::<u32>().is_ok_and(|label| label < bound()),
            other => panic!("{other}"),
        }
    };
    let terms = &affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let mut terms = terms.as_array().unwrap().iter();
    terms.any(|term| term["matchExpressions"].as_array().unwrap().iter().all(holds))
}

fn labels(cpu: Cpu, gpu: Capability, driver_label: &str, driver: u32) -> Labels {
    let mut labels = Labels::from([
        ("kubernetes.io/arch".to_owned(), cpu.platform.to_string().replace("linux/", "")),
        ("nvidia.com/gpu.compute.major".to_owned(), gpu.major().to_string()),
        ("nvidia.com/gpu.compute.minor".to_owned(), gpu.minor().to_string()),
        (format!("nvidia.com/cuda.{driver_label}.major"), driver.to_string()),
    ]);
    if cpu.level >= Some(CpuLevel::V3) {
        for feature in ["AVX2", "FMA3"] {
            labels.insert(format!("feature.node.kubernetes.io/cpu-cpuid.{feature}"), "true".into());
        }
    }
    labels
}

fn fits(variant: &Variant, cpu: Cpu, gpu: Capability, driver: u32) -> bool {
    let alone = Catalog::new("r".to_owned(), "1.0.0".to_owned(), vec![variant.clone()]);
    let mut device = [Device::default()];
    device[0].capability = Some(gpu);
    match choose(&alone, cpu, &device, |catalog| pick(catalog, &device, Some(Branch(driver)))) {
        Some(Choice::Tag(_)) if variant.gpu.is_none() => true,
        Some(Choice::Tag(pick)) => !pick.warn && pick.gpus[0].fits == Fit::Yes,
        _ => false,
    }
}

#[test]
fn it_agrees_with_pick_on_every_node() {
    let mut variants = catalog_of_two_platforms("cpu").variants;
    for (sass, ptx) in [("86 90a 100f", ""), ("61", "80"), ("101 87", "120f")] {
        let support = GpuSupport::new("12.9".parse().unwrap(), archs(sass, ptx));
        variants.push(Variant::new(sass.to_owned(), vec!["r:t".to_owned()], Some(support)));
    }
    let cpus = [
        Cpu::new(Platform::Amd64, Some(CpuLevel::V2)),
        Cpu::new(Platform::Amd64, Some(CpuLevel::V3)),
        Cpu::new(Platform::Arm64, None),
    ];
    for variant in &variants {
        let affinity = serde_json::to_value(NodeAffinity::of(variant).unwrap()).unwrap();
        let mut selected = 0;
        for gpu in (30..150).filter_map(Capability::from_sm) {
            for (cpu, driver) in cpus
                .iter()
                .flat_map(|&cpu| [470, 525, 570, 575, 580, 590].map(|driver| (cpu, driver)))
            {
                let expected = fits(variant, cpu, gpu, driver);
                for label in ["driver", "driver-version"] {
                    let node = labels(cpu, gpu, label, driver);
                    assert_eq!(selects(&affinity, &node), expected, "{}: {node:?}", variant.name);
                }
                selected += usize::from(expected);
            }
        }
        assert!(selected > 0, "{}", variant.name);
    }
}

#[test]
fn a_node_without_a_gpu_gets_only_the_cpu_variant() {
    let node = Labels::from([("kubernetes.io/arch".to_owned(), "amd64".to_owned())]);
    for variant in &catalog_of_two_platforms("cpu").variants {
        let affinity = serde_json::to_value(NodeAffinity::of(variant)).unwrap();
        assert_eq!(selects(&affinity, &node), variant.gpu.is_none());
    }
}

#[test]
fn a_jetson_is_selected_by_its_cuda_version_because_its_driver_has_no_number() {
    let selected = |toolkit: &str, (sass, ptx), gpu: &str, (major, minor): (u32, u32)| {
        let support = GpuSupport::new(toolkit.parse().unwrap(), archs(sass, ptx));
        let mut variant = catalog_of_two_platforms("cpu").variants.remove(0);
        variant.platforms.get_mut(&Platform::Arm64).unwrap().gpu = Some(support);
        let affinity = serde_json::to_value(NodeAffinity::of(&variant)).unwrap();
        let mut node = labels(Cpu::new(Platform::Arm64, None), gpu.parse().unwrap(), "driver", 0);
        node.insert("nvidia.com/cuda.driver.major".into(), "unknown".into());
        node.insert("nvidia.com/cuda.runtime.major".into(), major.to_string());
        node.insert("nvidia.com/cuda.runtime.minor".into(), minor.to_string());
        selects(&affinity, &node)
    };
    assert!(selected("13.0", ("110", ""), "11.0", (13, 0)));
    assert!(!selected("13.0", ("110", ""), "8.7", (13, 0)));
    assert!(!selected("13.0", ("87", ""), "8.7", (12, 6)));
    assert!(selected("12.6", ("87", ""), "8.7", (12, 2)));
    let with_ptx =
        [(12, 2), (12, 8), (13, 0)].map(|cuda| selected("12.8", ("", "80"), "8.7", cuda));
    assert_eq!(with_ptx, [false, true, true]);
}
