use super::{BASE, Binary, Case, Digest, File, data, elf, file, library};

const MISSING: &str = "error: /opt/app needs libx.so.1, which is not in the image";

fn needing(soname: &str) -> Binary {
    Binary { needed: vec![soname.to_owned()], ..Binary::default() }
}

fn with_libx_in(case: &Case, folder: &str) -> Case {
    case.with("/opt/app", elf(needing("libx.so.1")))
        .with(&format!("{folder}/libx.so.1"), library("libx.so.1"))
}

#[test]
fn a_library_counts_only_where_the_loader_looks() {
    let (plain, based) = (Case::cpu(""), Case::cpu(BASE));
    with_libx_in(&plain, "/usr/lib64").finds(&[]);
    with_libx_in(&plain, "/usr/local/nvidia/lib").finds(&[]);
    with_libx_in(&plain, "/usr/lib").finds(&[MISSING]);
    with_libx_in(&based, "/usr/lib").finds(&[]);

    let elsewhere = with_libx_in(&plain, "/opt/lib");
    elsewhere.finds(&[MISSING]);
    elsewhere.with("/opt/app", elf(needing("/opt/lib/libx.so.1"))).finds(&[]);
    let search_path = vec!["$ORIGIN/lib".to_owned()];
    elsewhere.with("/opt/app", elf(Binary { search_path, ..needing("libx.so.1") })).finds(&[]);

    let listed = elsewhere.with("/etc/ld.so.conf.d/x.conf", data("# libx\n /opt/lib\n"));
    listed.finds(&[MISSING]);
    listed.with("/etc/ld.so.cache", file(0o644, |it| it.digest = Digest::of(b"glibc"))).finds(&[]);
}

#[test]
fn only_the_private_folder_is_searched_for_its_own_libraries() {
    let beside = |folder: &str| {
        Case::cpu("")
            .with(&format!("{folder}/liby.so"), elf(needing("libx.so.1")))
            .with(&format!("{folder}/libx.so.1"), library("libx.so.1"))
    };
    beside("/usr/local/lib/archfit").finds(&[]);
    beside("/opt").finds(&["/opt/liby.so needs libx.so.1"]);
}

#[test]
fn symbol_versions_are_checked_as_the_loader_does() {
    let needed_versions = [("libx.so.1", "X_2"), ("libother.so", "OTHER_9")]
        .map(|(library, version)| (library.to_owned(), version.to_owned()))
        .into();
    let case =
        Case::cpu("").with("/opt/app", elf(Binary { needed_versions, ..needing("libx.so.1") }));
    let defining = |versions: &[&str]| {
        let defined_versions = versions.iter().map(|&version| version.to_owned()).collect();
        case.with("/usr/lib64/libx.so.1", elf(Binary { defined_versions, ..Binary::default() }))
    };
    defining(&["X_1", "X_2"]).finds(&[]);
    defining(&[]).finds(&[]);
    defining(&["X_1"]).finds(&["/opt/app needs X_2 of libx.so.1"]);
}

#[test]
fn the_driver_is_neither_shipped_nor_linked_and_can_be_loaded() {
    let cuda = Case::cuda("[80]", "");
    let ships = |path: &str, file: File| cuda.with(path, file).finds(&["the image ships"]);
    ships("/usr/lib64/libcuda.so.1", data(""));
    ships("/usr/lib64/renamed", library("libnvidia-ml.so.1"));
    cuda.with("/opt/app", elf(needing("libcuda.so.1"))).finds(&["warning: /opt/app links libcuda"]);
    cuda.without("/usr/lib64/libdl.so.2").finds(&["libdl.so.2 is missing"]);
}

#[test]
fn a_stub_does_harm_only_where_a_program_finds_it() {
    let stubs = "/usr/local/cuda/lib64/stubs";
    let case =
        Case::cuda("[80]", "").with(&format!("{stubs}/libcuda.so.1"), library("libcuda.so.1"));
    case.finds(&[]);
    let app = Binary { search_path: vec![stubs.to_owned()], ..needing("libcuda.so.1") };
    case.with("/opt/app", elf(app)).finds(&["can shadow the host's"]);
}

#[test]
fn what_is_loaded_at_run_time_must_be_there() {
    let named = Case::cuda("[80]", "")
        .configured(|variant| variant.libraries.push("libcudnn.*".to_owned()));
    named.finds(&["libcudnn.*, which `libraries` names, is missing"]);
    let alone = named.with("/usr/lib64/libcudnn.so.9", library("libcudnn.so.9"));
    alone.finds(&["loads libcudnn_*.so.9 at run time"]);
    alone.with("/usr/lib64/libcudnn_ops.so.9", library("libcudnn_ops.so.9")).finds(&[]);
}

#[test]
fn forward_compatibility_is_left_to_the_runtime() {
    let searching = |case: &Case, folders: &str| {
        let usual = "/usr/local/nvidia/lib64:/usr/local/nvidia/lib:/usr/lib/wsl/lib";
        case.with_run(|run| run.env.push(format!("LD_LIBRARY_PATH={usual}{folders}")))
    };
    let plain = Case::cuda("[80]", "");
    searching(&plain, "").finds(&["LD_LIBRARY_PATH lacks /usr/lib/x86_64-linux-gnu"]);
    let compat = plain.with("/usr/local/cuda/compat/libcuda.so.595.45", library("libcuda.so.1"));
    searching(&compat, "").finds(&[]);
    compat.finds(&["warning: LD_LIBRARY_PATH has /usr/lib/x86_64-linux-gnu, which switches"]);
    searching(&compat, ":/usr/local/cuda/compat").finds(&["take its folder off LD_LIBRARY_PATH"]);
    plain.without("/etc/ld.so.cache").finds(&["/etc/ld.so.cache is missing, so a driver that CDI"]);
}
