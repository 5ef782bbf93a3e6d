//! Where a decision comes from on Linux: from `exec` above, from the binary, or from a probe.

mod binary;
pub(crate) mod handover;

use std::path::Path;
use std::time::Duration;

use super::Caller;
use crate::catalog::Catalog;
use crate::decision::{Backend, Build, Decision, State, judge_on};
use crate::options::Options;
use crate::pack::{self, Pack, PackError};
use crate::probe::facts::Facts;
use crate::probe::worker::Isolation;
use crate::probe::{self, Depth};

pub(crate) use binary::find_program;

pub(crate) fn decide_as(caller: Caller, options: &Options) -> Decision {
    // A binary built without CUDA knows less than a library built with it.
    let is_informed = |decision: &Decision| {
        !(cfg!(feature = "cuda") && decision.state == State::CpuBuild && decision.variant.is_none())
    };
    let passed_down = handover::receive(options).filter(is_informed);
    let known = match caller {
        // Behind an `exec` that chose the CPU, a probe could only say that the GPUs are hidden.
        // A GPU is probed again, because a command asks about now.
        Caller::Gate => passed_down.filter(|decision| decision.backend == Backend::Cpu),
        Caller::Program => passed_down.or_else(|| binary::ask(options).filter(is_informed)),
    };
    known.unwrap_or_else(|| probe_and_judge(options, &isolation(caller)))
}

/// Identifies the GPUs, and launches nothing. `None` on a system where that cannot be done.
pub(crate) fn list_gpus(caller: Caller, timeout: Duration) -> Option<Facts> {
    let depth = if cfg!(feature = "cuda") { Depth::Identify } else { Depth::NvmlOnly };
    Some(probe::gather(&isolation(caller), &depth, timeout))
}

fn isolation(caller: Caller) -> Isolation {
    match caller {
        Caller::Gate => Isolation::of_the_gate(),
        Caller::Program => Isolation::Thread,
    }
}

fn probe_and_judge(options: &Options, isolation: &Isolation) -> Decision {
    let build = open_pack(&options.pack);
    let depth = match &build {
        _ if options.force == Some(Backend::Cpu) => None,
        Build::Packed(catalog) if is_for_gpu(catalog) => {
            Some(Depth::Launch(options.pack.join(pack::PROBE_FILE)))
        }
        Build::Packed(_) => Some(Depth::NvmlOnly),
        Build::CpuOnly { .. } | Build::BadPack { .. } => None,
    };
    let facts = match depth {
        Some(depth) => probe::gather(isolation, &depth, options.timeout),
        None => Facts { environment: probe::environment::read(), ..Facts::default() },
    };
    judge_on(probe::this_cpu(), &build, &facts, options)
}

fn is_for_gpu(catalog: &Catalog) -> bool {
    catalog.current().is_some_and(|variant| variant.gpu.is_some())
}

/// What this binary and the pack on disk amount to.
fn open_pack(folder: &Path) -> Build {
    let no_cuda = || Build::CpuOnly {
        why: "this program was built without CUDA".to_owned(),
        fix: "to use a GPU, build it with `--features cuda` and set ARCHFIT_PACK to a pack"
            .to_owned(),
    };
    match Pack::open(folder) {
        Ok(pack) if cfg!(feature = "cuda") || !is_for_gpu(pack.catalog()) => {
            Build::Packed(pack.catalog().clone())
        }
        Ok(_) => no_cuda(),
        Err(PackError::Absent(_)) if !cfg!(feature = "cuda") => no_cuda(),
        Err(error @ PackError::Absent(_)) => Build::CpuOnly {
            why: error.to_string(),
            fix: "to use a GPU, set ARCHFIT_PACK to the pack of this release".to_owned(),
        },
        Err(error) => {
            Build::BadPack { why: error.to_string(), catalog: pack::read_catalog(folder).ok() }
        }
    }
}
