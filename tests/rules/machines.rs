//! Shorthand for hosts that hosts.jsonl has no row for.

use archfit::decision::{Build, judge};
use archfit::facts::Facts;
use archfit::{Decision, Options, State};
use serde_json::json;

use crate::hosts::host;
use crate::support::{Host, HostGpu, catalog, sm};

pub fn machine(image: &str, driver: &str, gpus: &[&str]) -> Host {
    let gpu = |capability: &&str| HostGpu {
        name: format!("card {capability}"),
        capability: sm(capability),
        total_mib: 8192,
        free_mib: 8000,
    };
    Host {
        image: image.to_owned(),
        driver: Some(driver.to_owned()),
        gpus: gpus.iter().map(gpu).collect(),
        ..host("blackwell-on-cuda")
    }
}

pub fn with_fault(mut host: Host, step: &str, code: u32) -> Host {
    host.faults.insert(step.to_owned(), json!(code));
    host
}

pub fn on_cuda(facts: &Facts) -> Decision {
    judge(&Build::Packed(catalog("cuda")), facts, &Options::default())
}

pub fn outcome(decision: &Decision) -> (State, Option<&str>, Option<u32>) {
    (
        decision.state,
        decision.switch_to.as_ref().map(|switch| &*switch.variant),
        decision.min_driver.map(|branch| branch.0),
    )
}
