//! What the scripts around nvcc and gcc do for a build script.

use std::process::Command;

use serde_json::json;

use crate::own_code::{app, images};
use crate::support::{Run, Workspace, docker, tool_in};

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
fn a_build_script_finds_the_toolkit_and_no_library_of_this_machine() {
    let workspace = app("", "fn main() {}");
    workspace.write("own/here.pc", "Name: here\nDescription: here\nVersion: 1\n");
    let commands = "test -f \"$CUDA_LIBRARY_PATH/lib64/libcudart.so\"; \
                    pkg-config --exists opencv4; if pkg-config --exists here; then exit 1; fi";
    // CUDA 13 has no such library.
    running(&workspace, commands, "cargo::rustc-link-lib=static=culibos");
    // The script itself links a locked library, and must load that copy.
    workspace.write_app("[build-dependencies]\npacker.path = 'crates/packer'");
    let code = "unsafe extern \"C\" { pub safe fn ZSTD_versionNumber() -> u32; }";
    workspace.write_crate("packer", "1.0.0", "");
    workspace.write("crates/packer/src/lib.rs", code);
    workspace.write(
        "crates/packer/build.rs",
        r#"fn main() { println!("cargo::rustc-link-lib=zstd\ncargo::rustc-link-search={}/lib", env!("SHARED")) }"#,
    );
    let check = r#"packer::ZSTD_versionNumber();
        assert!(std::fs::read_to_string("/proc/self/maps").unwrap().lines().any(|it| it.contains("libzstd") && it.contains(env!("SHARED"))));"#;
    workspace.edit("build.rs", "fn main() {", &format!("fn main() {{ {check}"));
    workspace.edit(
        "docker/images.yaml",
        "package: app",
        "package: app, env: { SHARED: '${prefix}' }",
    );
    workspace.lock_crates();
    let mut tool = workspace.tool();
    tool.args(["images", "cuda", "--no-smoke", "--engine=none"]);
    Run::of(tool.env("PKG_CONFIG_LIBDIR", workspace.path("own"))).succeeds();
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn libraries_ship_with_what_they_load_and_without_the_toolchains_path() {
    let main = r#"unsafe extern "C" { fn libonnxruntime(); fn libmkl_rt(); } fn main() { unsafe { libonnxruntime(); libmkl_rt() } }"#;
    let workspace = app("", main);
    let wanted = "libmkl_avx2.so.2 libmkl_core.so.2 libmkl_def.so.2 libmkl_rt.so.2 \
                  libonnxruntime.so.1 libonnxruntime_providers_shared.so";
    let commands = format!(
        "for name in {wanted} libonnxruntime_providers_tensorrt.so; do echo \"void ${{name%%.*}}() {{}}\" | \
         $CC_x86_64_unknown_linux_gnu -shared -xc - -Wl,-soname,$name -o $name; done"
    );
    let link = |name| format!("cargo::rustc-link-lib=dylib:+verbatim={name}\n");
    running(&workspace, &commands, &["libmkl_rt.so.2", "libonnxruntime.so.1"].map(link).concat());
    workspace.run(&["images", "cpu", "--no-smoke"]).succeeds();

    let container =
        docker(&["create", "--pull=never", &format!("{}:latest", workspace.repository)]);
    let (id, folder) = (container.stdout.trim(), workspace.path("shipped"));
    let copied = docker(&["cp", &format!("{id}:/usr/lib64"), folder.to_str().unwrap()]);
    docker(&["rm", id]);
    copied.succeeds();
    let names = folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names = Vec::from_iter(names.filter(|it| it.contains("mkl") || it.contains("onnx")));
    names.sort();
    assert_eq!(names.join(" "), wanted);
    let bytes = std::fs::read(folder.join("libmkl_rt.so.2")).unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("toolchains"));
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn a_program_can_link_a_shared_library_that_links_the_driver() {
    let main = r#"unsafe extern "C" { fn start(); } fn main() { unsafe { start() } }"#;
    let workspace = app("", main);
    let commands = "echo 'int cuInit(int); void start() { cuInit(0); }' | $CC_x86_64_unknown_linux_gnu \
                    -shared -fPIC -xc - -L\"$CUDA_PATH/lib/stubs\" -lcuda -o libstart.so";
    running(&workspace, commands, "cargo::rustc-link-lib=start");
    workspace.edit("docker/images.yaml", "[60, 86]", "[60, 86]\n    packages: [cuda-driver-dev]");
    workspace.run(&["lock"]).succeeds();
    workspace.run(&["images", "cuda-legacy", "--no-smoke", "--engine=none"]).succeeds();
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn a_known_crates_failed_build_script_gets_its_remedy_and_an_error_in_rust_gets_none() {
    let workspace = app("", "");
    workspace.write_app("whisper-rs-sys.path = 'crates/whisper-rs-sys'");
    workspace.write_crate("whisper-rs-sys", "1.0.0", "");
    workspace.lock_crates();
    let hint = || {
        let run = workspace.run(&["images", "cpu"]).fails_with(&["Cargo failed"]);
        run.stderr
            .split_once("Cargo failed")
            .unwrap()
            .1
            .split_once("hint: ")
            .map(|it| it.1.to_owned())
    };
    workspace.write("src/main.rs", "fn main() { 1 }");
    assert_eq!(hint(), None);
    workspace.write("crates/whisper-rs-sys/build.rs", "fn main() { panic!() }");
    assert!(hint().unwrap().ends_with("add `GGML_NATIVE: \"OFF\"` to `cargo.env`\n"));
    workspace.edit(
        "docker/images.yaml",
        "package: app",
        "package: app, env: { GGML_NATIVE: 'OFF' }",
    );
    assert!(hint().unwrap().starts_with("whisper-rs-sys builds its C code with CMake"));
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
