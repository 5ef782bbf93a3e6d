//! Real images, built with the locked toolchain and run in Docker.

mod adopting;
mod audit;
mod bases;
mod bundle;
mod caches;
mod checkout;
mod compilers;
mod compiling;
mod faults;
mod files;
mod interrupts;
mod own_code;
mod per_arch;
mod runtime;
mod secrets;
mod server;
mod service;
mod shipped;
mod smoke;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;
mod verify;

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use archfit_xtask::oci::spec::{self, Manifest, RunConfig};
use archfit_xtask::oci::{Image, Layout, Node, Tree};
use support::{Run, Workspace, repository_root};

/// A new gate-only workspace whose three images are built and audited.
fn built() -> Workspace {
    // Copying the intermediate files saves each test the kernels' compile.
    static KERNELS: LazyLock<std::path::PathBuf> = LazyLock::new(|| {
        let workspace = Workspace::gate_only("");
        workspace.run_without_engine(&["images", "--no-smoke"]).succeeds();
        let kept = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("gate-only");
        let _ = fs::remove_dir_all(&kept);
        copy(&workspace.path("target"), &kept);
        kept
    });
    let workspace = Workspace::gate_only("");
    copy(&KERNELS, &workspace.path("target"));
    workspace.run_without_engine(&["images", "--no-smoke"]).succeeds();
    workspace
}

#[track_caller]
fn wait_until(is_so: impl Fn() -> bool) {
    let is_so_soon = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        is_so()
    };
    assert!((0..3000).any(is_so_soon), "it never came to that");
}

fn cache_folder() -> std::path::PathBuf {
    let home = std::env::home_dir().unwrap();
    std::env::var_os("XDG_CACHE_HOME").map_or(home.join(".cache"), Into::into).join("archfit")
}

fn copy(from: &std::path::Path, to: &std::path::Path) {
    Run::of(Command::new("cp").arg("-a").arg(from).arg(to)).succeeds();
}

fn image(workspace: &Workspace, variant: &str) -> Image {
    Layout::at(&workspace.path(&format!("target/images/{variant}"))).image().unwrap()
}

/// Puts one more layer on a built image and edits its config, with all digests correct.
fn tamper(
    workspace: &Workspace,
    variant: &str,
    nodes: Vec<(&str, Node)>,
    edit: impl FnOnce(&mut RunConfig),
) {
    let Image { layout, mut manifest, mut config, .. } = image(workspace, variant);
    let layer = Tree(nodes.into_iter().map(|(path, node)| (path.to_owned(), node)).collect())
        .write(&layout)
        .unwrap();
    manifest.layers.push(layer.descriptor);
    config.rootfs.diff_ids.push(layer.diff_id);
    config.history.clear();
    edit(&mut config.config);
    let manifest =
        Manifest::new(layout.write_json(spec::CONFIG, &config).unwrap(), manifest.layers);
    layout.write_index(vec![layout.write_json(spec::MANIFEST, &manifest).unwrap()]).unwrap();
}

fn whiteout() -> Node {
    Node::data("")
}

fn sample_fatbin(name: &str) -> Vec<u8> {
    fs::read(repository_root().join(format!("tests/data/fatbins/{name}.fatbin"))).unwrap()
}

fn stub_libcuda() -> std::path::PathBuf {
    support::test_tool("targets/x86_64-linux/lib/stubs/libcuda.so")
}

/// A zip archive with one compressed member.
fn zip_of(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut archive = Vec::new();
    let mut zip = rawzip::ZipArchiveWriter::new(&mut archive);
    let file = zip.new_file(name).compression_method(rawzip::CompressionMethod::DEFLATE);
    let (mut entry, config) = file.start().unwrap();
    let mut writer =
        config.wrap(flate2::write::DeflateEncoder::new(&mut entry, Default::default()));
    std::io::Write::write_all(&mut writer, bytes).unwrap();
    let (encoder, descriptor) = writer.finish().unwrap();
    encoder.finish().unwrap();
    entry.finish(descriptor).unwrap();
    zip.finish().unwrap();
    archive
}
