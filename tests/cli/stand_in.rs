//! `exec` with a program that links libcuda, on a machine with no driver.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::catalog;
use crate::{ARCHFIT, Run, isolated, run};

const PROGRAM: &str = r#"int cuInit(unsigned); int printf(const char *, ...);
    int main(void) { printf("cuInit %d", cuInit(0)); return 0; }"#;

/// A CPU pack with a stand-in, a driver that answers 7, and a program that prints the answer.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        let machine = Self(TempDir::new().unwrap());
        for (folder, answer) in [("pack/no-driver", 100), ("driver", 7)] {
            fs::create_dir_all(machine.path(folder)).unwrap();
            let source = format!("int cuInit(unsigned flags) {{ return {answer}; }}");
            let output = format!("{folder}/libcuda.so.1");
            machine
                .compile(&source, &["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", &output]);
        }
        serde_json::to_writer(
            fs::File::create(machine.path("pack/catalog.json")).unwrap(),
            &catalog("cpu"),
        )
        .unwrap();
        machine.compile(PROGRAM, &["driver/libcuda.so.1", "-o", "program"]);
        let alone = run(&mut isolated(machine.path("program")));
        assert_eq!(alone.code, 127, "this machine has a libcuda: {alone}");
        machine
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn compile(&self, source: &str, arguments: &[&str]) {
        fs::write(self.path("source.c"), source).unwrap();
        let cc = run(Command::new("cc").current_dir(&self.0).arg("source.c").args(arguments));
        assert_eq!(cc.code, 0, "{cc:?}");
    }

    fn exec(&self, command: &[&str], variables: &[(&str, &str)]) -> Run {
        let mut archfit = isolated(ARCHFIT);
        archfit.current_dir(&self.0).env("ARCHFIT_PACK", "pack").envs(variables.iter().copied());
        run(archfit.args(["exec", "--"]).args(command))
    }
}

#[track_caller]
fn assert_cannot_start(exec: &Run, why: &str) {
    let line = exec.stderr.lines().next().unwrap();
    assert!(line.contains("warning") && line.contains(&format!("cannot start: {why}")), "{exec:?}");
    assert!(exec.code == 127 && !line.contains("so it runs"), "{exec:?}");
}

#[test]
#[ignore = "needs a machine with no NVIDIA driver"]
fn with_no_driver_the_program_gets_the_stand_in() {
    let machine = Machine::new();
    for (command, variables) in [
        (&["./program"][..], &[][..]),
        (&["./program"], &[("ARCHFIT_FORCE", "cpu"), ("LD_LIBRARY_PATH", "")]),
        (&["sh", "-c", "cd / && $OLDPWD/program"], &[]),
        (&[ARCHFIT, "exec", "--", "./program"], &[]),
    ] {
        let exec = machine.exec(command, variables);
        assert_eq!((exec.code, &*exec.stdout), (0, "cuInit 100"), "{exec:?}");
        assert!(exec.stderr.contains("so it runs on the CPU"), "{exec:?}");
    }
    let path = machine.exec(&["printenv", "LD_LIBRARY_PATH"], &[("LD_LIBRARY_PATH", "/own")]);
    let stand_in = machine.path("pack/no-driver").canonicalize().unwrap();
    assert_eq!(path.stdout, format!("/own:{}\n", stand_in.display()));
}

#[test]
#[ignore = "needs a machine with no NVIDIA driver"]
fn with_no_driver_the_stand_in_shadows_no_libcuda_whether_it_loads_or_not() {
    let machine = Machine::new();
    let on_path = [("LD_LIBRARY_PATH", "driver"), ("ARCHFIT_FORCE", "cpu")];
    let inherited = || machine.exec(&["printenv", "LD_LIBRARY_PATH"], &on_path).stdout;
    assert_eq!(inherited(), "driver\n");
    // RUNPATH comes after LD_LIBRARY_PATH, and only the program knows it.
    let runpath = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/driver";
    machine.compile(PROGRAM, &["driver/libcuda.so.1", runpath, "-o", "own"]);
    assert_eq!(machine.exec(&["./own"], &[]).stdout, "cuInit 7");

    let driver = machine.path("driver/libcuda.so.1");
    fs::write(&driver, "").unwrap();
    assert_eq!(inherited(), "driver\n");
    assert_cannot_start(&machine.exec(&["./program"], &on_path), "driver/libcuda.so.1");
    fs::remove_file(&driver).unwrap();
    symlink("gone", &driver).unwrap();
    assert_eq!(inherited(), "driver\n");
}

#[test]
#[ignore = "needs a machine with no NVIDIA driver"]
fn with_no_driver_a_program_that_cannot_start_is_not_said_to_run() {
    let machine = Machine::new();
    fs::remove_file(machine.path("pack/no-driver/libcuda.so.1")).unwrap();
    assert_cannot_start(&machine.exec(&["./program"], &[]), "libcuda.so.1: cannot open");
    assert_cannot_start(&machine.exec(&["absent"], &[]), "there is no such");
    let write = "echo '#!/no/python -u' > script && chmod +x script";
    run(isolated("sh").current_dir(&machine.0).args(["-c", write]));
    assert_cannot_start(&machine.exec(&["./script"], &[]), "its interpreter /no/python");
}
