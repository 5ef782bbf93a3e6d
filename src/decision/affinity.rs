//! The Kubernetes nodes that a variant runs on, by the labels of GPU Feature Discovery.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::catalog::Variant;
use crate::cpu::{CpuLevel, Platform};
use crate::gpu::{Branch, Capability, GENERATIONS};
use crate::text::join;

const MAJOR_LABEL: &str = "nvidia.com/gpu.compute.major";
const MINOR_LABEL: &str = "nvidia.com/gpu.compute.minor";
/// The present name, and the deprecated one that is all that older releases set.
const DRIVER_LABELS: [&str; 2] =
    ["nvidia.com/cuda.driver-version.major", "nvidia.com/cuda.driver.major"];
/// The newest CUDA that the driver serves, by the same two names. Each has `.major` and `.minor`.
const CUDA_LABELS: [&str; 2] = ["nvidia.com/cuda.runtime-version", "nvidia.com/cuda.runtime"];
/// Node Feature Discovery sets these, and GPU Feature Discovery needs it.
const CPU_FEATURE_LABEL: &str = "feature.node.kubernetes.io/cpu-cpuid.";
const MINORS: usize = 10;

/// A pod's `nodeAffinity`. `Display` gives it as YAML.
#[derive(Debug, Serialize)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector,
}

/// A node must match one of the terms.
#[derive(Debug, Serialize)]
struct NodeSelector {
    #[serde(rename = "nodeSelectorTerms")]
    terms: Vec<Term>,
}

/// A node must meet all of the requirements.
#[derive(Debug, Serialize)]
struct Term {
    #[serde(rename = "matchExpressions")]
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug, Serialize)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

#[derive(Clone, Copy, Debug, Serialize)]
enum Operator {
    In,
    Gt,
    Lt,
}

/// The branches on which the variant runs on a GPU.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Drivers {
    oldest: Branch,
    newest: Option<Branch>,
}

impl NodeAffinity {
    /// `None` if the variant runs on no node, which an empty selector cannot say.
    pub fn of(variant: &Variant) -> Option<Self> {
        let mut terms = Vec::new();
        for (platform, arch) in [(Platform::Amd64, "amd64"), (Platform::Arm64, "arm64")] {
            let Some(image) = variant.on(platform) else { continue };
            let mut cpu = vec![requirement("kubernetes.io/arch", Operator::In, [arch])];
            for feature in cpu_features(image.cpu_level) {
                cpu.push(requirement(
                    &format!("{CPU_FEATURE_LABEL}{feature}"),
                    Operator::In,
                    [true],
                ));
            }
            let mut choices =
                if image.gpu.is_some() { gpu_choices(&image) } else { vec![Vec::new()] };
            if platform == Platform::Arm64 {
                choices.extend(jetson_choices(&image));
            }
            for gpu in choices {
                terms.push(Term { requirements: [cpu.clone(), gpu].concat() });
            }
        }
        (!terms.is_empty()).then_some(Self { required: NodeSelector { terms } })
    }
}

/// x86-64-v2 is not asked for: Node Feature Discovery has a label for it only from 0.19.
fn cpu_features(level: Option<CpuLevel>) -> &'static [&'static str] {
    match level {
        None | Some(CpuLevel::Baseline | CpuLevel::V2) => &[],
        Some(CpuLevel::V3) => &["AVX2", "FMA3"],
        Some(CpuLevel::V4) => &["AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL"],
    }
}

/// Each item is one range of GPUs with its drivers.
fn gpu_choices(image: &Variant) -> Vec<Vec<Requirement>> {
    let declared = image.gpu.iter().flat_map(|gpu| gpu.archs.sass.iter().chain(&gpu.archs.ptx));
    let known = GENERATIONS.iter().map(|generation| generation.capability);
    let all = declared.map(|target| target.capability).chain(known);
    // Above this, only PTX reaches a GPU, and it reaches all of them alike.
    let last_major = all.map(Capability::major).max().unwrap_or_default();

    let mut majors: BTreeMap<(Drivers, Vec<u32>), Vec<u32>> = BTreeMap::new();
    for major in 0..=last_major {
        for group in minors_by_drivers(image, major) {
            majors.entry(group).or_default().push(major);
        }
    }
    let mut ranges = Vec::new();
    for ((drivers, minors), majors) in majors {
        let mut gpus = vec![requirement(MAJOR_LABEL, Operator::In, majors)];
        gpus.extend(
            (minors.len() < MINORS).then(|| requirement(MINOR_LABEL, Operator::In, minors)),
        );
        ranges.push((gpus, drivers));
    }
    for drivers in minors_by_drivers(image, last_major + 1).into_keys() {
        ranges.push((vec![requirement(MAJOR_LABEL, Operator::Gt, [last_major])], drivers));
    }

    let mut choices = Vec::new();
    for label in DRIVER_LABELS {
        for (gpus, Drivers { oldest, newest }) in &ranges {
            let mut choice = gpus.clone();
            choice.push(requirement(label, Operator::Gt, [oldest.0.saturating_sub(1)]));
            choice.extend(newest.map(|newest| requirement(label, Operator::Lt, [newest.0 + 1])));
            choices.push(choice);
        }
    }
    choices
}

/// A Jetson's driver label is `unknown`, which no `Gt` matches, so its CUDA version stands in.
fn jetson_choices(image: &Variant) -> Vec<Vec<Requirement>> {
    let mut choices = Vec::new();
    // 11.0 is the newest Jetson.
    for gpu in (0..=110).filter_map(Capability::from_sm).filter(|gpu| gpu.is_jetson()) {
        let Some(oldest) = image.driver_needed(gpu).map(Branch::cuda) else { continue };
        let chip = [
            requirement(MAJOR_LABEL, Operator::In, [gpu.major()]),
            requirement(MINOR_LABEL, Operator::In, [gpu.minor()]),
        ];
        for label in CUDA_LABELS {
            let (major, minor) = (format!("{label}.major"), format!("{label}.minor"));
            let mut add = |cuda: &[Requirement]| choices.push([&chip, cuda].concat());
            if oldest.minor == 0 {
                add(&[requirement(&major, Operator::Gt, [oldest.major - 1])]);
            } else {
                add(&[requirement(&major, Operator::Gt, [oldest.major])]);
                add(&[
                    requirement(&major, Operator::In, [oldest.major]),
                    requirement(&minor, Operator::Gt, [oldest.minor - 1]),
                ]);
            }
        }
    }
    choices
}

fn minors_by_drivers(image: &Variant, major: u32) -> BTreeMap<Drivers, Vec<u32>> {
    let mut minors: BTreeMap<Drivers, Vec<u32>> = BTreeMap::new();
    for gpu in (0..MINORS as u32).filter_map(|minor| Capability::new(major, minor)) {
        if let Some(oldest) = image.driver_needed(gpu) {
            let drivers = Drivers { oldest, newest: Branch::last_for(gpu) };
            minors.entry(drivers).or_default().push(gpu.minor());
        }
    }
    minors
}

fn requirement<T: ToString>(
    key: &str,
    operator: Operator,
    values: impl IntoIterator<Item = T>,
) -> Requirement {
    let values = values.into_iter().map(|value| value.to_string()).collect();
    Requirement { key: key.to_owned(), operator, values }
}

/// Every key and value is one of our own words or a number, so quotes are all the escaping needed.
impl fmt::Display for NodeAffinity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nodeAffinity:\n  requiredDuringSchedulingIgnoredDuringExecution:")?;
        f.write_str("\n    nodeSelectorTerms:")?;
        for term in &self.required.terms {
            f.write_str("\n      - matchExpressions:")?;
            for Requirement { key, operator, values } in &term.requirements {
                let values = join(values.iter().map(|value| format!("\"{value}\"")), ", ");
                write!(
                    f,
                    "\n          - {{ key: {key}, operator: {operator:?}, values: [{values}] }}"
                )?;
            }
        }
        Ok(())
    }
}
