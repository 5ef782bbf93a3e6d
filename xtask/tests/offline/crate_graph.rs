//! What `init` and `check` make of a crate graph. The crates are empty ones with the real names.

use archfit_xtask::config::Config;

use crate::support::Workspace;

const CUDARC_FEATURES: &str = "driver = []\nnccl = []\nnvrtc = []\ncublas = []\ncurand = []\ndynamic-linking = []\n\
    cuda-version-from-build-system = []\ncuda-12060 = []\ncuda-12080 = []\ncuda-13000 = []";
const CANDLE: &str = "candle-core = { path = 'crates/candle-core' }";

/// `manifest` follows the `[dependencies]` line of the package `app`.
fn add_crates(workspace: &Workspace, manifest: &str) {
    let candle = "[dependencies]\ncudaforge = { path = '../cudaforge', optional = true }\n\
        cudarc = { path = '../cudarc', optional = true, features = ['driver', 'nvrtc', 'cublas', \
        'curand', 'dynamic-linking', 'cuda-version-from-build-system'] }\n\
        [features]\ncuda = ['dep:cudarc', 'dep:cudaforge']";
    workspace.write_app(manifest);
    workspace.write_crate("candle-core", "1.0.0", candle);
    workspace.write_crate("cubecl-cuda", "1.0.0", "");
    workspace.write_crate("cudaforge", "1.0.0", "");
    workspace.write_crate("cudarc", "1.0.0", &format!("[features]\n{CUDARC_FEATURES}"));
}

fn cudarc(features: &str) -> String {
    format!(
        "cudarc = {{ path = 'crates/cudarc', optional = true, features = [{features}] }}\n[features]\ngpu = ['dep:cudarc']"
    )
}

/// Each variant as its name and toolkit, with the text of the config.
fn init(manifest: &str) -> (Vec<String>, String) {
    let workspace = Workspace::empty();
    add_crates(&workspace, manifest);
    workspace.run(&["init"]).succeeds();
    let text = workspace.read("docker/images.yaml");
    let variants = Config::parse(text.as_bytes()).unwrap().variants.into_iter().map(|variant| {
        match variant.gpu {
            Some(gpu) => format!("{} {}", variant.name, gpu.toolkit),
            None => variant.name,
        }
    });
    (variants.collect(), text)
}

#[track_caller]
fn assert_holds(text: &str, lines: &[&str]) {
    lines.iter().for_each(|line| assert!(text.contains(line), "`{line}` is not in:\n{text}"));
}

#[test]
fn candle_gets_its_packages_suffixes_and_floor_on_a_toolkit_that_its_cudarc_knows() {
    let (variants, text) = init(&format!(
        "{CANDLE}\n[features]\ndefault = ['cuda', 'http']\nhttp = []\ncuda = ['candle-core/cuda']"
    ));
    assert_eq!(
        variants,
        [
            "cuda-120a 12.8",
            "cuda-100a 12.8",
            "cuda-90a 12.8",
            "cuda-80 12.8",
            "cuda-75 12.8",
            "cpu"
        ]
    );
    assert_holds(
        &text,
        &[
            "packages: [libcublas-dev, libcurand-dev, cuda-driver-dev, cuda-nvrtc-dev]",
            "min-driver: 570",
            "default-features: false",
            "  features: [\"http\"]",
            "# smoke: [\"app\"",
        ],
    );
    assert!(!text.contains("may-differ"));
    assert_holds(&init(CANDLE).1, &["features: [\"candle-core/cuda\"]"]);
}

#[test]
fn cudarc_gets_the_libraries_that_it_loads_and_only_toolkits_that_suit_its_bindings() {
    let (variants, text) = init(&cudarc("'driver', 'cublas', 'cuda-version-from-build-system'"));
    assert_eq!(variants, ["cuda 13.0", "cuda-legacy 12.6", "cpu"]);
    assert_holds(
        &text,
        &["features: [\"gpu\"]", "libraries: [\"libcublas.so.*\"]", "[\"cuda-*\", \"libcublas*\"]"],
    );
    assert_eq!(init(&cudarc("'driver', 'cuda-12060'")).0, ["cuda 13.0", "cuda-legacy 12.6", "cpu"]);
    assert_eq!(init(&cudarc("'driver', 'cublas', 'cuda-12060'")).0, ["cuda 12.9", "cpu"]);
    assert_eq!(init(&cudarc("'driver', 'cuda-13000'")).0, ["cuda 13.0", "cpu"]);
}

#[test]
fn burn_gets_no_nccl_and_a_program_that_asks_cudarc_for_it_does() {
    let features = "'driver', 'nvrtc', 'nccl', 'cuda-12060'";
    assert_holds(&init(&cudarc(features)).1, &["libnccl.so"]);
    let burn = format!("cubecl-cuda.path = 'crates/cubecl-cuda'\n{}", cudarc(features));
    assert!(!init(&burn).1.contains("nccl"));
}

#[test]
fn a_program_that_always_has_cuda_gets_no_cpu_variant() {
    let (variants, _) =
        init("cudarc = { path = 'crates/cudarc', features = ['driver', 'cuda-12060'] }");
    assert_eq!(variants, ["cuda 13.0", "cuda-legacy 12.6"]);
}

#[test]
fn a_library_that_no_package_has_is_named_before_anything_is_compiled() {
    let workspace = Workspace::gate_only("cargo: { package: app }");
    add_crates(&workspace, &cudarc("'driver', 'cublas', 'dynamic-linking'"));
    workspace.lock_crates();
    workspace.run(&["check"]).succeeds();
    workspace.edit("docker/images.yaml", "  cuda:\n", "  cuda:\n    cargo: { features: [gpu] }\n");
    for command in ["check", "images"] {
        workspace.run(&[command]).fails_with(&[
            "cuda: cudarc links -lcublas, -lcuda,",
            "add libcublas-dev, cuda-driver-dev to",
        ]);
    }
    assert!(!workspace.path("target/archfit").exists());
}
