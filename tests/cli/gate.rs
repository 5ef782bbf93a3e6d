//! `exec` and the library, against the simulated driver.

use std::path::Path;

use crate::simulated::{AMPERE, on_host};
use crate::support::gpu_uuid;
use crate::{ARCHFIT, Run, run};

const MIXED: &str = "A5000:8.6:9000:5000;P2000:6.1:9000:9000;L4:8.9:9000:8000";

fn exec(gpus: &str, env: &[(&str, &str)]) -> Run {
    let script =
        r#"printf %s "$ARCHFIT_BACKEND ${ARCHFIT_GPU_UUID-none} ${CUDA_VISIBLE_DEVICES-unset}""#;
    let exec = run(on_host(ARCHFIT, "cuda", gpus)
        .args(["exec", "--", "sh", "-c", script])
        .envs(env.iter().copied()));
    assert_eq!(exec.stderr.lines().count(), 1, "{exec:?}");
    exec
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn exec_drops_only_the_gpus_that_do_not_fit_and_keeps_the_order() {
    let (first, third) = (gpu_uuid(0), gpu_uuid(2));
    assert_eq!(exec(AMPERE, &[]).stdout, format!("cuda {first} unset"));
    assert_eq!(exec(MIXED, &[("CUDA_VISIBLE_DEVICES", "2,0")]).stdout, format!("cuda {third} 2,0"));
    assert_eq!(exec(MIXED, &[]).stdout, format!("cuda {third} {first},{third}"));
    assert_eq!(
        exec(MIXED, &[("CUDA_VISIBLE_DEVICES", "2,1,0")]).stdout,
        format!("cuda {third} {third},{first}")
    );
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn exec_falls_back_refuses_or_is_forced() {
    let pascal = "GTX 1080:6.1:9000:9000";
    let fallback = exec(pascal, &[("ARCHFIT_GPU_UUID", "stale")]);
    assert_eq!((fallback.code, &*fallback.stdout), (0, "cpu none "));
    assert!(
        fallback.stderr.contains("warning")
            && fallback.stderr.contains("archfit:latest-cuda-legacy")
    );
    let refused = exec(pascal, &[("ARCHFIT_REQUIRE_GPU", "1")]);
    assert_eq!((refused.code, &*refused.stdout), (3, ""));
    let forced = exec(pascal, &[("ARCHFIT_FORCE", "cuda"), ("ARCHFIT_REQUIRE_GPU", "1")]);
    assert_eq!(forced.stdout, format!("cuda {} unset", gpu_uuid(0)));
    let unprobed = exec(AMPERE, &[("ARCHFIT_FORCE", "cpu"), ("ARCHFIT_SIM_FAULTS", "init=crash")]);
    assert!(unprobed.stdout == "cpu none " && !unprobed.stderr.contains("crash"), "{unprobed:?}");
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn the_library_uses_the_binary_where_there_is_one_and_threads_otherwise() {
    let binaries = Path::new(ARCHFIT).parent().unwrap();
    let program = |path: &Path, fault: &str| {
        let mut example = on_host(binaries.join("examples/startup"), "cuda", MIXED);
        run(example
            .env("PATH", path)
            .env("ARCHFIT_SIM_FAULTS", fault)
            .env("ARCHFIT_TIMEOUT", if fault.contains("hang") { "1" } else { "" }))
    };
    for path in [binaries, Path::new("/no/binaries")] {
        assert_eq!(program(path, "").stdout, "working on L4\n");
        let hung = program(path, "init=hang");
        assert!(
            hung.stdout == "working on the CPU\n" && hung.stderr.contains("did not answer"),
            "{hung:?}"
        );
    }
    assert!(program(binaries, "init=crash").stderr.contains("crashed the probe (signal 11)"));
}
