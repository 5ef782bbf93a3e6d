//! The variables with which an image makes NVIDIA's container runtime refuse a host, or keep the
//! driver or the GPUs out.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use archfit::gpu::{Branch, Capability, CudaVersion, FUTURE_GPU};

use super::{Audited, Subject};
use crate::support::finding::Finding;

const REQUIRE_CUDA: &str = "NVIDIA_REQUIRE_CUDA";
const LONGEST_SHOWN: usize = 40;

pub(super) fn check(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    const CAPABILITIES: &str = "NVIDIA_DRIVER_CAPABILITIES";
    const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
    let variables = subject.image.config.config.variables();
    let mut findings = Vec::new();
    let needed = if audited.is_for_gpus() { "compute" } else { "utility" };
    if let Some(list) = variables.get(CAPABILITIES)
        && !list.is_empty()
        && !list.split(',').any(|item| [needed, "all"].contains(&item.trim()))
    {
        findings.push(Finding::error(
            format!("{CAPABILITIES}={list} leaves out `{needed}`, so the driver's library is not mounted"),
            subject.how_to_set(CAPABILITIES, Some("compute,utility")),
        ));
    }
    if let Some(list) = variables.get(VISIBLE)
        && audited.is_for_gpus()
        && (list.trim().is_empty() || list.starts_with('-'))
    {
        findings.push(Finding::error(
            format!("{VISIBLE}={list:?} hides every GPU from the program"),
            subject.how_to_set(VISIBLE, None),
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
        let cut = if value.chars().count() > LONGEST_SHOWN { "..." } else { "" };
        let setting =
            format!("{name}={}{cut}", String::from_iter(value.chars().take(LONGEST_SHOWN)));
        // The hosts that it refuses are the very ones on which the gate has a tag to advise.
        if subject.recipe.is_some() {
            findings.push(Finding::error(
                format!("{setting} lets the NVIDIA runtime refuse the container before archfit can advise"),
                subject.how_to_set(name, None),
            ));
        } else if let Some(effect) = effect(&expression, &audited.offered()) {
            let hint = subject.how_to_set("NVIDIA_DISABLE_REQUIRE", Some("true"));
            findings.push(Finding::warning(
                format!("{setting} {effect}"),
                hint + ", or tell users that driver",
            ));
        }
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
