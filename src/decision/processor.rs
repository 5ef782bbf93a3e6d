//! The CPU's part in a decision: no tag is advised whose image could not start on it.

use serde::Serialize;

use super::judge::{Build, judge};
use super::pick::{Pick, pick_here};
use super::{Backend, Condition, Decision, Gpu, SCHEMA, State, Switch};
use crate::catalog::{Catalog, Variant};
use crate::cpu::{Cpu, Platform};
use crate::gpu::Fit;
use crate::options::Options;
use crate::probe::facts::{Device, Facts};
use crate::text::join;

/// What `archfit pick --json` prints.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum Choice {
    Tag(Pick),
    NoImage(NoImage),
}

/// The fields of a [`Pick`], where it is the CPU that leaves no tag to name.
#[derive(Debug, Serialize)]
pub struct NoImage {
    schema: u32,
    switch_to: (),
    min_driver: (),
    warn: bool,
    pub reason: String,
    gpus: Vec<Gpu>,
}

/// The variant as its image for `cpu` is, if it has one that can start there.
fn startable(variant: &Variant, cpu: Cpu) -> Option<Variant> {
    variant.on(cpu.platform).filter(|variant| !cpu.is_below(variant.cpu_level))
}

fn narrowed(catalog: &Catalog, keep: impl Fn(&Variant) -> Option<Variant>) -> Catalog {
    let mut narrowed = catalog.clone();
    narrowed.variants = catalog.variants.iter().filter_map(keep).collect();
    narrowed
}

/// [`judge`], on a machine with this CPU.
pub fn judge_on(cpu: Cpu, build: &Build, facts: &Facts, options: &Options) -> Decision {
    let Build::Packed(catalog) = build else { return judge(build, facts, options) };
    // A pack holds no CPU code, so it is of use on a platform that its variant has no image for.
    let with_own = narrowed(catalog, |variant| match catalog.variant.as_ref() {
        Some(own) if *own == variant.name => {
            Some(variant.on(cpu.platform).unwrap_or_else(|| variant.clone()))
        }
        _ => startable(variant, cpu),
    });
    let needed = with_own.current().and_then(|own| own.cpu_level);
    let mut decision = judge(&Build::Packed(with_own), facts, options);
    if let (Platform::Arm64, State::NoGpu, Some(fix)) =
        (cpu.platform, decision.state, &mut decision.fix)
    {
        *fix += "; a Jetson needs --runtime nvidia";
    }
    let (Some(needed), Some(level), true) = (needed, cpu.level, cpu.is_below(needed)) else {
        return decision;
    };

    let others = narrowed(catalog, |variant| startable(variant, cpu));
    let pick = pick_here(&others, facts, None);
    decision.state = State::ArchMismatch;
    decision.condition = Some(Condition::CpuTooOld);
    decision.warn = true;
    decision.reason = format!(
        "this image needs a CPU with {} ({needed}) and this one is {level}, so its program \
         would die of an illegal instruction",
        needed.adds()
    );
    decision.min_driver = pick.as_ref().and_then(|pick| pick.min_driver);
    decision.switch_to = pick.map(|pick| pick.switch_to);
    let other_cpu = "use a newer CPU or, in a virtual machine, pass the host's CPU type through";
    decision.fix =
        Some(match (decision.switch_to.as_ref().map(Switch::pull_command), decision.min_driver) {
            (Some(pull), Some(driver)) => {
                format!("install driver {driver} on the host, then {pull}")
            }
            (Some(pull), None) => pull,
            (None, _) => other_cpu.to_owned(),
        });
    if !decision.forced {
        (decision.backend, decision.device) = (Backend::Cpu, None);
    }
    decision
}

/// Lets `pick` choose among the variants that can start on `cpu`. `None` where it finds nothing
/// and the CPU is not the cause.
pub fn choose(
    catalog: &Catalog,
    cpu: Cpu,
    devices: &[Device],
    pick: impl FnOnce(&Catalog) -> Option<Pick>,
) -> Option<Choice> {
    let usable = narrowed(catalog, |variant| startable(variant, cpu));
    let left_out = why_left_out(catalog, cpu);
    let Some(mut pick) = pick(&usable) else {
        return Some(Choice::NoImage(NoImage {
            schema: SCHEMA,
            switch_to: (),
            min_driver: (),
            warn: true,
            reason: left_out?,
            gpus: devices.iter().map(|device| Gpu::new(device, Fit::No)).collect(),
        }));
    };
    if let Some(why) = left_out
        && pick.gpus.iter().any(|gpu| gpu.fits != Fit::Yes)
    {
        pick.reason += &format!("; {why}");
    }
    let chosen = usable.variants.iter().find(|variant| variant.name == pick.switch_to.variant);
    if let (Some(needed), None) = (chosen.and_then(|variant| variant.cpu_level), cpu.level) {
        pick.reason += &format!("; it needs a CPU with {} ({needed})", needed.adds());
    }
    Some(Choice::Tag(pick))
}

/// `None` if every variant can start on `cpu`.
fn why_left_out(catalog: &Catalog, cpu: Cpu) -> Option<String> {
    let unusable = catalog.variants.iter().filter(|variant| startable(variant, cpu).is_none());
    let (absent, too_new): (Vec<_>, Vec<_>) =
        unusable.partition(|variant| variant.on(cpu.platform).is_none());
    let mut causes = Vec::new();
    if !absent.is_empty() {
        let kind = match cpu.platform {
            Platform::Arm64 => format!("Arm image ({})", cpu.platform),
            platform => format!("image for {platform}"),
        };
        let names = join(absent.iter().map(|variant| &variant.name), ", ");
        causes.push(format!("there is no {kind} of {names}"));
    }
    for Variant { name, cpu_level, .. } in too_new {
        causes.extend(cpu_level.map(|needed| {
            format!("{name} needs a CPU with {} ({needed}), which this is not", needed.adds())
        }));
    }
    (!causes.is_empty()).then(|| causes.join("; "))
}
