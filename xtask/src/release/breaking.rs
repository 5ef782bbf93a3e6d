//! Who is left behind when a moving tag moves from one release to the next. Pure.

use std::collections::BTreeSet;

use archfit::catalog::{Catalog, Variant};
use archfit::cpu::{CpuLevel, Platform as Machine};
use archfit::gpu::{Branch, Capability, FUTURE_GPU, Generation};
use indexmap::IndexMap;

use crate::config::Tags;
use crate::oci::spec::Platform;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Break {
    /// Who is affected.
    pub message: String,
    /// What they should do.
    pub advice: String,
}

/// A tag with the machines that it runs on: a catalog's variant, or an image that was read.
pub trait Served {
    fn tag(&self) -> &str;
    /// The name that will still mean this image after the next release.
    fn pinned_tag(&self) -> String;
    /// Every GPU that it may run on.
    fn gpus(&self) -> BTreeSet<Capability>;
    fn driver_needed(&self, gpu: Capability) -> Option<Branch>;
}

impl Served for Variant {
    fn tag(&self) -> &str {
        self.tag()
    }

    fn pinned_tag(&self) -> String {
        pinned_tag(self)
    }

    fn gpus(&self) -> BTreeSet<Capability> {
        gpus_to_compare(self, Machine::Amd64)
    }

    fn driver_needed(&self, gpu: Capability) -> Option<Branch> {
        self.driver_needed(gpu)
    }
}

/// The GPUs and drivers that `old` ran on and `new` does not. GPUs with one fate share an entry.
pub fn lost_among<T: Served>(old: &T, new: &T, release: &[T], on: Machine) -> Vec<Break> {
    let mut losses: IndexMap<Break, Vec<String>> = IndexMap::new();
    for gpu in old.gpus().into_iter().chain(known_gpus(on)).collect::<BTreeSet<_>>() {
        let Some(before) = old.driver_needed(gpu) else { continue };
        let message = match new.driver_needed(gpu) {
            None => format!("{} stops working on", new.tag()),
            Some(after) if after > before => {
                format!("{} needs driver {after} instead of {before} on", new.tag())
            }
            Some(_) => continue,
        };
        let advice = advice(gpu, before, old, release);
        losses.entry(Break { message, advice }).or_default().push(describe(gpu, on));
    }
    let with_gpus = |(loss, gpus): (Break, Vec<String>)| Break {
        message: format!("{} {}", loss.message, gpus.join(", ")),
        ..loss
    };
    losses.into_iter().map(with_gpus).collect()
}

/// A variant that the release no longer has, whose tag would stay behind unnoticed.
pub(super) fn abandoned(old: &Variant, release: &Catalog, on: Machine) -> Break {
    let mut advised: IndexMap<String, Vec<String>> = IndexMap::new();
    for gpu in gpus_to_compare(old, on) {
        if let Some(driver) = old.driver_needed(gpu) {
            advised
                .entry(advice(gpu, driver, old, &release.variants))
                .or_default()
                .push(describe(gpu, on));
        }
    }
    let lines: Vec<String> =
        advised.iter().map(|(advice, gpus)| format!("on {}, {advice}", gpus.join(", "))).collect();
    let cpu = release.variants.iter().find(|variant| variant.gpu.is_none());
    Break {
        message: format!("{} is no longer built, so its users get no more releases", old.tag()),
        advice: match cpu {
            _ if !lines.is_empty() => lines.join("; "),
            Some(cpu) => format!("they need {}", cpu.tag()),
            None => format!("they can stay on {}", pinned_tag(old)),
        },
    }
}

/// `old` and `new` are the `User` of two image configs. `fallback` is a reference to the old image.
pub fn changed_uid(tag: &str, old: &str, new: &str, fallback: &str) -> Option<Break> {
    let (old, new) = (uid(old), uid(new));
    (old != new).then(|| Break {
        message: format!(
            "{tag} changes its UID from {old} to {new}, which affects everyone whose volumes \
             belong to {old}"
        ),
        advice: format!("they need {fallback}, or `--user {old}`, or to chown their volumes"),
    })
}

/// `what` is an account, or the owner of a folder.
pub fn moved_uid(tag: &str, what: &str, [old, new]: [u32; 2], fallback: &str) -> Break {
    Break {
        message: format!(
            "{tag} changes the UID of {what} from {old} to {new}, which affects everyone whose \
             volumes belong to {old}"
        ),
        advice: format!("they need {fallback}, or to chown their volumes"),
    }
}

pub(super) fn lost_platform(tag: &str, platform: &Platform, fallback: &str) -> Break {
    Break {
        message: format!("{tag} stops working on {platform}, which this release has no image for"),
        advice: format!("they need {fallback}"),
    }
}

/// Giving a flavour to a variant that had none changes nothing for its users.
pub(super) fn changed_flavour(old: &Variant, new: &Variant) -> Option<Break> {
    let before = old.flavour.as_ref()?;
    (old.flavour != new.flavour).then(|| Break {
        message: format!("{} stops being of the flavour {before}", new.tag()),
        advice: format!("they need {}", pinned_tag(old)),
    })
}

pub(super) fn raised_cpu_level(old: &Variant, new: &Variant) -> Option<Break> {
    raised_level(new.tag(), old.cpu_level, new.cpu_level, &pinned_tag(old))
}

pub fn raised_level(
    tag: &str,
    old: Option<CpuLevel>,
    new: Option<CpuLevel>,
    fallback: &str,
) -> Option<Break> {
    let level = new?;
    (new > old).then(|| Break {
        message: format!("{tag} stops working on CPUs older than {level}"),
        advice: format!("they need {fallback}"),
    })
}

pub(super) fn pinned_tag(variant: &Variant) -> String {
    Tags::of(variant).map_or_else(|_| variant.name.clone(), |tags| tags.pinned.to_string())
}

fn uid(user: &str) -> &str {
    match user.split(':').next() {
        None | Some("" | "root") => "0",
        Some(uid) => uid,
    }
}

pub(super) fn gpus_to_compare(old: &Variant, on: Machine) -> BTreeSet<Capability> {
    let declared = old.gpu.iter().flat_map(|gpu| gpu.archs.sass.iter().chain(&gpu.archs.ptx));
    declared.map(|target| target.capability).chain(known_gpus(on)).chain([FUTURE_GPU]).collect()
}

fn advice<T: Served>(gpu: Capability, driver: Branch, old: &T, release: &[T]) -> String {
    let fitting = release.iter().filter_map(|new| Some((new, new.driver_needed(gpu)?)));
    match fitting.min_by_key(|&(_, needed)| needed.max(driver)) {
        Some((new, needed)) if needed <= driver => format!("they need {}", new.tag()),
        Some((new, needed)) => {
            format!("they need {}, or driver {needed} and {}", old.pinned_tag(), new.tag())
        }
        None => format!("they need {}: no tag of this release fits them", old.pinned_tag()),
    }
}

/// A Jetson counts only for an image that names its arch.
fn known_gpus(on: Machine) -> impl Iterator<Item = Capability> {
    Generation::on(on).iter().map(|it| it.capability).filter(|gpu| !gpu.is_jetson())
}

pub(super) fn describe(gpu: Capability, on: Machine) -> String {
    match Generation::on(on).iter().find(|generation| generation.capability == gpu) {
        Some(generation) => format!("{} {gpu} ({})", generation.name, generation.examples),
        None if gpu == FUTURE_GPU => "future GPUs (through PTX)".to_owned(),
        None => format!("compute capability {gpu}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    fn release(version: &str, variants: &[(&str, &str, &str)]) -> Catalog {
        let entry = |(name, toolkit, archs): &(&str, &str, &str)| {
            format!("  {name}: {{ toolkit: \"{toolkit}\", archs: [{archs}] }}\n")
        };
        let variants: String = variants.iter().map(entry).collect();
        let config = format!("schema: 1\nrepository: app\nvariants:\n{variants}  cpu: {{}}\n");
        Config::parse(config.as_bytes()).unwrap().catalog(version)
    }

    fn losses(old: &Catalog, new: &Catalog) -> Vec<String> {
        let breaks = lost_among(&old.variants[0], &new.variants[0], &new.variants, Machine::Amd64);
        breaks.iter().map(|loss| format!("{}; {}", loss.message, loss.advice)).collect()
    }

    #[test]
    fn a_newer_toolkit_sends_old_cards_and_old_drivers_to_the_tag_that_fits() {
        let old = release("1.0.0", &[("main", "12.6", "70, 90")]);
        let new = release("2.0.0", &[("main", "13.0", "90"), ("old", "12.6", "70, 90")]);
        let expected = [
            "app:latest-main stops working on Volta 7.0 (V100), Turing 7.5 (RTX 2080, T4); \
             they need app:latest-old",
            "app:latest-main needs driver 580 instead of 525 on Hopper 9.0 (H100); \
             they need app:latest-old",
        ];
        assert_eq!(losses(&old, &new), expected);
    }

    #[test]
    fn without_such_a_tag_they_are_sent_to_the_old_version() {
        let old = release("1.0.0", &[("main", "12.6", "90")]);
        let new = release("2.0.0", &[("main", "13.0", "90")]);
        let advice = "they need app:1.0.0-main, or driver 580 and app:latest-main";
        assert!(losses(&old, &new)[0].ends_with(advice));
    }

    #[test]
    fn dropping_ptx_loses_future_gpus() {
        let old = release("1.0.0", &[("main", "13.0", "120+PTX")]);
        let new = release("2.0.0", &[("main", "13.0", "120")]);
        assert!(losses(&old, &new)[0].contains("stops working on future GPUs"));
    }

    #[test]
    fn dropping_a_target_that_another_covers_loses_nobody() {
        let old = release("1.0.0", &[("main", "13.0", "80, 86")]);
        let new = release("2.0.0", &[("main", "13.0", "75, 80")]);
        assert_eq!(losses(&old, &new), [""; 0]);
    }

    #[test]
    fn only_the_uid_counts_and_none_is_root() {
        assert_eq!(changed_uid("tag", "1000:1000", "1000:0", "old"), None);
        assert_eq!(changed_uid("tag", "", "0:0", "old"), None);
        assert!(changed_uid("tag", "", "1000:1000", "old").unwrap().message.contains("0 to 1000"));
    }
}
