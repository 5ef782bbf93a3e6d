use archfit::arch::{Capability, Fit};
use archfit::cards::lookup;
use archfit::driver::{Branch, CudaVersion};

use crate::support::{archs, compat_cells, sm};

#[test]
fn the_rules_agree_with_nvidias_tools() {
    let is_embedded = |gpu: Capability| [53, 62, 72, 87, 88].contains(&gpu.sm());
    let disputed = std::fs::read_to_string(crate::support::data("compat-disputed.tsv")).unwrap();
    for cell in compat_cells() {
        let fit = if cell.is_ptx {
            cell.target.ptx_fit(cell.device)
        } else {
            cell.target.sass_fit(cell.device)
        };
        let key = format!("\nsass\t{}\t{}\t", cell.target, cell.device.sm());
        let is_open = !cell.is_ptx
            && disputed.contains(&key)
            && (is_embedded(cell.device) || is_embedded(cell.target.capability));
        let expected = if is_open { Fit::Unknown } else { cell.runs.into() };
        assert_eq!(fit, expected, "{} (PTX: {}) on {}", cell.target, cell.is_ptx, cell.device);
    }
}

#[test]
fn the_last_digit_is_the_minor() {
    for text in ["sm_120", "120", "12.0", "compute_120", " SM_120 "] {
        assert_eq!(sm(text).to_string(), "12.0");
    }
    assert!(sm("120") > sm("90"));
    for text in ["1.20", "12", "8", "8.", "8.60", "8.06", "-8.6", "+86", "", "sm_", "99999999999"] {
        assert!(text.parse::<Capability>().is_err(), "{text}");
    }
}

#[test]
fn a_list_is_a_range_only_when_it_has_no_gap() {
    assert_eq!(archs("75 80 86 89 90 100 120", "120").describe(), "7.5 to 12.0 and newer");
    assert_eq!(archs("50 60 70 75 80 86 89 90", "").describe(), "5.0 to 9.0");
    assert_eq!(archs("75 90", "").describe(), "7.5, 9.0");
    assert_eq!(archs("90a", "90a").describe(), "9.0");
    assert_eq!(archs("75 90a", "90").to_string(), "SASS [75, 90a], PTX [90]");
}

#[test]
fn ptx_needs_a_newer_driver_than_machine_code() {
    for (toolkit, sass, ptx) in [
        ("12.0", 525, 525),
        ("12.6", 525, 555),
        ("12.9", 525, 575),
        ("13.0", 580, 580),
        ("13.3", 580, 610),
    ] {
        let toolkit: CudaVersion = toolkit.parse().unwrap();
        assert_eq!(
            (toolkit.sass_floor(), toolkit.ptx_floor()),
            (Branch(sass), Branch(ptx)),
            "{toolkit}"
        );
    }
    assert_eq!(CudaVersion::from_driver_api(12020).unwrap().branch(), Branch(535));
    assert_eq!(CudaVersion::from_driver_api(15000).unwrap().branch(), Branch(620));
}

#[test]
fn a_driver_is_read_as_people_type_it() {
    for text in ["550", "550.144.03", "550.54", "R550"] {
        assert_eq!(text.parse::<Branch>().unwrap(), Branch(550));
    }
    assert!("12.4".parse::<Branch>().unwrap_err().to_string().contains("not \"CUDA Version\""));
}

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
