//! `lock`, against a channel that each test writes into a folder.

use archfit_xtask::locks::Lock;

use crate::support::{Workspace, ways_to_save};

const CONFIG: &str = "schema: 1
repository: app
version: 1.0.0
may-differ: [boost]
variants:
  cpu: { packages: [boost] }
  cuda: { toolkit: \"12.6\", archs: [80], packages: [boost] }
";

/// As on conda-forge, a CUDA build depends on `__cuda`, and the newest version may have none.
fn workspace() -> Workspace {
    let workspace = Workspace::empty();
    workspace.write("docker/images.yaml", CONFIG);
    workspace.write_channel(
        "extra 1.0 0: ?__cuda >=13
        boost 3.0 cpu_0
        boost 3.1 cpu_0
        boost 3.0 cuda126_100: __cuda >=12.6
        boost 3.0 cuda130_200: __cuda >=13
        torch 2.0 cpu_0
        torch 2.0 cuda126_300: cuda-version 12.6.*, mutex * llvm*",
    );
    workspace
}

fn build_of_boost(workspace: &Workspace, variant: &str) -> String {
    let lock = Lock::read(&workspace.path(&format!("docker/locks/{variant}.lock"))).unwrap();
    lock.package("boost").unwrap().build().to_owned()
}

#[test]
fn a_gpu_variant_gets_the_build_for_its_toolkit_and_a_cpu_variant_never_does() {
    let workspace = workspace();
    workspace.lock(&[]).succeeds();
    assert_eq!(["cpu", "cuda"].map(|it| build_of_boost(&workspace, it)), ["cpu_0", "cuda126_100"]);
    workspace.edit(
        "docker/images.yaml",
        "cpu: { packages: [boost]",
        "cpu: { packages: [boost * *cuda*]",
    );
    workspace.lock(&[]).fails_with(&["cannot solve cpu", "__cuda"]);
}

#[test]
fn a_gpu_variant_keeps_a_build_without_cuda_only_while_the_config_asks_for_it() {
    let workspace = workspace();
    workspace.edit(
        "docker/images.yaml",
        "[80], packages: [boost]",
        "[80], packages: [boost * cpu*]",
    );
    workspace.lock(&[]).succeeds();
    assert_eq!(build_of_boost(&workspace, "cuda"), "cpu_0");

    // As 0.1.0 could leave it.
    workspace.write("docker/images.yaml", CONFIG);
    workspace.edit("docker/locks/cuda.lock", "boost * cpu*", "boost");
    workspace.run(&["check"]).fails_with(&["cuda: a GPU variant locks boost-3.1-cpu_0.conda"]);
    workspace.lock(&[]).succeeds();
    assert_eq!(build_of_boost(&workspace, "cuda"), "cuda126_100");
}

#[test]
fn a_cuda_build_that_does_not_fit_is_an_error_with_its_remedy() {
    let gpu = "\"12.6\", archs: [80], packages: [boost]";
    for (from, to, remedy) in [
        (
            gpu,
            "\"12.6\", archs: [80], packages: [boost 3.1]",
            "hint: ask for one of those versions",
        ),
        (gpu, "\"12.9\", archs: [80], packages: [torch]", "hint: set `toolkit` to"),
        ("variants:", "packages: [torch]\nvariants:", "hint: move it from the top level"),
    ] {
        let workspace = workspace();
        workspace.edit("docker/images.yaml", from, to);
        workspace.lock(&[]).fails_with(&[
            "without CUDA; the newest builds with it are",
            "(cuda126)",
            remedy,
        ]);
        assert!(!workspace.path("docker/locks").exists());
    }
}

#[test]
fn the_shared_packages_give_way_to_a_cuda_build_that_only_its_name_shows() {
    let workspace = workspace();
    workspace.lock(&[]).succeeds();
    let builds = |package: &str| {
        ["cpu", "cuda"].map(|variant| {
            let lock = Lock::read(&workspace.path(&format!("docker/locks/{variant}.lock")));
            lock.unwrap().package(package).unwrap().build().to_owned()
        })
    };
    assert_eq!(builds("mutex"), ["gnu_1", "gnu_1"]);
    workspace.write("docker/images.yaml", CONFIG.replace("boost", "torch"));
    workspace.lock(&[]).succeeds();
    assert_eq!(
        [builds("torch"), builds("mutex")],
        [["cpu_0", "cuda126_300"], ["llvm_0", "llvm_0"]]
    );
}

#[test]
fn a_shared_package_that_only_constrains_the_driver_fits_an_older_toolkit() {
    let workspace = workspace();
    workspace.edit("docker/images.yaml", "variants:", "packages: [extra]\nvariants:");
    workspace.lock(&[]).succeeds();
}

#[test]
fn with_nothing_to_change_no_channel_is_read() {
    let workspace = workspace();
    workspace.lock(&[]).succeeds();
    let before = workspace.read("docker/locks/cuda.lock");
    std::fs::remove_dir_all(workspace.path("mirror")).unwrap();
    workspace.lock(&[]).succeeds();
    assert_eq!(workspace.read("docker/locks/cuda.lock"), before);
    workspace.lock(&["--update"]).fails_with(&["cannot read conda-forge"]);
}

#[test]
fn a_lock_that_cannot_be_read_is_named_and_left() {
    let workspace = workspace();
    workspace.lock(&[]).succeeds();
    let good = workspace.read("docker/locks/cuda.lock");
    for (text, message) in [
        (
            good.replacen('\n', "\n<<<<<<< HEAD\n=======\n>>>>>>> other\n", 1),
            "cuda.lock:2 has the markers of a merge",
        ),
        (good.replace("\"schema\": 1", "\"schema\": 2"), "needs a newer cargo-archfit"),
        (good[..good.len() / 2].to_owned(), "cuda.lock is malformed"),
    ] {
        workspace.write("docker/locks/cuda.lock", &text);
        workspace.lock(&[]).fails_with(&[message]);
        workspace.lock(&["--update"]).fails_with(&[message]);
        workspace.run(&["check"]).fails_with(&[message]);
        assert_eq!(workspace.read("docker/locks/cuda.lock"), text);
    }
    for bytes in ways_to_save(&good) {
        workspace.write("docker/locks/cuda.lock", bytes);
        workspace.lock(&[]).succeeds();
    }
}

#[test]
fn only_the_variant_that_changed_is_solved() {
    let workspace = workspace();
    let solved = || {
        let log = workspace.lock(&[]).succeeds().stderr;
        Vec::from_iter(log.lines().filter_map(|it| it.trim().strip_prefix("Solving "))).join(", ")
    };
    assert_eq!(solved(), "the shared packages, cpu, cuda");
    workspace.edit("docker/images.yaml", "[80], packages: [boost", "[80], packages: [boost, extra");
    assert_eq!(solved(), "cuda");
    workspace.edit("docker/images.yaml", "variants:", "packages: [extra]\nvariants:");
    assert_eq!(solved(), "the shared packages, cpu, cuda");
}

#[test]
fn a_difference_that_solving_cannot_mend_is_not_told_to_solve_again() {
    let workspace = workspace();
    workspace.edit("docker/images.yaml", "may-differ: [boost]\n", "");
    workspace.lock(&[]).fails_with(&["hint: no version suits both, so add it to `may-differ`"]);
}
