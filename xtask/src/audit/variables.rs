//! The variables with which an image makes NVIDIA's container runtime refuse a host, or keep the
//! driver or the GPUs out.

use std::cmp::Ordering;

use archfit::gpu::{Branch, Capability, CudaVersion, FUTURE_GPU};

use super::{Audited, Subject};
use crate::image::conventions::driver_folders;
use crate::oci::spec::RunConfig;
use crate::support::finding::Finding;

const REQUIRE_CUDA: &str = "NVIDIA_REQUIRE_CUDA";
const LONGEST_SHOWN: usize = 40;
const KNOWN_CAPABILITIES: [&str; 7] =
    ["compute", "compat32", "graphics", "utility", "video", "display", "ngx"];
/// Beyond any driver that a condition could mean.
const LAST_BRANCH: u32 = 1000;

/// A variable with which the runtime refuses some hosts.
pub(super) struct Condition<'a> {
    pub name: &'a str,
    value: &'a str,
    expression: String,
}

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
    let words = Vec::from_iter(
        variables.get(CAPABILITIES).into_iter().flat_map(|it| it.split(',')).map(str::trim),
    );
    if let Some(word) = words.iter().find(|it| !it.is_empty() && !KNOWN_CAPABILITIES.contains(it))
        && !words.contains(&"all")
        && findings.is_empty()
    {
        findings.push(Finding::error(
            format!("{CAPABILITIES} has the unknown word {word:?}, so NVIDIA's runtime does not start the container"),
            subject.how_to_set(CAPABILITIES, Some("compute,utility")),
        ));
    }
    let on_gke = driver_folders(subject.target)[0];
    let mut searched =
        variables.get("LD_LIBRARY_PATH").into_iter().flat_map(|it| it.split([':', ';']));
    if subject.recipe.is_none() && !searched.any(|folder| folder.trim_end_matches('/') == on_gke) {
        findings.push(Finding::warning(
            format!("LD_LIBRARY_PATH lacks {on_gke}, so it finds no driver on GKE"),
            subject.how_to_reach(on_gke),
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
    for condition @ Condition { name, value, .. } in &conditions(&subject.image.config.config) {
        let cut = if value.chars().count() > LONGEST_SHOWN { "..." } else { "" };
        let setting =
            format!("{name}={}{cut}", String::from_iter(value.chars().take(LONGEST_SHOWN)));
        // The hosts that it refuses are the very ones on which the gate has a tag to advise.
        if subject.recipe.is_some() {
            findings.push(Finding::error(
                format!("{setting} lets the NVIDIA runtime refuse the container before archfit can advise"),
                subject.how_to_set(name, None),
            ));
        } else if let Some(effect) = effect(condition, audited) {
            let step = subject.how_to_set("NVIDIA_DISABLE_REQUIRE", Some("true"));
            let hint = format!("to serve those hosts too, {step}");
            findings.push(Finding::warning(format!("{setting} {effect}"), hint));
        }
    }
    findings
}

pub(super) fn conditions(run: &RunConfig) -> Vec<Condition<'_>> {
    let variables = run.variables();
    let is_true = |value: &&str| ["1", "t", "true"].contains(&&*value.to_ascii_lowercase());
    if variables.get("NVIDIA_DISABLE_REQUIRE").is_some_and(is_true) {
        return Vec::new();
    }
    let mut conditions = Vec::new();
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
        conditions.push(Condition { name, value, expression });
    }
    conditions
}

/// The first driver from `oldest` on that supports `gpu` and meets every readable condition.
pub(super) fn first_admitted(
    conditions: &[Condition],
    gpu: Capability,
    oldest: Branch,
) -> Option<Branch> {
    let last = Branch::last_for(gpu).map_or(LAST_BRANCH, |last| last.0);
    let later = (oldest.0 + 1..=last).filter(|number| number % 5 == 0).map(Branch);
    [oldest].into_iter().chain(later).find(|&driver| {
        conditions.iter().all(|it| admits(&it.expression, gpu, driver) != Some(false))
    })
}

fn effect(condition: &Condition, audited: &Audited) -> Option<String> {
    let supported = audited.coverage.supported.iter();
    for (&gpu, &oldest) in
        supported.filter(|&(&it, _)| it != FUTURE_GPU && audited.is_meant_for(it))
    {
        let Some(is_admitted) = admits(&condition.expression, gpu, oldest) else {
            return Some("cannot be read, and NVIDIA's runtime may refuse every host".to_owned());
        };
        if !is_admitted {
            let first = first_admitted(std::slice::from_ref(condition), gpu, oldest);
            let rest =
                first.map_or("no driver will do".to_owned(), |it| format!("it asks for {it}"));
            return Some(format!(
                "makes NVIDIA's runtime refuse a {gpu} GPU with driver {oldest}, which the code supports; {rest}"
            ));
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
