//! Several files together: wheels, installed distributions, and the compilers that they ship.

use crate::Folder;
use crate::make::{Stored, cubin, dll, fatbin, fatbin_of, library, ptx, zip};

/// Runs `check` on the files as a wheel, as installed, and as one package of an installation.
fn as_distribution(files: &[(&str, &[u8])], check: impl Fn(&dyn Fn(&str, &str, &str))) {
    let record: String = files.iter().map(|(name, _)| format!("{name},sha256=x,1\r\n")).collect();
    let installed = [files, &[("pkg-1.dist-info/RECORD", record.as_bytes())]].concat();
    let wheel = Folder::with(&[("pkg.whl", &zip(files))]);
    let installed = Folder::with(&installed);
    for (folder, path) in [(&wheel, "pkg.whl"), (&installed, "."), (&installed, "pkg")] {
        check(&|flags, verdict, words| folder.gives(&format!("{path} {flags}"), verdict, words));
    }
}

#[test]
fn an_optional_module_without_code_gives_partly_in_a_distribution_only() {
    let (main, hopper) = (library(&[], &fatbin(&[80, 90])), library(&[], &fatbin(&[90])));
    let files: &[(&str, &[u8])] = &[("pkg/_C.so", &main), ("pkg/_flash.so", &hopper)];
    as_distribution(files, |gives| {
        gives("--gpu A100", "partly", "_flash.so has no code for 8.0; no other file links it");
        gives("--gpu H100", "yes", "");
        gives("--gpu T4", "no", "_C.so has no code for 7.5");
    });
    Folder::with(files).gives(". --gpu A100", "no", "_flash.so");
    Folder::with(&[("pkg.zip", &zip(files))]).gives("pkg.zip --gpu A100", "no", "_flash.so");
    let without_record = [files, &[("pkg-1.egg-info/top_level.txt", b"pkg\n")]].concat();
    Folder::with(&without_record).gives(". --gpu A100", "partly", "_flash.so");
}

#[test]
fn a_linked_library_is_needed() {
    let (old, new) = (fatbin(&[60, 80]), fatbin(&[80, 90]));
    for (name, module, kernels) in [
        ("pkg/libkernels.so", library(&["libkernels.so"], &old), library(&[], &new)),
        ("pkg/Kernels.dll", dll(&["KERNELS.dll"], &old), dll(&[], &new)),
    ] {
        as_distribution(&[("pkg/_C.so", &module), (name, &kernels)], |gives| {
            gives("--gpu P100", "no", &format!("{} has no code for 6.0", &name[4..]));
            gives("--gpu H100", "partly", "_C.so");
        });
    }
}

#[test]
fn cusparselt_is_linked_but_not_called_before_ampere() {
    let folder = Folder::with(&[
        ("libtorch_cuda.so", &library(&["libcusparseLt.so.0"], &fatbin(&[70, 80, 90]))),
        ("libcusparseLt.so.0", &library(&[], &fatbin(&[80]))),
    ]);
    folder.gives(". --gpu T4", "partly", "programs call it only on newer GPUs");
    folder.gives(". --gpu H100", "no", "libcusparseLt.so.0 has no code for 9.0");
    folder.gives("libcusparseLt.so.0 --gpu T4", "no", "");
}

#[test]
fn an_optional_module_with_code_must_suit_the_driver() {
    let files: &[(&str, &[u8])] =
        &[("pkg/_C.so", &fatbin(&[90])), ("pkg/_fa2.so", &ptx(80, "8.7"))];
    as_distribution(files, |gives| {
        gives("--gpu H100 --driver 550", "no", "_fa2.so needs driver 570 on 9.0, not 550");
    });
}

#[test]
fn another_distributions_code_excuses_nothing() {
    let folder = Folder::with(&[
        ("a/_C.so", &fatbin(&[70, 80])),
        ("a-1.dist-info/RECORD", b"a/_C.so,,\n"),
        ("b/_C.so", &fatbin(&[80])),
        ("b/one,two.so", &fatbin(&[90])),
        ("b-1.dist-info/RECORD", b"b/_C.so,,\n\"b/one,two.so\",,\n"),
    ]);
    folder.gives(". --gpu V100", "no", "./b/_C.so has no code for 7.0");
    folder.gives(". --gpu A100", "partly", "one,two.so");
}

#[test]
fn of_one_library_a_toolkit_one_that_runs_is_enough() {
    let build = |targets: [usize; 2], toolkit| {
        library(&[], &fatbin_of(&targets.map(|sm| cubin(sm, toolkit)), Stored::Raw))
    };
    let (old, new) = (build([60, 80], 118), build([80, 120], 130));
    for names in
        [["pkg/libk_cuda118.so", "pkg/libk_cuda130.so"], ["pkg/cu11/libk.so", "pkg/cu13/libk.so"]]
    {
        as_distribution(&[(names[0], &old), (names[1], &new)], |gives| {
            gives("--gpu A100 --driver 470", "yes", "450+");
            gives("--gpu 12.0 --driver 580", "yes", "580+");
            gives("--gpu 12.0 --driver 575", "no", "needs driver 580");
            gives("--gpu H100", "no", "none of its 2 builds");
        });
    }
    let module = library(&["libk_cuda130.so"], b"");
    let files: &[(&str, &[u8])] =
        &[("pkg/libk_cuda118.so", &old), ("pkg/libk_cuda130.so", &new), ("pkg/_C.so", &module)];
    as_distribution(files, |gives| gives("--gpu P100", "no", "libk_cuda130.so has no code"));
}

#[test]
fn a_shipped_nvrtc_must_know_the_gpu() {
    let shipping = |names: &[&str], bytes: &[u8]| {
        Folder::with(&names.iter().map(|&name| (name, bytes)).collect::<Vec<_>>())
    };
    for folder in [
        shipping(&["libnvrtc.so.12", "libnvrtc-builtins.so.12.4"], b""),
        shipping(&["libnvrtc-672ee683.so.12.4.127"], b""),
        shipping(&["nvrtc64_120_0.dll", "nvrtc-builtins64_124.dll"], b""),
        shipping(&["libnvrtc.so.12"], b"Cuda compilation tools, release 12.4, V12.4.127"),
    ] {
        folder.gives(". --gpu 12.0", "no", "is NVRTC 12.4, which cannot compile for 12.0");
        folder.gives(". --gpu H100", "no-gpu-code", "");
    }
    shipping(&["libnvrtc.so.12"], b"").gives(". --gpu 12.0", "unknown", "names no minor");
    shipping(&["libnvrtc.so.13"], b"").gives(". --gpu P40", "no", "no longer compiles for 6.1");

    let with_kernels = Folder::with(&[("_C.so", &fatbin(&[86])), ("libnvrtc.so.11.7.99", b"")]);
    with_kernels.gives(". --gpu L4", "partly", "cannot compile for 8.9; that needs 11.8");
    with_kernels.gives(". --gpu A10", "yes", "");
}

#[test]
fn the_test_data_of_a_distribution_is_not_its_gpu_code() {
    let (fixture, hopper) = (ptx(50, "7.0"), library(&[], &fatbin(&[90])));
    let data: &[(&str, &[u8])] =
        &[("pkg/tests/test_jit.py", &fixture), ("pkg/tests/cut.zip", b"PK\x03\x04 and no more")];
    as_distribution(data, |gives| {
        gives("--gpu T4 --details", "no-gpu-code", "test_jit.py: it is test data");
    });
    as_distribution(&[("pkg/kernels/add.ptx", &fixture)], |gives| gives("--gpu T4", "yes", ""));
    as_distribution(&[("pkg/tests/_C.so", &hopper)], |gives| gives("--gpu T4", "no", "_C.so"));
    Folder::with(&data[..1]).gives(". --gpu T4", "yes", "");
}

#[test]
fn a_cpu_build_that_is_installed_over_the_gpu_build_is_no_yes() {
    let (module, kernels) = (library(&[], b""), library(&[], &fatbin(&[75])));
    let with_other = |record: &[u8]| {
        Folder::with(&[
            ("pkg/_core.so", &module),
            ("pkg/libkernels.so", &kernels),
            (
                "pkg_gpu-1.dist-info/RECORD",
                b"pkg/__init__.py,,\npkg/_core.so,,\npkg/libkernels.so,,\n",
            ),
            ("pkg-1.dist-info/RECORD", record),
        ])
    };
    with_other(b"pkg/_core.so,,\n").gives(". --gpu T4", "unknown", "_core.so belongs to both pkg");
    with_other(b"pkg/__init__.py,,\n").gives(". --gpu T4", "yes", "");
}
