//! `lock`, against a channel that each test writes into a folder.

use archfit_xtask::locks::Lock;
use archfit_xtask::oci::Digest;
use serde_json::json;

use crate::support::{Run, Workspace, ways_to_save};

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
    let mut packages = json!({});
    for (name, version, build, number, depends) in [
        ("gxx_linux-64", "13.4", "0", 0, &[][..]),
        ("sysroot_linux-64", "2.34", "0", 0, &[]),
        ("cuda-nvcc-impl", "12.6.0", "0", 0, &[]),
        ("cuda-version", "12.6", "0", 0, &[]),
        ("extra", "1.0", "0", 0, &[]),
        ("boost", "3.0", "cpu_0", 0, &[]),
        ("boost", "3.1", "cpu_0", 0, &[]),
        ("boost", "3.0", "cuda126_0", 100, &["__cuda >=12.6"]),
        ("boost", "3.0", "cuda130_0", 200, &["__cuda >=13"]),
    ] {
        let file = format!("{name}-{version}-{build}.conda");
        packages[&file] = json!({
            "name": name, "version": version, "build": build, "build_number": number,
            "depends": depends, "subdir": "linux-64", "sha256": Digest::of(file.as_bytes()).hex(),
        });
    }
    packages["extra-1.0-0.conda"]["constrains"] = json!(["__cuda >=13"]);
    let workspace = Workspace::empty();
    workspace.write("docker/images.yaml", CONFIG);
    for (subdir, packages) in [("linux-64", packages), ("noarch", json!({}))] {
        let index =
            json!({ "info": { "subdir": subdir }, "packages": {}, "packages.conda": packages });
        workspace.write(&format!("mirror/conda-forge/{subdir}/repodata.json"), index.to_string());
    }
    workspace
}

fn lock(workspace: &Workspace, arguments: &[&str]) -> Run {
    let mut tool = workspace.tool();
    tool.env("ARCHFIT_CONDA_MIRROR", format!("file://{}", workspace.path("mirror").display()));
    Run::of(tool.env("XDG_CACHE_HOME", workspace.path("cache")).arg("lock").args(arguments))
}

fn build_of_boost(workspace: &Workspace, variant: &str) -> String {
    let lock = Lock::read(&workspace.path(&format!("docker/locks/{variant}.lock"))).unwrap();
    lock.package("boost").unwrap().build().to_owned()
}

#[test]
fn a_gpu_variant_gets_the_build_for_its_toolkit_and_a_cpu_variant_never_does() {
    let workspace = workspace();
    lock(&workspace, &[]).succeeds();
    assert_eq!(["cpu", "cuda"].map(|it| build_of_boost(&workspace, it)), ["cpu_0", "cuda126_0"]);
    workspace.edit(
        "docker/images.yaml",
        "cpu: { packages: [boost]",
        "cpu: { packages: [boost * *cuda*]",
    );
    lock(&workspace, &[]).fails_with(&["cannot solve cpu", "__cuda"]);
}

#[test]
fn a_pin_without_cuda_stays_with_a_warning_until_it_is_updated() {
    let workspace = workspace();
    workspace.edit("docker/images.yaml", "may-differ: [boost]\n", "");
    workspace.edit(
        "docker/images.yaml",
        "[80], packages: [boost]",
        "[80], packages: [boost * cpu*]",
    );
    assert!(!lock(&workspace, &[]).succeeds().stderr.contains("warning"));
    workspace.edit("docker/images.yaml", "boost * cpu*", "boost, extra");
    lock(&workspace, &[]).succeeds().logs(&["cuda: boost is locked to a build without CUDA"]);
    assert_eq!(build_of_boost(&workspace, "cuda"), "cpu_0");
    workspace.write("docker/images.yaml", CONFIG);
    lock(&workspace, &["--update"]).succeeds();
    assert_eq!(build_of_boost(&workspace, "cuda"), "cuda126_0");
}

#[test]
fn a_shared_package_that_only_constrains_the_driver_fits_an_older_toolkit() {
    let workspace = workspace();
    workspace.edit("docker/images.yaml", "variants:", "packages: [extra]\nvariants:");
    lock(&workspace, &[]).succeeds();
}

#[test]
fn with_nothing_to_change_no_channel_is_read() {
    let workspace = workspace();
    lock(&workspace, &[]).succeeds();
    let before = workspace.read("docker/locks/cuda.lock");
    std::fs::remove_dir_all(workspace.path("mirror")).unwrap();
    lock(&workspace, &[]).succeeds();
    assert_eq!(workspace.read("docker/locks/cuda.lock"), before);
    lock(&workspace, &["--update"]).fails_with(&["cannot read conda-forge"]);
}

#[test]
fn a_lock_that_cannot_be_read_is_named_and_left() {
    let workspace = workspace();
    lock(&workspace, &[]).succeeds();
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
        lock(&workspace, &[]).fails_with(&[message]);
        lock(&workspace, &["--update"]).fails_with(&[message]);
        workspace.run(&["check"]).fails_with(&[message]);
        assert_eq!(workspace.read("docker/locks/cuda.lock"), text);
    }
    for bytes in ways_to_save(&good) {
        workspace.write("docker/locks/cuda.lock", bytes);
        lock(&workspace, &[]).succeeds();
    }
}

#[test]
fn only_the_variant_that_changed_is_solved() {
    let workspace = workspace();
    let solved = || {
        let log = lock(&workspace, &[]).succeeds().stderr;
        Vec::from_iter(log.lines().filter_map(|it| it.trim().strip_prefix("Solving "))).join(", ")
    };
    assert_eq!(solved(), "the shared packages, cpu, cuda");
    workspace.edit("docker/images.yaml", "[80], packages: [boost", "[80], packages: [boost, extra");
    assert_eq!(solved(), "cuda");
    workspace.edit("docker/images.yaml", "variants:", "packages: [extra]\nvariants:");
    assert_eq!(solved(), "the shared packages, cpu, cuda");
}
