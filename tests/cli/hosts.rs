//! Hosts that are shared or confined, against the simulated driver.

use std::fs;
use std::process::{Child, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::simulated::{AMPERE, on_host};
use crate::{ARCHFIT, isolated, run};

fn doctor(gpus: &str, faults: &str, timeout: &str) -> Value {
    let mut command = on_host(ARCHFIT, "cuda", gpus);
    run(command.args(["doctor", "--json", "--timeout", timeout]).env("ARCHFIT_SIM_FAULTS", faults))
        .json()
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn prohibited_mode_is_named_with_or_without_nvml() {
    for faults in ["", "nvml-init=9"] {
        let decision = doctor(&format!("{AMPERE}:prohibited"), faults, "30");
        assert_eq!(decision["condition"], "compute-prohibited", "{decision}");
    }
    assert_eq!(doctor(AMPERE, "context=999", "30")["state"], "driver-error");
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn a_gpu_that_is_held_for_a_moment_is_waited_for() {
    assert_eq!(doctor(AMPERE, "context=46*3", "30")["state"], "ready");
    // The deadline comes while it is still trying, which is no hang.
    assert_eq!(doctor(AMPERE, "context=46", "2")["state"], "busy");
}

fn children_of(process: u32) -> Vec<u32> {
    let list = fs::read_to_string(format!("/proc/{process}/task/{process}/children")).unwrap();
    list.split_whitespace().map(|id| id.parse().unwrap()).collect()
}

/// The gate under `unshare`, once it has started its probe.
fn probing_gate(unshare: &Child) -> Pid {
    loop {
        match children_of(unshare.id()).first() {
            Some(&gate) if !children_of(gate).is_empty() => {
                return Pid::from_raw(gate as i32).unwrap();
            }
            _ => thread::sleep(Duration::from_millis(10)),
        }
    }
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn in_a_user_namespace_as_pid_1_a_stop_during_the_probe_starts_no_program() {
    let namespace = ["--user", "--map-root-user", "--pid", "--fork", "--mount-proc"];
    let trial = run(isolated("unshare").args(namespace).arg("true"));
    assert_eq!(trial.code, 0, "there are no user namespaces: {trial}");
    for (signal, code) in [(Signal::TERM, 143), (Signal::INT, 130)] {
        let mut command = on_host("unshare", "cuda", AMPERE);
        // A shell's background job inherits SIGINT as ignored.
        command.args(namespace).args([
            "env",
            "--default-signal",
            ARCHFIT,
            "exec",
            "--",
            "echo",
            "started",
        ]);
        command.env("ARCHFIT_SIM_FAULTS", "init=hang").env("ARCHFIT_TIMEOUT", "10");
        let unshare = command.stdout(Stdio::piped()).spawn().unwrap();
        kill_process(probing_gate(&unshare), signal).unwrap();
        let output = unshare.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &b""[..]));
    }
}
