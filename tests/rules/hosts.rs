//! hosts.jsonl against the pure decision. tests/cli runs the same hosts end to end.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use archfit::decision::{Build, judge};
use archfit::facts::{Cuda, Device, Facts, Failure, Nvml, Probed};
use archfit::gpu::Fit;
use archfit::{Decision, Options};
use serde_json::Value;

use crate::support::{Host, catalog, gpu_uuid, hosts};

pub fn host(id: &str) -> Host {
    static HOSTS: LazyLock<Vec<Host>> = LazyLock::new(hosts);
    HOSTS.iter().find(|host| host.id == id).unwrap().clone()
}

/// What a probe would observe on the host.
pub fn facts(host: &Host) -> Facts {
    let fault = |step: &str, gpu: usize| {
        let value = host.faults.get(step).or(host.faults.get(&format!("{step}@{gpu}")))?;
        Some(match value {
            Value::String(how) if how == "hang" => Failure::Hung,
            Value::String(_) => Failure::Crashed("signal 11".to_owned()),
            code => Failure::Code { call: step.to_owned(), code: code.as_u64().unwrap() as u32 },
        })
    };
    let device = |number: usize, memory_step: &str| Device {
        name: Some(host.gpus[number].name.clone()),
        uuid: Some(gpu_uuid(number)),
        capability: Some(host.gpus[number].capability),
        free_mib: fault(memory_step, number).is_none().then_some(host.gpus[number].free_mib),
    };
    let mut facts = Facts::default();
    facts.environment.cuda_visible_devices = host.env.get("CUDA_VISIBLE_DEVICES").cloned();
    if host.has("nvml") && fault("nvml-init", 0).is_none() {
        let gpus = (0..host.gpus.len()).rev().map(|number| device(number, "nvml-memory")).collect();
        facts.nvml = Some(Nvml { driver: host.driver.clone(), gpus });
    }
    let support = match catalog(&host.image).current().unwrap().gpu.clone() {
        Some(support) if host.has("cuda") => support,
        _ => return facts,
    };

    let probe = |number: usize| {
        let gpu = host.gpus[number].capability;
        let loads = support.archs.fit(gpu) == Fit::Yes
            && host.driver.as_ref().unwrap().parse().ok() >= Some(support.floor(gpu));
        let refusal = (!loads && !host.accepts_all)
            .then(|| Failure::Code { call: "load".to_owned(), code: 209 });
        let failure = ["context", "load", "lookup", "alloc", "launch", "sync"]
            .iter()
            .find_map(|step| fault(step, number));
        Probed {
            device: device(number, "memory"),
            launch: failure.or(refusal).map_or(Ok(gpu.sm() * 10), Err),
        }
    };
    let is_visible = |number: &usize| {
        let value = facts.environment.cuda_visible_devices.as_ref();
        value.is_none_or(|value| {
            *value == number.to_string() || value.len() > 4 && gpu_uuid(*number).starts_with(value)
        })
    };
    let probed: Vec<Probed> = (0..host.gpus.len()).filter(is_visible).map(probe).collect();
    let no_device = probed.is_empty().then(|| Failure::Code { call: "init".to_owned(), code: 100 });
    facts.cuda = fault("init", 0).or(no_device).map_or(Cuda::Devices(probed), Cuda::InitFailed);
    facts
}

pub fn decide(host: &Host) -> Decision {
    let mut options = Options::default();
    if let [flag, value] = &host.args[..]
        && flag == "--min-free-mib"
    {
        options.min_free_mib = value.parse().unwrap();
    }
    judge(&Build::Packed(catalog(&host.image)), &facts(host), &options)
}

#[test]
fn every_host_gets_its_decision() {
    for host in hosts() {
        let decision = decide(&host);
        host.assert_decision(
            &serde_json::to_value(&decision).unwrap(),
            decision.exit_code(false).into(),
        );
    }
}

#[test]
fn the_text_of_every_state() {
    let why = "/usr/share/archfit/probe.fatbin is damaged: it is cut off".to_owned();
    let bad_pack = judge(
        &Build::BadPack { why, catalog: Some(catalog("cuda")) },
        &Facts::default(),
        &Options::default(),
    );
    let decisions: Vec<_> = hosts()
        .iter()
        .map(|host| (host.id.clone(), decide(host)))
        .chain([("damaged-pack".to_owned(), bad_pack)])
        .collect();
    let states: BTreeSet<String> =
        decisions.iter().map(|(_, decision)| format!("{:?}", decision.state)).collect();
    assert_eq!(states.len(), 10);
    let text: String = decisions
        .iter()
        .map(|(id, decision)| format!("# {id}: exit {}\n{decision}\n\n", decision.exit_code(false)))
        .collect();
    insta::assert_snapshot!(text);
}
