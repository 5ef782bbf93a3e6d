//! What the scripts around nvcc and gcc do for a build script.

use std::process::Command;

use serde_json::json;

use crate::own_code::{app, images};
use crate::support::{Run, Workspace, tool_in};

/// A build script that runs each line of `commands` in OUT_DIR, where `$SRC` is the package.
fn running(workspace: &Workspace, commands: &str, directives: &str) {
    let script = format!(
        r#"fn main() {{
            let mut shell = std::process::Command::new("sh");
            shell.args(["-ec", {commands:?}]).env("SRC", env!("CARGO_MANIFEST_DIR"));
            assert!(shell.current_dir(std::env::var("OUT_DIR").unwrap()).status().unwrap().success());
            println!("cargo::rustc-link-search={{}}\n{{}}", std::env::var("OUT_DIR").unwrap(), {directives:?});
        }}"#
    );
    workspace.write("build.rs", script);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn kernels_of_the_cc_crate_get_every_arch_and_are_executed() {
    let main = r#"unsafe extern "C" { fn run() -> i32; } fn main() { std::process::exit(unsafe { run() }) }"#;
    let workspace = app("smoke: [app]\nsmoke-simulated: true", main);
    workspace.write("saxpy.cu", include_str!("saxpy.cu"));
    workspace.write("build.rs", r#"fn main() { cc::Build::new().cuda(true).define("LIBRARY", None).file("saxpy.cu").compile("saxpy") }"#);
    workspace.edit("Cargo.toml", "'2024'\n", "'2024'\n[build-dependencies]\ncc = '1'\n");
    workspace.lock_crates();
    let image = images(&workspace).succeeds().json()["images"][0].clone();
    assert_eq!(
        (&image["program"], &image["executed_on"], &image["stand_ins"]),
        (&json!("executed"), &json!(["6.0", "8.6"]), &json!(["cudart"]))
    );

    workspace.edit("docker/images.yaml", "package: app", "package: app, static-runtime: true");
    let run = images(&workspace).fails_with(&["app has a static CUDA runtime", "-cudart shared"]);
    assert_eq!(run.stderr.matches("cannot be simulated").count(), 1, "{}", run.stderr);
    assert_eq!(run.json()["images"][0]["run"]["result"], "inconclusive");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn ptx_that_no_driver_can_compile_fails_the_build() {
    let main =
        r#"fn main() { std::hint::black_box(include_bytes!(concat!(env!("OUT_DIR"), "/k"))); }"#;
    let workspace = app("", main);
    let kernel =
        r#"__global__ void k(int *o) { asm("redux.sync.add.s32 %0, %0, -1;" : "+r"(*o)); }"#;
    workspace.write("k.cu", kernel);
    for form in ["--ptx -arch=sm_60", "--fatbin -arch=compute_60 -code=compute_60"] {
        running(&workspace, &format!("nvcc {form} \"$SRC/k.cu\" -o k"), "");
        images(&workspace).fails_with(&[
            "no driver can compile the PTX in /usr/local/bin/app for 6.0",
            "requires .target sm_80",
        ]);
    }
    workspace.write("k.cu", "__global__ void k(int *o) { *o = 1; }");
    images(&workspace).succeeds();
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn nothing_is_compiled_for_the_native_cpu() {
    let workspace = app("", "fn main() {}");
    let build = |variables: &[(&str, &str)]| {
        Run::of(
            workspace.tool().args(["images", "cpu", "--no-smoke"]).envs(variables.iter().copied()),
        )
    };
    build(&[("RUSTFLAGS", "-C target-cpu=native")]).fails_with(&["the RUSTFLAGS of", "native CPU"]);
    build(&[("CFLAGS", "-O2 -march=native")]).fails_with(&["the CFLAGS of", "native CPU"]);
    workspace.write("a.c", "int a;");
    for command in [
        "$CC_x86_64_unknown_linux_gnu -march=native -c \"$SRC/a.c\"",
        "echo -O2 -march=native > flags; $CXX_x86_64_unknown_linux_gnu @flags -c \"$SRC/a.c\"",
        "cc -march=native -c \"$SRC/a.c\"",
    ] {
        running(&workspace, command, "");
        build(&[]).fails_with(&["-march=native would tie the image to this machine's CPU"]);
    }
    running(&workspace, "cc -march=x86-64 -c \"$SRC/a.c\"", "");
    build(&[]).succeeds();
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn no_name_or_path_reaches_a_shell_or_the_kernels_bytes() {
    let workspace = app("kernels: [fill.cu]", "fn main() {}");
    workspace.write(
        "fill.cu",
        "namespace { __global__ void k(int *o) { *o = 1; } } void f() { k<<<1, 1>>>(0); }",
    );
    let places = Workspace::empty();
    let build = |name: &str| {
        let copy = places.path(name);
        if !copy.exists() {
            crate::copy(&workspace.path(""), &copy);
        }
        Run::of(
            tool_in(&copy)
                .args(["images", "cuda-legacy", "--no-smoke", "--engine=none"])
                .env("SEEN", places.path("RAN")),
        )
    };
    let names = ["a,b", "a$b", "a$(touch \"$SEEN\")"];
    let kernels = names.map(|name| {
        build(name).succeeds();
        std::fs::read(places.path(name).join("target/packs/cuda-legacy/fill.fatbin")).unwrap()
    });
    assert!(kernels[0] == kernels[1] && kernels[1] == kernels[2]);

    running(&workspace, "nvcc --ptx \"$SRC/fill.cu\"", "");
    Run::of(Command::new("cp").arg(workspace.path("build.rs")).arg(places.path(names[2])))
        .succeeds();
    build(names[2]).fails_with(&["nvcc would run a part of this as a shell command"]);
    assert!(!places.path("RAN").exists());

    workspace.edit("docker/images.yaml", "[fill.cu]", "['k$(touch RAN).cu']");
    workspace.run(&["check"]).fails_with(&["which nvcc cannot be given"]);
}
