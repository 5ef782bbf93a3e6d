//! Compiling a program, and running it on the built simulator.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

pub struct Run {
    pub stdout: String,
    pub stderr: String,
    pub report: String,
}

pub fn from_ci(variable: &str) -> PathBuf {
    env::var_os(variable).expect("run this through `cargo xtask ci`").into()
}

pub fn simulator() -> PathBuf {
    from_ci("ARCHFIT_TEST_SIMULATOR")
}

/// A folder with `source` compiled as `program`, and the libraries that it links. Each is a soname
/// and the names of its functions, which have NVIDIA's symbol versions and all return 99.
pub fn program_in(folder: &str, source: &str, libraries: &[(&str, &str)]) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    fs::create_dir_all(&folder).unwrap();
    let cc = || {
        let mut cc = Command::new("cc");
        cc.current_dir(&folder);
        cc
    };
    for &(soname, names) in libraries {
        let file = format!("{soname}.c");
        let functions = names.split(' ').map(|name| format!("long {name}() {{ return 99; }}"));
        fs::write(folder.join(&file), String::from_iter(functions)).unwrap();
        let options = format!("-Wl,-soname,{soname},--default-symver");
        assert!(
            cc().args(["-shared", "-fPIC", "-o", soname, &file, &options])
                .status()
                .unwrap()
                .success()
        );
    }
    let mut cc = cc();
    cc.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(source))
        .arg(simulator().join("libcuda.so.1"));
    // Every symbol is bound at the start, and an RPATH comes before LD_LIBRARY_PATH.
    cc.args(["-o", "program", "-Wl,-z,now,--disable-new-dtags,-rpath,$ORIGIN", "-ldl"]);
    assert!(cc.args(libraries.iter().map(|library| library.0)).status().unwrap().success());
    folder
}

impl Run {
    /// In the program's folder, on an 8.6 unless `variables` say otherwise. It must exit with 0.
    pub fn of(program: &Path, arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let report = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new(program);
        command.args(arguments).current_dir(program.parent().unwrap()).env_clear();
        command.env("LD_LIBRARY_PATH", simulator()).env("ARCHFIT_SIM_REPORT", report.path());
        command.env("LD_AUDIT", simulator().join("stand-ins/redirect.so"));
        command.env("ARCHFIT_SIM_GPUS", "A10:8.6:999:999").envs(variables.iter().copied());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|it| String::from_utf8(it).unwrap().trim().to_owned());
        Self { stdout, stderr, report: fs::read_to_string(report.path()).unwrap() }
    }

    /// All of stdout, a part of stderr or none, and a part of the report.
    #[track_caller]
    pub fn expect(&self, stdout: &str, stderr: &str, report: &str) {
        assert_eq!(self.stdout, stdout, "{}", self.stderr);
        assert!(
            self.stderr.contains(stderr) && self.stderr.is_empty() == stderr.is_empty(),
            "{}",
            self.stderr
        );
        assert!(self.report.contains(report), "{}", self.report);
    }
}
