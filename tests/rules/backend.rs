//! Which backend and which GPU a run uses.

use archfit::decision::{Build, judge};
use archfit::facts::{Cuda, Device};
use archfit::{Backend, Decision, Options, State};

use crate::hosts::{decide, facts};
use crate::machines::{machine, on_cuda, with_fault};
use crate::support::{Host, catalog, sm};

fn with_options(host: &Host, edit: impl FnOnce(&mut Options)) -> Decision {
    let mut options = Options::default();
    edit(&mut options);
    judge(&Build::Packed(catalog(&host.image)), &facts(host), &options)
}

#[test]
fn requiring_a_gpu_fails_only_on_the_cpu_and_keeps_the_more_exact_codes() {
    for (gpus, code) in [(&["8.6"][..], 0), (&[], 5), (&["6.1"], 3)] {
        assert_eq!(decide(&machine("cuda", "580.1", gpus)).exit_code(true), code, "{gpus:?}");
    }
}

#[test]
fn forcing_a_backend_wins_both_ways_and_says_so() {
    let forced = |gpu: &str, backend: Backend| {
        with_options(&machine("cuda", "580.1", &[gpu]), |options| options.force = Some(backend))
    };
    let off = forced("8.6", Backend::Cpu);
    assert_eq!((off.state, off.backend, off.device), (State::Hidden, Backend::Cpu, None));
    let on = forced("6.1", Backend::Cuda);
    assert_eq!((on.state, on.backend), (State::ArchMismatch, Backend::Cuda));
    assert!(on.device.is_some() && on.reason.ends_with("ARCHFIT_FORCE=cuda overrides that"));
    assert_eq!(forced("8.6", Backend::Cuda).reason, "a kernel ran on card 8.6");
}

#[test]
fn exactly_the_required_memory_is_enough() {
    let host = machine("cuda", "580.1", &["8.6"]);
    let needing = |mib| with_options(&host, |options| options.min_free_mib = mib).state;
    assert_eq!([8000, 8001].map(needing), [State::Ready, State::Busy]);
}

#[test]
fn the_gpu_that_works_is_used_and_the_faults_of_the_others_are_noted() {
    let host = machine("cuda", "580.1", &["7.5", "8.0", "8.6"]);
    let decision = decide(&with_fault(with_fault(host, "sync@0", 214), "sync@1", 700));
    let device = decision.device.unwrap();
    assert_eq!((device.ordinal, device.kernel_arch), (Some(2), Some(860)));
    assert_eq!(
        decision.notes,
        [
            "on card 7.5, the GPU has an uncorrectable ECC error (sync returned CUDA error 214)",
            "on card 8.0, sync returned CUDA error 700"
        ]
    );
}

#[test]
fn what_cuda_could_not_tell_comes_from_the_nvml_entry_with_the_same_uuid() {
    let mut facts = facts(&machine("cuda", "580.1", &["7.5", "8.6"]));
    let Cuda::Devices(probed) = &mut facts.cuda else { panic!() };
    probed[0].device = Device { uuid: probed[0].device.uuid.take(), ..Device::default() };
    let first = on_cuda(&facts).gpus.remove(0);
    assert_eq!(
        (&*first.name, first.capability, first.free_mib),
        ("card 7.5", Some(sm("75")), Some(8000))
    );
}
