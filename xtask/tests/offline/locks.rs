//! Each test damages a copy of this repository's real locks.

use archfit_xtask::locks::{Lock, Package};

use crate::support::Workspace;

const RELOCK: &str = "run `cargo archfit lock`";

fn read(workspace: &Workspace, variant: &str) -> Lock {
    Lock::read(&workspace.path(&format!("docker/locks/{variant}.lock"))).unwrap()
}

fn damage(workspace: &Workspace, variant: &str, change: impl FnOnce(&mut Vec<Package>)) {
    let mut lock = read(workspace, variant);
    change(&mut lock.packages);
    lock.write(&workspace.path(&format!("docker/locks/{variant}.lock"))).unwrap();
}

fn named<'a>(packages: &'a mut [Package], name: &str) -> &'a mut Package {
    packages.iter_mut().find(|package| package.name == name).unwrap()
}

#[test]
fn the_real_locks_pass_and_hold_no_url() {
    let workspace = Workspace::gate_only("");
    assert_eq!(workspace.run(&["check", "--json"]).succeeds().json()["passed"], true);
    let text = workspace.read("docker/locks/cuda.lock");
    assert!(!text.contains("://"));
    damage(&workspace, "cuda", |_| {});
    assert_eq!(workspace.read("docker/locks/cuda.lock"), text);
}

#[test]
fn a_different_hash_names_the_variant_the_package_and_both_values() {
    let workspace = Workspace::gate_only("");
    let (real, wrong) =
        (read(&workspace, "cpu").package("libpng").unwrap().sha256.clone(), "ab".repeat(32));
    damage(&workspace, "cuda-legacy", |packages| {
        named(packages, "libpng").sha256.clone_from(&wrong)
    });
    let run = workspace.run(&["check", "--json"]).fails_with(&[
        "error: cuda-legacy: libpng is",
        &real,
        &wrong,
        RELOCK,
    ]);
    assert_eq!(
        (&run.json()["passed"], &run.json()["findings"][0]["variant"]),
        (&false.into(), &"cuda-legacy".into())
    );
    workspace.run(&["images", "cpu"]).fails_with(&["the lock check failed"]);

    workspace.edit("docker/images.yaml", "\"cuda-*\"", "\"cuda-*\", libpng");
    workspace.run(&["check"]).succeeds();
}

#[test]
fn an_exception_must_be_needed_and_a_needed_one_must_be_there() {
    let workspace = Workspace::gate_only("");
    workspace.edit("docker/images.yaml", "\"cuda-*\"", "libpng");
    workspace.run(&["check"]).fails_with(&[
        "`libpng` in `may-differ` excuses nothing",
        "cuda-legacy: cuda-version is cuda-version-12.6",
    ]);
    workspace.edit("docker/images.yaml", "[libpng]", "[libpng, cuda-*]");
    workspace
        .run(&["check"])
        .succeeds()
        .logs(&["warning: `libpng` in `may-differ` excuses nothing"]);
}

#[test]
fn a_missing_pin_is_reported_as_missing_even_when_every_lock_lacks_it() {
    let workspace = Workspace::gate_only("");
    for variant in ["cpu", "cuda", "cuda-legacy"] {
        damage(&workspace, variant, |packages| packages.retain(|package| package.name != "libpng"));
        workspace
            .run(&["check"])
            .fails_with(&[&format!("{variant}: the pin for libpng is missing"), RELOCK]);
    }
}

#[test]
fn a_shared_package_is_missed_even_when_its_dependents_forget_it() {
    let workspace = Workspace::gate_only("");
    damage(&workspace, "cpu", |packages| {
        packages.retain(|package| package.name != "libpng");
        packages.iter_mut().for_each(|package| package.depends.retain(|name| name != "libpng"));
    });
    workspace
        .run(&["check"])
        .fails_with(&["cpu: the pin for the shared package libpng is missing"]);
}

#[test]
fn a_lock_must_match_its_config() {
    let workspace = Workspace::gate_only("");
    workspace.edit("docker/images.yaml", "\"12.6\"", "\"12.9\"");
    workspace.edit("docker/images.yaml", "libopencv 4.13.*", "libopencv 4.12.*");
    let stale = [
        "cuda-legacy: the lock is stale",
        "cuda-version 12.6.*",
        "cuda-version 12.9.*",
        "cpu: libopencv is locked to libopencv-4.13",
        RELOCK,
    ];
    workspace.run(&["check"]).fails_with(&stale);
}

#[test]
fn a_cpu_lock_has_no_cuda_package() {
    let workspace = Workspace::gate_only("");
    let cudart = read(&workspace, "cuda").package("cuda-cudart").unwrap().clone();
    damage(&workspace, "cpu", |packages| packages.push(cudart));
    workspace.run(&["check"]).fails_with(&[
        "cpu: a CPU variant locks the CUDA package cuda-cudart-13",
        "nothing needs it",
    ]);
}

#[test]
fn an_unreadable_lock_says_why() {
    let workspace = Workspace::gate_only("");
    std::fs::remove_file(workspace.path("docker/locks/cpu.lock")).unwrap();
    workspace.edit("docker/locks/cuda.lock", "\"schema\": 1", "\"schema\": 2");
    workspace.edit("docker/locks/cuda-legacy.lock", "\"sha256\":\"", "\"sha256\":\"x");
    workspace.run(&["check"]).fails_with(&[
        "cpu.lock is missing",
        "needs a newer cargo-archfit",
        "not 64 hex digits",
        "3 findings",
    ]);
}

/// `app` uses `engine` without CUDA, and `plugin` with whatever `plugin_features` turns on.
fn with_crates(plugin_features: &str) -> Workspace {
    let workspace = Workspace::gate_only("cargo: { package: app }");
    let dependencies = [
        ("", "app", "engine = { path = 'crates/engine' }\nplugin = { path = 'crates/plugin' }\nnvml-wrapper = { path = 'crates/nvml-wrapper' }\n[workspace]\nexclude = ['crates']".to_owned()),
        ("crates/plugin/", "plugin", format!("engine = {{ path = '../engine', features = [{plugin_features}] }}")),
        ("crates/engine/", "engine", "cudarc = { path = '../cudarc', optional = true }".to_owned()),
        ("crates/cudarc/", "cudarc", String::new()),
        ("crates/nvml-wrapper/", "nvml-wrapper", String::new()),
    ];
    for (folder, name, dependencies) in dependencies {
        let manifest = format!(
            "[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n[dependencies]\n{dependencies}\n"
        );
        workspace.write(&format!("{folder}Cargo.toml"), manifest);
        workspace.write(&format!("{folder}src/lib.rs"), "");
    }
    workspace.lock_crates();
    workspace
}

#[test]
fn a_cuda_crate_is_found_through_a_unified_feature() {
    with_crates("").run(&["check"]).succeeds();
    with_crates("'cudarc'")
        .run(&["check"])
        .fails_with(&["cpu: a CPU variant compiles the CUDA crate cudarc v1.0.0", "cargo tree"]);
}

#[test]
fn a_stale_cargo_lock_fails_and_is_left_alone() {
    let workspace = with_crates("");
    workspace.edit(
        "docker/images.yaml",
        "    toolkit: \"13.0\"",
        "    cargo: { default-features: false }\n    toolkit: \"13.0\"",
    );
    let before = workspace.read("Cargo.lock");
    workspace.edit("crates/engine/Cargo.toml", "1.0.0", "1.1.0");
    workspace.run(&["check"]).fails_with(&[
        "Cargo.lock is missing or stale",
        "cargo update --workspace",
        "1 finding",
    ]);
    assert_eq!(workspace.read("Cargo.lock"), before);
}

#[test]
fn a_feature_a_binary_or_a_file_that_does_not_exist_is_found_offline() {
    let workspace = with_crates("");
    workspace.edit(
        "docker/images.yaml",
        "    toolkit: \"13.0\"",
        "    cargo: { features: [cudaa] }\n    toolkit: \"13.0\"",
    );
    workspace.edit(
        "docker/images.yaml",
        "    toolkit: \"12.6\"",
        "    cargo: { bins: [serve] }\n    kernels: [gone.cu]\n    image: { files: [{ from: gone.txt, to: /a }, { from: '${prefix}/b', to: /b }] }\n    toolkit: \"12.6\"",
    );
    workspace.run(&["images"]).fails_with(&[
        "cuda: app has no feature `cudaa`",
        "cuda-legacy: there is no binary `serve`",
        "names gone.cu, which does not exist",
        "names gone.txt, which",
        "4 findings",
    ]);
}
