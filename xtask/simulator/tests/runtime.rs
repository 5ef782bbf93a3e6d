//! cases/runtime.cu, as each of the locked toolkits compiles it, on the stand-in for libcudart.
#![cfg(feature = "driver")]

#[allow(dead_code)] // nvcc compiles the programs here.
mod common;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use common::{Run, from_ci, simulator};

const RIGHT: &str = "0 1189";
const NO_IMAGE: &str = "209 no kernel image is available for execution on the device";

struct Build {
    toolkit: PathBuf,
    major: u32,
    /// With machine code and PTX for 8.6.
    usual: PathBuf,
}

/// Of CUDA 12, and then of 13.
static BUILDS: LazyLock<[Build; 2]> = LazyLock::new(|| {
    [12, 13].map(|major| {
        let has_it = |toolkit: &PathBuf| toolkit.join(format!("lib/libcudart.so.{major}")).exists();
        let toolkit = env::split_paths(&from_ci("ARCHFIT_TEST_TOOLKITS")).find(has_it).unwrap();
        let usual = compile(&toolkit, &format!("usual-{major}"), "-arch=sm_86 -cudart=shared");
        Build { toolkit, major, usual }
    })
});

fn compile(toolkit: &Path, name: &str, options: &str) -> PathBuf {
    let program = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("simulator-runtime-{name}"));
    let mut nvcc = Command::new(toolkit.join("bin/nvcc"));
    nvcc.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/cases/runtime.cu")).args(options.split(' '));
    nvcc.arg("-ccbin").arg(from_ci("ARCHFIT_TEST_CXX")).arg("-Xlinker=-z,now,--as-needed");
    let output = nvcc.arg("-o").arg(&program).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    program
}

impl Build {
    fn run(&self, program: &Path, case: &str, gpu: &str, driver: &str) -> Run {
        let path = env::join_paths([self.toolkit.join("lib"), simulator()]).unwrap();
        let gpus = format!("Card:{gpu}:999:999");
        let variables = [
            ("LD_LIBRARY_PATH", path.to_str().unwrap()),
            ("ARCHFIT_SIM_GPUS", &gpus),
            ("ARCHFIT_SIM_DRIVER", driver),
        ];
        Run::of(program, &[case], &variables)
    }

    fn case(&self, case: &str) -> Run {
        self.run(&self.usual, case, "8.6", "580")
    }

    fn saxpy(&self, gpu: &str, driver: &str) -> Run {
        self.run(&self.usual, "launches", gpu, driver)
    }
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn a_saxpy_is_right_where_it_fits_and_refused_where_it_does_not() {
    for build in &*BUILDS {
        build.saxpy("8.6", "580").expect(RIGHT, "", r#""executed","gpu":"8.6","kernel":"_Z5saxpy"#);
        build.saxpy("9.0", "580").expect(RIGHT, "", r#"{"event":"stand-in","library":"cudart"}"#);
        build.saxpy("7.5", "580").expect(NO_IMAGE, "", r#""refused","gpu":"7.5","error":209"#);
    }
    let [twelve, thirteen] = &*BUILDS;
    twelve.saxpy("8.6", "550").expect(RIGHT, "", "executed");
    let too_new = "222 the provided PTX was compiled with an unsupported toolchain.";
    twelve.saxpy("9.0", "550").expect(too_new, "", r#""refused","gpu":"9.0","error":222"#);
    let too_old = "35 CUDA driver version is insufficient for CUDA runtime version";
    thirteen.saxpy("8.6", "550").expect(too_old, "too old", r#""refused","gpu":"8.6","error":35"#);
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn a_program_does_not_start_without_the_real_runtime() {
    for build in &*BUILDS {
        let mut program = Command::new(&build.usual);
        program
            .env("LD_LIBRARY_PATH", simulator())
            .env("LD_AUDIT", simulator().join("stand-ins/redirect.so"));
        let stderr = String::from_utf8(program.output().unwrap().stderr).unwrap();
        assert!(stderr.contains(&format!("libcudart.so.{}: cannot open", build.major)), "{stderr}");
    }
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn the_calls_give_what_the_header_says() {
    for build in &*BUILDS {
        build.case("variables").expect("0 9 0 12 1 13 18 43", "", "executed");
        build.case("errors").expect("9 9 0 1 0 0 98 101 cudaErrorInvalidDevice", "not 50960", "");
        build.case("fault").expect("700 700 0 0 1189", "out of bounds", r#""error":700"#);
        build.case("properties").expect("0 0 77 0 40960 8192 0 1", "", "");
        build.case("memory").expect("0 1 2 3 0 2 11 0 0 6 0 0 1", "", "");
        build.case("graphs").expect("0 0 0 206 0 104 910 904 900 901", "", "executed");
    }
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn machine_code_is_checked_and_skipped() {
    let build = &BUILDS[1];
    let options =
        "-gencode=arch=compute_86,code=sm_86 -gencode=arch=compute_90,code=sm_90 -cudart=shared";
    let program = compile(&build.toolkit, "machine", options);
    for gpu in ["8.9", "9.0"] {
        let run = |case| build.run(&program, case, gpu, "580");
        let saxpy = run("launches");
        saxpy.expect(
            "0 63",
            "was not run",
            &format!(r#""not-run","gpu":"{gpu}","kernel":"_Z5saxpy"#),
        );
        assert!(!saxpy.report.contains("executed"));
        run("variables").expect("0 9 0 12 1 13 8 41", "was not run", "");
        run("errors").expect("9 9 0 1 0 0 98 101 cudaErrorInvalidDevice", "not 50960", "");
    }
    build.run(&program, "launches", "12.0", "580").expect(NO_IMAGE, "", "refused");

    // The host's code now registers a kernel that the machine code does not have.
    let mut bytes = fs::read(&program).unwrap();
    let section = b".text._Z5saxpy";
    for at in 0..bytes.len() - section.len() {
        if bytes[at..].starts_with(section) {
            bytes[at + section.len() - 1] = b'z';
        }
    }
    fs::write(&program, bytes).unwrap();
    let run = build.run(&program, "launches", "8.6", "580");
    run.expect("500 named symbol not found", "lacks it", r#""error":500"#);
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn a_static_runtime_is_reported_with_its_file() {
    let build = &BUILDS[0];
    let program = compile(&build.toolkit, "static", "-arch=sm_86");
    let run = build.run(&program, "launches", "8.6", "580");
    assert!(
        run.stdout.starts_with("801 ") && run.stderr.contains("-cudart shared"),
        "{}",
        run.stdout
    );
    assert!(run.report.contains(&format!(r#""runtime-api","file":{program:?}"#)), "{}", run.report);
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn many_launches_are_all_counted_in_a_few_lines() {
    let run = BUILDS[0].case("many");
    run.expect("5000", "", "");
    let count = |line: &str| {
        line.split_once(r#""count":"#)
            .map_or(1, |(_, it)| it.trim_end_matches('}').parse().unwrap())
    };
    let counts: Vec<u32> =
        run.report.lines().filter(|it| it.contains("executed")).map(count).collect();
    assert!(counts.iter().sum::<u32>() == 5000 && counts.len() < 30, "{counts:?}");
}

#[test]
#[ignore = "needs the simulator and the toolkits: run `cargo xtask ci`"]
fn the_stand_in_exports_what_the_real_runtime_does() {
    for build in &*BUILDS {
        let soname = format!("libcudart.so.{}", build.major);
        let [real, own] =
            [build.toolkit.join("lib"), simulator().join("stand-ins")].map(|folder| {
                let mut nm = Command::new("nm");
                let output =
                    nm.args(["-D", "--defined-only", "-j"]).arg(folder.join(&soname)).output();
                String::from_utf8(output.unwrap().stdout).unwrap()
            });
        let missing =
            Vec::from_iter(real.lines().filter(|name| !own.lines().any(|it| it == *name)));
        assert!(real.lines().count() > 400 && missing.is_empty(), "{missing:?}");
    }
}
