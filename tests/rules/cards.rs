use std::fs;

use archfit::gpu::{AnyCard, Branch, identify, lookup};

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

#[test]
fn amds_cards_are_found_as_people_and_tools_write_them() {
    let chip = |text: &str| text.parse::<AnyCard>().map(|card| card.chip.to_string());
    for (text, expected) in [
        ("gfx1100", "gfx1100"),
        ("GFX90A", "gfx90a"),
        ("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-"),
        ("AMD Radeon Graphics (gfx1036)", "gfx1036"),
        ("AMD Radeon RX 7900 XTX", "gfx1100"),
        ("7900xt", "gfx1100"),
        ("Sapphire PULSE Radeon RX 7800 XT 16GB", "gfx1101"),
        ("RX 7700S", "gfx1102"),
        ("RX 6800", "gfx1030"),
        ("RX 6800M", "gfx1031"),
        ("RX 6800S", "gfx1032"),
        ("RX 9060 XT 16G", "gfx1200"),
        ("Radeon AI PRO R9700", "gfx1201"),
        ("AMD Radeon PRO W7900 Dual Slot", "gfx1100"),
        ("W7800", "gfx1100"),
        ("Radeon VII", "gfx906"),
        ("RX 580", "gfx803"),
        ("MI50", "gfx906"),
        ("AMD Instinct MI250X/MI250", "gfx90a:sramecc+"),
        ("8x MI300X", "gfx942:sramecc+"),
        ("Instinct MI355X", "gfx950:sramecc+"),
        ("780M", "gfx1103"),
        ("AMD Ryzen 5 7600 w/ Radeon 780M Graphics", "gfx1103"),
        ("AMD RYZEN AI MAX+ 395 w/ Radeon 8060S", "gfx1151"),
        (
            "Advanced Micro Devices, Inc. [AMD/ATI] Navi 22 [Radeon RX 6700/6700 XT / 6800M] (rev c1)",
            "gfx1031",
        ),
        ("GTX 780M", "3.0"),
        ("T4", "7.5"),
        ("750", "5.0"),
    ] {
        assert_eq!(
            chip(text).map_err(|error| error.to_string()),
            Ok(expected.to_owned()),
            "{text}"
        );
    }
    for (text, words) in [
        ("Radeon", "rocminfo"),
        ("AMD Radeon Graphics", "rocminfo"),
        ("Radeon HD 7900", "rocminfo"),
        ("AMD Ryzen 9 7900", "rocminfo"),
        ("RX 7950 XTX", "rocminfo"),
        ("RX 9070M", "rocminfo"),
        ("Radeon PRO W6700", "rocminfo"),
        ("gfx11-generic", "rocminfo"),
        ("gfx11", "rocminfo"),
        ("gfx90a:xnack", "rocminfo"),
        ("gfx1030,gfx1100", "more than one"),
        ("RX 6800, RX 7600", "more than one"),
        ("RTX 4090 + Radeon RX 7900", "more than one"),
        ("840M", "could be"),
        ("Intel Arc A770", "not an NVIDIA GPU"),
    ] {
        let error = chip(text).expect_err(text).to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}
