//! A decision while it is being made.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::advice::Advice;
use super::faults::Fault;
use super::verdict::listed_fit;
use super::visible::visible_gpus;
use super::{Backend, Decision, Gpu, ON_THE_CPU, SCHEMA, State, Switch};
use crate::catalog::{Catalog, GpuSupport};
use crate::gpu::{AmdGeneration, Fit, Gfx};
use crate::options::Options;
use crate::probe::facts::{Device, Facts};
use crate::text::join;

pub(super) struct Draft<'a> {
    pub facts: &'a Facts,
    pub decision: Decision,
}

impl<'a> Draft<'a> {
    pub fn new(catalog: Option<&Catalog>, support: Option<&GpuSupport>, facts: &'a Facts) -> Self {
        let listed = |device: &Device| {
            let fit = support.map(|support| listed_fit(support, device.capability, facts.branch()));
            Gpu::new(device, fit.unwrap_or(Fit::No))
        };
        let built_for = support.map_or("the CPU".to_owned(), |support| support.archs.describe());
        let installed = facts.nvml.as_ref().and_then(|nvml| nvml.driver.clone());
        let decision = Decision {
            schema: SCHEMA,
            variant: catalog.and_then(|catalog| catalog.variant.clone()),
            state: State::CpuBuild,
            backend: Backend::Cpu,
            warn: false,
            reason: String::new(),
            fix: None,
            min_driver: None,
            device: None,
            switch_to: None,
            gpus: visible_gpus(facts).iter().map(listed).collect(),
            driver: installed.or(facts.library.version.map(|cuda| format!("for CUDA {cuda}"))),
            image: catalog
                .and_then(Catalog::current)
                .map(|variant| format!("{}, built for {built_for}", variant.tag())),
            notes: Vec::new(),
            forced: false,
            simulated: facts.library.simulated,
            condition: None,
            gpu_required: false,
            build: None,
        };
        Self { facts, decision }
    }

    pub fn on_cpu(&mut self, state: State, cause: &str, fix: Option<String>) {
        self.decision.state = state;
        self.decision.warn = self.decision.exit_code(false) != 0;
        self.decision.reason = cause.to_owned();
        self.decision.fix = fix;
    }

    pub fn on_gpu(&mut self, state: State, gpu: Gpu, reason: String) {
        self.decision.state = state;
        self.decision.backend = Backend::Cuda;
        self.decision.device = Some(gpu);
        self.decision.reason = reason;
    }

    pub fn fault(&mut self, fault: &Fault) {
        self.on_cpu(fault.state, &fault.reason, Some(fault.fix.clone()));
        self.decision.condition = fault.condition;
        self.decision.warn = true;
    }

    pub fn follow(&mut self, advice: &Advice) {
        let decision = &mut self.decision;
        let is_other = decision.variant.as_ref() != Some(&advice.variant.name);
        decision.switch_to = is_other.then(|| advice.switch());
        decision.min_driver = advice.min_driver;
        let upgrade = advice.min_driver.map(|floor| advice.driver_range(floor));
        decision.fix = match (upgrade, decision.switch_to.as_ref().map(Switch::pull_command)) {
            (Some(driver), Some(pull)) => {
                Some(format!("install {driver} on the host, then {pull}"))
            }
            (Some(driver), None) => Some(format!("install {driver} on the host")),
            (None, Some(pull)) if advice.variant.gpu.is_none() => {
                Some(format!("{}; for the CPU image, {pull}", advice.dead_end()))
            }
            (None, Some(pull)) => Some(pull),
            (None, None) => decision.fix.take(),
        };
    }

    pub fn finish(self, options: &Options) -> Decision {
        let (mut decision, force) = (self.decision, options.force);
        decision.gpu_required = options.require_gpu;
        decision.forced = force.is_some();
        let has_no_nvidia = matches!(decision.state, State::NoGpu | State::CpuBuild)
            && self.facts.nvml_gpus().is_empty();
        if has_no_nvidia && !self.facts.environment.amd_gpus.is_empty() {
            decision.notes.push(about_amd(&self.facts.environment.amd_gpus));
        }
        if decision.backend == Backend::Cpu && force == Some(Backend::Cuda) {
            decision.backend = Backend::Cuda;
            let usable = decision.gpus.iter().filter(|gpu| gpu.ordinal.is_some());
            decision.device =
                usable.min_by_key(|gpu| Reverse((gpu.fits, !gpu.left_out, gpu.free_mib))).cloned();
            decision.reason += ", but ARCHFIT_FORCE=cuda overrides that";
        } else if decision.backend == Backend::Cpu {
            decision.reason += ON_THE_CPU;
            decision.build = None;
        }
        decision
    }
}

fn about_amd(gpus: &[Option<Gfx>]) -> String {
    let describe = |gfx| match AmdGeneration::of(gfx) {
        Some(known) => format!("{gfx}, as in the {}", known.examples),
        None => gfx.to_string(),
    };
    let chips =
        join(BTreeSet::from_iter(gpus.iter().flatten().copied()).into_iter().map(describe), "; ");
    let chips = if chips.is_empty() { chips } else { format!(" ({chips})") };
    format!("this machine has an AMD GPU{chips}, which runs no CUDA code and needs a ROCm build")
}
