use archfit::gpu::Branch;
use archfit::inspect::Findings;

use super::{Binary, Case, PROBE, elf, file, gpu_code, library};

#[test]
fn a_cpu_image_may_have_programs_that_are_only_named_like_cuda() {
    let cpu = Case::cpu("");
    let holding = |path: &str| cpu.with(path, elf(Binary::default()));
    holding("/opt/cuda-check.so").finds(&[]);
    holding("/opt/libcuda-check").finds(&[]);
    holding("/opt/libcublas.so").finds(&["holds the CUDA library /opt/libcublas.so"]);
    cpu.with("/opt/blob", gpu_code(&["80"], 525)).finds(&["holds GPU code in /opt/blob"]);
}

#[test]
fn the_hint_for_missing_code_fits_the_cause() {
    let holding = |declared: &str, held: &str| {
        Case::cuda(declared, "").with("/opt/app", gpu_code(&[held], 525))
    };
    holding("[75, 90]", "75 90").finds(&[]);
    holding("[75, 90]", "75").finds(&["for 9.0; it holds SASS [75], PTX [] hint: declare only"]);
    holding("[90]", "75").finds(&["hint: install a build for those GPUs"]);
    holding("[90+PTX]", "90").finds(&["newer GPUs (+PTX)"]);
}

#[test]
fn stray_modules_fail_and_some_machine_code_passes() {
    let holding = |held: &[&str]| Case::cuda("[90]", "").with("/opt/app", gpu_code(held, 525));
    holding(&["75", "75", "90"]).finds(&[]);
    let stray = "error: /opt/app has only stray code for 9.0, in 1 of 3 modules";
    holding(&["75", "75", "ptx80"]).finds(&[stray]);
    holding(&["75 80", "75 80", "90"]).finds(&[stray]);
}

#[test]
fn a_rejected_list_comes_with_one_that_passes_and_with_the_waiver() {
    for (declared, held, passing) in [
        ("[60, 75, 80, 90+PTX]", "75 80 ptx80", "[75, 80, 90+PTX]"),
        ("[75, 80, 90+PTX]", "75 80 90", "[75, 80, 90]"),
        ("[75, 80]", "75 86", "[75, 86]"),
    ] {
        let with = |archs| Case::cuda(archs, "").with("/opt/lib", gpu_code(&[held], 525));
        with(declared).finds(&[&format!(
            "hint: declare only `archs: {passing}`; or list it under `waivers`"
        )]);
        with(passing).finds(&[]);
    }
    Case::cuda("[60, 75, 90]", "waivers: [{ file: flash, reason: optional }]")
        .with("/opt/flash", gpu_code(&["90"], 525))
        .with("/opt/lib", gpu_code(&["75 90"], 525))
        .finds(&["waived: optional", "only `archs: [75, 90]`"]);
    let hopper = Case::cuda("[75]", "").with("/opt/lib", gpu_code(&["90"], 525));
    hopper.finds(&["hint: install a build for those GPUs; or list it under `waivers`"]);
}

#[test]
fn cusparselt_may_lack_the_gpus_on_which_it_is_not_called() {
    let holding = |archs| Case::cuda(archs, "").with("/libcusparseLt.so.0", gpu_code(&["80"], 525));
    holding("[75, 80]").finds(&[]);
    holding("[80, 90]").finds(&["error: /libcusparseLt.so.0 has no code for 9.0"]);
}

#[test]
fn a_shipped_nvrtc_must_know_the_declared_gpus() {
    let shipping = |archs, path: &str| {
        let nvrtc = file(0o644, |facts| facts.findings = Findings::of_bytes(path, b""));
        Case::cuda(archs, "").with(path, nvrtc)
    };
    shipping("[80, 90]", "/libnvrtc.so.12.6.85").finds(&[]);
    shipping("[80, 90]", "/libnvrtc.so.11.7.99")
        .finds(&["error: /libnvrtc.so.11.7.99 is NVRTC 11.7, which cannot compile for 9.0"]);
    shipping("[90+PTX]", "/libnvrtc.so.12.6.85")
        .finds(&["warning: /libnvrtc.so.12.6.85 is NVRTC 12.6, which cannot compile for 10.0"]);
}

#[test]
fn a_file_that_needs_a_newer_driver_must_show_in_the_catalog() {
    let cuda = Case::cuda("[90]", "");
    cuda.with(PROBE, gpu_code(&["90"], 550)).finds(&[]);
    let newer = cuda.with("/opt/app", gpu_code(&["90"], 550));
    newer.finds(&["error: /opt/app needs driver 550, and the catalog says 525"]);
    for floor in [550, 560] {
        newer
            .editing_catalog(|catalog| {
                catalog.variants[0].gpu.as_mut().unwrap().min_driver = Branch(floor)
            })
            .finds(&["warning: /opt/app raises this image's driver floor to 550"]);
    }
}

#[test]
fn a_library_must_be_of_the_toolkits_major_version() {
    let holding = |soname: &str| Case::cuda("[90]", "").with("/opt/any", library(soname));
    holding("libcublas.so.12").finds(&[]);
    holding("libcurand.so.10").finds(&[]);
    holding("libcublas.so.11").finds(&["/opt/any is from CUDA 11"]);
}
