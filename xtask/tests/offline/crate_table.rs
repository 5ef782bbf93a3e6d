//! What `init`, `lock` and `check` make of the crates in the table. The crates are empty ones with
//! the real names and features, and xtask/tests/stacks builds the real ones.

use archfit::cpu::CpuLevel;
use archfit_xtask::internals::Project;

use crate::support::{Run, Workspace};

const CONFIG: &str = "docker/images.yaml";
const BARE: &str = "schema: 1
repository: app
cargo: { package: app }
variants:
  cuda: { toolkit: '12.9', archs: [80], cargo: { features: [cuda] } }
  cpu: {}
";
const ORT: &str = "[dependencies]\nort-sys.path = '../ort-sys'\n[features]\ncuda = []
    api-24 = ['ort-sys/api-24']\napi-31 = ['api-24', 'ort-sys/api-31']\nload-dynamic = ['ort-sys/disable-linking']";
/// Each by its name, with a dependency of `app` and what its feature `cuda` turns on.
const STACKS: [(&str, &str, &str); 7] = [
    ("openssl-sys", "", ""),
    ("whisper-rs", "", "'whisper-rs/cuda'"),
    ("llama-cpp-2", "", "'llama-cpp-2/cuda'"),
    ("ort", "features = ['api-24']", "'ort/cuda'"),
    ("ort", "features = ['api-24', 'load-dynamic']", "'ort/cuda'"),
    ("torch-sys", "", ""),
    ("cubecl-cuda", "optional = true", "'dep:cubecl-cuda'"),
];

fn using((name, keys, cuda): (&str, &str, &str)) -> Workspace {
    let workspace = Workspace::empty();
    let keys = if keys.is_empty() { String::new() } else { format!(", {keys}") };
    workspace.write_app(&format!(
        "{name} = {{ path = 'crates/{name}'{keys} }}\n[features]\ncuda = [{cuda}]"
    ));
    for (name, sys) in [("whisper-rs", "whisper-rs-sys"), ("llama-cpp-2", "llama-cpp-sys-2")] {
        let front =
            format!("[dependencies]\n{sys}.path = '../{sys}'\n[features]\ncuda = ['{sys}/cuda']");
        workspace.write_crate(name, "1.0.0", &front);
        let finder = "[build-dependencies]\nfind_cuda_helper.path = '../find_cuda_helper'";
        workspace.write_crate(sys, "1.0.0", &format!("{finder}\n[features]\ncuda = []"));
    }
    workspace.write_crate("ort", "2.0.0", ORT);
    workspace.write_crate(
        "ort-sys",
        "2.0.0",
        "[features]\napi-24 = []\napi-31 = []\ndisable-linking = []",
    );
    for name in ["find_cuda_helper", "openssl-sys", "torch-sys", "cubecl-cuda"] {
        workspace.write_crate(name, "0.23.0", "");
    }
    let plain = "pkg-config openssl cmake make clang libclang libcublas-dev cuda-driver-dev libcublas libcufft libcudnn cuda-nvrtc";
    let plain = String::from_iter(plain.split(' ').map(|name| format!("{name} 1.0 0\n")));
    workspace.write_channel(&format!(
        "{plain}onnxruntime-cpp 1.20 cpu_0
        onnxruntime-cpp 1.24 cpu_0
        onnxruntime-cpp 1.26 cuda129_200: __cuda
        libtorch 2.13 cpu_0
        libtorch 2.10 cpu_0
        libtorch 2.10 cuda129_300: cuda-version 12.9.*, mutex * llvm*"
    ));
    workspace.lock_crates();
    workspace
}

fn findings(run: &Run) -> String {
    let lines = run.stderr.lines();
    let is_finding =
        |line: &&str| ["warning", "error", "hint"].iter().any(|it| line.trim().starts_with(it));
    String::from_iter(lines.filter(is_finding).map(|line| format!("{line}\n")))
}

#[test]
fn the_first_config_of_each_stack_locks_without_a_word() {
    let mut configs = String::new();
    for stack in STACKS {
        let workspace = using(stack);
        workspace.run(&["init"]).succeeds();
        let locked = workspace.lock(&[]).succeeds();
        assert_eq!(
            findings(&locked) + &findings(&workspace.run(&["check"]).succeeds()),
            "",
            "{stack:?}"
        );
        assert!(!locked.stderr.contains("README"), "{}", locked.stderr);
        let config = workspace.read(CONFIG);
        let lines = config.lines().skip(2).filter(|it| !it.is_empty() && !it.starts_with('#'));
        configs += &format!("--- {} {}\n{}\n", stack.0, stack.1, Vec::from_iter(lines).join("\n"));
    }
    insta::assert_snapshot!(configs);
}

#[test]
fn a_config_that_knows_nothing_of_its_crates_is_told_what_to_add() {
    let mut told = String::new();
    for stack in STACKS {
        let workspace = using(stack);
        workspace.write(CONFIG, BARE);
        let run = workspace.lock(&[]);
        told += &format!("--- {} {}: exit {}\n{}", stack.0, stack.1, run.code, findings(&run));
    }
    insta::assert_snapshot!(told);
}

#[test]
fn a_variable_that_points_elsewhere_leaves_the_crate_to_the_user() {
    let workspace = using(STACKS[6]);
    workspace.write(CONFIG, format!("{BARE}image: {{ env: {{ CUDA_PATH: /opt/cuda }} }}"));
    assert_eq!(findings(&workspace.lock(&[]).succeeds()), "");
}

#[test]
fn a_library_of_another_release_than_the_crates_is_refused() {
    let workspace = using(STACKS[5]);
    workspace.run(&["init"]).succeeds();
    workspace.lock(&[]).succeeds();
    workspace.write_crate("torch-sys", "0.26.0", "");
    workspace.lock_crates();
    workspace
        .run(&["check"])
        .fails_with(&["cpu: torch-sys needs `libtorch 2.13.*`, and libtorch-2.10-cpu_0"]);
    workspace.write(CONFIG, workspace.read(CONFIG).replace("2.10", "2.13"));
    workspace
        .lock(&[])
        .fails_with(&["are 2.10 (cuda129)", "hint: depend on the tch that goes with"]);

    workspace.write_crate("torch-sys", "0.99.0", "");
    workspace.lock_crates();
    std::fs::remove_file(workspace.path(CONFIG)).unwrap();
    workspace.run(&["init"]).succeeds().logs(&["archfit does not know which for this version"]);

    let workspace = using(("ort", "features = ['api-31']", "'ort/cuda'"));
    workspace.run(&["init"]).succeeds();
    workspace
        .lock(&[])
        .fails_with(&["onnxruntime-cpp >=1.31", "hint: turn off ort's default features"]);
    workspace.edit("Cargo.toml", "api-31", "api-24");
    workspace
        .lock(&[])
        .fails_with(&["hint: ort-sys needs `onnxruntime-cpp >=1.24`, so write that"]);

    workspace.write_crate(
        "ort-sys",
        "2.0.0-rc.10",
        "[features]\napi-24 = []\napi-31 = []\ndisable-linking = []",
    );
    workspace.edit("Cargo.toml", "'api-24'", "");
    workspace.lock_crates();
    workspace.lock(&[]).fails_with(&["hint: ort-sys needs `onnxruntime-cpp >=1.22`"]);
}

#[test]
fn ggml_makes_the_image_need_avx2_until_it_is_turned_off() {
    let workspace = using(STACKS[2]);
    let level = |off: &str| {
        let env = String::from_iter(off.split_whitespace().map(|it| format!("GGML_{it}: 'OFF', ")));
        workspace.write(
            CONFIG,
            BARE.replace("package: app", &format!("package: app, env: {{ {env} }}")),
        );
        Project::find(&workspace.path("")).unwrap().catalog().unwrap().variants[1].cpu_level
    };
    assert_eq!(level("NATIVE"), Some(CpuLevel::V3));
    assert_eq!(level("AVX2"), Some(CpuLevel::V3));
    assert_eq!(level("AVX AVX2 BMI2 FMA F16C"), Some(CpuLevel::V2));
    assert_eq!(level("AVX AVX2 BMI2 FMA F16C SSE42"), None);
}

#[test]
fn an_arch_that_ggml_ties_to_one_gpu_is_named_before_the_compile() {
    let workspace = using(STACKS[1]);
    workspace.run(&["init", "--archs=80,120+PTX"]).succeeds();
    workspace
        .lock(&[])
        .fails_with(&["whisper-rs-sys will compile 120 as 120a, which leaves out", "as 120a\n"]);
}

#[test]
fn kernels_that_are_always_compiled_leave_no_cpu_variant() {
    let whisper = using(("whisper-rs", "features = ['cuda']", ""));
    whisper.write(CONFIG, BARE);
    whisper.lock(&[]).fails_with(&["cpu: a CPU variant compiles the CUDA crate whisper-rs-sys"]);
    std::fs::remove_file(whisper.path(CONFIG)).unwrap();

    let own = Workspace::empty();
    own.write_app("");
    own.write("build.rs", r#"fn main() { cc::Build::new().cuda(true).file("k.cu").compile("k") }"#);
    for workspace in [whisper, own] {
        workspace.run(&["init"]).succeeds();
        assert!(workspace.read(CONFIG).ends_with("and add: cpu: { suffix: \"\" }\n"));
    }
}

#[test]
fn a_gpu_variant_gets_cuda_turned_on_in_every_crate_that_has_it() {
    let workspace = using(STACKS[1]);
    let engine = "[dependencies]\nwhisper-rs.path = '../whisper-rs'";
    workspace.write_app("speech = { path = 'crates/engine', package = 'engine' }");
    workspace.write_crate("engine", "1.0.0", engine);
    workspace.lock_crates();
    let add = "run `cargo add whisper-rs@1.0.0 --no-default-features --package app`";
    workspace.run(&["init"]).fails_with(&["no dependency of app can turn it on", add]);

    workspace.write_crate(
        "engine",
        "1.0.0",
        &format!("{engine}\n[features]\ncuda = ['whisper-rs/cuda']"),
    );
    workspace.run(&["init"]).succeeds();
    assert_eq!(findings(&workspace.lock(&[]).succeeds()), "");
    workspace.edit("Cargo.toml", "speech =", "ort.path = 'crates/ort'\nspeech =");
    workspace.lock_crates();
    workspace
        .run(&["check"])
        .succeeds()
        .logs(&["warning: cuda: ort cannot use a GPU", "hint: add `ort/cuda` to"]);
    workspace.edit(CONFIG, "[\"speech/cuda\"]", "[]");
    workspace.run(&["check"]).fails_with(&["error: cuda: whisper-rs cannot use a GPU", add]);
}

#[test]
fn chosen_archs_get_only_the_toolkits_that_they_need() {
    for (archs, expected) in [
        ("8.6,90+PTX", &["\"13.0\"", "[86, 90+PTX]"][..]),
        ("61,86", &["\"13.0\"", "[86]", "\"12.6\"", "[61, 86]"]),
        ("61", &["\"12.6\"", "[61]"]),
    ] {
        let workspace = using(STACKS[0]);
        workspace
            .run(&["init", "--archs=35"])
            .fails_with(&["CUDA 13.0 or 12.6 cannot compile sm_35"]);
        workspace.run(&["init", "--archs", archs]).succeeds();
        let config = workspace.read(CONFIG);
        let keys = config.lines().filter_map(|line| line.trim().split_once(": "));
        let values = keys.filter(|(key, _)| ["toolkit", "archs"].contains(key)).map(|it| it.1);
        assert_eq!(Vec::from_iter(values), expected);
    }
}

#[test]
fn deleting_one_of_two_gpu_variants_draws_no_warning() {
    let workspace = using(STACKS[0]);
    workspace.run(&["init"]).succeeds();
    let config = workspace.read(CONFIG);
    let legacy = config.find("  cuda-legacy:").unwrap()..config.find("  cpu:").unwrap();
    workspace.edit(CONFIG, &config[legacy], "");
    assert_eq!(findings(&workspace.lock(&[]).succeeds()), "");
}
