//! Causes that `state` has no value for, and what the report does with hostile text.

use archfit::catalog::OtherCode;
use archfit::decision::{Build, judge, pick_here};
use archfit::facts::{Cuda, Facts, Failure};
use archfit::{Backend, Condition, Options, State};

use crate::hosts::{decide, facts};
use crate::machines::{machine, on_cuda, with_fault};
use crate::support::{archs, catalog};

#[test]
fn each_limit_of_mps_is_named_at_whichever_call_it_comes() {
    for (code, condition) in [
        (807, Condition::MpsNotReady),
        (808, Condition::MpsClientLimit),
        (809, Condition::MpsConnectionLimit),
    ] {
        for step in ["init", "context"] {
            let decision = decide(&with_fault(machine("cuda", "580.1", &["8.6"]), step, code));
            assert_eq!((decision.state, decision.condition), (State::Busy, Some(condition)));
            assert_eq!((decision.backend, decision.warn), (Backend::Cpu, true));
            assert!(decision.reason.contains("MPS"), "{decision}");
        }
    }
}

#[test]
fn a_prohibited_gpu_is_named_and_another_is_used() {
    let prohibit_first = |gpus: &[&str]| {
        let mut facts = facts(&machine("cuda", "580.1", gpus));
        let Cuda::Devices(probed) = &mut facts.cuda else { panic!() };
        probed[0].launch = Err(Failure::Prohibited);
        on_cuda(&facts)
    };
    let alone = prohibit_first(&["8.6"]);
    assert_eq!((alone.state, alone.condition), (State::Busy, Some(Condition::ComputeProhibited)));
    assert!(alone.log_line().contains("--compute-mode") && !alone.log_line().contains("uvm"));
    let second = prohibit_first(&["8.6", "8.0"]);
    assert_eq!((second.state, second.condition), (State::Ready, None));
    assert_eq!(second.notes, ["on card 8.6, the GPU's compute mode is Prohibited"]);
}

#[test]
fn a_probe_that_could_not_start_blames_no_driver() {
    let failure = Failure::NotStarted("Resource temporarily unavailable".to_owned());
    let for_cuda = Facts { cuda: Cuda::InitFailed(failure.clone()), ..Facts::default() };
    let decision = on_cuda(&for_cuda);
    assert_eq!(decision.condition, Some(Condition::ProbeNotStarted));
    assert_eq!((decision.state, decision.backend), (State::Inconclusive, Backend::Cpu));
    assert_eq!([false, true].map(|required| decision.exit_code(required)), [0, 5]);

    let for_nvml = Facts { nvml_failure: Some(failure), ..Facts::default() };
    let picked = |facts| pick_here(&catalog("cpu"), facts, None).unwrap().reason;
    for text in [decision.log_line(), picked(&for_cuda), picked(&for_nvml)] {
        assert!(text.contains("--pids-limit") && !text.contains("nvidia-smi"), "{text}");
    }
}

#[test]
fn names_and_reasons_cannot_steer_the_terminal() {
    let mut catalog = catalog("cuda");
    let waiver = Some("fine\x1b[2J\nok: all is well".to_owned());
    catalog.other_code.push(OtherCode::new("/lib\r.so".to_owned(), archs("90", ""), waiver));
    let mut host = machine("cuda", "580.1", &["8.6"]);
    host.gpus[0].name += "\x07";
    let mut decision = judge(&Build::Packed(catalog), &facts(&host), &Options::default());
    let report = decision.to_string();
    assert_eq!(report.lines().count(), 4, "{report}");
    let line = decision.log_line();
    (decision.gpu_required, decision.backend) = (true, archfit::Backend::Cpu);
    for text in [report.replace('\n', " "), line, decision.refusal().unwrap().to_string()] {
        assert!(!text.contains(char::is_control) && text.contains(r"8.6\u{7}"), "{text}");
    }
}
