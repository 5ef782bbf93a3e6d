//! Faults lose nothing, and never yield a wrong image.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process_group};

use crate::support::{Run, Workspace, docker};
use crate::{built, cache_folder, image};

/// Starts it, and returns once it has begun `step`.
fn start_until(command: &mut Command, step: &str) -> Child {
    let mut child = command.stderr(Stdio::piped()).process_group(0).spawn().unwrap();
    let mut log = BufReader::new(child.stderr.as_mut().unwrap()).lines().map(Result::unwrap);
    assert!(log.any(|line| line.trim_start().starts_with(step)), "{step}");
    child
}

fn kill(mut child: Child) {
    assert_eq!(child.try_wait().unwrap(), None, "it ended by itself");
    kill_process_group(Pid::from_child(&child), Signal::KILL).unwrap();
    child.wait().unwrap();
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_run_that_is_killed_at_any_step_is_finished_by_the_next() {
    let workspace = built();
    let expected = image(&workspace, "cuda-legacy").digest().clone();
    for step in ["Compiling probe", "Assembling", "Auditing", "Loading", "Testing"] {
        fs::remove_dir_all(workspace.path(if step == "Compiling probe" {
            "target"
        } else {
            "target/images"
        }))
        .ok();
        kill(start_until(workspace.tool().args(["images", "cuda-legacy"]), step));
    }
    thread::scope(|scope| {
        for _ in 0..2 {
            scope.spawn(|| workspace.run(&["images", "cuda-legacy"]).succeeds());
        }
    });
    assert_eq!(*image(&workspace, "cuda-legacy").digest(), expected);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_hanging_container_is_stopped_and_a_dead_engine_is_no_pass() {
    let workspace = built();
    let wrap = |rule: &str| {
        workspace.write(
            "engine",
            format!(
                "#!/bin/sh\nif [ \"$1\" = create ]; then shift; {rule}; fi\nexec docker \"$@\"\n"
            ),
        );
        fs::set_permissions(workspace.path("engine"), fs::Permissions::from_mode(0o755)).unwrap();
        workspace.run(&["smoke", "cuda", "--engine=./engine", "--smoke-timeout=8"])
    };
    wrap("exec docker create -eARCHFIT_SIM_FAULTS=init=hang -eARCHFIT_TIMEOUT=600 \"$@\"")
        .fails_with(&["had not finished after 8s"]);
    assert_eq!(
        docker(&["ps", "-aq", &format!("--filter=ancestor={}:latest-cuda", workspace.repository)])
            .stdout,
        ""
    );
    wrap("echo 'Cannot connect to the daemon' >&2; exit 125")
        .fails_with(&["Cannot connect to the daemon"]);
    assert!(workspace.read("target/images/cuda/archfit-record.json").contains("\"smoke\": null"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn two_unprivileged_runs_finish_a_toolchain_whose_install_was_killed() {
    let workspace = built();
    workspace.write("cache/archfit/.keep", "");
    // The downloads are shared, which keeps this quick.
    std::os::unix::fs::symlink(
        cache_folder().join("packages"),
        workspace.path("cache/archfit/packages"),
    )
    .unwrap();
    let smoke = || {
        // Without its capabilities, root is held to file permissions like anyone else.
        let mut command = if geteuid().is_root() {
            workspace.tool_through(&["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
        } else {
            workspace.tool()
        };
        command.args(["smoke", "cpu"]).env("XDG_CACHE_HOME", workspace.path("cache"));
        command
    };
    let installed = || {
        let files = walkdir::WalkDir::new(workspace.path("cache/archfit/toolchains"));
        files.into_iter().flatten().filter(|entry| entry.file_type().is_file())
    };

    let mut child = start_until(&mut smoke(), "Installing");
    while installed().nth(100).is_none() && child.try_wait().unwrap().is_none() {
        thread::sleep(Duration::from_millis(10));
    }
    kill(child);
    assert!(!installed().any(|file| file.file_name() == ".archfit-complete"));

    let logs = thread::scope(|scope| {
        [(); 2]
            .map(|()| scope.spawn(|| Run::of(&mut smoke()).succeeds().stderr))
            .map(|run| run.join().unwrap())
    });
    assert_eq!(logs.concat().matches("Installing the shared toolchain").count(), 1);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_write_that_fails_at_any_size_is_reported_and_made_good_by_the_next_run() {
    let workspace = Workspace::gate_only("image: { files: [{ from: noise, to: /opt/noise }] }");
    let mut random = fastrand::Rng::with_seed(1);
    workspace.write("noise", (0..24 << 20).map(|_| random.u8(..)).collect::<Vec<_>>());
    let build = ["images", "cpu", "--no-smoke"];
    workspace.run_without_engine(&build).succeeds();
    let expected = image(&workspace, "cpu").digest().clone();
    // A limit on file size fails writes as a full disk does, and needs no mount.
    for blocks in [1_000, 10_000, 40_000] {
        fs::remove_dir_all(workspace.path("target/archfit")).unwrap();
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$@\"");
        Run::of(workspace.tool_through(&["sh", "-c", &script, "sh"]).args(build))
            .fails_with(&["check the free space", "File too large"]);
        workspace.run(&["audit", "cpu"]).succeeds();
    }
    workspace.run_without_engine(&build).succeeds();
    assert_eq!(*image(&workspace, "cpu").digest(), expected);
}

/// A mirror on loopback that has a valid package under every name, and logs what it is asked for.
fn lying_mirror(cut_off: bool) -> (String, std::sync::mpsc::Receiver<String>) {
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_path_with_name(env!("CARGO_MANIFEST_PATH"), "info/about.json").unwrap();
    let body = crate::zip_of(
        "info-x.tar.zst",
        &zstd::encode_all(&tar.into_inner().unwrap()[..], 1).unwrap(),
    );
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (log, requests)) =
        (format!("http://{}", listener.local_addr().unwrap()), std::sync::mpsc::channel());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let _ = log.send(head.concat());
            let _ = write!(
                stream,
                "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
                body.len()
            );
            let _ = stream.write_all(if cut_off { &body[..body.len() / 2] } else { &body });
        }
    });
    (url, requests)
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_download_that_is_wrong_or_cut_off_installs_nothing_and_cpu_asks_for_no_cuda() {
    for (cut_off, message) in [(false, "hash mismatch"), (true, "cannot install")] {
        let workspace = Workspace::gate_only("");
        let (mirror, requests) = lying_mirror(cut_off);
        let mut images = workspace.tool();
        images
            .args(["images", "cpu"])
            .env("XDG_CACHE_HOME", workspace.path("cache"))
            .env("ARCHFIT_CONDA_MIRROR", mirror);
        Run::of(&mut images).fails_with(&[message, "run it again"]);
        let requests: Vec<String> = requests.try_iter().collect();
        assert!(!requests.is_empty() && !requests.concat().contains("cuda"));
        assert!(
            !walkdir::WalkDir::new(workspace.path("cache"))
                .into_iter()
                .flatten()
                .any(|entry| entry.file_name() == ".archfit-complete")
        );
    }
}
