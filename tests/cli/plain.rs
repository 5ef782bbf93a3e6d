//! What needs no driver, no pack and no feature.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{catalog, data};
use crate::{ARCHFIT, Run, isolated, run};

fn archfit(arguments: &[&str]) -> Run {
    run(isolated(ARCHFIT).args(arguments))
}

/// With a pack, so that the reason is the same whatever the crate's features.
fn exec_on_cpu(arguments: &[&str]) -> Run {
    let pack = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/released/data/packs/cpu");
    run(isolated(ARCHFIT).args(["exec", "--force=cpu", "--pack", pack]).args(arguments))
}

fn pick(arguments: &[&str]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    serde_json::to_writer(&file, &catalog("cpu")).unwrap();
    run(isolated(ARCHFIT).arg("pick").arg("--catalog").arg(file.path()).args(arguments))
}

#[test]
fn without_a_pack_it_is_a_cpu_build() {
    let doctor = archfit(&["doctor", "--json"]);
    assert_eq!(
        (doctor.code, &doctor.json()["state"], &*doctor.stderr),
        (0, &json!("cpu-build"), "")
    );
    assert_eq!(archfit(&["doctor", "--require-gpu"]).code, 5);
    assert_eq!(archfit(&["smoke"]).code, if cfg!(feature = "cuda") { 5 } else { 0 });
    assert_eq!(archfit(&["smoke", "--require-gpu"]).code, 5);
}

#[test]
fn each_setting_has_a_variable_and_an_empty_one_is_unset() {
    let with = |name: &str, value: &str| run(isolated(ARCHFIT).arg("doctor").env(name, value)).code;
    for (value, code) in [("1", 5), ("true", 5), ("0", 0), ("false", 0), ("", 0), ("perhaps", 2)] {
        assert_eq!(with("ARCHFIT_REQUIRE_GPU", value), code, "{value}");
    }
    for (name, bad) in [
        ("ARCHFIT_TIMEOUT", "-1"),
        ("ARCHFIT_TIMEOUT", "NaN"),
        ("ARCHFIT_MIN_FREE_MIB", "2G"),
        ("ARCHFIT_FORCE", "gpu"),
    ] {
        assert_eq!((with(name, bad), with(name, "")), (2, 0), "{name}");
    }
}

#[test]
fn exec_on_the_cpu_leaves_hip_the_gpus_that_it_had() {
    let script = r#"printf %s "[$CUDA_VISIBLE_DEVICES] $HIP_VISIBLE_DEVICES""#;
    for (name, value, expected) in [
        ("ROCR_VISIBLE_DEVICES", "3,5", "[] 0,1"),
        ("CUDA_VISIBLE_DEVICES", "1", "[] 1"),
        ("HIP_VISIBLE_DEVICES", "2", "[] 2"),
    ] {
        let exec = run(isolated(ARCHFIT).args(["exec", "--", "sh", "-c", script]).env(name, value));
        assert_eq!(exec.stdout, expected, "{name}");
    }
}

#[test]
fn exec_logs_one_line_and_becomes_the_command() {
    let script = r#"echo "$$ $ARCHFIT_BACKEND [${CUDA_VISIBLE_DEVICES-unset}] $0"; exit 7"#;
    let mut command = isolated(ARCHFIT);
    let child = command
        .args(["exec", "--", "sh", "-c", script, "--json"])
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let (pid, output) = (child.id(), child.wait_with_output().unwrap());
    assert_eq!(
        (output.status.code(), String::from_utf8(output.stdout).unwrap()),
        (Some(7), format!("{pid} cpu [] --json\n"))
    );
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.starts_with("archfit: backend cpu: ") && log.lines().count() == 1, "{log}");

    let killed =
        isolated(ARCHFIT).args(["exec", "--", "sh", "-c", "kill -TERM $$"]).output().unwrap();
    assert_eq!(killed.status.signal(), Some(15));
}

#[test]
fn exec_says_why_it_did_not_start_the_command() {
    let refused = exec_on_cpu(&["--require-gpu", "--", "echo", "started"]);
    let missing = exec_on_cpu(&["--", "no-such-program"]);
    assert_snapshot!(format!("{refused}\n{missing}"));
    assert_eq!(archfit(&["exec", "--", "/"]).code, 126);
    assert_eq!(archfit(&["exec"]).code, 2);
}

#[test]
fn doctor_stays_reachable_behind_a_users_entrypoint() {
    let behind = |word: &str| {
        archfit(&["exec", "--entrypoint-length=2", "--", "echo", "doctor", word, "--json"])
    };
    assert_eq!(behind("doctor").json()["state"], "cpu-build");
    assert_eq!(behind("serve").stdout, "doctor serve --json\n");
}

#[test]
fn pick_prints_the_tag_alone() {
    let legacy = pick(&["--gpu", "GTX 1080", "--gpu", "sm_86", "--driver", "550.144.03"]);
    assert_eq!((legacy.code, &*legacy.stdout), (0, "archfit:latest-cuda-legacy\n"));
    let upgrade = pick(&["--gpu", "12.0", "--driver", "570", "--json"]).json();
    assert_eq!(
        (&upgrade["switch_to"]["tags"][1], &upgrade["min_driver"]),
        (&json!("archfit:0.1.0-cuda"), &json!(580))
    );
}

#[test]
fn pick_explains_bad_input() {
    let ambiguous = pick(&["--gpu", "RTX 6000"]);
    let no_catalog = archfit(&["pick", "--gpu", "8.6"]);
    assert_snapshot!(format!("{ambiguous}\n{no_catalog}"));
}

#[test]
fn any_other_command_is_a_program_of_that_name() {
    let folder = tempfile::tempdir().unwrap();
    for (name, program) in [("sh", "/bin/sh"), ("env", "/usr/bin/env"), ("doctor", "/bin/false")] {
        symlink(program, folder.path().join(format!("archfit-{name}"))).unwrap();
    }
    let search = format!("{}:/usr/bin:/bin", folder.path().display());
    let archfit = |arguments: &[&str]| run(isolated(ARCHFIT).env("PATH", &search).args(arguments));

    let found = archfit(&["sh", "-c", "echo $0 $@; exit 7", "--", "--help"]);
    let mistyped = archfit(&["docter", "--json"]);
    assert_snapshot!(format!("{found}\n{mistyped}"));

    let blocked = ["grep", "SigBlk", "/proc/self/status"];
    assert_eq!(archfit(&[&["env"], &blocked[..]].concat()).stdout, "SigBlk:\t0000000000000000\n");
    assert_eq!(archfit(&["doctor"]).code, 0, "a command of archfit's own comes first");

    fs::create_dir(folder.path().join("archfit-x")).unwrap();
    assert_eq!(archfit(&["x/../archfit-sh", "-c", "true"]).code, 2, "a name is not a path");
}

#[test]
fn inspect_lists_the_code_and_judges_a_machine() {
    let inspect = |arguments: &[&str]| {
        run(isolated(ARCHFIT).current_dir(data("fatbins")).arg("inspect").args(arguments))
    };
    let all = inspect(&[".", "--json"]).json();
    assert_eq!(all["files"].as_array().unwrap().len(), 13);
    let expected = json!({"path": "./cuda12.9-compress-size.fatbin", "containers": 1, "sass": ["80"], "ptx": ["80"], "is_judged": true});
    assert_eq!(all["files"][3], expected);

    let file = "cuda13.0-eight-archs.fatbin";
    assert_eq!(inspect(&[file, "--gpu", "8.6", "--driver", "580"]).code, 0);
    assert_eq!(inspect(&[file, "--gpu", "8.6", "--driver", "550"]).code, 3);
    assert_eq!(inspect(&[file, "--gpu", "6.1"]).code, 3);
    assert_eq!(inspect(&["missing"]).code, 1);
    assert_snapshot!(inspect(&[file, "cuda12.9-compress-size.fatbin", "--details"]).stdout);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        let script = archfit(&["completions", shell]).stdout;
        assert!(script.contains("doctor") && script.contains("min-free-mib"), "{shell}");
    }
}

#[cfg(feature = "sources")]
#[test]
fn the_embedded_sources_are_all_that_a_gate_needs() {
    let root = env!("CARGO_MANIFEST_DIR");
    for entry in walkdir::WalkDir::new(format!("{root}/src"))
        .into_iter()
        .flatten()
        .filter(|entry| entry.path().is_file())
    {
        let path = entry.path().strip_prefix(root).unwrap().to_str().unwrap();
        let is_embedded = archfit::sources::FILES.iter().any(|(name, _)| *name == path);
        assert_eq!(is_embedded, !path.starts_with("src/bin/"), "{path}: see build.rs");
    }
}
