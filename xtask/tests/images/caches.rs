//! No cache serves a stale result, and the same input gives the same digest.

use std::fs;

use archfit_xtask::oci::Digest;

use crate::support::{Run, Workspace};
use crate::{built, image};

fn layers(workspace: &Workspace, variant: &str) -> Vec<Digest> {
    image(workspace, variant).manifest.layers.into_iter().map(|layer| layer.digest).collect()
}

fn rebuild(workspace: &Workspace, variant: &str) -> Vec<Digest> {
    workspace.run_without_engine(&["images", variant, "--no-smoke"]).succeeds();
    layers(workspace, variant)
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_changed_header_or_extra_file_changes_its_own_layer_and_no_other() {
    let workspace = Workspace::gate_only(
        "kernels: [k/add.cu]\nimage: { files: [{ from: note.txt, to: /opt/note.txt }] }",
    );
    workspace.write(
        "k/add.cu",
        "#include \"my step.h\"\nextern \"C\" __global__ void add(int *x) { *x += STEP; }",
    );
    workspace.write("k/my step.h", "#define STEP 1");
    workspace.write("note.txt", "one");
    let changed = |before: &[Digest], after: &[Digest]| {
        (0..before.len()).filter(|&n| before[n] != after[n]).collect::<Vec<_>>()
    };
    let first = rebuild(&workspace, "cuda-legacy");
    assert!(
        !workspace
            .run_without_engine(&["images", "cuda-legacy", "--no-smoke"])
            .succeeds()
            .stderr
            .contains("with nvcc")
    );
    workspace.write("k/my step.h", "#define STEP 2");
    let second = rebuild(&workspace, "cuda-legacy");
    assert_eq!(changed(&first, &second), [first.len() - 1]);
    workspace.write("note.txt", "two");
    assert_eq!(changed(&second, &rebuild(&workspace, "cuda-legacy")), [3]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn corrupted_caches_are_rebuilt() {
    let workspace = built();
    let before = image(&workspace, "cuda").digest().clone();
    for entry in walkdir::WalkDir::new(workspace.path("target")).into_iter().flatten() {
        let is_cached = entry.path().parent().unwrap().ends_with("sha256")
            || entry.path().extension().is_some_and(|end| end == "fatbin");
        if is_cached {
            fs::write(entry.path(), "corrupt").unwrap();
        }
    }
    rebuild(&workspace, "cuda");
    assert_eq!(*image(&workspace, "cuda").digest(), before);
    workspace.run(&["audit", "cuda"]).succeeds();
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn another_folder_umask_and_time_zone_give_the_same_digests_offline() {
    let (first, second) = (built(), Workspace::gate_only(""));
    let mut shell = second.tool_through(&["sh", "-c", "umask 077; exec \"$@\"", "sh"]);
    shell.args(["images", "--no-smoke", "--repository", &first.repository]);
    shell.envs([
        ("TZ", "Asia/Tokyo"),
        ("ARCHFIT_ENGINE", "none"),
        ("CARGO_NET_OFFLINE", "true"),
        ("ARCHFIT_CONDA_MIRROR", "file:///no/mirror"),
    ]);
    Run::of(&mut shell).succeeds();
    for variant in ["cuda", "cuda-legacy", "cpu"] {
        assert_eq!(image(&first, variant).digest(), image(&second, variant).digest(), "{variant}");
    }
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_changed_lock_brings_its_own_compiler() {
    let workspace = built();
    workspace.edit("docker/images.yaml", "[60, 86]", "[86]");
    let on_driver_550 = || {
        rebuild(&workspace, "cuda-legacy");
        workspace.run(&["inspect", "target/images/cuda-legacy", "--gpu=8.6", "--driver=550"])
    };
    on_driver_550().succeeds();
    workspace.edit("docker/images.yaml", "\"12.6\"", "\"13.0\"");
    workspace.edit("docker/images.yaml", "\"cuda-*\"", "");
    let lock = workspace.read("docker/locks/cuda.lock").replacen("\"cuda\"", "\"cuda-legacy\"", 1);
    workspace.write("docker/locks/cuda-legacy.lock", lock);
    assert!(on_driver_550().stdout.contains("probe.fatbin needs driver 580"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_large_library_is_compressed_once_a_machine_whatever_the_workspace_and_its_other_packages() {
    let blob_of_nvrtc = |packages: &str| {
        let workspace = Workspace::gate_only("");
        let settings = format!("[86]\n    packages: [{packages}]\n    libraries: [libnvrtc.so.12]");
        workspace.edit("docker/images.yaml", "[60, 86]", &settings);
        workspace.run(&["lock"]).succeeds();
        rebuild(&workspace, "cuda-legacy");
        let layers = image(&workspace, "cuda-legacy").manifest.layers;
        let mut layers = layers.iter();
        let layer = layers
            .find(|it| it.annotations.values().any(|name| name.ends_with(": libnvrtc.so.12")));
        let blob =
            crate::cache_folder().join("layers/blobs/sha256").join(layer.unwrap().digest.hex());
        (blob.metadata().unwrap().modified().unwrap(), blob)
    };
    assert_eq!(blob_of_nvrtc("cuda-nvrtc"), blob_of_nvrtc("cuda-nvrtc, zstd"));
}
