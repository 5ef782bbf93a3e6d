//! The tag for a machine, chosen before any GPU image is pulled.

use serde::Serialize;

use super::advice::{Card, Evidence, advise, driver_range};
use super::{Gpu, SCHEMA, Switch};
use crate::arch::{Fit, join};
use crate::catalog::Catalog;
use crate::driver::Branch;
use crate::facts::Device;

/// What `archfit pick --json` prints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pick {
    pub schema: u32,
    pub switch_to: Switch,
    /// Set when the tag works only after a driver upgrade.
    pub min_driver: Option<Branch>,
    pub reason: String,
    /// `fits` speaks of the chosen variant.
    pub gpus: Vec<Gpu>,
}

/// `None` when no variant runs on these GPUs and there is no CPU variant either.
pub fn pick(catalog: &Catalog, devices: &[Device], driver: Option<Branch>) -> Option<Pick> {
    let cards: Vec<Card> = devices
        .iter()
        .filter_map(|device| {
            Some(Card { capability: device.capability?, evidence: Evidence::None })
        })
        .collect();
    let advice = advise(catalog, &cards, driver)?;
    let mut covers = advice.covers.iter();
    let gpus: Vec<Gpu> = devices
        .iter()
        .map(|device| {
            let covered = device.capability.and_then(|_| covers.next());
            Gpu::new(device, covered.map_or(Fit::Unknown, |&covered| covered.into()))
        })
        .collect();

    let names = |fit: bool| {
        let chosen = gpus.iter().filter(|gpu| (gpu.fits == Fit::Yes) == fit);
        join(chosen.map(|gpu| &gpu.name), ", ")
    };
    let floors = cards.iter().filter_map(|card| advice.variant.driver_needed(card.capability));
    let mut reason = match (floors.max(), driver, advice.min_driver) {
        _ if gpus.is_empty() => "no GPU is visible; in a container, pass --gpus all".to_owned(),
        (None, ..) => format!("no GPU variant can run on {}", names(false)),
        (_, Some(driver), Some(floor)) => format!(
            "it fits {}, but not on driver {driver}: install {}",
            names(true),
            driver_range(floor, &cards)
        ),
        (_, Some(driver), None) => format!("it fits {} on driver {driver}", names(true)),
        (Some(floor), None, _) => {
            format!("it fits {}, and needs {}", names(true), driver_range(floor, &cards))
        }
    };
    if advice.variant.gpu.is_some() && !names(false).is_empty() {
        reason += &format!("; no variant fits every GPU, and this one leaves out {}", names(false));
    }
    for gpu in &gpus {
        let last = gpu.capability.and_then(Branch::last_for);
        if let Some(last) = last.filter(|&last| driver > Some(last)) {
            reason += &format!("; drivers after {last} do not support {}", gpu.name);
        }
    }
    let switch_to = Switch::to(advice.variant);
    Some(Pick { schema: SCHEMA, switch_to, min_driver: advice.min_driver, reason, gpus })
}
