//! This repository's own three images, which `cargo xtask ci` has built by now.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::stub_libcuda;
use crate::support::{Run, docker, repository_root, test_tool, tool_in};

fn tool(arguments: &[&str]) -> Run {
    let mut command = tool_in(repository_root());
    Run::of(
        command
            .args(arguments)
            .envs(std::env::var_os("CARGO_TARGET_DIR").map(|folder| ("CARGO_TARGET_DIR", folder))),
    )
}

/// `doctor` with `library` as the only file in `folder` of the container.
fn doctor_with(tag: &str, library: &Path, folder: &str) -> (i32, Value) {
    let mount =
        format!("--volume={}:{folder}/libcuda.so.1:ro", library.canonicalize().unwrap().display());
    let run = docker(&[
        "run",
        "--rm",
        "-eARCHFIT_SIM_GPUS=T4:7.5:999:999",
        &mount,
        tag,
        "doctor",
        "--json",
    ]);
    (run.code, run.json())
}

fn simulated_libcuda() -> std::path::PathBuf {
    Path::new(&std::env::var_os("ARCHFIT_TEST_SIMULATOR").unwrap()).join("libcuda.so.1")
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn without_a_gpu_the_cuda_image_says_so_calmly() {
    let run = docker(&["run", "--rm", "archfit:latest-cuda"]).succeeds();
    assert!(run.stdout.starts_with("ok: no NVIDIA driver") && run.stderr.is_empty(), "{run:?}");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn each_image_names_the_right_tag() {
    for (variant, gpu, code, tag) in [
        ("cuda", "GTX 1080", 3, "cuda-legacy"),
        ("cuda-legacy", "RTX 5090", 3, "cuda"),
        ("cpu", "T4", 0, "cuda"),
    ] {
        let run = tool(&["simulate", variant, "--gpu", gpu]);
        assert!(
            run.code == code
                && run.stdout.ends_with(&format!("docker pull archfit:latest-{tag}\n")),
            "{run:?}"
        );
    }
    assert_eq!(
        tool(&["simulate", "cpu", "--gpu", "GTX 1080", "--", "pick"]).stdout,
        "archfit:latest-cuda-legacy\n"
    );
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn nvidias_real_libcuda_finds_no_gpu_and_its_stub_is_a_driver_error() {
    for tag in ["archfit:latest-cuda", "archfit:latest-cuda-legacy"] {
        let (code, real) = doctor_with(tag, &test_tool("cuda-compat/libcuda.so.1"), "/usr/lib64");
        assert_eq!(
            (code, &real["state"], &real["simulated"]),
            (0, &json!("no-gpu"), &json!(false))
        );
        assert!(real["driver"].as_str().unwrap().starts_with("for CUDA 1"), "{real}");
        let (code, stub) = doctor_with(tag, &stub_libcuda(), "/usr/lib64");
        assert_eq!((code, &stub["state"]), (4, &json!("driver-error")));
    }
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_driver_is_found_wherever_a_runtime_mounts_it() {
    for folder in
        ["/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/local/nvidia/lib64", "/usr/lib/wsl/lib"]
    {
        assert_eq!(
            doctor_with("archfit:latest-cuda", &simulated_libcuda(), folder).1["state"],
            "ready",
            "{folder}"
        );
    }
}

/// CDI keeps the host's path, adds it to ld.so.conf.d, and runs the host's ldconfig on the image.
#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_driver_is_found_through_a_cache_that_the_hosts_ldconfig_wrote() {
    let root = tempfile::tempdir().unwrap();
    let folder = "/usr/lib/wsl/drivers/nv_dispi";
    fs::create_dir_all(root.path().join(&folder[1..])).unwrap();
    fs::create_dir_all(root.path().join("etc")).unwrap();
    fs::copy(simulated_libcuda(), root.path().join(&folder[1..]).join("libcuda.so.1.1")).unwrap();
    symlink("libcuda.so.1.1", root.path().join(&folder[1..]).join("libcuda.so.1")).unwrap();
    fs::write(root.path().join("etc/ld.so.conf"), folder).unwrap();
    Run::of(Command::new("/sbin/ldconfig").arg("-r").arg(root.path())).succeeds();
    let mounts = ["/etc/ld.so.cache", folder]
        .map(|path| format!("--volume={}{path}:{path}:ro", root.path().display()));
    let run = docker(&[
        "run",
        "--rm",
        "-eARCHFIT_SIM_GPUS=T4:7.5:999:999",
        &mounts[0],
        &mounts[1],
        "archfit:latest-cuda",
    ]);
    assert!(run.stdout.starts_with("ok: a kernel was simulated on T4"), "{run:?}");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_device_node_that_the_user_cannot_open_is_named() {
    let node = tempfile::NamedTempFile::new().unwrap();
    fs::set_permissions(node.path(), fs::Permissions::from_mode(0o000)).unwrap();
    let mounts =
        [(node.path(), "/dev/nvidiactl"), (&simulated_libcuda(), "/usr/lib64/libcuda.so.1")]
            .map(|(from, to)| format!("--volume={}:{to}", from.display()));
    let run = docker(&["run", "--rm", &mounts[0], &mounts[1], "archfit:latest-cuda"]);
    assert!(
        run.code == 4 && run.stdout.contains("user 1000 cannot open /dev/nvidiactl"),
        "{run:?}"
    );
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn every_image_matches_a_stereo_pair_as_its_own_user() {
    let pair = repository_root().join("xtask/tests/images/noise.png");
    for tag in ["archfit:latest", "archfit:latest-cuda", "archfit:latest-cuda-legacy"] {
        let mount = format!("--volume={}:/in.png:ro", pair.display());
        let run = docker(&[
            "run",
            "--rm",
            &mount,
            tag,
            "stereo",
            "/in.png",
            "/in.png",
            "-o",
            "/data/out.png",
        ])
        .succeeds();
        assert!(run.stdout.contains("out.png"), "{run:?}");
    }
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn inspect_reads_an_image_out_of_the_engine() {
    let report = tool(&["inspect", "archfit:latest-cuda-legacy", "--json"]).succeeds().json();
    let probe = json!({"path": "/usr/share/archfit/probe.fatbin", "containers": 1, "sass": ["50", "60", "70", "75", "80", "86", "89", "90"], "ptx": [], "is_judged": true});
    assert_eq!((report["files"].as_array().unwrap().len(), &report["files"][1]), (2, &probe));
}
