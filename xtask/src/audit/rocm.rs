//! The variables with which an image hides AMD's GPUs from HIP, or passes them off as others.

use super::{Audited, Claim, Subject};
use crate::support::finding::Finding;

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";

pub(super) fn check(subject: &Subject, audited: &Audited) -> Vec<Finding> {
    let variables = subject.image.config.config.variables();
    let mut findings = Vec::new();
    let hides = |name: &str, value: &str| {
        let message = format!("{name}={value:?} hides every AMD GPU from the program");
        Finding::error(message, subject.how_to_set(name, None))
    };
    let lacks = |chip: &str| match audited.coverage.claim() {
        Some(Claim::Amd(covered)) => !covered.iter().any(|it| it.chip().to_string() == chip),
        _ => false,
    };
    // A suffix such as `_1` limits it to one GPU.
    let is_override = |name: &str| {
        name.strip_prefix(OVERRIDE).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
    };
    for (name, value) in variables.iter().filter(|(name, _)| is_override(name)) {
        let numbers = Vec::from_iter(value.split('.').map(str::parse::<u8>));
        findings.push(match numbers[..] {
            [Ok(major), Ok(minor), Ok(step)] if lacks(&format!("gfx{major}{minor:x}{step:x}")) => {
                Finding::error(
                    format!(
                        "{name}={value} passes any GPU off as a chip that the image has no code for"
                    ),
                    subject.how_to_set(name, None),
                )
            }
            [Ok(_), Ok(_), Ok(_)] => Finding::warning(
                format!(
                    "{name}={value} gives one chip's code to any GPU, whether or not it can run it"
                ),
                format!(
                    "{}, and leave it to the users who need it",
                    subject.how_to_set(name, None)
                ),
            ),
            _ => Finding {
                hint: format!(
                    "write it like 10.3.0, with no quotes in it, or {}",
                    subject.how_to_set(name, None)
                ),
                ..hides(name, value)
            },
        });
    }
    let own = variables.get_key_value("HIP_VISIBLE_DEVICES").filter(|(_, list)| !list.is_empty());
    let hips = own.or(variables.get_key_value("CUDA_VISIBLE_DEVICES"));
    for (name, list) in hips.into_iter().chain(variables.get_key_value("ROCR_VISIBLE_DEVICES")) {
        let first = list.split(',').next().unwrap_or_default().trim();
        if first.parse::<u32>().is_err() && !first.starts_with("GPU-") {
            findings.push(hides(name, list));
        }
    }
    findings
}
