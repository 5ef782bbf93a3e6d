//! Faults lose nothing, no cache serves a stale result, and the same input gives the same digest.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;

use archfit_xtask::oci::Digest;

use crate::support::{Run, Workspace, docker};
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
    let mut shell = Command::new("sh");
    shell.args(["-c", "umask 077; exec \"$@\"", "sh"]).arg(second.tool().get_program());
    shell
        .args(["images", "--no-smoke", "--repository", &first.repository])
        .current_dir(second.path(""))
        .env_remove("CARGO_TARGET_DIR");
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
fn a_run_that_is_killed_at_any_step_is_finished_by_the_next() {
    let workspace = built();
    let expected = image(&workspace, "cuda-legacy").digest().clone();
    for step in ["Compiling probe", "Building", "Assembling", "Auditing", "Loading", "Testing"] {
        fs::remove_dir_all(workspace.path(if step == "Compiling probe" {
            "target"
        } else {
            "target/images"
        }))
        .ok();
        let mut child = workspace
            .tool()
            .args(["images", "cuda-legacy"])
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        assert!(log.any(|line| line.trim_start().starts_with(step)), "{step}");
        rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::KILL,
        )
        .unwrap();
        child.wait().unwrap();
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
            format!("#!/bin/sh\nif [ \"$1\" = run ]; then shift; {rule}; fi\nexec docker \"$@\"\n"),
        );
        fs::set_permissions(workspace.path("engine"), fs::Permissions::from_mode(0o755)).unwrap();
        workspace.run(&["smoke", "cuda", "--engine=./engine", "--smoke-timeout=4"])
    };
    wrap("exec docker run -eARCHFIT_SIM_FAULTS=init=hang -eARCHFIT_TIMEOUT=600 \"$@\"")
        .fails_with(&["had not finished after 4s"]);
    assert_eq!(
        docker(&["ps", "-aq", &format!("--filter=ancestor={}:latest-cuda", workspace.repository)])
            .stdout,
        ""
    );
    wrap("echo 'Cannot connect to the daemon' >&2; exit 125")
        .fails_with(&["Cannot connect to the daemon"]);
    assert!(workspace.read("target/images/cuda/archfit-record.json").contains("\"smoke\": null"));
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
