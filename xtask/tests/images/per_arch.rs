//! One image with a build for each arch, and what each further build costs.

use std::collections::BTreeMap;

use serde_json::json;

use crate::support::{Run, Workspace, docker};

/// It keeps a kernel that it finds, never tells Cargo what it reads, and leaves that to a script.
const KERNELS_SCRIPT: &str = r#"fn main() {
    println!("cargo::rerun-if-changed=../compile.sh");
    assert!(std::process::Command::new("sh").arg("../compile.sh").status().unwrap().success());
}"#;
const COMPILE: &str = "cd \"$OUT_DIR\"; [ -e k.bin ] && exit\n\
    echo 'extern \"C\" __global__ void k(int *x) { *x = __CUDA_ARCH__; }' > k.cu\n\
    nvcc --cubin -arch=sm_$CUDA_COMPUTE_CAP k.cu -o k.bin\n\
    echo \"int arch(void) { return $CUDA_COMPUTE_CAP; }\" | gcc -shared -nostdlib -xc - -o libarch.so\n\
    echo \"cargo::rustc-link-search=$OUT_DIR\"; echo cargo::rustc-link-lib=arch";
const MACRO: &str = r#"#[proc_macro] pub fn arch(_: proc_macro::TokenStream) -> proc_macro::TokenStream {
    std::env::var("CUDA_COMPUTE_CAP").unwrap().parse().unwrap()
}"#;
const MAIN: &str = r#"unsafe extern "C" { safe fn arch() -> i32; }
fn main() {
    std::hint::black_box(kernels::CODE);
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").map_or(9, |list| list.matches("GPU-").count());
    let arguments = Vec::from_iter(std::env::args().skip(1)).join(" ");
    print!("{} {} {} {} {}, {visible}, {arguments}", above::TEXT, arch(), by_macro::ARCH, by_env::ARCH, scripted::ONE);
}"#;

/// A program that learns its arch in every way that there is, on CUDA 12.6.
fn program(archs: &str) -> Workspace {
    let workspace = Workspace::gate_only("");
    workspace.edit(
        "docker/images.yaml",
        "[60, 86]",
        &format!(
            "{archs}\n    cargo: {{ package: app, per-arch: true }}\n    smoke: [app]\n    \
             image: {{ entrypoint: [app] }}"
        ),
    );
    let package = |name: &str, uses: &str, tail: &str| {
        let uses = uses.split_whitespace().map(|used| format!("{used}.path = '../{used}'\n"));
        let head =
            format!("[package]\nname = '{name}'\nedition = '2024'\n{tail}\n[dependencies]\n");
        workspace.write(&format!("{name}/Cargo.toml"), head + &uses.collect::<String>());
    };
    for (name, uses, code) in [
        ("plain", "", "pub const TEXT: &str = \"arch\";"),
        ("above", "plain", "pub use plain::TEXT;"),
        ("scripted", "", "pub const ONE: u8 = include!(concat!(env!(\"OUT_DIR\"), \"/one\"));"),
        (
            "kernels",
            "plain",
            "pub static CODE: &[u8] = include_bytes!(concat!(env!(\"OUT_DIR\"), \"/k.bin\"));",
        ),
        ("macros", "", MACRO),
        ("by_macro", "macros", "pub const ARCH: u8 = macros::arch!();"),
        ("by_env", "", "pub const ARCH: &str = env!(\"CUDA_COMPUTE_CAP\");"),
    ] {
        package(name, uses, if name == "macros" { "[lib]\nproc-macro = true" } else { "" });
        workspace.write(&format!("{name}/src/lib.rs"), code);
    }
    let writes_one =
        r#"fn main() { std::fs::write(std::env::var("OUT_DIR").unwrap() + "/one", "1").unwrap() }"#;
    workspace.write("scripted/build.rs", writes_one);
    workspace.write("kernels/build.rs", KERNELS_SCRIPT);
    workspace.write("compile.sh", COMPILE);
    package("app", "above scripted kernels by_macro by_env", "");
    workspace.write("app/src/main.rs", MAIN);
    workspace.write("Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '3'");
    workspace.lock_crates();
    workspace
}

/// sccache logs each library that it finds or compiles.
fn build(workspace: &Workspace) -> Run {
    Run::of(workspace.tool().args(["images", "cuda-legacy"]).env("SCCACHE_LOG", "debug"))
}

/// The libraries that the last build took from sccache, and how often.
fn reused(workspace: &Workspace) -> String {
    let log = workspace.read("target/archfit/sccache/log");
    let mut counts: BTreeMap<&str, u32> = BTreeMap::new();
    for (start, _) in log.lines().filter_map(|line| line.split_once("]: Cache hit")) {
        *counts.entry(start.rsplit('[').next().unwrap()).or_default() += 1;
    }
    Vec::from_iter(counts.iter().map(|(name, count)| format!("{name} {count}"))).join(", ")
}

fn simulate(workspace: &Workspace, gpus: &[&str], arguments: &[&str]) -> Run {
    let mut tool = workspace.tool();
    tool.args(["simulate", "cuda-legacy"]).args(gpus.iter().map(|gpu| format!("--gpu={gpu}")));
    Run::of(tool.arg("--").args(arguments)).succeeds()
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn each_gpu_gets_its_own_build_and_a_library_that_is_the_same_in_all_is_compiled_once() {
    let workspace = program("[75, 80]");
    build(&workspace)
        .succeeds()
        .logs(&["on the CPU with the build sm_75", "on the CPU with the build sm_80"]);
    assert_eq!(reused(&workspace), "above 1, plain 1, scripted 1");
    assert!(!build(&workspace).succeeds().stderr.contains(" v0.0.0 "));

    workspace.edit("docker/images.yaml", "[75, 80]", "[75, 80, 90]");
    build(&workspace).succeeds();
    assert_eq!(reused(&workspace), "above 1, plain 1, scripted 1");
    workspace.edit("above/src/lib.rs", "pub use plain::TEXT", "pub const TEXT: &str = \"sm\"");
    build(&workspace).succeeds();
    assert_eq!(reused(&workspace), "above 2");

    for (gpus, output, log) in [
        (&["T4"][..], "sm 75 75 75 1, 9, --help", "on T4; build sm_75\n"),
        (&["8.9", "8.0"], "sm 80 80 80 1, 9, --help", "; build sm_80\n"),
        (&["T4", "H100"], "sm 90 90 90 1, 1, --help", "so it leaves out T4; build sm_90"),
    ] {
        assert_eq!(simulate(&workspace, gpus, &["--help"]).logs(&[log]).stdout, output);
    }
    assert_eq!(simulate(&workspace, &["H100"], &["doctor", "--json"]).json()["build"], "90");

    // As `docker exec` and a health check start it: by its name, and not behind the entrypoint.
    let tag = format!("{}:latest-cuda-legacy", workspace.repository);
    let by_name = |setting: &str| {
        docker(&[
            "run",
            "--rm",
            "--pull=never",
            "--entrypoint=app",
            "-e",
            setting,
            &tag,
            "--",
            "a b",
        ])
    };
    let on_cpu = by_name("ARCHFIT_BUILD=").logs(&["backend cpu", "; build sm_75"]);
    assert_eq!(on_cpu.stdout, "sm 75 75 75 1, 0, -- a b");
    assert_eq!(by_name("ARCHFIT_REQUIRE_GPU=1").code, 5);
    assert_eq!(by_name("ARCHFIT_BUILD=86").logs(&["no such build, only [75, 80, 90]"]).code, 127);

    let inspect = ["inspect", "target/images/cuda-legacy", "--gpu=T4", "--gpu=H100", "--strict"];
    workspace.run(&inspect).succeeds();
    let without_one = vec![("/usr/local/libexec/archfit/.wh.80", crate::whiteout())];
    crate::tamper(&workspace, "cuda-legacy", without_one, |_| {});
    workspace.run(&["audit", "cuda-legacy"]).fails_with(&["app has no build for sm_80"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn stale_ptx_fails_the_audit_though_it_would_run_and_a_build_that_fails_fails_the_smoke_test() {
    let workspace = program("[80, 90]");
    workspace.edit("docker/images.yaml", "smoke:", "min-driver: 560\n    smoke:");
    workspace.edit("compile.sh", "--cubin -arch=sm_$CUDA_COMPUTE_CAP", "--ptx -arch=compute_80");
    let report = workspace.run(&["images", "cuda-legacy", "--json"]).json();
    let expected = "1 of the 1 modules in /usr/local/libexec/archfit/90/app were not compiled for \
                    sm_90; they hold SASS [], PTX [80]";
    let messages = report["findings"].as_array().unwrap().iter().map(|finding| &finding["message"]);
    assert_eq!(json!(Vec::from_iter(messages)), json!([expected]));

    workspace.edit("compile.sh", "compute_80", "compute_$CUDA_COMPUTE_CAP");
    workspace.edit("compile.sh", "[ -e k.bin ] && exit", "");
    workspace.edit("app/src/main.rs", "    let visible", "assert!(arch() < 90); let visible");
    build(&workspace)
        .fails_with(&["`app` on the CPU with the build sm_90: it failed", "1 finding"]);
    // PTX takes the older build to both.
    assert!(simulate(&workspace, &["A100", "H100"], &[]).stdout.starts_with("arch 80 80 80 1, 9,"));
}
