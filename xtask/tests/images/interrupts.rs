//! A run that is stopped, or whose engine hangs, ends and leaves nothing behind.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};

use crate::support::{Run, Workspace, docker};
use crate::wait_until;

fn start(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stderr(Stdio::null()).process_group(0).spawn().unwrap()
}

/// As a terminal does it, to the whole group.
fn stop(mut child: Child, signal: Signal) {
    let _still_open = child.stdin.take();
    kill_process_group(Pid::from_child(&child), signal).unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
}

fn write_engine(workspace: &Workspace, script: &str) {
    workspace.write("engine", format!("#!/bin/sh\n{script}\nexec docker \"$@\"\n"));
    fs::set_permissions(workspace.path("engine"), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn ctrl_c_removes_a_container_that_ignores_it() {
    let workspace = Workspace::gate_only("cargo: { package: app }\nsmoke: [app, wait]");
    workspace.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2024'");
    workspace.write("src/main.rs", "fn main() { loop { std::thread::park() } }");
    workspace.lock_crates();
    let containers = |all: &str| {
        let image = format!("--filter=ancestor={}:latest", workspace.repository);
        docker(&["ps", all, "--no-trunc", "--format={{.Command}}", &image]).stdout
    };
    for arguments in [&["images", "cpu"][..], &["simulate", "cpu", "--", "exec", "app", "wait"]] {
        let child = start(workspace.tool().args(arguments));
        wait_until(|| containers("--all=false").contains("wait"));
        stop(child, Signal::INT);
        assert_eq!(containers("--all"), "");
    }
}

#[test]
fn a_copy_of_an_image_goes_at_ctrl_c_and_after_a_kill_with_the_next() {
    let workspace = Workspace::empty();
    // An engine that has every image, and never finishes saving one.
    write_engine(&workspace, "[ \"$1\" = save ] && exec cat; exit 0");
    let tool = |arguments: &[&str]| {
        let mut tool = workspace.tool();
        tool.args(arguments).env("XDG_CACHE_HOME", workspace.path("cache"));
        tool
    };
    let copies = || fs::read_dir(workspace.path("cache/archfit/spool")).map_or(0, Iterator::count);
    let start_copying = || {
        let mut child = start(&mut tool(&["inspect", "app:1", "--engine=./engine"]));
        // More than pipes hold, so the tool is reading when this returns.
        let mut header = tar::Header::new_gnu();
        header.set_size(1 << 30);
        header.set_path("layer.tar").unwrap();
        header.set_cksum();
        let start = [header.as_bytes(), &vec![0; 1 << 20][..]].concat();
        child.stdin.as_mut().unwrap().write_all(&start).unwrap();
        child
    };

    stop(start_copying(), Signal::KILL);
    assert_eq!(copies(), 1);
    let child = start_copying();
    assert_eq!(copies(), 1);
    Run::of(&mut tool(&["cache", "clear"])).fails_with(&["another run is using the cache"]);
    stop(child, Signal::INT);
    assert_eq!(copies(), 0);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_load_that_hangs_has_a_deadline() {
    let workspace = Workspace::gate_only("");
    write_engine(&workspace, "[ \"$1\" = load ] && exec sleep 600");
    workspace.run(&["images", "cpu", "--engine=./engine", "--load-timeout=1"]).fails_with(&[
        "did not load",
        "had not finished after 1s",
        "raise --load-timeout",
    ]);
}
