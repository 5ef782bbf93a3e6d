//! The rules of the decision that hosts.jsonl has no row for.

use std::collections::BTreeSet;

use archfit::catalog::OtherCode;
use archfit::decision::{Build, judge};
use archfit::facts::{Cuda, DeniedNode, Facts, Failure};
use archfit::gpu::Branch;
use archfit::{Options, State};

use crate::hosts::{decide, facts, host};
use crate::machines::{machine, on_cuda, outcome, with_fault};
use crate::support::{Host, archs, catalog};

#[test]
fn advice_for_more_machines() {
    use State::*;
    for (image, driver, gpus, expected) in [
        ("cuda", "470.1", &["6.1"][..], (ArchMismatch, Some("cuda-legacy"), Some(525))),
        ("cuda", "470.1", &["8.6"], (DriverTooOld, None, Some(580))),
        ("cuda-legacy", "570.1", &["12.0"], (ArchMismatch, Some("cuda"), Some(580))),
        ("cuda", "550.1", &["6.1", "8.6"], (ArchMismatch, Some("cuda-legacy"), None)),
        ("cuda", "580.1", &["6.1", "12.0"], (Ready, None, None)),
        ("cuda-legacy", "580.1", &["8.6", "12.0"], (Ready, Some("cuda"), None)),
        ("cuda-legacy", "470.1", &["3.7", "8.6"], (ArchMismatch, Some("cpu"), None)),
        ("cpu", "570.1", &["8.6", "12.0"], (CpuBuild, Some("cuda"), Some(580))),
        ("cpu", "470.1", &["3.7"], (CpuBuild, None, None)),
        ("cpu", "570.1", &["12.0"], (CpuBuild, Some("cuda"), Some(580))),
    ] {
        assert_eq!(
            outcome(&decide(&machine(image, driver, gpus))),
            expected,
            "{image} {driver} {gpus:?}"
        );
    }
}

#[test]
fn only_definite_codes_blame_the_image() {
    let after =
        |step: &str, code: u32| decide(&with_fault(machine("cuda", "580.1", &["8.6"]), step, code));
    assert_eq!(outcome(&after("lookup", 98)), (State::ArchMismatch, Some("cuda-legacy"), None));
    assert_eq!(outcome(&after("load", 222)), (State::DriverTooOld, Some("cuda-legacy"), None));
    assert_eq!(outcome(&after("load", 200)), (State::BadKernels, None, None));
    assert_eq!(outcome(&after("alloc", 2)), (State::Busy, None, None));
    assert_eq!(outcome(&after("sync", 700)), (State::Inconclusive, None, None));
    assert_eq!(outcome(&after("load", 218)), (State::Inconclusive, None, None));
    let newest = with_fault(machine("cuda", "620.1", &["13.0"]), "load", 222);
    assert_eq!(outcome(&decide(&newest)), (State::DriverTooOld, None, Some(621)));
    let too_old = with_fault(machine("cuda-legacy", "535.1", &["8.6"]), "load", 222);
    assert_eq!(outcome(&decide(&too_old)), (State::DriverTooOld, None, Some(555)));
    assert_eq!(after("launch", 500).state, State::DriverError);
    let mut no_symbol = facts(&machine("cuda", "580.1", &["8.6"]));
    let Cuda::Devices(probed) = &mut no_symbol.cuda else { panic!() };
    probed[0].launch = Err(Failure::Code { call: "cuModuleGetFunction".to_owned(), code: 500 });
    assert_eq!(on_cuda(&no_symbol).state, State::BadKernels);
    let only_ptx = with_fault(machine("cuda", "580.1", &["13.0"]), "load", 222);
    assert_eq!(outcome(&decide(&only_ptx)), (State::DriverTooOld, None, Some(590)));
}

#[test]
fn the_list_decides_for_a_busy_card_that_it_rules_out() {
    let busy = with_fault(machine("cuda", "580.1", &["6.1"]), "context", 46);
    assert_eq!(outcome(&decide(&busy)), (State::ArchMismatch, Some("cuda-legacy"), None));
}

#[test]
fn each_known_failure_has_a_fix_of_its_own() {
    let codes = [
        (34, "stubs"),
        (102, "gridd"),
        (214, "reset"),
        (223, "CUDA_DISABLE_PTX_JIT"),
        (805, "MPS"),
        (221, "ptxjitcompiler"),
        (304, "seccomp"),
        (500, "Container Toolkit"),
        (802, "fabricmanager"),
        (803, "reboot"),
        (804, "compat"),
        (999, "nvidia_uvm"),
    ];
    let mut fixes = BTreeSet::new();
    for (code, word) in codes {
        let decision = decide(&with_fault(machine("cuda", "580.1", &["8.6"]), "init", code));
        assert_eq!(outcome(&decision), (State::DriverError, None, None));
        assert!(
            decision.reason.contains(&code.to_string())
                && decision.fix.as_ref().unwrap().contains(word),
            "{decision}"
        );
        fixes.insert(decision.fix);
    }
    assert_eq!(fixes.len(), codes.len());
}

#[test]
fn a_compat_library_or_a_denied_node_is_named_as_the_cause() {
    let mut shadowed = facts(&with_fault(machine("cuda", "580.1", &["8.6"]), "init", 803));
    shadowed.library.path = Some("/usr/local/cuda/compat/libcuda.so.560".to_owned());
    assert!(
        on_cuda(&shadowed).fix.unwrap().contains("/usr/local/cuda/compat/libcuda.so.560 shadows")
    );

    let mut denied = facts(&machine("cuda", "580.1", &[]));
    denied.environment.uid = 1000;
    denied.environment.denied_nodes.push(DeniedNode { path: "/dev/nvidiactl".to_owned(), gid: 44 });
    let decision = on_cuda(&denied);
    assert_eq!(decision.state, State::DriverError);
    assert!(
        decision.fix.unwrap().contains(
            "user 1000 cannot open /dev/nvidiactl; run the container with --group-add 44"
        )
    );
    denied.cuda = Cuda::InitFailed(Failure::Code { call: "cuInit".to_owned(), code: 999 });
    assert!(on_cuda(&denied).fix.unwrap().contains("--group-add 44"));
}

#[test]
fn no_device_is_told_apart_by_the_variable_and_by_nvml() {
    let one = || facts(&machine("cuda", "580.1", &["8.6"]));
    let without_nvml = || Facts { nvml: None, ..one() };
    let none = || facts(&machine("cuda", "580.1", &[]));
    for (mut facts, value, expected) in [
        (one(), Some("-1"), (State::Hidden, false)),
        (one(), Some("none"), (State::Hidden, false)),
        (one(), Some("NoDevFiles"), (State::Hidden, false)),
        (one(), Some("GPU-ffff"), (State::Hidden, true)),
        (one(), Some("1"), (State::Hidden, true)),
        (one(), Some("all"), (State::Hidden, true)),
        (one(), Some("0,0"), (State::Hidden, true)),
        (one(), Some("0"), (State::DriverError, true)),
        (one(), None, (State::DriverError, true)),
        (without_nvml(), Some("3"), (State::Hidden, true)),
        (without_nvml(), Some("0"), (State::NoGpu, false)),
        (none(), Some(""), (State::NoGpu, false)),
    ] {
        facts.environment.cuda_visible_devices = value.map(str::to_owned);
        let no_device = Failure::Code { call: "cuInit".to_owned(), code: 100 };
        for cuda in [Cuda::InitFailed(no_device), Cuda::Devices(Vec::new())] {
            facts.cuda = cuda;
            let decision = on_cuda(&facts);
            assert_eq!((decision.state, decision.warn), expected, "{value:?}");
        }
    }
}

#[test]
fn a_compat_library_counts_as_the_newer_driver() {
    let mut facts = facts(&with_fault(machine("cuda", "535.1", &["8.6"]), "context", 46));
    assert_eq!(on_cuda(&facts).state, State::DriverTooOld);
    facts.library.version = Some("13.0".parse().unwrap());
    assert_eq!(on_cuda(&facts).state, State::Busy);
}

#[test]
fn the_probe_does_not_lift_a_limit_of_another_file_and_a_waiver_is_repeated() {
    let with_file = |image: &str, waiver: Option<&str>| {
        let mut catalog = catalog(image);
        catalog.other_code.push(OtherCode::new(
            "/lib/libtorch.so".to_owned(),
            archs("75 90", ""),
            waiver.map(str::to_owned),
        ));
        let host = Host { accepts_all: true, ..machine(image, "580.1", &["12.0"]) };
        judge(&Build::Packed(catalog), &facts(&host), &Options::default())
    };
    assert_eq!(outcome(&with_file("cuda-legacy", None)), (State::ArchMismatch, Some("cuda"), None));
    let waived = with_file("cuda", Some("only training uses it"));
    assert_eq!(waived.state, State::Ready);
    assert_eq!(waived.notes, ["/lib/libtorch.so has no code for card 12.0: only training uses it"]);
}

#[test]
fn a_launch_lifts_the_toolkits_driver_floor_but_not_one_that_another_file_set() {
    let on_535 = |image: &str| {
        let mut catalog = catalog(image);
        catalog.other_code.push(OtherCode::new("/lib/libx.so".to_owned(), archs("86", ""), None));
        catalog.variants[1].gpu.as_mut().unwrap().min_driver = Branch(550);
        let host = Host { accepts_all: true, ..machine(image, "535.1", &["8.6"]) };
        judge(&Build::Packed(catalog), &facts(&host), &Options::default())
    };
    assert_eq!(outcome(&on_535("cuda")), (State::Ready, None, None));
    assert_eq!(outcome(&on_535("cuda-legacy")), (State::DriverTooOld, None, Some(550)));
}

#[test]
fn a_card_that_the_list_is_unsure_of_counts_only_once_a_kernel_ran_on_it() {
    let host = with_fault(machine("cuda", "580.1", &["8.6", "8.7", "13.0"]), "load@2", 222);
    let host = Host { accepts_all: true, ..host };
    assert_eq!(outcome(&decide(&host)), (State::Ready, None, Some(590)));
    assert_eq!(outcome(&decide(&with_fault(host, "context@1", 46))), (State::Ready, None, None));
}

#[test]
fn a_prerelease_never_advises_a_latest_tag() {
    for (version, tag) in [
        ("1.0.0-rc.1+build", "archfit:0.1.0-cuda-legacy"),
        ("1.0.0+build-7", "archfit:latest-cuda-legacy"),
    ] {
        let mut catalog = catalog("cuda");
        catalog.version = version.to_owned();
        let decision =
            judge(&Build::Packed(catalog), &facts(&host("pascal-on-cuda")), &Options::default());
        assert_eq!(decision.switch_to.unwrap().tag(), tag);
    }
}
