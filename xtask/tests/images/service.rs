//! What a service needs of its image: time zones, certificates, tools, any UID, and what its build made.

use std::process::Command;

use crate::image;
use crate::own_code::app;
use crate::support::{Run, Workspace, docker, test_tool};

fn run_in(workspace: &Workspace, flags: &[&str], command: &[&str]) -> Run {
    let tag = format!("{}:latest", workspace.repository);
    docker(&[&["run", "--rm", "--pull=never"], flags, &[&tag, "exec", "--"], command].concat())
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn tools_run_under_any_uid_with_a_read_only_root_and_obey_tz() {
    let workspace = app("image: { volumes: [/data] }", "fn main() {}");
    workspace.run(&["images", "cpu"]).succeeds();
    workspace.edit("docker/images.yaml", "volumes:", "tools: [bash, curl], volumes:");
    workspace.run(&["images", "cpu"]).fails_with(&["`image.tools`", "lock`"]);
    workspace.run(&["lock"]).succeeds();
    let log = workspace.run(&["images", "cpu"]).succeeds().stderr;
    assert!(!log.contains("Compiling app") && !log.contains("warning"), "{log}");

    let script = r#"printf '%(%H:%M %Z)T\n' 0; echo kept > ~/cache; curl -s "file://$HOME/cache"
        [ -s "$SSL_CERT_FILE" ] && [ -s /opt/tools/ssl/cacert.pem ] && ! type -p openssl"#;
    let flags = ["--user=4321:0", "--read-only", "--cap-drop=ALL", "-e", "TZ=Asia/Kolkata"];
    let run = run_in(&workspace, &flags, &["/bin/bash", "-c", script]).succeeds();
    assert_eq!(run.stdout, "05:30 IST\nkept\n");

    workspace.edit("docker/images.yaml", "tools: [bash, curl]", "tools: [bash], time-zones: false");
    workspace.run(&["lock"]).succeeds();
    workspace.run(&["images", "cpu"]).succeeds();
    let script = r#"printf '%(%H:%M)T' 0; echo " ${SSL_CERT_FILE-none}""#;
    assert_eq!(run_in(&workspace, &flags, &["/bin/sh", "-c", script]).stdout, "00:00 none\n");

    workspace.edit("docker/images.yaml", "[bash]", "[libzlib]");
    workspace.run(&["lock"]).succeeds();
    workspace.run(&["images", "cpu"]).fails_with(&["libzlib, which `image.tools` names, has no"]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn git_gets_the_programs_that_it_calls_and_python_needs_no_display() {
    let image = "image: { tools: [git, python 3.13.*], env: { TZ: Asia/Tokyo } }";
    let workspace = Workspace::gate_only(image);
    workspace.run(&["lock"]).succeeds();
    let log = workspace.run(&["images", "cpu"]).succeeds().stderr;
    assert!(!log.contains("warning"), "{log}");
    let script = "git init -q --bare a && git clone -q a b && git -C b submodule status &&
        [ $(git config http.sslcainfo) -ef $SSL_CERT_FILE ] && python -c 'import ssl' && date +%Z";
    assert_eq!(run_in(&workspace, &[], &["sh", "-c", script]).succeeds().stdout, "JST\n");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_tls_client_brings_the_certificates() {
    let main = r#"fn main() {
        let bundle = std::env::var("SSL_CERT_FILE").map(|it| std::fs::read_to_string(it).unwrap());
        print!("{:?}", bundle.ok().map(|it| it.contains("BEGIN CERTIFICATE")));
    }"#;
    let workspace = app("", main);
    let seen = || {
        workspace.run(&["images", "cpu"]).succeeds();
        run_in(&workspace, &[], &["app"]).succeeds().stdout
    };
    assert_eq!(seen(), "None");
    workspace.write("tls/Cargo.toml", "[package]\nname = 'rustls'\nedition = '2024'");
    workspace.write("tls/src/lib.rs", "");
    let manifest = workspace.read("Cargo.toml") + "[dependencies]\nrustls.path = 'tls'";
    workspace.write("Cargo.toml", manifest);
    workspace.lock_crates();
    assert_eq!(seen(), "Some(true)");

    // This repository's locks have the bundle for OpenCV. Those of the example do not.
    let bare = Workspace::example("noise");
    for file in ["tls/Cargo.toml", "tls/src/lib.rs"] {
        bare.write(file, workspace.read(file));
    }
    bare.write("Cargo.toml", bare.read("Cargo.toml") + "rustls.path = 'tls'\n");
    bare.lock_crates();
    let build = || bare.run_without_engine(&["images", "cpu", "--no-smoke"]).succeeds();
    let has_them = || image(&bare, "cpu").config.config.variables().contains_key("SSL_CERT_FILE");
    build().logs(&["links rustls, and the lock has no CA certificates"]);
    assert!(!has_them());
    bare.run(&["lock"]).succeeds();
    build();
    assert!(has_them());
    bare.edit("docker/images.yaml", "image:", "image:\n  ca-certificates: false");
    assert!(!build().stderr.contains("CA certificates") && !has_them());
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn files_can_name_what_a_build_script_made() {
    let files = "image: { files: [{ from: '${out-dir:app}/made', to: /usr/local/bin }] }";
    let workspace = app(&format!("{files}\nsmoke: [helper]"), "fn main() {}");
    workspace.run(&["images", "cpu"]).fails_with(&["a build script of `app` is not part of"]);
    workspace.write("helper.cpp", "#include <iostream>\nint main() { std::cout << 42; }");
    workspace.write(
        "build.rs",
        r#"fn main() {
            let made = std::env::var("OUT_DIR").unwrap() + "/made";
            std::fs::create_dir_all(&made).unwrap();
            let compiler = std::env::var("CXX_x86_64_unknown_linux_gnu").unwrap();
            let mut compile = std::process::Command::new(compiler);
            assert!(compile.args(["helper.cpp", "-o", &(made + "/helper")]).status().unwrap().success());
        }"#,
    );
    workspace.write(".gitignore", "/target");
    workspace.write(".dockerignore", "target\n**/helper");
    Run::of(Command::new("git").arg("init").current_dir(workspace.path(""))).succeeds();
    workspace.run(&["images", "cpu"]).fails_with(&[".dockerignore leaves out all"]);
    workspace.write(".dockerignore", "target");
    workspace.run(&["images", "cpu"]).succeeds();
    assert_eq!(run_in(&workspace, &[], &["helper"]).stdout, "42");
    workspace.edit("docker/images.yaml", "/made", "/absent");
    workspace.run(&["images", "cpu"]).fails_with(&["the build script did not write"]);
}

#[test]
#[ignore = "needs the toolchain and the test tools: run `cargo xtask ci`"]
fn syft_finds_the_glibc_in_the_image_itself() {
    let workspace = Workspace::gate_only("");
    workspace.run_without_engine(&["images", "cpu", "--no-smoke"]).succeeds();
    let mut syft = Command::new(test_tool("bin/syft"));
    syft.current_dir(workspace.path("")).env("SYFT_CHECK_FOR_APP_UPDATE", "false");
    let found = Run::of(syft.args(["oci-dir:target/images/cpu", "-o", "purls"])).succeeds().stdout;
    assert!(
        found.starts_with("pkg:rpm/almalinux/glibc@2.34-") && found.contains("almalinux-9"),
        "{found}"
    );
}

#[test]
#[ignore = "needs the toolchain: run `cargo xtask ci`"]
fn a_copied_file_goes_into_a_folder_that_the_service_layers_make() {
    let workspace =
        Workspace::gate_only("image: { files: [{ from: Mars, to: /usr/share/zoneinfo }] }");
    workspace.write("Mars", "");
    let summary = workspace.run_without_engine(&["images", "cpu", "--no-smoke"]).succeeds().stdout;
    assert!(summary.contains("/usr/share/zoneinfo/Mars"), "{summary}");
}
