//! The built libraries, as a program that links them sees them. user.c is that program.
#![cfg(feature = "driver")]

mod common;

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use common::{Run, from_ci, program_in, simulator};

/// Kernels of the probe's shape.
const MODULE: &str = r#".version 7.0
.target sm_70
.address_size 64
.extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);
.global .u32 launches = 40;
.global .b8 format[] = {37, 100, 61, 37, 46, 49, 102, 32, 0}; // "%d=%.1f "
.entry fill(.param .u64 out, .param .u32 number) {
  .reg .b64 a; .reg .b32 n, t; .reg .pred p;
  ld.param.u64 a, [out]; ld.param.u32 n, [number]; mov.u32 t, %tid.x;
  mad.wide.u32 a, t, 4, a; add.u32 n, n, t; st.global.u32 [a], n;
  setp.eq.u32 p, t, 0; @p red.global.add.u32 [launches], 2;
}
.entry speak(.param .u64 out, .param .u32 number) {
  .reg .b64 a, b; .reg .b32 t; .reg .pred p; .local .align 8 .b8 values[16];
  mov.u32 t, %tid.x; setp.ne.u32 p, t, 7; @p exit;
  st.local.u32 [values], t; st.local.f64 [values+8], 2.5;
  mov.u64 a, format; cvta.local.u64 b, values; call (t), vprintf, (a, b);
}
.entry spin(.param .u64 out, .param .u32 number) { again: bra again; }
.entry odd(.param .u64 out, .param .u32 number) { frob.now; }
"#;

/// Libraries with NVIDIA's sonames and symbol versions, whose every call gives 99.
const NOT_STOOD_IN: [(&str, &str); 2] = [
    ("libcublas.so.12", "cublasCreate_v2 cublasSasum_v2 cublasSgemmStridedBatched"),
    ("libcurand.so.10", "curandCreateGenerator curandGenerateNormal"),
];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = program_in("simulator-user", "tests/user.c", &NOT_STOOD_IN);
    fs::write(folder.join("module.ptx"), MODULE).unwrap();
    folder
});

fn run(arguments: &[&str], variables: &[(&str, &str)]) -> Run {
    Run::of(&FOLDER.join("program"), arguments, variables)
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn a_kernel_runs_however_it_is_launched() {
    for way in ["plain", "packed", "per-thread", "looked-up", "opted"] {
        let executed = r#"{"event":"executed","gpu":"8.6","kernel":"fill","source":"program"}"#;
        run(&["launch", "module.ptx", "fill", way], &[]).expect("0 0 105 0", "", executed);
    }
    run(&["launch", "module.ptx", "speak"], &[]).expect(
        "7=2.5 0 0 0 0",
        "",
        r#""code":"ptx","target":"sm_70""#,
    );
    run(&["launch", "module.ptx", "fill", "global"], &[]).expect(
        "0 0 105 0 42 1",
        "5 bytes at",
        "executed",
    );
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn a_launch_that_fails_says_why_and_is_never_reported_as_executed() {
    for (kernel, mistake, stdout, words) in [
        (
            "fill",
            "overrun",
            "700 700",
            "fill failed with error 700: a write of 4 bytes is out of bounds",
        ),
        ("fill", "freed", "700 700", "in no allocation"),
        ("fill", "missing", "1 0 0 0", "argument 2 of 2 is missing"),
        ("fill", "short", "1 0 0 0", "it takes 12 bytes of arguments, not 8"),
        ("fill", "block", "1 0 0 0", "1024 threads, not 1056"),
        ("fill", "grid", "1 0 0 0", "not [1, 65536, 1]"),
        ("fill", "shared", "1 0 0 0", "49152 bytes of shared memory, not 50000"),
        ("spin", "", "702 702", "deadline of 0.2 s"),
        ("odd", "", "801 0 0 0", "`frob.now` is not known"),
    ] {
        let deadline = if kernel == "spin" { "0.2" } else { "" };
        let run =
            run(&["launch", "module.ptx", kernel, mistake], &[("ARCHFIT_SIM_DEADLINE", deadline)]);
        run.expect(
            stdout,
            words,
            &format!(r#"{{"event":"failed","gpu":"8.6","kernel":"{kernel}""#),
        );
        assert!(!run.report.contains("executed"));
    }
    run(&["launch", "module.ptx", "absent"], &[]).expect("500", "", "loaded");
    let old = [("ARCHFIT_SIM_GPUS", "P40:6.1:999:999")];
    run(&["launch", "module.ptx", "fill"], &old).expect(
        "218",
        "",
        r#""refused","gpu":"6.1","error":218"#,
    );
}

#[test]
#[ignore = "needs the packs and the simulator: run `cargo xtask ci`"]
fn machine_code_runs_only_from_its_own_ptx() {
    let pack = from_ci("ARCHFIT_TEST_PACKS").join("cuda");
    let [probe, stereo] =
        ["probe.fatbin", "block_match.fatbin"].map(|it| pack.join(it).display().to_string());
    let (probe, with_pack) =
        (["launch", &probe, "archfit_probe"], [("ARCHFIT_PACK", pack.to_str().unwrap())]);
    run(&probe, &with_pack).expect("0 0 105 860", "", r#""source":"kept""#);
    run(&probe, &[]).expect("0 0 105 860", "", r#""source":"stored""#);
    // This GPU takes the PTX in the fatbin, which is compressed.
    run(&probe, &[("ARCHFIT_SIM_GPUS", "Next:15.0:999:999")]).expect(
        "0 0 105 1200",
        "",
        r#""source":"program""#,
    );

    let stereo = ["launch", &stereo, "stereo_match"];
    let other_ptx = pack.parent().unwrap().with_file_name("images/cuda-legacy/ptx");
    let not_run = r#"{"event":"not-run","gpu":"8.6","kernel":"stereo_match"}"#;
    run(&stereo, &[("ARCHFIT_SIM_PTX", other_ptx.to_str().unwrap())]).expect(
        "0 0 0 0",
        "was not run",
        not_run,
    );
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn a_call_that_is_not_served_says_so_once() {
    let run = run(&["unserved"], &[]);
    let program = FOLDER.join("program");
    let report = format!(
        "{{\"event\":\"unserved\",\"call\":\"cuGraphClone\"}}\n\
         {{\"event\":\"runtime-api\",\"file\":{program:?}}}\n"
    );
    run.expect("801 801 801 801", "simulated driver: cuGraphClone is not served", &report);
    assert!(
        run.stderr.contains("-cudart shared") && run.stderr.lines().count() == 2,
        "{}",
        run.stderr
    );
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn the_stand_ins_take_the_place_of_the_real_libraries() {
    let (product, used) = ("9 21 5 11 24 60 6 12 15", r#"{"event":"stand-in","library":"cuBLAS"}"#);
    run(&["multiply", "2"], &[]).expect(
        &format!("0 {product}"),
        "cublasSasum_v2 is not served",
        used,
    );
    run(&["multiply", "3"], &[]).expect(
        &format!("13 {product}"),
        "out of bounds",
        r#""error":700"#,
    );
    assert_eq!(run(&["draw"], &[]).report.matches(r#"{"event":"redirect"}"#).count(), 1);
    let without = run(&["multiply", "2"], &[("LD_AUDIT", "")]);
    assert_eq!((&*without.stdout, &*without.report), ("99", ""));
    run(&["draw"], &[]).expect("0 0 5.0 4 201", "out of bounds", r#""library":"cuRAND""#);
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn a_stand_in_does_not_hide_that_the_real_library_is_missing() {
    let alone = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::hard_link(FOLDER.join("program"), alone.path().join("user")).unwrap();
    let mut user = Command::new(alone.path().join("user"));
    user.env("LD_LIBRARY_PATH", simulator())
        .env("LD_AUDIT", simulator().join("stand-ins/redirect.so"));
    let output = user.arg("draw").output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("libcublas.so.12: cannot open"),
        "{output:?}"
    );
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn nvrtc_may_ask_for_the_private_tables() {
    let nvrtc = FOLDER.join("libnvrtc.so.13");
    _ = fs::remove_file(&nvrtc);
    fs::hard_link(FOLDER.join("program"), &nvrtc).unwrap();
    let run = Run::of(&nvrtc, &["unserved"], &[]);
    run.expect("801 801 801 801", "cuGraphClone", "unserved");
    assert!(!run.report.contains("runtime-api"), "{}", run.report);
}

/// cases/driver.c has the calls. cuda.h says which of them fail.
#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn the_driver_keeps_the_rules_of_its_header() {
    let program = program_in("simulator-rules", "cases/driver.c", &[]).join("program");
    let (one, two) = ("A10:8.6:100:100", "A10:8.6:100:100;T4:7.5:100:100");
    let mut wrong = Vec::new();
    for (case, gpus, driver, expected) in [
        ("timing", one, "580", "0 400"),
        ("released", one, "580", "0 709 1 400 0"),
        ("reset", one, "580", "0 709 1 400 0"),
        ("foreign", one, "580", "400 400"),
        ("destroyed", one, "580", "0 0 0 0"),
        ("memory", one, "580", "0 1 1 0 0"),
        ("memory", "GTX 980:5.2:100:100", "580", "0 1 1 0 801"),
        ("library", two, "580", "0 0 0 0"),
        ("divisors", one, "580", "1 1 1 1"),
        ("newer", one, "580", "218"),
        // The first driver for this card was 570.
        ("newer", "RTX 5090:12.0:100:100", "570", "0"),
        ("newer", "RTX 5090:12.0:100:100", "565", "100"),
    ] {
        let run = Run::of(
            &program,
            &[case],
            &[("ARCHFIT_SIM_GPUS", gpus), ("ARCHFIT_SIM_DRIVER", driver)],
        );
        if run.stdout != expected {
            wrong.push(format!("{case} on {gpus} gave {}, not {expected}", run.stdout));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
