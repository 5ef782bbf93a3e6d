//! An image is a function of its checkout: no earlier build, other variant or file date changes it.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use flate2::read::MultiGzDecoder;
use serde_json::{Value, json};

use crate::image;
use crate::support::{Run, Workspace, docker};

const PRINTS_NOTE: &str = r#"fn main() { print!("{}", include_str!("../note")) }"#;

/// The package `app`, which every variant builds. `dependencies` ends its manifest.
fn app(main: &str, dependencies: &str) -> Workspace {
    let workspace = Workspace::gate_only("cargo: { package: app }");
    package(&workspace, ".", "app", dependencies);
    workspace.write("src/main.rs", main);
    workspace.write(".gitignore", "/target");
    workspace
}

fn package(workspace: &Workspace, folder: &str, name: &str, dependencies: &str) {
    let head = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'\n");
    workspace.write(&format!("{folder}/Cargo.toml"), head + "[dependencies]\n" + dependencies);
}

/// A library that Cargo takes for one from crates.io.
fn published(workspace: &Workspace, name: &str, dependencies: &str, code: &str) {
    let sources = "source.crates-io.replace-with = 'v'\nsource.v.directory = 'vendor'";
    workspace.write(".cargo/config.toml", sources);
    package(workspace, &format!("vendor/{name}"), name, dependencies);
    workspace.write(&format!("vendor/{name}/.cargo-checksum.json"), r#"{"files":{}}"#);
    workspace.write(&format!("vendor/{name}/src/lib.rs"), code);
}

fn git(workspace: &Workspace, arguments: &[&str]) {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]);
    Run::of(git.args(arguments).current_dir(workspace.path(""))).succeeds();
}

fn commit(workspace: &Workspace) {
    for arguments in [&["init", "-q"][..], &["add", "-A"], &["commit", "-qm", "Change"]] {
        git(workspace, arguments);
    }
}

fn write_old(workspace: &Workspace, path: &str, text: &str) {
    workspace.write(path, text);
    let an_hour_ago = SystemTime::now() - Duration::from_secs(3600);
    File::open(workspace.path(path)).unwrap().set_modified(an_hour_ago).unwrap();
}

fn rename(workspace: &Workspace, from: &str, to: &str) {
    fs::rename(workspace.path(from), workspace.path(to)).unwrap();
}

/// What `app` prints in the image whose tag ends in `suffix`.
fn printed(workspace: &Workspace, suffix: &str) -> String {
    let tag = format!("{}:latest{suffix}", workspace.repository);
    docker(&["run", "--rm", "--pull=never", "--entrypoint=app", &tag]).succeeds().stdout
}

fn build_and_print(workspace: &Workspace) -> String {
    workspace.run(&["images", "cpu", "--no-smoke"]).succeeds();
    printed(workspace, "")
}

/// The bytes of `path` in a variant's image.
fn shipped(workspace: &Workspace, variant: &str, path: &str) -> Vec<u8> {
    let image = image(workspace, variant);
    for layer in &image.manifest.layers {
        let blob = File::open(image.layout.blob_path(&layer.digest)).unwrap();
        for entry in tar::Archive::new(MultiGzDecoder::new(blob)).entries().unwrap() {
            let (mut entry, mut bytes) = (entry.unwrap(), Vec::new());
            if entry.path().unwrap().ends_with(path) {
                entry.read_to_end(&mut bytes).unwrap();
                return bytes;
            }
        }
    }
    panic!("{variant} has no {path}")
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_source_that_git_mv_replaces_with_an_older_file_is_compiled() {
    let workspace = app(r#"fn main() { print!("old") }"#, "");
    write_old(&workspace, "src/next.rs", r#"fn main() { print!("new") }"#);
    workspace.lock_crates();
    commit(&workspace);
    assert_eq!(build_and_print(&workspace), "old");
    git(&workspace, &["mv", "-f", "src/next.rs", "src/main.rs"]);
    assert_eq!(build_and_print(&workspace), "new");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_backup_that_is_moved_back_is_compiled_even_after_a_build_that_failed() {
    let workspace = app(r#"fn main() { print!("{}", words::TEXT) }"#, "words.path = 'words'");
    package(&workspace, "words", "words", "");
    workspace.write("words/src/lib.rs", r#"pub const TEXT: &str = "debug";"#);
    write_old(&workspace, "words/src/lib.rs.bak", r#"pub const TEXT: &str = "good";"#);
    workspace.lock_crates();
    assert_eq!(build_and_print(&workspace), "debug");
    rename(&workspace, "words/src/lib.rs.bak", "words/src/lib.rs");
    assert_eq!(build_and_print(&workspace), "good");

    rename(&workspace, "words/src/lib.rs", "words/src/lib.rs.bak");
    workspace.write("words/src/lib.rs", r#"pub const OTHER: &str = "debug";"#);
    workspace.run(&["images", "cpu", "--no-smoke"]).fails_with(&["Cargo failed"]);
    rename(&workspace, "words/src/lib.rs.bak", "words/src/lib.rs");
    assert_eq!(build_and_print(&workspace), "good");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_link_that_is_retargeted_is_read_again_even_outside_every_package() {
    let workspace = app("", "");
    workspace.write("Cargo.toml", "[workspace]\nmembers = ['app']\nresolver = '3'");
    package(&workspace, "app", "app", "");
    workspace.write("app/src/main.rs", PRINTS_NOTE.replace("../note", "../../a note"));
    workspace.lock_crates();
    for text in ["one", "two"] {
        write_old(&workspace, text, text);
        symlink(text, workspace.path("link")).unwrap();
        rename(&workspace, "link", "a note");
        assert_eq!(build_and_print(&workspace), text);
    }
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_build_script_runs_again_for_an_older_kernel_and_for_a_header_that_it_does_not_declare() {
    let workspace = app(r#"fn main() { print!("{}", env!("KERNEL")) }"#, "");
    workspace.write(
        "build.rs",
        r#"fn main() {
            println!("cargo::rerun-if-changed=k.cu");
            let text = ["k.cu", "k.h"].map(|path| std::fs::read_to_string(path).unwrap());
            println!("cargo::rustc-env=KERNEL={}", text.join(" "));
        }"#,
    );
    workspace.write("k.cu", "one");
    workspace.write("k.h", "a");
    write_old(&workspace, "k2.cu", "two");
    workspace.lock_crates();
    assert_eq!(build_and_print(&workspace), "one a");
    rename(&workspace, "k2.cu", "k.cu");
    assert_eq!(build_and_print(&workspace), "two a");
    workspace.write("k.h", "b");
    assert_eq!(build_and_print(&workspace), "two b");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn build_scripts_and_macros_see_their_own_variant_whether_local_or_published() {
    let main = r#"fn main() { print!("{} {:?} {:?}", kern::TOOLKIT, near::CAP, far::CAP) }"#;
    let workspace = app(main, "kern = '1'\nfar = '1'\nnear.path = 'near'");
    published(&workspace, "kern", "", r#"pub const TOOLKIT: &str = env!("FOUND");"#);
    workspace.write(
        "vendor/kern/build.rs",
        r#"fn main() {
            let said = std::process::Command::new("nvcc").arg("--version").output();
            let said = said.map(|it| String::from_utf8(it.stdout).unwrap()).unwrap_or_default();
            let found = said.split("release ").nth(1).map_or("none", |it| &it[..4]);
            println!("cargo::rustc-env=FOUND={found}");
        }"#,
    );
    let from_env = r#"use proc_macro::TokenStream;
        #[proc_macro] pub fn from_env(name: TokenStream) -> TokenStream {
            format!("{:?}", std::env::var(name.to_string()).unwrap_or_default()).parse().unwrap()
        }"#;
    published(&workspace, "mac", "[lib]\nproc-macro = true", from_env);
    let cap = "pub const CAP: &str = mac::from_env!(CUDA_COMPUTE_CAP);";
    published(&workspace, "far", "mac = '1'", cap);
    package(&workspace, "near", "near", "mac = '1'");
    workspace.write("near/src/lib.rs", cap);
    workspace.lock_crates();
    workspace.run(&["images", "--no-smoke"]).succeeds();
    assert_eq!(
        ["-cuda", "-cuda-legacy", ""].map(|suffix| printed(&workspace, suffix)),
        [r#"13.0 "75" "75""#, r#"12.6 "60" "60""#, r#"none "" """#]
    );

    workspace.edit("vendor/kern/build.rs", "none", "no nvcc");
    assert_eq!(build_and_print(&workspace), r#"no nvcc "" """#);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_file_that_rustc_copies_into_a_library_is_that_of_its_own_variant() {
    let main = r#"fn main() { print!("{} {}", assembled::ARCH, bundled::arch()) }"#;
    let workspace = app(main, "assembled = '1'\nbundled = '1'");
    let assembled = r#"unsafe extern "C" { pub safe static ARCH: u8; }
        std::arch::global_asm!(".globl ARCH", concat!("ARCH: .incbin \"", env!("OUT_DIR"), "/arch\""));"#;
    published(&workspace, "assembled", "", assembled);
    published(&workspace, "bundled", "", r#"unsafe extern "C" { pub safe fn arch() -> i32; }"#);
    let script = r#"fn main() {
        let [folder, arch] = ["OUT_DIR", "CUDA_COMPUTE_CAP"].map(|name| std::env::var(name).unwrap());
        std::env::set_current_dir(&folder).unwrap();
        std::fs::write("arch", [arch.parse().unwrap()]).unwrap();
        let compile = "echo \"int arch() { return $0; }\" | gcc -c -xc - -o a.o
            $AR_x86_64_unknown_linux_gnu rcs libarch.a a.o";
        std::process::Command::new("sh").args(["-c", compile, &arch]).status().unwrap();
        if env!("CARGO_PKG_NAME") == "bundled" {
            println!("cargo::rustc-link-search={folder}\ncargo::rustc-link-lib=static:+whole-archive=arch");
        }
    }"#;
    workspace.write("vendor/assembled/build.rs", script);
    workspace.write("vendor/bundled/build.rs", script);
    workspace.lock_crates();
    workspace.run(&["images", "cuda", "cuda-legacy", "--no-smoke"]).succeeds();
    assert_eq!(["-cuda", "-cuda-legacy"].map(|it| printed(&workspace, it)), ["75 75", "60 60"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_cpu_build_that_came_first_takes_no_kernel_from_the_next_variant() {
    let workspace = app(r#"fn main() { print!("{}", kern::PTX) }"#, "kern = '1'");
    let code = r#"pub const PTX: &str = include_str!(concat!(env!("OUT_DIR"), "/k.ptx"));"#;
    published(&workspace, "kern", "", code);
    workspace.write("vendor/kern/k.cu", r#"extern "C" __global__ void k(int *x) { *x = 1; }"#);
    workspace.write(
        "vendor/kern/build.rs",
        r#"fn main() {
            let ptx = std::env::var("OUT_DIR").unwrap() + "/k.ptx";
            std::fs::write(&ptx, "").unwrap();
            let _ = std::process::Command::new("nvcc").args(["-ptx", "k.cu", "-o", &ptx]).status();
        }"#,
    );
    workspace.lock_crates();
    assert_eq!(build_and_print(&workspace), "");
    workspace.run(&["images", "cuda", "--no-smoke"]).succeeds();
    assert!(printed(&workspace, "-cuda").contains(".entry k("));

    let after_cpu = image(&workspace, "cuda").digest().clone();
    fs::remove_dir_all(workspace.path("target")).unwrap();
    let mut alone = workspace.tool();
    Run::of(alone.args(["images", "cuda", "--no-smoke"]).env("RUSTC_WRAPPER", "")).succeeds();
    assert_eq!(*image(&workspace, "cuda").digest(), after_cpu);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_file_that_is_saved_while_its_layer_is_compressed_poisons_no_later_build() {
    let workspace = Workspace::gate_only("image: { files: [{ from: assets, to: /assets }] }");
    let mut model = vec![0; 40 << 20];
    fastrand::fill(&mut model);
    workspace.write("assets/model.bin", model);
    workspace.write("assets/settings.toml", "debug = false");
    let is_compressing = || {
        let mut entries = walkdir::WalkDir::new(workspace.path("target")).into_iter().flatten();
        entries.any(|entry| {
            entry.file_name().to_string_lossy().starts_with(".tmp")
                && entry.metadata().is_ok_and(|file| file.len() > 3 << 20)
        })
    };
    let arguments = ["images", "cpu", "--no-smoke", "--engine=false"];
    let mut first = workspace
        .tool()
        .args(arguments)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !is_compressing() {
        assert!(first.try_wait().unwrap().is_none(), "it ended before the file was saved");
        std::thread::sleep(Duration::from_millis(5));
    }
    workspace.write("assets/settings.toml", "debug = true");
    first.wait().unwrap();

    workspace.write("assets/settings.toml", "debug = false");
    workspace.run(&arguments).succeeds();
    assert_eq!(shipped(&workspace, "cpu", "assets/settings.toml"), b"debug = false");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_file_that_is_saved_during_the_build_is_recorded_and_refused_even_once_it_is_restored() {
    // The build script stands in for an editor, and saves before rustc reads.
    let workspace = app(PRINTS_NOTE, "");
    workspace.write("note", "good");
    workspace.write(
        "build.rs",
        r#"fn main() { if std::env::var("SAVE").is_ok() { std::fs::write("note", "wip").unwrap() } }"#,
    );
    workspace.lock_crates();
    commit(&workspace);
    Run::of(workspace.tool().args(["images", "cpu"]).env("SAVE", "1")).succeeds();
    git(&workspace, &["stash"]);
    let source = || {
        let record = workspace.read("target/images/cpu/archfit-record.json");
        let source = &serde_json::from_str::<Value>(&record).unwrap()["source"];
        json!([source["dirty"], source["changed_during_build"]])
    };
    assert_eq!(source(), json!([true, ["note"]]));
    workspace.run(&["publish", "--dry-run"]).fails_with(&["cpu: note changed while it was built"]);

    assert_eq!(build_and_print(&workspace), "good");
    assert_eq!(source(), json!([false, null]));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_damaged_file_of_the_toolchain_never_ships() {
    // No other test has this set of packages, so none shares the folder that is damaged here.
    let workspace = Workspace::gate_only("");
    let settings = "suffix: \"\"\n    packages: [lz4-c]\n    libraries: [liblz4.so.1]";
    workspace.edit("docker/images.yaml", "suffix: \"\"", settings);
    workspace.run(&["lock"]).succeeds();
    let build = || workspace.run_without_engine(&["images", "cpu", "--no-smoke"]);
    build().succeeds();
    let good = image(&workspace, "cpu").digest().clone();
    fs::remove_dir_all(workspace.path("target")).unwrap();

    let prefixes = fs::read_dir(crate::cache_folder().join("toolchains")).unwrap().flatten();
    let mut prefixes =
        prefixes.map(|entry| entry.path()).filter(|it| !it.join("bin/clang").exists());
    let library = prefixes.find_map(|it| it.join("lib/liblz4.so.1").canonicalize().ok()).unwrap();
    let bytes = fs::read(&library).unwrap();
    // It is a hard link, which other toolchains share.
    let replace =
        |bytes: &[u8]| fs::remove_file(&library).and_then(|()| fs::write(&library, bytes));
    replace(&[&bytes[..], b"damage"].concat()).unwrap();
    let damaged = build();
    replace(&bytes).unwrap();
    damaged.fails_with(&[" is damaged: no locked package", "cache clear packages"]);
    build().succeeds();
    assert_eq!(*image(&workspace, "cpu").digest(), good);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn debug_info_names_no_folder_of_this_machine() {
    let workspace = app("fn main() {}", "[profile.release]\ndebug = 'line-tables-only'");
    workspace.lock_crates();
    workspace.run(&["reproduce", "cpu"]).succeeds();
    assert!(!contains(&shipped(&workspace, "cpu", "bin/app"), "archfit test "));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_path_dependency_outside_the_workspace_leaves_no_path_in_the_binary() {
    let outside = Workspace::empty();
    package(&outside, ".", "ext", "");
    outside.write("src/lib.rs", "pub const FILE: &str = file!();");
    let dependency = format!("ext.path = {:?}", outside.path(""));
    let workspace = app(r#"fn main() { print!("{}", ext::FILE) }"#, &dependency);
    workspace.lock_crates();
    assert_eq!(build_and_print(&workspace), "/crates/ext/src/lib.rs");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_target_folder_can_be_above_the_checkout() {
    let (workspace, beside) = (app("fn main() {}", ""), Workspace::empty());
    workspace.lock_crates();
    commit(&workspace);
    let target = std::path::Path::new("..").join(beside.path("").file_name().unwrap()).join("x");
    let mut tool = workspace.tool();
    tool.args(["images", "cpu", "--no-smoke", "--engine=false"]).env("CARGO_TARGET_DIR", target);
    Run::of(&mut tool).succeeds();
    assert!(beside.path("x/images/cpu/index.json").exists());
}
