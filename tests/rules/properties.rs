//! What must hold on any machine. Each case is seeded with its number.

use archfit::gpu::{Branch, Fit};
use archfit::{Backend, State};
use fastrand::Rng;
use serde_json::json;

use crate::hosts::{decide, host};
use crate::support::{Host, HostGpu, catalog, sm};

const CASES: u64 = 3000;
const CAPABILITIES: [&str; 14] = [
    "3.7", "5.2", "6.1", "7.0", "7.5", "8.0", "8.6", "8.7", "9.0", "10.3", "11.0", "12.0", "12.1",
    "13.0",
];
const STEPS: [&str; 8] =
    ["init", "context", "memory", "load", "launch", "sync", "nvml-init", "nvml-memory"];

/// A machine whose driver works.
fn healthy(random: &mut Rng) -> Host {
    let gpus = (0..random.usize(0..4)).map(|number| HostGpu {
        name: format!("card {number}"),
        capability: sm(random.choice(CAPABILITIES).unwrap()),
        total_mib: 8192,
        free_mib: random.u64(300..8192),
    });
    Host {
        gpus: gpus.collect(),
        image: random.choice(["cuda", "cuda-legacy", "cpu"]).unwrap().to_owned(),
        driver: Some(format!("{}.1", random.choice([450, 470, 525, 550, 570, 580, 595]).unwrap())),
        ..host("blackwell-on-cuda")
    }
}

fn for_each_machine(check: impl Fn(Host, &mut Rng)) {
    (0..CASES).map(Rng::with_seed).for_each(|mut random| check(healthy(&mut random), &mut random));
}

#[test]
fn any_facts_give_a_coherent_decision() {
    for_each_machine(|mut host, random| {
        for _ in 0..random.usize(0..4) {
            let step = format!(
                "{}{}",
                random.choice(STEPS).unwrap(),
                random.choice(["", "@0", "@1"]).unwrap()
            );
            let known =
                random.choice([2, 34, 46, 98, 100, 200, 209, 221, 222, 500, 803, 999]).unwrap();
            let faults =
                [json!("hang"), json!("crash"), json!(known), json!(known), json!(random.u32(1..))];
            host.faults.insert(step, random.choice(faults).unwrap());
        }
        if let Some(value) =
            random.choice([None, None, Some(""), Some("1"), Some("GPU-a0"), Some("é,,")]).unwrap()
        {
            host.env.insert("CUDA_VISIBLE_DEVICES".to_owned(), value.to_owned());
        }
        host.accepts_all = random.bool();
        let decision = decide(&host);
        let on_gpu = matches!(decision.state, State::Ready | State::Inconclusive);
        assert_eq!(
            (decision.backend == Backend::Cuda, decision.device.is_some()),
            (on_gpu, on_gpu),
            "{host:?}"
        );
        assert!(
            decision.device.iter().all(|gpu| gpu.fits != Fit::No && decision.gpus.contains(gpu)),
            "{host:?}"
        );
        assert!(
            decision.exit_code(false) == 0
                || decision.warn && decision.fix.as_ref().is_some_and(|fix| !fix.is_empty()),
            "{host:?}"
        );
        assert!(decision.switch_to.iter().all(|switch| switch.variant != host.image), "{host:?}");
        assert_eq!(decision.log_line().lines().count(), 1);
    });
}

#[test]
fn a_suggested_tag_fits_on_a_driver_that_still_supports_every_card() {
    for_each_machine(|host, _| {
        let decision = decide(&host);
        let present = host.driver.as_ref().unwrap().parse().unwrap();
        let last = host
            .gpus
            .iter()
            .filter_map(|gpu| Branch::last_for(gpu.capability))
            .filter(|&last| last >= present)
            .min();
        assert!(
            decision.min_driver.zip(last).is_none_or(|(advised, last)| advised <= last),
            "{host:?}"
        );
        let Some(switch) = decision.switch_to.filter(|switch| switch.variant != "cpu") else {
            return;
        };
        let driver = decision.min_driver.or(host.driver.as_ref().unwrap().parse().ok());
        let suggested = catalog(&switch.variant);
        let fits = |gpu: &HostGpu| {
            suggested
                .current()
                .unwrap()
                .driver_needed(gpu.capability)
                .is_some_and(|floor| Some(floor) <= driver)
        };
        let holds = if decision.state == State::Ready {
            host.gpus.iter().all(fits)
        } else {
            host.gpus.iter().any(fits)
        };
        assert!(holds, "{host:?}");
    });
}

#[test]
fn following_the_advice_ends_in_one_step_and_never_leads_back() {
    for_each_machine(|host, _| {
        let first = decide(&host);
        // Whether an embedded GPU fits is not known before a kernel has been tried on it.
        let is_unknowable = host.gpus.iter().any(|gpu| gpu.capability == sm("8.7"));
        if is_unknowable || first.switch_to.is_none() && first.min_driver.is_none() {
            return;
        }
        let second = decide(&Host {
            image: first.switch_to.map_or(host.image.clone(), |switch| switch.variant),
            driver: first.min_driver.map(|branch| branch.to_string()).or(host.driver.clone()),
            ..host.clone()
        });
        assert!(matches!(second.state, State::Ready | State::CpuBuild), "{host:?}");
        assert_eq!(second.switch_to, None, "{host:?}");
    });
}

#[test]
fn a_busy_card_or_an_unknown_error_never_causes_a_suggestion() {
    for_each_machine(|host, random| {
        let before = decide(&host);
        let mut troubled = host.clone();
        let step = format!(
            "{}{}",
            random.choice(["context", "launch", "sync"]).unwrap(),
            random.choice(["", "@0"]).unwrap()
        );
        troubled.faults.insert(step, json!(random.choice([2, 46, 917, 12345]).unwrap()));
        let after = decide(&troubled);
        assert!(after.switch_to.is_none() || after.switch_to == before.switch_to, "{troubled:?}");
        assert!(
            after.min_driver.is_none() || after.min_driver == before.min_driver,
            "{troubled:?}"
        );
    });
}
