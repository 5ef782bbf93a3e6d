//! The tag for a machine, chosen before any GPU image is pulled.

use serde::Serialize;

use super::advice::{Card, Evidence, advise};
use super::faults::{self, INVALID_DEVICE, NO_DEVICE};
use super::visible::visible_gpus;
use super::{Gpu, SCHEMA, Switch};
use crate::catalog::{Catalog, Variant};
use crate::gpu::{Branch, Capability, Fit};
use crate::probe::facts::{Cuda, Device, Facts, Failure};
use crate::text::join;

/// The tag for a machine, and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pick {
    pub schema: u32,
    pub switch_to: Switch,
    /// Set when the tag works only after a driver upgrade.
    pub min_driver: Option<Branch>,
    /// Whether the tag leaves out a GPU, or something must be put right before it is of use.
    pub warn: bool,
    pub reason: String,
    /// `fits` speaks of the chosen variant.
    pub gpus: Vec<Gpu>,
}

/// For the machine that was probed. `driver` stands in for its own.
pub fn pick_here(catalog: &Catalog, facts: &Facts, driver: Option<Branch>) -> Option<Pick> {
    let devices = match &facts.cuda {
        Cuda::Devices(probed) if probed.iter().any(|probed| probed.device.capability.is_some()) => {
            probed.iter().map(|probed| probed.device.clone()).collect()
        }
        _ => visible_gpus(facts),
    };
    let mut pick = pick(catalog, &devices, driver.or(facts.branch()))?;
    if devices.is_empty()
        && let Some(why) = why_no_gpu_is_seen(facts)
    {
        (pick.reason, pick.warn) = (why, true);
    }
    Some(pick)
}

fn why_no_gpu_is_seen(facts: &Facts) -> Option<String> {
    match (&facts.cuda, &facts.nvml_failure, &facts.environment.cuda_visible_devices) {
        (Cuda::InitFailed(failure), ..)
            if !matches!(failure.code(), Some(NO_DEVICE | INVALID_DEVICE)) =>
        {
            let fault = faults::explain_init(failure, facts);
            Some(format!("the GPUs cannot be listed: {}; {}", fault.reason, fault.fix))
        }
        (_, Some(failure @ Failure::NotStarted(_)), _) => faults::named_condition(failure)
            .map(|fault| format!("the GPUs cannot be listed: {}; {}", fault.reason, fault.fix)),
        (_, Some(failure), _) => Some(format!(
            "the GPUs cannot be listed: NVML: {failure}; check nvidia-smi, or pass --gpu"
        )),
        (.., Some(value)) if !facts.nvml_gpus().is_empty() => {
            Some(format!("CUDA_VISIBLE_DEVICES={value:?} hides every GPU"))
        }
        _ => None,
    }
}

/// `None` when no variant runs on these GPUs and there is no CPU variant either.
pub fn pick(catalog: &Catalog, devices: &[Device], driver: Option<Branch>) -> Option<Pick> {
    let dropped_after = |gpu: Capability| Branch::last_for(gpu).filter(|&last| driver > Some(last));
    let known = || devices.iter().filter_map(|device| device.capability);
    // A card that the driver has dropped counts only if there is no other.
    let counts = |&gpu: &Capability| {
        dropped_after(gpu).is_none() || known().all(|gpu| dropped_after(gpu).is_some())
    };
    let cards: Vec<Card> = known()
        .filter(counts)
        .map(|capability| Card { capability, evidence: Evidence::None })
        .collect();
    let advice = advise(catalog, &cards, driver)?;
    let fit = |gpu: Capability| {
        cards
            .iter()
            .zip(&advice.covers)
            .any(|(card, &covered)| covered && card.capability == gpu)
            .into()
    };
    let gpus: Vec<Gpu> = devices
        .iter()
        .map(|device| Gpu::new(device, device.capability.map_or(Fit::Unknown, fit)))
        .collect();

    let names = |fit: bool| {
        join(gpus.iter().filter(|gpu| (gpu.fits == Fit::Yes) == fit).map(|gpu| &gpu.name), ", ")
    };
    let drops = gpus.iter().filter_map(|gpu| Some((&gpu.name, dropped_after(gpu.capability?)?)));
    let drops: String =
        drops.map(|(name, last)| format!("; drivers after {last} do not support {name}")).collect();
    let covered = gpus.iter().filter(|gpu| gpu.fits == Fit::Yes);
    let floor = covered.filter_map(|gpu| advice.variant.driver_needed(gpu.capability?)).max();
    let mut reason = match (floor, driver, advice.min_driver) {
        _ if gpus.is_empty() => {
            "no GPU is visible; in a container, pass --gpus all, or --runtime nvidia \
                                 -e NVIDIA_VISIBLE_DEVICES=all"
                .to_owned()
        }
        (None, ..) => format!("{} ({})", advice.dead_end(), names(false)),
        (_, Some(driver), Some(floor)) => {
            format!(
                "it fits {}, but not on driver {driver}: install {}",
                names(true),
                advice.driver_range(floor)
            )
        }
        (_, Some(_), None) => format!("it fits {}", names(true)),
        (Some(floor), None, _) => {
            format!("it fits {}, and needs {}", names(true), advice.driver_range(floor))
        }
    };
    if floor.is_some() && !names(false).is_empty() {
        reason += &format!("; no variant fits every GPU, and this one leaves out {}", names(false));
    }
    if floor.is_none()
        && let Some(variant) = may_fit(catalog, &cards)
    {
        reason += &format!(" for certain; {} may, which only its `doctor` can tell", variant.tag());
    }
    let min_driver = advice.min_driver;
    let is_any_left_out = gpus.iter().any(|gpu| gpu.fits != Fit::Yes);
    let warn = min_driver.is_some() || is_any_left_out || !drops.is_empty();
    Some(Pick {
        schema: SCHEMA,
        switch_to: advice.switch(),
        min_driver,
        warn,
        reason: reason + &drops,
        gpus,
    })
}

/// Whether a Tegra GPU takes its neighbours' machine code stays unknown until a kernel runs.
fn may_fit<'a>(catalog: &'a Catalog, cards: &[Card]) -> Option<&'a Variant> {
    catalog.variants.iter().find(|variant| {
        let fit = |card: &Card| variant.gpu.as_ref().map(|gpu| gpu.archs.fit(card.capability));
        cards.iter().any(|card| fit(card) == Some(Fit::Unknown))
    })
}
