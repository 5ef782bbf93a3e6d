//! The bundle for real hardware, with a second simulator playing the machine's driver.

use std::env;
use std::process::Command;

use crate::support::{Run, docker, repository_root, test_tool, tool_in};

#[test]
#[ignore = "needs the images and the simulator: run `cargo xtask ci`"]
fn the_bundle_says_where_two_drivers_differ() {
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("for the lab.tar.gz");
    let target = env::var_os("CARGO_TARGET_DIR").map(|folder| ("CARGO_TARGET_DIR", folder));
    Run::of(tool_in(repository_root()).args(["bundle", "--output"]).arg(&archive).envs(target))
        .succeeds();
    Run::of(Command::new("tar").arg("-xpzf").arg(&archive).current_dir(&folder)).succeeds();

    let bundle = folder.path().join("archfit-bundle");
    let kept =
        ["cuda", "cuda-legacy"].map(|variant| bundle.join("variants").join(variant).join("ptx"));
    let on_simulator = |gpu: &str, faults: &str| {
        let mut compare = Command::new(bundle.join("compare"));
        compare.env_clear().env("LD_LIBRARY_PATH", bundle.join("simulator"));
        compare.env("LD_AUDIT", bundle.join("simulator/stand-ins/redirect.so"));
        compare.env("ARCHFIT_SIM_PTX", env::join_paths(&kept).unwrap());
        Run::of(compare.env("ARCHFIT_SIM_GPUS", gpu).env("ARCHFIT_SIM_FAULTS", faults))
    };
    let prints = |run: Run, code: i32, texts: &[&str]| {
        assert!(run.code == code && texts.iter().all(|text| run.stdout.contains(text)), "{run:?}");
    };
    let hopper = "H100:9.0:9999:9999";
    prints(
        on_simulator(hopper, ""),
        0,
        &["itself simulated", "agree, 0 differ, and 0 did not run"],
    );
    let older = on_simulator("P40:6.1:9999:9999", "");
    assert!(!older.stdout.contains(" 0 did not run"), "{older:?}");
    prints(older, 0, &["agree, 0 differ"]);
    let wrong =
        ["differs: archfit_probe of cuda-legacy's probe.fatbin", "differs: cuda's `archfit smoke`"];
    prints(on_simulator(hopper, "result=1"), 1, &wrong);
    let crashed = "differs: stereo_match of cuda's block_match.fatbin: the driver gave no answer";
    prints(on_simulator(hopper, "launch=crash"), 1, &[crashed]);

    let unlike = [
        "differs: the case `launches` of cuda's runtime API",
        "differs: the case `launches` of cuda-legacy's runtime API",
        "differs: the case `memory` of the driver API",
    ];
    prints(on_simulator(hopper, "copy=999*1"), 1, &unlike);

    // NVIDIA's own driver, with no device. Run as root here, it would create /dev/nvidiactl.
    let real = test_tool("cuda-compat/libcuda.so.1").canonicalize().unwrap();
    let real = docker(&[
        "run",
        "--rm",
        "--env=NVIDIA_VISIBLE_DEVICES=void",
        "--entrypoint=/bundle/compare",
        &format!("--volume={}:/bundle:ro", bundle.display()),
        &format!("--volume={}:/usr/lib64/libcuda.so.1:ro", real.display()),
        "archfit:latest-cuda",
    ]);
    assert!(real.code == 2 && real.stderr.starts_with("nothing was compared"), "{real:?}");
    assert!(real.stderr.contains("cuInit gave error 100"), "{real:?}");
}
