//! Which case a run is in, and the decision for the cases in which CUDA lists no GPU.

use super::advice::{Card, Evidence, advise};
use super::draft::Draft;
use super::faults::{self, Fault, INVALID_DEVICE, NO_DEVICE};
use super::visible::{hides_on_purpose, select};
use super::{Backend, Condition, Decision, State};
use crate::catalog::Catalog;
use crate::options::Options;
use crate::probe::facts::{Cuda, Device, Facts};

/// What this binary and its pack amount to.
#[derive(Clone, Debug)]
pub enum Build {
    /// An intact pack, of a GPU variant or a CPU one.
    Packed(Catalog),
    /// No pack, or a binary that cannot use one.
    CpuOnly {
        why: String,
        fix: String,
    },
    BadPack {
        why: String,
        catalog: Option<Catalog>,
    },
}

pub fn judge(build: &Build, facts: &Facts, options: &Options) -> Decision {
    let catalog = match build {
        Build::Packed(catalog) => Some(catalog),
        Build::BadPack { catalog, .. } => catalog.as_ref(),
        Build::CpuOnly { .. } => None,
    };
    let support = catalog.and_then(Catalog::current).and_then(|variant| variant.gpu.as_ref());
    let mut draft = Draft::new(catalog, support, facts);
    match (build, support) {
        (Build::CpuOnly { why, fix }, _) => {
            draft.on_cpu(State::CpuBuild, why, Some(fix.clone()));
        }
        (Build::Packed(catalog), None) => draft.cpu_variant(catalog),
        _ if options.force == Some(Backend::Cpu) => {
            draft.on_cpu(State::Hidden, "ARCHFIT_FORCE=cpu switches the GPU off", None);
        }
        (Build::BadPack { why, .. }, _) => {
            draft.on_cpu(State::BadKernels, why, Some(faults::REINSTALL_PACK.to_owned()));
        }
        (Build::Packed(catalog), Some(support)) => match &facts.cuda {
            Cuda::Devices(probed) if !probed.is_empty() => {
                draft.with_devices(probed, catalog, support, options.min_free_mib);
            }
            Cuda::InitFailed(failure)
                if !matches!(failure.code(), Some(NO_DEVICE | INVALID_DEVICE)) =>
            {
                draft.fault(&faults::explain_init(failure, facts));
            }
            _ => draft.without_devices(),
        },
    }
    draft.finish(options)
}

/// For a run in which nothing was learnt about the machine. That is never a yes.
pub(crate) fn unanswered(
    catalog: Option<&Catalog>,
    condition: Condition,
    cause: &str,
    fix: &str,
    options: &Options,
) -> Decision {
    let support = catalog.and_then(Catalog::current).and_then(|variant| variant.gpu.as_ref());
    let facts = Facts::default();
    let mut draft = Draft::new(catalog, support, &facts);
    let (reason, fix) = (cause.to_owned(), fix.to_owned());
    draft.fault(&Fault { state: State::Inconclusive, condition: Some(condition), reason, fix });
    draft.finish(options)
}

impl Draft<'_> {
    fn cpu_variant(&mut self, catalog: &Catalog) {
        self.on_cpu(State::CpuBuild, "this image has no GPU code", None);
        let capabilities = self.decision.gpus.iter().filter_map(|gpu| gpu.capability);
        let cards: Vec<Card> =
            capabilities.map(|capability| Card { capability, evidence: Evidence::None }).collect();
        let advice = advise(catalog, &cards, self.facts.branch());
        if let Some(advice) = advice.filter(|advice| advice.variant.gpu.is_some()) {
            self.follow(&advice);
        }
    }

    fn without_devices(&mut self) {
        let facts = self.facts;
        let has_library = facts.cuda != Cuda::Absent;
        let nvml_sees_gpu = !facts.nvml_gpus().is_empty();
        let may_have_gpu = nvml_sees_gpu || has_library && facts.nvml.is_none();
        let hiding = facts.environment.cuda_visible_devices.as_deref().filter(|value| {
            // Without NVML, all that is sure is that the first index would match any GPU.
            let gpus = if nvml_sees_gpu { facts.nvml_gpus() } else { &[Device::default()] };
            may_have_gpu && select(value, gpus).is_empty()
        });

        if let Some(value) = hiding.filter(|value| hides_on_purpose(value)) {
            let cause = format!("CUDA_VISIBLE_DEVICES={value:?} hides every GPU");
            self.on_cpu(State::Hidden, &cause, Some("to use a GPU, unset it".to_owned()));
        } else if nvml_sees_gpu && !has_library {
            self.fault(&faults::explain_unseen_gpu(
                "NVML sees a GPU, but libcuda is missing",
                "add `compute` to NVIDIA_DRIVER_CAPABILITIES (-e \
                 NVIDIA_DRIVER_CAPABILITIES=compute,utility); on bare metal, install the \
                 driver's CUDA library",
                facts,
            ));
        } else if let Some(value) = hiding {
            let cause = format!("CUDA_VISIBLE_DEVICES={value:?} matches none of the GPUs");
            let fix = "unset it, or give UUIDs from `nvidia-smi -L`; in a container, indices \
                       start at 0 whatever they are on the host";
            self.on_cpu(State::Hidden, &cause, Some(fix.to_owned()));
            self.decision.warn = true;
        } else if nvml_sees_gpu {
            self.fault(&faults::explain_unseen_gpu(
                "NVML sees a GPU that CUDA does not",
                "check that /dev/nvidia-uvm is in the container and, in MIG mode, that the GPU \
                 has an instance; then restart the container",
                facts,
            ));
        } else if has_library && !facts.environment.denied_nodes.is_empty() {
            self.fault(&faults::explain_unseen_gpu(
                "the GPU's device is not accessible",
                "",
                facts,
            ));
        } else {
            let cause =
                if has_library { "the driver sees no GPU" } else { "no NVIDIA driver is visible" };
            let fix = "if this machine has an NVIDIA GPU, start the container with --gpus all, or with \
                       --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=all";
            self.on_cpu(State::NoGpu, cause, Some(fix.to_owned()));
        }
    }
}
