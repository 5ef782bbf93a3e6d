//! The hosts to run an image on, and what it must do there. All follow from the catalog.

use std::collections::BTreeMap;

use archfit::State;
use archfit::catalog::{Catalog, GpuSupport, Variant};
use archfit::cpu::Platform;
use archfit::gpu::{Branch, Capability, Claim, Fit, Generation, Target, claims_on};

use super::Machine;
use super::simulator::Host;
use crate::config::Tags;

#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub title: String,
    pub machine: Machine,
    /// `doctor` or `smoke`.
    pub command: &'static str,
    pub state: State,
    pub exit_code: i32,
    /// The tag that it must name, if any.
    pub switch_to: Option<String>,
}

pub(super) fn for_variant(catalog: &Catalog, own: &Variant, on: Platform) -> Vec<Scenario> {
    let no_driver = |command, state| Scenario {
        title: format!("{command} without a GPU"),
        machine: Machine::NoDriver,
        command,
        state,
        exit_code: 0,
        switch_to: None,
    };
    let Some(support) = &own.gpu else {
        let mut scenarios = vec![no_driver("smoke", State::CpuBuild)];
        scenarios.extend(served_elsewhere(catalog, on, |_| true).into_iter().take(1).map(
            |(gpu, driver)| Scenario {
                state: State::CpuBuild,
                exit_code: 0,
                ..refusal(catalog, gpu, driver)
            },
        ));
        return scenarios;
    };

    let mut scenarios = vec![no_driver("doctor", State::NoGpu)];
    scenarios.extend(launches(support, on));
    let lacks = |gpu: Capability| support.archs.fit(gpu) == Fit::No;
    let mut refused = served_elsewhere(catalog, on, lacks);
    // Two are enough, and keep the time linear in the number of variants.
    refused.truncate(2);
    scenarios.extend(refused.into_iter().map(|(gpu, driver)| refusal(catalog, gpu, driver)));

    let is_unserved = |gpu: &Capability| {
        catalog.variants.iter().all(|variant| variant.driver_needed(*gpu).is_none())
    };
    let unserved = known_gpus(on).filter(|&gpu| lacks(gpu)).find(is_unserved);
    scenarios.extend(unserved.map(|gpu| {
        Scenario {
            switch_to: catalog
                .variants
                .iter()
                .find(|variant| variant.gpu.is_none())
                .and_then(|cpu| advised(catalog, cpu)),
            ..refusal(
                catalog,
                gpu,
                Branch::last_for(gpu)
                    .unwrap_or(Host::with_oldest_driver(gpu, support.min_driver).driver),
            )
        }
    }));

    // The previous major's driver, which this toolkit's code cannot run on.
    let previous =
        archfit::gpu::CudaVersion { major: support.toolkit.major - 1, minor: 9 }.branch();
    let is_known_to_it = |target: &&Target| Branch::first_for(target.capability) <= Some(previous);
    if let Some(target) = support.archs.sass.iter().find(is_known_to_it) {
        scenarios.push(Scenario {
            state: State::DriverTooOld,
            ..refusal(catalog, target.capability, previous)
        });
    }
    scenarios
}

/// A GPU of each claimed kind, on the oldest driver that the image claims for it.
fn launches(support: &GpuSupport, on: Platform) -> Vec<Scenario> {
    let mut by_driver: BTreeMap<Branch, Vec<Capability>> = BTreeMap::new();
    for Claim { gpu, .. } in claims_on(&support.archs, on) {
        let driver = Host::with_oldest_driver(gpu, support.floor(gpu)).driver;
        by_driver.entry(driver).or_default().push(gpu);
    }
    let launch = |(driver, gpus)| Scenario {
        title: format!("a kernel on each declared arch with driver {driver}"),
        machine: Machine::Simulated(Host::with(driver, gpus)),
        command: "smoke",
        state: State::Ready,
        exit_code: 0,
        switch_to: None,
    };
    by_driver.into_iter().map(launch).collect()
}

/// For each variant, a GPU that `wanted` accepts and a driver on which it is the first choice.
fn served_elsewhere(
    catalog: &Catalog,
    on: Platform,
    wanted: impl Fn(Capability) -> bool,
) -> Vec<(Capability, Branch)> {
    let host_for = |variant: &Variant| {
        let gpus = known_gpus(on).filter(|&gpu| wanted(gpu));
        let mut hosts = gpus.filter_map(|gpu| Some((gpu, variant.driver_needed(gpu)?)));
        hosts.rfind(|&(gpu, driver)| first_choice(catalog, gpu, driver) == Some(variant))
    };
    catalog.variants.iter().filter_map(host_for).collect()
}

/// Without the Jetsons, whose fit can be unknown.
fn known_gpus(on: Platform) -> impl DoubleEndedIterator<Item = Capability> {
    Generation::on(on).iter().map(|generation| generation.capability).filter(|gpu| !gpu.is_jetson())
}

fn first_choice(catalog: &Catalog, gpu: Capability, driver: Branch) -> Option<&Variant> {
    catalog
        .variants
        .iter()
        .find(|variant| variant.driver_needed(gpu).is_some_and(|needed| needed <= driver))
}

fn refusal(catalog: &Catalog, gpu: Capability, driver: Branch) -> Scenario {
    Scenario {
        title: format!("doctor on {gpu} with driver {driver}"),
        machine: Machine::Simulated(Host::with(driver, [gpu])),
        command: "doctor",
        state: State::ArchMismatch,
        exit_code: 3,
        switch_to: first_choice(catalog, gpu, driver).and_then(|variant| advised(catalog, variant)),
    }
}

fn advised(catalog: &Catalog, variant: &Variant) -> Option<String> {
    Tags::of(variant).ok().map(|tags| tags.advised(catalog).to_string())
}
