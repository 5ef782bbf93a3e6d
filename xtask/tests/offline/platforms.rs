//! `platforms` and `rust`, from the config to the locks, the catalog and the tables.

use archfit::cpu::Platform::{Amd64, Arm64};
use archfit_xtask::config::{Config, Role, Spec, Variant};
use archfit_xtask::locks::Lock;
use serde_json::json;

use crate::support::Workspace;

const BOTH: &str = "platforms: [linux/amd64, linux/arm64]";
const CONFIG: &str = "docker/images.yaml";
const ARM_LOCK: &str = "docker/locks/cuda.arm64.lock";

fn parse(rest: &str) -> anyhow::Result<Config> {
    Config::parse(format!("schema: 1\nrepository: app\n{rest}\n").as_bytes())
}

fn texts(specs: &[Spec]) -> String {
    Vec::from_iter(specs.iter().map(|spec| &*spec.text)).join(", ")
}

fn tools(variant: &Variant, role: Role) -> Vec<String> {
    variant.tools.iter().filter(|it| it.role == role).map(|it| texts(&it.specs)).collect()
}

#[test]
fn without_the_keys_there_is_amd64_alone_and_the_catalog_names_no_platform() {
    let config = parse("variants: { cpu: {} }").unwrap();
    assert_eq!((config.variants.len(), config.variants[0].tools.len()), (1, 0));
    assert!(!serde_json::to_string(&config.catalog("1.0.0")).unwrap().contains("platforms"));
}

#[test]
fn a_platform_has_its_own_settings_and_the_catalog_describes_each() {
    let config = parse(
        "base: debian\ncargo: { features: [a] }\nvariants:\n  cpu: {}\n  \
         cuda:\n    toolkit: '12.9'\n    archs: [80]\n    platforms:\n      linux/amd64:\n      \
         arm64: { archs: [121], base: ubuntu, cargo: { features: [neon] } }",
    );
    let config = config.unwrap();
    let [_, x86, arm] = &config.variants[..] else { panic!("three images") };
    assert_eq!([x86.key(), arm.key()], ["cuda", "cuda.arm64"]);
    assert_eq!([x86, arm].map(|it| it.cargo.features.join(" ")), ["a", "a neon"]);
    assert_eq!([x86, arm].map(|it| it.base.clone().unwrap().image.unwrap()), ["debian", "ubuntu"]);

    let catalog = config.catalog("1.0.0");
    let gpus = |platform| {
        Vec::from_iter(catalog.for_platform(platform).variants.into_iter().map(|it| it.gpu))
    };
    assert_eq!(gpus(Amd64), [None, x86.gpu.clone()]);
    assert_eq!(gpus(Arm64), std::slice::from_ref(&arm.gpu));
    assert_ne!(x86.gpu, arm.gpu);
}

#[test]
fn one_per_arch_gives_each_arch_the_platforms_that_list_it() {
    let config = parse(
        "platforms: { amd64: {}, arm64: { archs: [90, 121] } }\n\
         variants: { cuda: { toolkit: '12.9', archs: [80, 90], one-per-arch: true }, cpu: {} }",
    );
    let keys = Vec::from_iter(config.unwrap().variants.iter().map(Variant::key));
    assert_eq!(keys, ["cuda-121.arm64", "cuda-90", "cuda-90.arm64", "cuda-80", "cpu", "cpu.arm64"]);
}

#[test]
fn tools_are_for_the_building_machine_and_libraries_for_the_image() {
    let config = parse(&format!(
        "{BOTH}\nbuild-on: [amd64, arm64]\nbuild-packages: [protobuf]\n\
         packages: [libpng, cmake, gxx_linux-64 12.*, sysroot_linux-64 2.28.*]\n\
         variants: {{ cuda: {{ toolkit: '12.9', archs: [90], packages: [libcurand-dev] }} }}"
    ));
    let arm = &config.unwrap().variants[1];
    assert_eq!(texts(&arm.shared_packages), "libpng, libgcc, libstdcxx");
    assert_eq!(texts(&arm.packages), "libcurand-dev, cuda-version 12.9.*");
    let cross = "sysroot_linux-aarch64 2.28.*, gxx_linux-aarch64 14.*";
    let native = "sysroot_linux-aarch64 2.28.*, cmake, protobuf, gxx_linux-aarch64 13.*";
    assert_eq!(tools(arm, Role::Compiler), [cross, native]);
    assert_eq!(
        tools(arm, Role::Build),
        ["gxx_linux-64 12.*, sysroot_linux-64 2.28.*, cmake, protobuf"]
    );
    assert_eq!(tools(arm, Role::Toolkit), ["cuda-nvcc-impl, cuda-version 12.9.*"; 2]);
    assert_eq!(tools(arm, Role::Emulator).len(), 1);
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let cpu = "\nvariants: { cpu: {} }";
    let old_toolkit = "variants:\n  cuda:\n    toolkit: '12.6'\n    archs: [90]\n    platforms:\n      arm64: { archs: [121] }";
    for (text, line, words) in [
        (format!("platforms: [linux/arm/v7]{cpu}"), 3, "is not linux/amd64 or linux/arm64"),
        (format!("platforms: []{cpu}"), 3, "there is no platform"),
        (format!("platforms: [arm64, aarch64]{cpu}"), 3, "linux/arm64 is listed twice"),
        (format!("platforms: {{ arm64: {{ toolkit: '12.9' }} }}{cpu}"), 3, "toolkit"),
        (format!("rust: stable{cpu}"), 3, "not a release of Rust"),
        (format!("rust: '1.80'{cpu}"), 3, "cannot compile the gate"),
        (
            format!("{BOTH}\nvariants: {{ cpu: {{}}, cpu.arm64: {{}} }}"),
            4,
            "two variants are called",
        ),
        (old_toolkit.to_owned(), 8, "CUDA 12.6 cannot compile sm_121"),
    ] {
        let error = format!("{:#}", parse(&text).unwrap_err());
        assert!(error.contains(&format!("{CONFIG}:{line}")) && error.contains(words), "{error}");
    }
}

fn damaged(change: impl FnOnce(&mut Lock)) -> Workspace {
    let workspace = Workspace::example("adler");
    let mut lock = Lock::read(&workspace.path(ARM_LOCK)).unwrap();
    change(&mut lock);
    lock.write(&workspace.path(ARM_LOCK)).unwrap();
    workspace
}

#[test]
fn the_platforms_must_agree_on_versions_unless_a_package_may_differ() {
    let untouched = damaged(|_| {});
    untouched.run(&["check"]).succeeds();
    assert_eq!(untouched.read(ARM_LOCK), Workspace::example("adler").read(ARM_LOCK));

    let workspace = damaged(|lock| {
        let zlib = lock.packages.iter_mut().find(|it| it.name == "libzlib").unwrap();
        zlib.file = zlib.file.replace(&zlib.version, "1.0.0");
        zlib.version = "1.0.0".to_owned();
    });
    let message = ["cuda (linux/arm64): libzlib is 1.0.0 here, and ", "in cuda for linux/amd64"];
    let findings = workspace.run(&["check", "--json"]).fails_with(&message).json();
    assert_eq!(findings["findings"][0]["platform"], "linux/arm64");
    workspace.edit(CONFIG, "variants:", "may-differ: [libzlib]\nvariants:");
    workspace.run(&["check"]).succeeds();
}

#[test]
fn a_lock_with_the_wrong_tools_is_refused() {
    let refused = |change: fn(&mut Lock), words: &str| {
        drop(damaged(change).run(&["check"]).fails_with(&[words]))
    };
    refused(
        |lock| lock.tools.retain(|it| it.role != Role::Emulator),
        "the emulator, to run on linux/amd64, is missing",
    );
    refused(|lock| drop(lock.tools[0].packages.pop()), "lacks the pin for");
    refused(
        |lock| lock.tools[0].packages[0].sha256 = "ab".repeat(32),
        "which differs in cuda (linux/arm64)",
    );
    refused(
        |lock| lock.packages[0].subdir = "linux-64".to_owned(),
        "where one for linux-aarch64 belongs",
    );

    let workspace = Workspace::example("adler");
    workspace.edit(CONFIG, "rust: \"1.94\"", "");
    workspace.run(&["check"]).fails_with(&["tools that the config no longer asks for"]);
}

#[test]
fn the_matrix_has_a_job_for_each_variant_and_platform() {
    let matrix = Workspace::example("adler").run(&["matrix"]).succeeds().json();
    let jobs = matrix["include"].as_array().unwrap().iter();
    let jobs = Vec::from_iter(jobs.map(|job| json!([job["variant"], job["platform"], job["key"]])));
    let expected = json!([
        ["cuda", "linux/amd64", "cuda"],
        ["cuda", "linux/arm64", "cuda.arm64"],
        ["cpu", "linux/amd64", "cpu"],
        ["cpu", "linux/arm64", "cpu.arm64"],
    ]);
    assert_eq!((json!(jobs), &matrix["gpu_variants"]), (expected, &json!(["cuda"])));
}

#[test]
fn each_platform_has_a_table_and_a_jetson_is_unknown_until_it_is_named() {
    let workspace = Workspace::example("adler");
    let arm_table = |archs: &str| {
        workspace
            .write(CONFIG, Workspace::example("adler").read(CONFIG).replace("[90, 121]", archs));
        workspace.write("README.md", "<!-- archfit:tags -->\n<!-- /archfit:tags -->\n");
        workspace.run(&["generate"]).succeeds();
        let readme = workspace.read("README.md");
        let (x86, arm) = readme.split_once("On `linux/arm64`:").unwrap();
        assert!(x86.contains("| H100 | driver 525+ |") && !x86.contains("Jetson"), "{x86}");
        arm.to_owned()
    };
    let table = arm_table("[80, 121]");
    for row in [
        "GB10, DGX Spark | driver 575+ |",
        "GH200 | no |",
        "Orin Nano | unknown |",
        "AGX Thor | no |",
        "until a kernel runs",
    ] {
        assert!(table.contains(row), "{row}: {table}");
    }
    assert!(arm_table("[87]").contains("Orin Nano | driver 525+ |"));
}

#[test]
fn a_platform_that_a_variant_lacks_is_an_error() {
    let workspace = Workspace::gate_only("");
    workspace
        .run(&["images", "--platform", "linux/arm64"])
        .fails_with(&["no variant is built for linux/arm64"]);
    workspace
        .run(&["smoke", "cpu", "--platform=arm64"])
        .fails_with(&["`cpu` is not built for linux/arm64"]);
}

#[test]
fn the_oldest_rust_that_can_be_locked_is_the_gates() {
    let manifest = std::fs::read_to_string(crate::support::repository_root().join("Cargo.toml"));
    let line = format!("rust-version = \"{}\"", archfit_xtask::config::OLDEST_RUST);
    assert!(manifest.unwrap().contains(&line));
}
