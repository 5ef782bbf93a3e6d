use archfit::catalog::GpuSupport;
use archfit::decision::{Pick, pick, pick_here};
use archfit::facts::{Cuda, Device, Facts, Failure};
use archfit::gpu::{Branch, Fit};

use crate::hosts::facts;
use crate::machines::{machine, with_fault};
use crate::support::{catalog, gpu_uuid, sm};

fn devices(gpus: &[&str]) -> Vec<Device> {
    let device = |gpu: &&str| Device {
        name: Some(format!("card {gpu}")),
        capability: Some(sm(gpu)),
        ..Device::default()
    };
    gpus.iter().map(device).collect()
}

fn choose(gpus: &[&str], driver: Option<u32>) -> Pick {
    pick(&catalog("cpu"), &devices(gpus), driver.map(Branch)).unwrap()
}

fn here(facts: &Facts) -> Pick {
    pick_here(&catalog("cpu"), facts, None).unwrap()
}

#[test]
fn pick_goes_by_capability_and_driver() {
    for (gpus, driver, variant, min_driver) in [
        (&["6.1"][..], Some(580), "cuda-legacy", None),
        (&["12.0"], Some(580), "cuda", None),
        (&["8.6"], Some(550), "cuda-legacy", None),
        (&["8.6"], None, "cuda", None),
        (&["12.0"], Some(570), "cuda", Some(Branch(580))),
        (&["6.1", "7.0", "12.0"], Some(580), "cuda-legacy", None),
        (&["6.1", "7.0", "8.0", "8.6", "12.0"], Some(580), "cuda-legacy", None),
        (&["3.5", "8.6"], None, "cuda", None),
        (&["3.5", "12.0"], Some(570), "cuda", Some(Branch(580))),
        (&["6.1", "6.1", "12.0"], Some(590), "cuda", None),
        (&["3.7"], Some(470), "cpu", None),
        (&[], None, "cpu", None),
    ] {
        let pick = choose(gpus, driver);
        assert_eq!(
            (&*pick.switch_to.variant, pick.min_driver),
            (variant, min_driver),
            "{gpus:?} {driver:?}"
        );
    }
    let partial = choose(&["6.1", "12.0"], Some(580));
    assert!(partial.reason.ends_with("leaves out card 6.1"), "{}", partial.reason);
    assert_eq!(partial.gpus.iter().map(|gpu| gpu.fits).collect::<Vec<_>>(), [Fit::No, Fit::Yes]);
}

#[test]
fn no_tag_is_said_to_work_on_a_driver_that_is_older_than_the_card() {
    let mut catalog = catalog("cpu");
    let archs = catalog.variants[0].gpu.take().unwrap().archs;
    catalog.variants[0].gpu = Some(GpuSupport::new("12.9".parse().unwrap(), archs));
    let upgrade =
        |gpu, driver| pick(&catalog, &devices(&[gpu]), Some(Branch(driver))).unwrap().min_driver;
    assert_eq!(upgrade("12.0", 560), Some(Branch(570)));
    assert_eq!(upgrade("12.0", 570), None);
    assert_eq!(upgrade("8.6", 525), None);
}

#[test]
fn the_reason_says_what_is_left_to_do_and_warns_if_anything_is() {
    for (gpus, driver, warn, reason) in [
        (
            &[][..],
            None,
            false,
            "no GPU is visible; in a container, pass --gpus all, or --runtime nvidia -e NVIDIA_VISIBLE_DEVICES=all",
        ),
        (&["8.6"], Some(580), false, "it fits card 8.6"),
        (&["6.1"], None, false, "it fits card 6.1, and needs a driver from 525 to 580"),
        (&["3.7"], Some(470), true, "no GPU variant can use this GPU (card 3.7)"),
        (
            &["6.1", "12.0"],
            Some(580),
            true,
            "it fits card 12.0; no variant fits every GPU, and this one leaves out card 6.1",
        ),
        (
            &["12.0"],
            Some(570),
            true,
            "it fits card 12.0, but not on driver 570: install driver 580 or newer",
        ),
        (&["6.1"], Some(590), true, "it fits card 6.1; drivers after 580 do not support card 6.1"),
    ] {
        let pick = choose(gpus, driver);
        assert_eq!((pick.warn, &*pick.reason), (warn, reason));
    }
    let mut catalog = catalog("cpu");
    catalog.variants[1].gpu.as_mut().unwrap().min_driver = Branch(580);
    assert!(
        pick(&catalog, &devices(&["6.1"]), None).unwrap().reason.ends_with("driver 580 exactly")
    );
}

#[test]
fn cudas_list_is_used_where_it_has_capabilities_and_otherwise_nvmls() {
    let mut facts = facts(&machine("cuda", "580.1", &["6.1"]));
    assert_eq!(here(&Facts { nvml: None, ..facts.clone() }).switch_to.variant, "cuda-legacy");
    let Cuda::Devices(probed) = &mut facts.cuda else { panic!() };
    probed[0].device.capability = None;
    assert_eq!(here(&facts).switch_to.variant, "cuda-legacy");
}

#[test]
fn through_nvml_only_a_uuid_or_an_index_in_pci_order_singles_out_a_gpu() {
    for (value, pci_order, count) in [
        (&*gpu_uuid(0), false, 1),
        ("0", true, 1),
        ("0", false, 2),
        ("MIG-1234", false, 2),
        ("2", false, 0),
    ] {
        let mut facts = facts(&machine("cpu", "580.1", &["6.1", "12.0"]));
        facts.environment.cuda_visible_devices = Some(value.to_owned());
        facts.environment.pci_order = pci_order;
        assert_eq!(here(&facts).gpus.len(), count, "{value}");
    }
}

#[test]
fn the_cpu_tag_comes_with_a_warning_where_there_may_be_a_gpu_after_all() {
    let hiding = |mut facts: Facts| {
        facts.environment.cuda_visible_devices = Some(String::new());
        facts
    };
    let empty = machine("cuda", "580.1", &[]);
    let nvml_failure = Some(Failure::Nvml("version mismatch".to_owned()));
    for (facts, warn, words) in [
        (hiding(facts(&empty)), false, "no GPU is visible"),
        (facts(&with_fault(empty, "init", 802)), true, "fabricmanager"),
        (Facts { nvml_failure, ..Facts::default() }, true, "NVML: version mismatch"),
        (hiding(facts(&machine("cpu", "580.1", &["8.6"]))), true, "hides every GPU"),
    ] {
        let pick = here(&facts);
        assert_eq!((&*pick.switch_to.variant, pick.warn), ("cpu", warn), "{words}");
        assert!(pick.reason.contains(words), "{}", pick.reason);
    }
}
