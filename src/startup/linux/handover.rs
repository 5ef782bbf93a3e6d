//! Passes the decision from `archfit exec` to its program, so that a run has only one.
//!
//! A second probe would see only what `exec` left in `CUDA_VISIBLE_DEVICES`, and so would call a
//! GPU that does not fit hidden.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use super::binary::unreadable;
use crate::decision::{Backend, Decision, Gpu};
use crate::gpu::Fit;
use crate::options::{self, HANDOVER_VARIABLE, Options};
use crate::probe::amd;
use crate::text::join;

const VISIBLE_DEVICES: &str = "CUDA_VISIBLE_DEVICES";
const HIP_VISIBLE_DEVICES: &str = "HIP_VISIBLE_DEVICES";

/// Other versions of the library read it, so it only gains optional fields.
#[derive(Serialize, Deserialize)]
struct Handover {
    decision: Decision,
    /// A launcher that changes it has chosen other GPUs, which need a decision of their own.
    visible_devices: Option<String>,
    /// Job schedulers copy an environment to other machines.
    boot_id: Option<String>,
    pack: String,
    min_free_mib: u64,
    force: Option<Backend>,
}

/// Sets the variables through which `command` learns of the decision.
pub(crate) fn pass(mut decision: Decision, options: &Options, command: &mut Command) {
    command.env("ARCHFIT_BACKEND", decision.backend.to_string());
    match decision.device.as_ref().and_then(|gpu| gpu.uuid.as_ref()) {
        Some(uuid) => command.env("ARCHFIT_GPU_UUID", uuid),
        None => command.env_remove("ARCHFIT_GPU_UUID"),
    };
    let narrowed = hide_unusable_gpus(&mut decision);
    if let Some(devices) = &narrowed {
        command.env(VISIBLE_DEVICES, devices);
        command.envs(amd_devices().map(|devices| (HIP_VISIBLE_DEVICES, devices)));
    }
    let handover = Handover {
        decision,
        visible_devices: narrowed.or_else(visible_devices),
        boot_id: boot_id(),
        pack: options.pack.to_string_lossy().into_owned(),
        min_free_mib: options.min_free_mib,
        force: options.force,
    };
    command.env(HANDOVER_VARIABLE, serde_json::to_string(&handover).unwrap_or_default());
}

/// The decision of an `archfit exec` above this process, if it answers what `options` ask.
pub(crate) fn receive(options: &Options) -> Option<Decision> {
    let json = options::variable(HANDOVER_VARIABLE)?;
    let handover: Handover = match serde_json::from_slice(json.as_encoded_bytes()) {
        Ok(handover) => handover,
        Err(error) => {
            let cause = format!("{HANDOVER_VARIABLE} cannot be read ({error})");
            return Some(unreadable(&cause, "unset it: only `archfit exec` sets it", options));
        }
    };
    let is_current = handover.visible_devices == visible_devices() && handover.boot_id == boot_id();
    let gpu_required = handover.decision.gpu_required || options.require_gpu;
    (is_current && handover.answers(options))
        .then_some(Decision { gpu_required, ..handover.decision })
}

impl Handover {
    /// A setting that the caller left at its default gives way to the one that `exec` had.
    fn answers(&self, asked: &Options) -> bool {
        let default = Options::default();
        let is_same_pack = [Path::new(&self.pack), &default.pack].contains(&&*asked.pack);
        let is_same_question = match self.decision.backend {
            // The GPUs are hidden now, so no other setting could bring one back.
            Backend::Cpu => asked.force != Some(Backend::Cuda),
            Backend::Cuda => {
                [self.min_free_mib, default.min_free_mib].contains(&asked.min_free_mib)
                    && [self.force, default.force].contains(&asked.force)
            }
        };
        is_same_pack && is_same_question
    }
}

/// The new `CUDA_VISIBLE_DEVICES`, if it changes, with the GPUs numbered as CUDA then will.
/// Multi-GPU launchers rely on the order, so it is kept.
fn hide_unusable_gpus(decision: &mut Decision) -> Option<String> {
    let on_gpu = decision.backend == Backend::Cuda;
    let is_forced = decision.forced;
    let is_usable = |gpu: &Gpu| !gpu.left_out && (is_forced || gpu.fits != Fit::No);
    if on_gpu && decision.gpus.iter().all(is_usable) {
        return None;
    }
    let mut kept = Vec::new();
    for gpu in &mut decision.gpus {
        let is_in_use = decision.device.as_ref() == Some(gpu);
        gpu.ordinal = None;
        if on_gpu
            && is_usable(gpu)
            && let Some(uuid) = gpu.uuid.clone()
        {
            gpu.ordinal = Some(kept.len() as u32);
            kept.push(uuid);
        }
        if is_in_use {
            decision.device = Some(gpu.clone());
        }
    }
    Some(join(kept, ","))
}

/// HIP obeys `CUDA_VISIBLE_DEVICES` unless its own variable is set. This value of that keeps what
/// HIP saw before. WSL2 lists no GPU in /sys, so there is always a first one.
fn amd_devices() -> Option<String> {
    if env::var_os(HIP_VISIBLE_DEVICES).is_some() {
        return None;
    }
    let count = match env::var("ROCR_VISIBLE_DEVICES") {
        Ok(list) => list.split(',').count(),
        Err(_) => amd::gpus().len().max(1),
    };
    visible_devices().or_else(|| Some(join(0..count, ",")))
}

fn visible_devices() -> Option<String> {
    env::var_os(VISIBLE_DEVICES).map(|value| value.to_string_lossy().into_owned())
}

fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}
