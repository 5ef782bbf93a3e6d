//! The CPU's part in `doctor`'s decision.

use archfit::catalog::Catalog;
use archfit::cpu::{Cpu, CpuLevel, Platform};
use archfit::decision::{Build, judge_on};
use archfit::{Backend, Condition, Decision, Options, State};

use crate::hosts::facts;
use crate::machines::{machine, outcome};
use crate::support::{catalog, catalog_of_two_platforms};

const OLD: Cpu = Cpu::new(Platform::Amd64, Some(CpuLevel::V2));
const NEW: Cpu = Cpu::new(Platform::Amd64, Some(CpuLevel::V3));
const ARM: Cpu = Cpu::new(Platform::Arm64, None);

fn decide_with(catalog: Catalog, cpu: Cpu, gpu: &str, options: &Options) -> Decision {
    let host = machine(catalog.variant.as_ref().unwrap(), "580.1", &[gpu]);
    judge_on(cpu, &Build::Packed(catalog), &facts(&host), options)
}

fn decide(image: &str, cpu: Cpu, gpu: &str) -> Decision {
    decide_with(catalog_of_two_platforms(image), cpu, gpu, &Options::default())
}

#[test]
fn a_cpu_below_the_images_level_is_refused_with_a_tag_that_starts() {
    assert_eq!(decide("cuda", NEW, "8.6").refusal(), None);
    for (gpu, tag) in [("8.6", "cuda-legacy"), ("12.0", "cpu")] {
        let decision = decide("cuda", OLD, gpu);
        assert_eq!(outcome(&decision), (State::ArchMismatch, Some(tag), None));
        assert_eq!((decision.condition, &decision.device), (Some(Condition::CpuTooOld), &None));
        let refusal = decision.refusal().unwrap();
        assert_eq!(refusal.exit_code(), 3);
        let line = refusal.to_string();
        assert!(line.contains("AVX2 (x86-64-v3)") && line.contains("docker pull"), "{line}");
        assert!(!decision.reason.contains("so it runs"));
    }
}

#[test]
fn a_forced_run_is_warned_and_not_refused() {
    let mut options = Options::default();
    options.force = Some(Backend::Cuda);
    let decision = decide_with(catalog_of_two_platforms("cuda"), OLD, "8.6", &options);
    assert_eq!((decision.backend, decision.warn, decision.refusal()), (Backend::Cuda, true, None));
}

#[test]
fn advice_names_only_an_image_that_starts_on_this_cpu() {
    for (image, cpu, gpu, state, tag) in [
        ("cpu", NEW, "8.6", State::CpuBuild, Some("cuda")),
        ("cpu", OLD, "8.6", State::CpuBuild, Some("cuda-legacy")),
        ("cuda-legacy", OLD, "12.0", State::ArchMismatch, Some("cpu")),
        ("cpu", ARM, "12.1", State::CpuBuild, Some("cuda")),
        // Only amd64's list has 7.5, and only an amd64 variant has 6.1.
        ("cpu", ARM, "7.5", State::CpuBuild, None),
        ("cuda", ARM, "6.1", State::ArchMismatch, Some("cpu")),
        ("cuda", ARM, "9.0", State::Ready, None),
    ] {
        assert_eq!(outcome(&decide(image, cpu, gpu)), (state, tag, None), "{image} {cpu:?} {gpu}");
    }
}

#[test]
fn an_amd64_pack_still_works_on_arm_and_names_no_tag() {
    let decide = |gpu| decide_with(catalog("cuda"), ARM, gpu, &Options::default());
    assert_eq!(outcome(&decide("9.0")), (State::Ready, None, None));
    assert_eq!(outcome(&decide("6.1")), (State::ArchMismatch, None, None));
}

#[test]
fn a_catalog_keeps_its_platforms_and_passes_over_unknown_ones() {
    let catalog = catalog_of_two_platforms("cuda");
    let json = serde_json::to_string(&catalog).unwrap();
    assert_eq!(Catalog::from_json(json.as_bytes()).unwrap(), catalog);
    let later = Catalog::from_json(json.replace("arm64", "riscv64").as_bytes()).unwrap();
    let count = |platform| later.for_platform(platform).variants.len();
    assert_eq!([Platform::Amd64, Platform::Arm64, Platform::Other].map(count), [3, 0, 0]);
}

#[test]
fn an_arm_machine_without_a_driver_is_told_what_a_jetson_needs() {
    let fix = |cpu| {
        let host = machine("cuda", "580.1", &[]);
        let build = Build::Packed(catalog_of_two_platforms("cuda"));
        judge_on(cpu, &build, &facts(&host), &Options::default()).fix.unwrap()
    };
    assert!(fix(ARM).ends_with("=all; a Jetson needs --runtime nvidia"));
    assert!(fix(NEW).ends_with("--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=all"));
}
