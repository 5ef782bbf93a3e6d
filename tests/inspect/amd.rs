//! AMD's code. tests/amd holds the same samples against the real HIP runtime.

use std::fs;

use serde_json::json;

use crate::Folder;
use crate::make::{bundle, compressed, fatbin, gzip, library, with_section, zip};
use crate::support::data;

fn sample(name: &str) -> Vec<u8> {
    fs::read(data(&format!("amd/{name}"))).unwrap()
}

fn hip_library(code: &[u8]) -> Vec<u8> {
    library(&["libamdhip64.so.6"], code)
}

#[test]
fn each_sample_has_the_targets_that_clang_was_given() {
    for (name, targets) in [
        ("plain.hipfb", "gfx1030 gfx1100"),
        ("v1.hipfb", "gfx1030"),
        ("v2.hipfb", "gfx906 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1152 gfx1201"),
        ("v3.hipfb", "gfx1030 gfx1100"),
        ("gfx1030.hsaco", "gfx1030"),
        ("gfx90a-xnack.hsaco", "gfx90a:xnack+"),
        ("gfx11-generic.hsaco", "gfx11-generic"),
    ] {
        let (code, targets) = (sample(name), json!(Vec::from_iter(targets.split(' '))));
        let twice = hip_library(&code.repeat(2));
        let folder = Folder::with(&[("k", &code), ("libk.so", &twice), ("k.gz", &gzip(&twice))]);
        for (path, count) in [("k", 1), ("libk.so", 2), ("k.gz", 2)] {
            let report = folder.json(path);
            let file = &report["files"][0];
            assert_eq!((&file["gfx"], &file["containers"]), (&targets, &json!(count)), "{name}");
            assert_eq!(report["skipped"], json!([]), "{name}");
        }
    }
}

#[test]
fn a_bundle_that_is_cut_off_anywhere_is_never_a_yes() {
    let zlib = |version| compressed(&bundle("gfx1030"), version);
    let samples = ["plain.hipfb", "v1.hipfb", "v2.hipfb", "v3.hipfb", "gfx1030.hsaco"].map(sample);
    for code in samples.into_iter().chain([zlib(1), zlib(2)]) {
        Folder::with(&[("k", &code)]).gives("k --gpu gfx1030", "yes", "");
        for length in [40, code.len() / 2, code.len() - 1] {
            let folder = Folder::with(&[("k", &code[..length])]);
            folder.gives("k --gpu gfx1030", "unknown", "cut off or damaged; download it again");
        }
    }
}

#[test]
fn code_fits_its_own_chip_and_modes() {
    let folder = Folder::with(&[
        ("plain", &sample("plain.hipfb")),
        ("features", &sample("features.hipfb")),
        ("generic", &sample("generic.hipfb")),
        ("libgaps.so", &hip_library(&[bundle("gfx1030 gfx1100"), bundle("gfx1030")].concat())),
    ]);
    for (arguments, verdict, words) in [
        ("plain --gpu RX7900XTX", "yes", "gfx1100 RDNA 3"),
        ("plain --gpu gfx1101", "no", "plain has no code for gfx1101\n"),
        ("plain --gpu 6700XT", "no", "HSA_OVERRIDE_GFX_VERSION=10.3.0"),
        ("plain --gpu gfx1012", "no", "plain has no code for gfx1012\n"),
        ("features --gpu gfx90a", "yes", ""),
        ("features --gpu gfx942", "yes", ""),
        ("features --gpu MI100", "no", "only for gfx908:xnack+"),
        ("features --gpu gfx908:xnack+", "yes", ""),
        ("features --gpu gfx906", "unknown", "only for gfx906:sramecc-"),
        ("features --gpu gfx906:sramecc+", "no", ""),
        ("generic --gpu gfx1036", "yes", "needs HIP 6.4"),
        ("generic --gpu gfx90a", "no", ""),
        ("generic --gpu gfx1152", "unknown", "gfx11-generic"),
        ("libgaps.so --gpu gfx1030", "yes", ""),
        ("libgaps.so --gpu gfx1100", "no", "in 1 of its 2 modules"),
    ] {
        folder.gives(arguments, verdict, words);
    }
    let row = &folder.json("plain --gpu gfx1030")["generations"][0];
    assert_eq!((&row["target"], row.get("capability")), (&json!("gfx1030"), None));
}

#[test]
fn what_is_not_read_is_unknown_and_a_mere_magic_number_is_nothing() {
    let strings = b"\0__CLANG_OFFLOAD_BUNDLE__\0hipv4-amdgcn-amd-amdhsa-\0CCOB\0and more text";
    let folder = Folder::with(&[
        ("spirv", &sample("spirv.hipfb")),
        ("libpacked.so", &with_section(hip_library(b""), ".rocm_kpack_ref")),
        ("archive", b"KPAK\x01\0\0\0 and its index"),
        ("future", b"CCOB\x04\0\x01\0 and a header that is still to come"),
        ("rdc.o", &library(&[], b"\0__CLANG_OFFLOAD_BUNDLE__hip-amdgcn-amd-amdhsa--gfx1100\0")),
        ("libprovider.so", &hip_library(b"")),
        ("libcompiler.so", &library(&[], strings)),
        ("libhsa-runtime64.so.1", &library(&[], &sample("gfx1030.hsaco"))),
    ]);
    for (name, verdict, words) in [
        ("spirv", "unknown", "SPIR-V"),
        ("libpacked.so", "unknown", "kpack"),
        ("archive", "unknown", "kpack"),
        ("future", "unknown", "does not know"),
        ("rdc.o", "unknown", "not linked"),
        ("libprovider.so", "unknown", "links libamdhip64.so.6"),
        ("libcompiler.so", "no-gpu-code", ""),
        ("libhsa-runtime64.so.1", "no-gpu-code", ""),
    ] {
        folder.gives(&format!("{name} --gpu gfx1100"), verdict, words);
    }
}

#[test]
fn the_runtime_beside_the_code_sets_the_floor() {
    let names = |more: &str| {
        let common = "gfx900 gfx906 gfx908 gfx90a gfx942 gfx1010 gfx1030 gfx1100 gfx1101 gfx1201";
        library(&[], format!("{common} {more} ").replace(' ', "\0").as_bytes())
    };
    let folder = Folder::with(&[
        ("v1.so", &hip_library(&sample("v1.hipfb"))),
        ("v2.so", &hip_library(&sample("v2.hipfb"))),
        ("v3.so", &hip_library(&sample("v3.hipfb"))),
        ("generic.so", &hip_library(&sample("generic.hipfb"))),
        ("libamdhip64.so.6.3.42134", &library(&[], b"")),
        ("libamdhip64.so.6.4.43483", &library(&[], b"")),
        ("libamdhip64.so.6", &library(&[], b"")),
        ("libamdhip64.so.7", &library(&[], b"")),
        ("old/libamdhip64.so", &names("")),
        ("new/libamdhip64.so", &names("gfx1152 gfx11-generic")),
    ]);
    for (arguments, verdict, words) in [
        ("v2.so libamdhip64.so.6.3.42134 --gpu gfx1100", "yes", ""),
        (
            "v3.so libamdhip64.so.6.3.42134 --gpu gfx1100",
            "no",
            "needs HIP 6.4, and it gets HIP 6.3",
        ),
        ("v3.so libamdhip64.so.6.4.43483 --gpu gfx1100", "yes", ""),
        ("v3.so libamdhip64.so.6 --gpu gfx1100", "unknown", "may not load it"),
        ("v1.so libamdhip64.so.6.3.42134 --gpu gfx1030", "no", "clang 18's way"),
        ("v2.so libamdhip64.so.7 --gpu gfx1100", "no", "another major"),
        ("v2.so libamdhip64.so.6.4.43483 --gpu MI355X", "no", "does not know gfx950"),
        ("generic.so libamdhip64.so.6.3.42134 --gpu gfx1100", "no", "only generic code"),
        ("generic.so old --gpu gfx1100", "no", "only generic code"),
        ("generic.so new --gpu gfx1100", "yes", ""),
        ("generic.so new --gpu gfx1152", "no", "only generic code"),
        ("v2.so old --gpu gfx1152", "no", "does not know gfx1152"),
        ("v2.so new --gpu gfx1152", "yes", ""),
    ] {
        folder.gives(arguments, verdict, words);
    }
}

#[test]
fn tensiles_files_are_one_set_that_needs_an_index() {
    let folder = Folder::with(&[
        ("lib/librocblas.so.4", &hip_library(&bundle("gfx906 gfx1030 gfx1100"))),
        ("lib/rocblas/library/Kernels.so-000-gfx1030.hsaco", &sample("gfx1030.hsaco")),
        ("lib/rocblas/library/TensileLibrary_Type_SS_gfx1100.co", &bundle("gfx1100")),
        ("lib/rocblas/library/TensileLibrary_Type_SS_gfx1100.dat", b""),
        ("lib/rocblas/library/extop_gfx1100.co", &bundle("gfx1100")),
        ("lib/rocblas/library/TensileLibrary_lazy_gfx1030.dat", b""),
        ("lib/rocblas/library/TensileLibrary_lazy_gfx906.dat", b""),
    ]);
    folder.gives("lib --gpu gfx1030", "yes", "");
    folder.gives("lib --gpu gfx906", "no", "library has no code for gfx906, in 3 files");
    folder.gives("lib --gpu gfx1100", "no", "no TensileLibrary_lazy_gfx1100.dat");
    fs::write(folder.path("lib/rocblas/library/TensileLibrary.dat"), "").unwrap();
    folder.gives("lib --gpu gfx1100", "yes", "");

    fs::write(folder.path("lib/libhipblaslt.so.1"), hip_library(&bundle("gfx942"))).unwrap();
    folder.gives("lib --gpu gfx1030", "partly", "programs call it only on other GPUs");
    folder.gives("lib --gpu gfx1100", "no", "libhipblaslt.so.1 has no code");
}

#[test]
fn a_package_for_one_vendor_is_a_no_on_the_others_gpus() {
    let (cuda, old, new) = (fatbin(&[80]), bundle("gfx90a"), bundle("gfx90a gfx1151"));
    let (cuda, old, new) = (library(&[], &cuda), library(&[], &old), library(&[], &new));
    let wheel = |files: &[(&str, &[u8])]| zip(&[files, &[("k-1.dist-info/RECORD", b"")]].concat());
    let builds = [("k/libk_rocm62.so", &old[..]), ("k/libk_rocm70.so", &new)];
    let folder = Folder::with(&[
        ("cuda.whl", &wheel(&[("k/libk_cuda126.so", &cuda)])),
        ("rocm.whl", &wheel(&builds)),
        ("both.whl", &wheel(&[&builds[..], &[("k/libk_cuda126.so", &cuda)]].concat())),
        ("libhost.so", &library(&["libcudart.so.12"], b"")),
    ]);
    for (arguments, verdict, words) in [
        ("both.whl --gpu gfx1151", "yes", ""),
        ("both.whl --gpu gfx1030", "no", "none of its 2 builds"),
        ("rocm.whl --gpu A100", "no", "it is for AMD's GPUs"),
        ("cuda.whl --gpu gfx90a", "no", "it is for NVIDIA's GPUs"),
        ("libhost.so --gpu gfx90a", "no", "it is for NVIDIA's GPUs"),
        ("both.whl cuda.whl --gpu gfx90a", "no", "cuda.whl"),
    ] {
        folder.gives(arguments, verdict, words);
    }
    let rows = |wheel: &str| {
        let rows = folder.json(wheel)["generations"].as_array().unwrap().clone();
        let nvidias = rows.into_iter().filter(|row| row.get("capability").is_some());
        Vec::from_iter(nvidias.map(|row| (row["verdict"].clone(), row["min_driver"].clone())))
    };
    assert_eq!(rows("both.whl"), rows("cuda.whl"));
    assert_eq!(rows("rocm.whl"), []);
}
