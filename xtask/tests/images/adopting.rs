//! Other people's workspaces: the examples, and build scripts that get the archs wrong.

use serde_json::json;

use crate::support::{Run, Workspace, docker, repository_root, tool_in};
use crate::{image, sample_fatbin};

const EMBEDS: &str = "fn main() { std::hint::black_box(include_bytes!(\"../k.fatbin\")); }";

fn build_example(name: &str) -> Run {
    Run::of(tool_in(&repository_root().join("examples").join(name)).arg("images")).succeeds()
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_example_that_embeds_kernels_and_links_curand_runs() {
    build_example("noise");
    for tag in ["noise:latest-cuda", "noise:latest"] {
        assert_eq!(
            docker(&["run", "--rm", tag]).logs(&["archfit: backend cpu"]).stdout,
            "mean square on cpu: 0.33\n"
        );
    }
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_example_that_uses_bindgen_cuda_gets_each_variants_own_arch() {
    build_example("scale");
    for arch in ["80", "90"] {
        let layout = repository_root().join(format!("examples/scale/target/images/cuda-{arch}"));
        let report = Run::of(tool_in(&layout).args(["inspect", ".", "--json"])).json();
        assert_eq!(
            (&report["files"][0]["path"], &report["files"][0]["ptx"]),
            (&json!("/usr/local/bin/scale"), &json!([arch]))
        );
    }
    assert!(
        docker(&["run", "--rm", "scale:latest-cuda-80"]).stdout.contains("[2.0, 4.0, 6.0, 8.0]")
    );
    assert_eq!(
        docker(&["run", "--rm", "scale:latest-cuda-80", "doctor", "--json"]).json()["state"],
        "no-gpu"
    );
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_https_example_is_executed_in_both_gpu_images_from_the_config_of_init() {
    let fresh = Workspace::example("https");
    let committed = fresh.read("docker/images.yaml");
    std::fs::remove_dir_all(fresh.path("docker")).unwrap();
    fresh.run(&["init"]).succeeds();
    let smoke = "# smoke: [\"https\", --your-arguments]";
    fresh.edit("docker/images.yaml", smoke, "smoke: [https, request]\nsmoke-server: true");
    assert_eq!(fresh.read("docker/images.yaml"), committed);

    let example = repository_root().join("examples/https");
    let run = Run::of(tool_in(&example).args(["images", "--json"])).succeeds();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    let images = run.json()["images"].take();
    let row = |it: &serde_json::Value| json!([it["variant"], it["run"]["result"], it["program"]]);
    assert_eq!(
        json!(Vec::from_iter(images.as_array().unwrap().iter().map(row))),
        json!([
            ["cuda", "passed", "executed"],
            ["cuda-legacy", "passed", "executed"],
            ["cpu", "passed", "none"]
        ])
    );
}

/// A program that embeds what nvcc makes for `arch`, in a workspace without git.
fn with_build_script(skip_if_present: bool, arch: &str) -> Workspace {
    let workspace = Workspace::gate_only("cargo: { package: app }");
    workspace.write("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2024'\n");
    workspace.write("k.cu", "__global__ void k(int *x) { *x = 1; }");
    workspace.write("src/main.rs", EMBEDS);
    let script = format!(
        r#"fn main() {{
            let names = ["CUDAARCHS", "CMAKE_CUDA_ARCHITECTURES", "TORCH_CUDA_ARCH_LIST", "CUDA_COMPUTE_CAP"];
            println!("cargo::warning=got {{}}", names.map(|name| std::env::var(name).unwrap()).join(" "));
            println!("cargo::rerun-if-changed=k.cu");
            if {skip_if_present} && std::fs::exists("k.fatbin").unwrap() {{ return; }}
            let nvcc = format!("{{}}/bin/nvcc", std::env::var("CUDA_HOME").unwrap());
            assert!(std::process::Command::new(nvcc).args("--fatbin k.cu -o k.fatbin {arch}".split(' ')).status().unwrap().success());
        }}"#
    );
    workspace.write("build.rs", script);
    workspace.lock_crates();
    workspace
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_build_script_that_ignores_the_list_fails_the_audit_unless_it_is_waived() {
    let workspace = with_build_script(false, "-gencode=arch=compute_86,code=sm_86");
    workspace.run(&["images", "cuda"]).fails_with(&[
        "got 75-real;86-real;120 75-real;86-real;120 7.5;8.6;12.0+PTX 75",
        "cuda: /usr/local/bin/app has no code for 7.5, 12.0, newer GPUs (+PTX)",
        "hint: take the arch out of the build script's call to nvcc, which then compiles for the variant's `archs`\n",
    ]);
    workspace.write_app("bindgen_cuda = { path = 'crates/bindgen_cuda', optional = true }");
    workspace.edit(
        "docker/images.yaml",
        "  cuda:\n",
        "  cuda:\n    cargo: { features: [bindgen_cuda] }\n",
    );
    workspace.write_crate("bindgen_cuda", "1.0.0", "");
    workspace.write("src/main.rs", EMBEDS);
    workspace.lock_crates();
    workspace.run(&["images", "cuda"]).fails_with(&[
        "hint: bindgen_cuda compiles for one arch at a time, so set `one-per-arch: true` on the variant\n",
    ]);
    workspace.edit(
        "docker/images.yaml",
        "variants:",
        "waivers: [{ file: app, reason: only the demo uses it }]\nvariants:",
    );
    workspace.run(&["images", "cuda"]).succeeds().logs(&["waived: only the demo uses it"]);
    let doctor = |gpu: &str| workspace.run(&["simulate", "cuda", "--gpu", gpu]).succeeds().stdout;
    assert!(doctor("T4").contains("/usr/local/bin/app has no code for T4: only the demo uses it"));
    assert!(!doctor("8.6").contains("demo"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_build_script_that_reuses_another_variants_kernels_fails_the_audit() {
    let workspace = with_build_script(true, "-gencode=arch=compute_75,code=compute_75");
    let run = workspace
        .run(&["images", "cuda", "cuda-legacy"])
        .fails_with(&["cuda-legacy: /usr/local/bin/app has no code for 6.0"]);
    assert!(!run.stderr.contains("error: cuda:"), "{}", run.stderr);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_driver_floor_comes_from_the_content() {
    let workspace =
        Workspace::gate_only("image: { files: [{ from: zstd.fatbin, to: /opt/zstd.fatbin }] }");
    workspace.write("zstd.fatbin", sample_fatbin("cuda12.9-compress-size"));
    workspace.edit("docker/images.yaml", "[60, 86]", "[86]");
    workspace
        .run(&["images", "cuda-legacy"])
        .succeeds()
        .logs(&["raises this image's driver floor to 550", "min-driver: 550"]);
    let decision = workspace
        .run(&["simulate", "cuda-legacy", "--gpu=8.6", "--driver=535", "--", "doctor", "--json"])
        .json();
    assert_eq!(
        (&decision["state"], &decision["min_driver"]),
        (&json!("driver-too-old"), &json!(550))
    );
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn every_image_setting_reaches_the_engine() {
    let workspace = Workspace::gate_only(
        "libraries: [libz.so.1]\nsmoke: [archfit, inspect, /usr/lib64/libz.so.1, /etc/ssl/certs/ca-certificates.crt, /opt/conf/a b]\n\
         image:\n  user: 1234:99\n  workdir: /srv\n  entrypoint: [archfit, pick]\n  command: [--gpu, \"6.1\"]\n  \
           env: { GREETING: \"$(true) `x`\" }\n  ports: [80, 53/udp]\n  volumes: [/cache]\n  labels: { team: gpu }\n  stop-signal: SIGINT\n  \
           healthcheck: { command: [archfit, smoke], interval: 30s }\n  ca-certificates: true\n  files: [{ from: conf, to: /opt/conf }]\n  max-size: 6 MB",
    );
    workspace.write("conf/a b", "text");
    workspace.run(&["lock"]).succeeds();
    workspace.run(&["images", "cpu"]).succeeds();
    let tag = format!("{}:latest", workspace.repository);
    assert_eq!(docker(&["run", "--rm", &tag]).stdout, format!("{tag}-cuda-legacy\n"));
    let config = docker(&["image", "inspect", "--format={{json .Config}}", &tag]).json();
    let seen = ["User", "WorkingDir", "ExposedPorts", "Volumes", "StopSignal"]
        .map(|key| config[key].clone());
    assert_eq!(
        json!(seen),
        json!(["1234:99", "/srv", {"53/udp": {}, "80/tcp": {}}, {"/cache": {}}, "SIGINT"])
    );
    assert_eq!(
        (&config["Labels"]["team"], &config["Healthcheck"]["Interval"]),
        (&json!("gpu"), &json!(30_000_000_000_u64))
    );
    assert_eq!(image(&workspace, "cpu").config.config.variables()["GREETING"], "$(true) `x`");

    workspace.edit("docker/images.yaml", "/opt/conf/a b", "/absent");
    workspace.run(&["images", "cpu"]).fails_with(&["on the CPU: it failed (exit 1", "/absent"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn reproduce_names_the_file_that_holds_a_build_path() {
    let workspace = with_build_script(false, "");
    workspace.write("build.rs", "fn main() {}");
    workspace.write("src/main.rs", "fn main() { panic!() }");
    workspace.run(&["reproduce", "cpu"]).succeeds().logs(&["Reproduced cpu"]);
    workspace.write("src/main.rs", "fn main() { println!(env!(\"CARGO_MANIFEST_DIR\")) }");
    workspace
        .run(&["reproduce", "cpu"])
        .fails_with(&["cpu: two builds differ, first in /usr/local/bin/app"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn binaries_of_several_members_share_an_image() {
    let workspace = Workspace::gate_only(
        "cargo: { bins: [server, client] }\nsmoke: [client]\nimage: { command: [server] }",
    );
    workspace.write("Cargo.toml", "[workspace]\nmembers = ['server', 'client']\nresolver = '3'");
    for name in ["server", "client"] {
        workspace.write(
            &format!("{name}/Cargo.toml"),
            format!("[package]\nname = '{name}'\nedition = '2024'"),
        );
        workspace
            .write(&format!("{name}/src/main.rs"), format!("fn main() {{ print!(\"{name}\") }}"));
    }
    workspace.lock_crates();
    workspace.run(&["images", "cpu"]).succeeds();
    assert_eq!(
        docker(&["run", "--rm", &format!("{}:latest", workspace.repository)]).stdout,
        "server"
    );
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_library_that_loads_others_brings_them_along() {
    let workspace = Workspace::gate_only("");
    workspace.edit(
        "docker/images.yaml",
        "[60, 86]",
        "[60, 86]\n    packages: [cuda-nvrtc]\n    libraries: [libnvrtc.so.12]",
    );
    workspace.run(&["lock"]).succeeds();
    workspace.run_without_engine(&["images", "cuda-legacy", "--no-smoke"]).succeeds();
    crate::tamper(
        &workspace,
        "cuda-legacy",
        vec![("/usr/lib64/.wh.libnvrtc-builtins.so.12.6", crate::whiteout())],
        |_| {},
    );
    workspace
        .run(&["audit", "cuda-legacy"])
        .fails_with(&["libnvrtc.so.12 loads libnvrtc-builtins.so.12.? at run time"]);
}
