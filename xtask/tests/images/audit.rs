//! Each test damages a real image, and sees the audit name the damage.

use std::fs;

use archfit_xtask::oci::{Content, Node};

use crate::{built, cache_folder, image, sample_fatbin, stub_libcuda, tamper, whiteout};

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_pack_must_hold_exactly_the_declared_list() {
    let workspace = built();
    let legacy = fs::read(workspace.path("target/packs/cuda-legacy/probe.fatbin")).unwrap();
    let stray = Node::data(sample_fatbin("cuda13.0-debug"));
    tamper(
        &workspace,
        "cuda",
        vec![
            ("/usr/share/archfit/probe.fatbin", Node::data(legacy.clone())),
            ("/usr/share/archfit/old.fatbin", stray),
        ],
        |_| {},
    );
    tamper(
        &workspace,
        "cuda-legacy",
        vec![("/usr/share/archfit/probe.fatbin", Node::data(&legacy[..500]))],
        |_| {},
    );
    tamper(&workspace, "cpu", vec![("/usr/share/archfit/.wh.catalog.json", whiteout())], |_| {});
    workspace.run(&["audit"]).fails_with(&[
        "cuda: /usr/share/archfit/probe.fatbin holds SASS [60, 86], PTX [], and the config declares SASS [75, 86, 120], PTX [120]",
        "cuda: the pack holds old.fatbin",
        "does not have the SHA-256",
        "cuda-legacy: /usr/share/archfit/probe.fatbin is not one whole fatbin",
        "cpu: /usr/share/archfit/catalog.json is missing",
    ]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn an_image_is_held_against_todays_config() {
    let workspace = built();
    workspace.edit("docker/images.yaml", "[60, 86]", "[60]");
    tamper(
        &workspace,
        "cuda",
        vec![("/usr/share/archfit/.wh.probe.fatbin", whiteout())],
        |config| drop(config.labels.remove("dev.archfit.catalog")),
    );
    workspace.run(&["audit"]).fails_with(&[
        "cuda-legacy: /usr/share/archfit/probe.fatbin holds SASS [60, 86], PTX [], and the config declares SASS [60]",
        "cpu: the catalog lists cuda-legacy",
        "cuda: the label dev.archfit.catalog is missing",
        "cuda: /usr/share/archfit/probe.fatbin is missing",
    ]);
}

/// The real CUDA 13 runtime, from the toolkit that `built` has installed.
fn cudart() -> Node {
    let prefixes = fs::read_dir(cache_folder().join("toolchains")).unwrap().flatten();
    Node::program(
        prefixes
            .map(|prefix| prefix.path().join("lib/libcudart.so.13"))
            .find(|path| path.exists())
            .unwrap(),
    )
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_cpu_image_has_nothing_of_cuda_and_a_gpu_image_nothing_of_another_toolkit() {
    let workspace = built();
    let embedded =
        Node::data([b"padding".as_slice(), &sample_fatbin("cuda12.6-eight-archs")].concat());
    tamper(
        &workspace,
        "cpu",
        vec![("/opt/model.bin", embedded), ("/opt/renamed", cudart())],
        |_| {},
    );
    tamper(&workspace, "cuda-legacy", vec![("/usr/lib64/libcudart.so.13", cudart())], |_| {});
    workspace.run(&["audit"]).fails_with(&[
        "cpu: a CPU image holds GPU code in /opt/model.bin",
        "cpu: a CPU image holds the CUDA library /opt/renamed",
        "cuda-legacy: /usr/lib64/libcudart.so.13 is from CUDA 13, and the variant's toolkit is 12.6",
    ]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn libraries_must_resolve_and_the_driver_must_stay_out() {
    let workspace = built();
    let removed = ["/usr/lib64/.wh.librt.so.1", "/.wh.lib64"];
    tamper(&workspace, "cpu", removed.map(|path| (path, whiteout())).into(), |_| {});
    tamper(
        &workspace,
        "cuda",
        vec![("/usr/lib64/innocent.so", Node::program(stub_libcuda()))],
        |_| {},
    );
    // A library that has symbol versions, but not all of libc's.
    tamper(
        &workspace,
        "cuda-legacy",
        vec![("/usr/lib64/libc.so.6", Node::Symlink("libdl.so.2".to_owned()))],
        |_| {},
    );
    workspace.run(&["audit"]).fails_with(&[
        "cpu: /usr/local/bin/archfit needs librt.so.1, which is not in the image",
        "cpu: /usr/local/bin/archfit needs the loader /lib64/ld-linux-x86-64.so.2",
        "cpu: librt.so.1 is missing, so the driver's libcuda could not be loaded",
        "cuda: the image ships /usr/lib64/innocent.so, a driver library or its stub",
        "cuda-legacy: /usr/local/bin/archfit needs GLIBC_2.",
    ]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_user_the_variables_and_the_entrypoint_are_checked_together() {
    let workspace = built();
    let gate = Node::File { mode: 0o644, content: Content::Bytes(Vec::new()) };
    let nodes = vec![
        ("/data", Node::FOLDER),
        ("/tmp", Node::FOLDER),
        ("/etc/.wh.ld.so.conf", whiteout()),
        ("/usr/local/bin/archfit", gate),
    ];
    tamper(&workspace, "cuda", nodes, |config| {
        config.user = None;
        config.entrypoint = Some(vec!["sh".to_owned()]);
        let variables = [
            "NVIDIA_REQUIRE_CUDA=cuda>=13.0",
            "CUDA_VERSION=13.0",
            "NVIDIA_DRIVER_CAPABILITIES=utility",
            "LD_LIBRARY_PATH=/opt",
        ];
        config.env.extend(variables.map(str::to_owned));
    });
    workspace.edit("docker/images.yaml", "variants:", "image: { max-size: 1 MB }\nvariants:");
    workspace.run(&["audit", "cuda"]).fails_with(&[
        "runs as root, and the config says 1000:1000",
        "user 1000:1000 does not own /data",
        "/tmp is not writable",
        "NVIDIA_REQUIRE_CUDA=cuda>=13.0 lets the NVIDIA runtime refuse",
        "leaves out `compute`",
        "LD_LIBRARY_PATH lacks /usr/lib/wsl/lib",
        "/etc/ld.so.conf is missing",
        "the entrypoint is not archfit",
        "the program archfit is not in the image, or not executable",
        "`max-size` is 1.0 MB",
    ]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_flipped_bit_fails_the_audit_and_withdraws_its_pass() {
    let workspace = built();
    let cpu = image(&workspace, "cpu");
    let blob = cpu.layout.blob_path(&cpu.manifest.layers.last().unwrap().digest);
    let mut bytes = fs::read(&blob).unwrap();
    // The gzip header's time stamp, which unpacking ignores.
    bytes[5] ^= 1;
    fs::write(&blob, bytes).unwrap();
    workspace.run(&["audit", "cpu"]).fails_with(&["its bytes do not match its digest"]);
    assert!(workspace.read("target/images/cpu/archfit-record.json").contains("\"audit\": null"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn variants_have_one_uid_unless_it_may_differ() {
    let workspace = built();
    workspace.edit("docker/images.yaml", "suffix: \"\"", "suffix: \"\"\n    image: { user: 1001 }");
    let images = || workspace.run_without_engine(&["images", "--no-smoke", "--json"]);
    images().fails_with(&["error: the UID is 1000 in cuda, cuda-legacy; 1001 in cpu"]);
    workspace.edit("docker/images.yaml", "may-differ: [", "may-differ: [uid, ");
    assert_eq!(images().succeeds().json()["findings"], serde_json::json!([]));
}
