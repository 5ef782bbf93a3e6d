use serde_json::json;

use super::{Binary, Case, Digest, elf, gpu_code, library};
use crate::image::conventions::OWN_CODE_LABEL;

const APP: &str = "/usr/local/bin/app";

/// `own` are the modules that the build listed as the workspace's.
fn listing(case: &Case, digest: Digest, own: &[usize]) -> Case {
    let modules: Vec<_> = own.iter().map(|index| json!({ "index": index, "offset": 0 })).collect();
    let label = json!({ APP: { "digest": digest, "modules": modules } }).to_string();
    case.with_run(|run| drop(run.labels.insert(OWN_CODE_LABEL.to_owned(), label)))
}

#[test]
fn a_gap_in_one_own_module_is_an_error_and_a_librarys_is_not() {
    let code = || gpu_code(&["80 90", "80", "80"], 525);
    let gap = "error: /usr/local/bin/app has no code for 9.0 in";
    let app = Case::cuda("[80, 90]", "").with(APP, code());
    app.finds(&[]);
    listing(&app, Digest::of(b""), &[0, 1, 2])
        .finds(&[&format!("{gap} 2 of the program's 3 modules, which hold SASS [80]")]);
    listing(&app, Digest::of(b""), &[0, 1]).finds(&[&format!("{gap} 1 of the program's 2")]);
    listing(&app, Digest::of(b""), &[0]).finds(&[]);
    let waiving =
        Case::cuda("[80, 90]", "waivers: [{ file: app, reason: rare }]").with(APP, code());
    listing(&waiving, Digest::of(b""), &[0, 1]).finds(&["waived: rare"]);
}

#[test]
fn own_code_that_lacks_an_arch_gets_the_one_remedy() {
    let own = |declared: &str, held: &str| {
        let app = Case::cuda(declared, "").with(APP, gpu_code(&[held], 525));
        listing(&app, Digest::of(b""), &[0])
    };
    own("[75, 90]", "75").finds(&["hint: take the arch out of the build script's call to nvcc"]);
    own("[80]", "90a").finds(&["hint: its code is for one GPU only"]);
}

#[test]
fn the_list_of_own_modules_must_be_there_and_true() {
    let app = Case::cuda("[80]", "").with(APP, gpu_code(&["80"], 525));
    let untrue = "error: the label dev.archfit.own-code does not describe the image's files";
    listing(&app, Digest::of(b"another file"), &[0]).finds(&[untrue]);
    app.with_run(|run| drop(run.labels.remove(OWN_CODE_LABEL))).finds(&[untrue]);
}

#[test]
fn a_program_that_cannot_use_a_gpu_gets_a_warning_in_a_gpu_variant_only() {
    let plain = || elf(Binary::default());
    let app = Case::cuda("[80]", "").with(APP, plain());
    app.finds(&["warning: nothing in this image can use a GPU"]);
    app.with("/opt/kernels", gpu_code(&["80"], 525)).finds(&[]);
    app.with("/opt/libcurand.so.10", library("libcurand.so.10")).finds(&[]);
    Case::cpu("").with(APP, plain()).finds(&[]);
}

#[test]
fn the_stand_in_for_libcuda_passes_only_off_the_loaders_path() {
    let links = elf(Binary { needed: vec!["libcuda.so.1".to_owned()], ..Binary::default() });
    let app = Case::cuda("[80]", "").with(APP, links);
    app.finds(&["cannot start on a machine without the driver"]);
    let app = app.with("/usr/share/archfit/no-driver/libcuda.so.1", library("libcuda.so.1"));
    app.finds(&[]);
    let linking = |needed: &[&str]| {
        elf(Binary {
            needed: needed.iter().map(|it| it.to_string()).collect(),
            ..Binary::default()
        })
    };
    let twice = app.with(APP, linking(&["libcuda.so.1", "libggml.so"]));
    twice.with("/usr/lib64/libggml.so", linking(&["libcuda.so.1"])).finds(&[]);
    app.with_run(|run| run.env[1] += ":/usr/share/archfit/./no-driver/")
        .finds(&["which can shadow the host's"]);
}
