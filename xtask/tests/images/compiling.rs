//! What is compiled is this checkout's code, for the CPU that the catalog names.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, SystemTime};

use archfit_xtask::conventions::labelled_catalog;

use crate::image;
use crate::support::{Run, Workspace, docker};

fn printing(text: &str, settings: &str) -> Workspace {
    let workspace = Workspace::gate_only(&format!("{settings}\nimage: {{ command: [app] }}"));
    let manifest =
        "[package]\nname = 'app'\nedition = '2024'\n[dependencies]\nwords.path = 'words'";
    workspace.write("Cargo.toml", manifest);
    workspace.write("words/Cargo.toml", "[package]\nname = 'words'\nedition = '2024'");
    workspace.write("words/src/lib.rs", format!("pub const TEXT: &str = {text:?};"));
    let main = format!("fn main() {{ print!(\"{text} {{}}\", words::TEXT) }}");
    workspace.write("src/main.rs", main);
    workspace.lock_crates();
    workspace
}

fn output_of(workspace: &Workspace) -> String {
    docker(&["run", "--rm", "--pull=never", &format!("{}:latest", workspace.repository)]).stdout
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn two_checkouts_with_one_target_folder_each_ship_their_own_code() {
    let checkouts = ["one", "two"].map(|text| (text, printing(text, "cargo: { package: app }")));
    for (_, workspace) in &checkouts {
        for path in ["src/main.rs", "words/src/lib.rs"] {
            let file = File::open(workspace.path(path)).unwrap();
            file.set_modified(SystemTime::now() - Duration::from_secs(3600)).unwrap();
        }
    }
    let shared = checkouts[0].1.path("target");
    // So that the second removes its tags too.
    checkouts[1].1.write("target/images/.keep", "");
    for (text, workspace) in [&checkouts[0], &checkouts[1], &checkouts[0]] {
        let mut tool = workspace.tool();
        tool.args(["images", "cpu", "--no-smoke"]).env("CARGO_TARGET_DIR", &shared);
        Run::of(&mut tool).succeeds();
        assert_eq!(output_of(workspace), format!("{text} {text}"));
    }
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn each_input_that_changes_is_compiled_and_a_second_run_compiles_nothing() {
    let workspace = printing("one", "cargo: { package: app }");
    workspace.edit("Cargo.toml", "[package]", "[workspace]\n[package]");
    workspace.write(
        "build.rs",
        r#"fn main() {
            println!("cargo::rerun-if-changed=my parts");
            println!("cargo:rerun-if-env-changed=FOR_SCRIPT");
            let parts = std::fs::read_dir("my parts").unwrap().count();
            let variable = std::env::var("FOR_SCRIPT").unwrap_or_default();
            println!("cargo::rustc-env=FROM_SCRIPT={parts}{variable}");
        }"#,
    );
    workspace.write(
        "src/main.rs",
        r#"fn main() {
            let (file, variable) = (include_str!("../a note"), option_env!("FOR_RUSTC").unwrap_or(""));
            let checked = if cfg!(debug_assertions) { "!" } else { "" };
            print!("{} {} {file}{variable}{checked}", words::TEXT, env!("FROM_SCRIPT"));
        }"#,
    );
    workspace.write("my parts/a", "");
    workspace.write("a note", "n");
    let compiles = |variables: &[(&str, &str)]| {
        let mut tool = workspace.tool();
        let run = Run::of(tool.args(["images", "cpu", "--no-smoke"]).envs(variables.to_vec()));
        run.succeeds().stderr.contains("app v0.0.0")
    };
    let gives = |variables: &[(&str, &str)], expected: &str| {
        assert!(compiles(variables) && !compiles(variables), "{expected}");
        assert_eq!(output_of(&workspace), expected);
    };
    gives(&[], "one 1 n");
    workspace.edit("words/src/lib.rs", "one", "two");
    gives(&[], "two 1 n");
    workspace.write("a note", "m");
    gives(&[], "two 1 m");
    workspace.write("my parts/b", "");
    gives(&[], "two 2 m");
    gives(&[("FOR_SCRIPT", "s")], "two 2s m");
    gives(&[("FOR_RUSTC", "r")], "two 2 mr");
    workspace.write(".cargo/config.toml", "profile.release.debug-assertions = true");
    gives(&[], "two 2 m!");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_users_own_cache_or_wrapper_is_used_and_no_server_is_left() {
    let workspace = printing("one", "cargo: { package: app }");
    let build = |name: &str, path: &str| {
        let _ = fs::remove_dir_all(workspace.path("target"));
        let mut tool = workspace.tool();
        Run::of(tool.args(["images", "cpu", "--no-smoke"]).env(name, workspace.path(path)))
            .succeeds();
        image(&workspace, "cpu").digest().clone()
    };
    let first = build("SCCACHE_DIR", "own cache");
    assert!(
        workspace.path("own cache").exists()
            && !workspace.path("target/archfit/sccache/cache").exists()
    );
    let setting = format!("SCCACHE_DIR={}", workspace.path("own cache").display());
    crate::wait_until(|| {
        let processes = fs::read_dir("/proc").unwrap().flatten();
        let mut environments = processes.flat_map(|it| fs::read(it.path().join("environ")));
        !environments.any(|it| memchr::memmem::find(&it, setting.as_bytes()).is_some())
    });

    workspace.write("wrapper", "#!/bin/sh\necho \"$3\" >>\"$0.log\"\nexec \"$@\"");
    fs::set_permissions(workspace.path("wrapper"), Permissions::from_mode(0o755)).unwrap();
    assert_eq!(build("RUSTC_WRAPPER", "wrapper"), first);
    assert!(workspace.read("wrapper.log").ends_with("words\napp\n"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_catalog_names_the_cpu_level_and_the_gate_needs_none() {
    let workspace = printing("v3", "cargo: { package: app }");
    workspace.write(".cargo/config.toml", "build.rustflags = ['-C', 'target-cpu=x86-64-v3']");
    // A workspace can have a gate of its own, which these flags would reach.
    workspace.write("src/bin/archfit.rs", "fn main() { panic!() }");
    workspace.edit(
        "docker/images.yaml",
        "[60, 86]",
        "[60, 86]\n    cargo: { env: { RUSTFLAGS: '' } }",
    );
    workspace.run(&["images", "cpu", "--no-smoke"]).succeeds();
    let catalog = labelled_catalog(&image(&workspace, "cpu")).unwrap();
    let levels = catalog.variants.iter().map(|variant| variant.cpu_level.map(|it| it.to_string()));
    let v3 = Some("x86-64-v3".to_owned());
    assert_eq!(Vec::from_iter(levels), [v3.clone(), None, v3]);
    let tag = format!("{}:latest", workspace.repository);
    Run::of(Command::new("docker").args(["run", "--rm", "--pull=never", &tag, "--version"]))
        .succeeds();
}
