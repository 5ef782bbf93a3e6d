use std::fs;

use archfit::gpu::{Branch, identify, lookup};

use crate::support::{data, sm};

#[test]
fn a_gpu_is_found_as_people_type_it() {
    for (text, expected) in [
        ("8.6", "8.6"),
        ("86", "8.6"),
        ("sm_90a", "9.0"),
        ("GTX 1080", "6.1"),
        ("gtx1080", "6.1"),
        ("1080", "6.1"),
        ("980", "5.2"),
        ("NVIDIA GeForce GTX 1080 Ti", "6.1"),
        ("1080ti", "6.1"),
        ("NVIDIA GeForce GTX 1660 SUPER", "7.5"),
        ("NVIDIA GeForce RTX 4090 D", "8.9"),
        ("NVIDIA GeForce RTX 3050 Ti Laptop GPU", "8.6"),
        ("Tesla V100-SXM2-16GB", "7.0"),
        ("Tesla K40m", "3.5"),
        ("NVIDIA A100-SXM4-40GB", "8.0"),
        ("NVIDIA A100 80GB PCIe MIG 1g.10gb", "8.0"),
        ("NVIDIA A10G", "8.6"),
        ("NVIDIA RTX A1000", "8.6"),
        ("NVIDIA L40S", "8.9"),
        ("NVIDIA H100 80GB HBM3", "9.0"),
        ("NVIDIA GH200 480GB", "9.0"),
        ("Quadro RTX 6000", "7.5"),
        ("NVIDIA RTX 6000 Ada Generation", "8.9"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "12.0"),
        ("RTX 6000D", "12.0"),
        ("RTX 6000 Blackwell", "12.0"),
        ("RTX 6000Ada", "8.9"),
        ("Quadro 4000", "2.0"),
        ("GeForce GTX TITAN X", "5.2"),
        ("NVIDIA TITAN X (Pascal)", "6.1"),
        ("NVIDIA TITAN RTX", "7.5"),
        ("GPU 0: Tesla T4 (UUID: GPU-1b2c3d4e-1080-a100-4090-0123456789ab)", "7.5"),
    ] {
        assert_eq!(lookup(text).map_err(|error| error.to_string()), Ok(sm(expected)), "{text}");
    }
}

#[test]
fn an_ambiguous_name_lists_the_candidates() {
    let error = lookup("RTX 6000").unwrap_err().to_string();
    for candidate in ["Quadro RTX 6000 (7.5)", "RTX 6000 Ada (8.9)", "RTX PRO 6000 (12.0)"] {
        assert!(error.contains(candidate), "{error}");
    }
    for text in ["Titan", "TITAN X", "RTX"] {
        assert!(lookup(text).unwrap_err().to_string().contains("could be"), "{text}");
    }
    for text in ["Radeon RX 7900", "Radeon Pro 5000", "", "GTX 10800", "RTX 9090"] {
        assert!(lookup(text).unwrap_err().to_string().contains("compute_cap"), "{text}");
    }
}

#[test]
fn each_name_of_the_table_gets_its_capability_or_its_cause() {
    let table = fs::read_to_string(data("gpu-names.tsv")).unwrap();
    assert!(table.lines().count() > 50);
    for line in table.lines().skip(1) {
        let (text, expected) = line.split_once('\t').unwrap();
        match (lookup(&text.replace("\\n", "\n")), expected.parse()) {
            (Ok(found), Ok(expected)) => assert_eq!(found, expected, "{text}"),
            (Err(error), Err(_)) => assert!(error.to_string().contains(expected), "{error}"),
            (found, _) => panic!("{text} gave {found:?}, and not {expected}"),
        }
    }
}

#[test]
fn only_a_name_says_that_the_cpu_is_arm() {
    let arm = ["GH200 480GB", "GH100 [GH200 120GB / 480GB]", "GB10", "Jetson AGX Orin", "GB300"];
    let other = ["H200", "B200", "GB202 [GeForce RTX 5090]", "12.1", "sm_87"];
    assert_eq!(arm.map(|text| identify(text).unwrap().needs_arm), [true; 5]);
    assert_eq!(other.map(|text| identify(text).unwrap().needs_arm), [false; 5]);
}

#[test]
fn a_refusal_repeats_no_control_character() {
    assert!(lookup("\x1b[2J").unwrap_err().to_string().starts_with(r"`\u{1b}[2J`"));
}

#[test]
fn a_driver_is_found_as_people_paste_it() {
    for text in [
        "Driver Version: 550.120",
        "| NVIDIA-SMI 545.29   Driver Version: 552.22   CUDA Version: 12.4     |",
        "Driver Version                            : 550.120",
        "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.120  Fri Sep 13 10:10:01 UTC 2024",
        "driver_version\n550.120\n550.120\n",
        "550.163.01-2",
        "550.163.01-0ubuntu0.24.04.1",
        "nvidia-driver-550-open",
        "R550",
    ] {
        assert_eq!(text.parse().ok(), Some(Branch(550)), "{text}");
    }
    for text in
        ["5800", "58", "CUDA Version: 12.4", "32.0.15.6094", "550-580", "550 580", "GTX 580"]
    {
        assert_eq!(text.parse::<Branch>().ok(), None, "{text}");
    }
}
