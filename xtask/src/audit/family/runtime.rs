//! The variables with which an image makes NVIDIA's container runtime refuse a host, or keep the
//! driver or the GPUs out.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use archfit::gpu::{Branch, Capability, CudaVersion, FUTURE_GPU};

use crate::oci::spec::RunConfig;
use crate::support::finding::Finding;

const REQUIRE_CUDA: &str = "NVIDIA_REQUIRE_CUDA";
const LONGEST_SHOWN: usize = 40;

/// `served` is the oldest driver for each GPU that the image's code runs on.
pub(super) fn check(run: &RunConfig, served: &BTreeMap<Capability, Branch>) -> Vec<Finding> {
    let variables = run.variables();
    let mut findings = Vec::new();
    let capabilities = variables.get("NVIDIA_DRIVER_CAPABILITIES").filter(|list| !list.is_empty());
    if let Some(list) = capabilities
        .filter(|list| !list.split(',').any(|item| ["compute", "all"].contains(&item.trim())))
    {
        findings.push(Finding::error(
            format!(
                "NVIDIA_DRIVER_CAPABILITIES={list} leaves out `compute`, so libcuda is not mounted"
            ),
            "put `ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility` in the Dockerfile",
        ));
    }
    let hides_all = |list: &&&str| list.trim().is_empty() || list.starts_with('-');
    if let Some(list) = variables.get("CUDA_VISIBLE_DEVICES").filter(hides_all) {
        findings.push(Finding::error(
            format!("CUDA_VISIBLE_DEVICES={list:?} hides every GPU from the program"),
            "take that `ENV` out of the Dockerfile",
        ));
    }
    let is_true = |value: &&str| ["1", "t", "true"].contains(&&*value.to_ascii_lowercase());
    if variables.get("NVIDIA_DISABLE_REQUIRE").is_some_and(is_true) {
        return findings;
    }
    for (&name, &value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        let expression = match name {
            "CUDA_VERSION" if variables.get(REQUIRE_CUDA).is_none_or(|own| own.is_empty()) => {
                format!("cuda>={value}")
            }
            // It selects what a Jetson mounts, and is no condition.
            "NVIDIA_REQUIRE_JETPACK" | "NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS" => continue,
            _ if name.starts_with("NVIDIA_REQUIRE_") => value.to_owned(),
            _ => continue,
        };
        let Some(effect) = effect(&expression, served) else { continue };
        let cut = if value.chars().count() > LONGEST_SHOWN { "..." } else { "" };
        let shown: String = value.chars().take(LONGEST_SHOWN).collect();
        findings.push(Finding::warning(
            format!("{name}={shown}{cut} {effect}"),
            "put `ENV NVIDIA_DISABLE_REQUIRE=true` in the Dockerfile, or tell users that driver",
        ));
    }
    findings
}

fn effect(expression: &str, served: &BTreeMap<Capability, Branch>) -> Option<String> {
    for (&gpu, &oldest) in served.iter().filter(|&(&gpu, _)| gpu != FUTURE_GPU) {
        match admits(expression, gpu, oldest) {
            Some(true) => {}
            Some(false) => {
                return Some(format!(
                    "makes NVIDIA's runtime refuse a {gpu} GPU with driver {oldest}, which the code supports"
                ));
            }
            None => {
                return Some(
                    "cannot be read, and NVIDIA's runtime may refuse every host".to_owned(),
                );
            }
        }
    }
    None
}

/// Spaces separate alternatives, and commas the conditions of one. The host is a consumer card,
/// which the lists of data-centre brands do not excuse.
fn admits(expression: &str, gpu: Capability, driver: Branch) -> Option<bool> {
    let mut is_admitted = false;
    for alternative in expression.split_whitespace() {
        let mut holds = true;
        for condition in alternative.split(',') {
            let (key, rest) = condition.split_at(condition.find(['<', '>', '=', '!'])?);
            let value = rest.trim_start_matches(['<', '>', '=', '!']);
            let order = match key {
                "cuda" => driver.cmp(&cuda_version(value)?.branch()),
                "driver" => driver.0.cmp(&value.split('.').next()?.parse().ok()?),
                "arch" => gpu.cmp(&value.parse().ok()?),
                "brand" => "geforce".cmp(&value.to_ascii_lowercase()),
                _ => return None,
            };
            holds &= meets(order, &rest[..rest.len() - value.len()])?;
        }
        is_admitted |= holds;
    }
    Some(is_admitted)
}

fn cuda_version(text: &str) -> Option<CudaVersion> {
    let mut numbers = text.split('.').map(str::parse);
    Some(CudaVersion { major: numbers.next()?.ok()?, minor: numbers.next().unwrap_or(Ok(0)).ok()? })
}

fn meets(order: Ordering, operator: &str) -> Option<bool> {
    match operator {
        "=" => Some(order.is_eq()),
        "!=" => Some(order.is_ne()),
        "<" => Some(order.is_lt()),
        "<=" => Some(order.is_le()),
        ">" => Some(order.is_gt()),
        ">=" => Some(order.is_ge()),
        _ => None,
    }
}
