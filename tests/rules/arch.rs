use archfit::gpu::{Branch, Capability, CudaVersion, Fit};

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
fn a_windows_driver_belongs_to_the_branch_below_its_number() {
    for (text, branch) in [
        ("582.28", 580),
        ("537.13", 535),
        ("576.02", 575),
        ("591.44", 590),
        ("475.14", 470),
        ("425.31", 418),
        ("391.35", 390),
        ("580.65.06", 580),
    ] {
        assert_eq!(text.parse::<Branch>().unwrap(), Branch(branch), "{text}");
    }
}

#[test]
fn arm_adds_the_gb10_to_the_claims_and_a_jetson_only_by_name() {
    use archfit::cpu::Platform::{Amd64, Arm64};
    let claimed = |sass: &str, ptx: &str, platform| -> Vec<u32> {
        let claims = archfit::gpu::claims_on(&archs(sass, ptx), platform);
        claims.iter().map(|claim| claim.gpu.sm()).collect()
    };
    assert_eq!(claimed("120", "", Amd64), [120]);
    assert_eq!(claimed("120", "", Arm64), [120, 121]);
    assert_eq!(claimed("86", "86", Arm64), [86, 89, 90, 100, 103, 120, 121, 990]);
    assert_eq!(claimed("87", "", Arm64), [87]);
}
