//! The simulator's lists and test kernels against NVIDIA's real driver, which needs no GPU for this.
#![cfg(feature = "driver")]
#![allow(unsafe_code)]

mod matrices;

use std::env;
use std::ffi::{CStr, c_char, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::ptr::null_mut;

use archfit_simulator::cases;
use libloading::Library;

fn from_ci(variable: &str) -> PathBuf {
    env::var_os(variable).expect("run this through `cargo xtask ci`").into()
}

fn real(library: &str) -> PathBuf {
    from_ci("ARCHFIT_TEST_TOOLS").join("cuda-compat").join(library)
}

fn lines_of(program: &str, options: &[&str], library: &Path) -> Vec<String> {
    let output = Command::new(program).args(options).arg(library).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs the simulator and NVIDIA's driver: run `cargo xtask ci`"]
fn it_exports_and_needs_what_the_real_driver_does() {
    let libraries = [real("libcuda.so.1"), from_ci("ARCHFIT_TEST_SIMULATOR").join("libcuda.so.1")];
    let [mut missing, simulated] =
        libraries.each_ref().map(|it| lines_of("nm", &["-D", "--defined-only", "-j"], it));
    assert!(missing.len() > 700);
    missing.retain(|name| !simulated.contains(name));
    assert_eq!(missing, [""; 0], "add these to exports/libcuda.txt");

    let [real, simulated] = libraries.each_ref().map(|library| {
        let mut needed = lines_of("readelf", &["-d"], library);
        needed.retain(|line| line.contains("(NEEDED)") && !line.contains("ld-linux"));
        needed.sort();
        needed
    });
    assert_eq!(real, simulated);
}

/// A case that no driver accepts would show nothing about the interpreter, here or in a bundle.
#[test]
#[ignore = "needs NVIDIA's driver: run `cargo xtask ci`"]
fn nvidias_compiler_accepts_every_case() {
    type Compiler = *mut c_void;
    let mut refusals = String::new();
    // SAFETY: the types are those of nvPTXCompiler.h, and the log is as long as it says.
    unsafe {
        let jit = Library::new(real("libnvidia-ptxjitcompiler.so.1")).unwrap();
        let create =
            jit.get::<extern "C" fn(&mut Compiler, usize, *const u8) -> u32>("nvPTXCompilerCreate");
        let compile = jit.get::<extern "C" fn(Compiler, i32, *const *const c_char) -> u32>(
            "nvPTXCompilerCompile",
        );
        let log_size =
            jit.get::<extern "C" fn(Compiler, &mut usize) -> u32>("nvPTXCompilerGetErrorLogSize");
        let log = jit.get::<extern "C" fn(Compiler, *mut u8) -> u32>("nvPTXCompilerGetErrorLog");
        let (create, compile, log_size, log) =
            (create.unwrap(), compile.unwrap(), log_size.unwrap(), log.unwrap());
        let cases = cases::all().into_iter().map(|case| (case.place, case.ptx));
        for (name, ptx) in cases.chain(matrices::kernels()) {
            let (mut compiler, mut size) = (null_mut(), 0);
            assert_eq!(create(&mut compiler, ptx.len(), ptx.as_ptr()), 0);
            if compile(compiler, 1, [c"--gpu-name=sm_90".as_ptr()].as_ptr()) != 0 {
                log_size(compiler, &mut size);
                let mut text = vec![0; size + 1];
                log(compiler, text.as_mut_ptr());
                let text = CStr::from_bytes_until_nul(&text).unwrap().to_string_lossy();
                refusals += &format!("{name}: {text}\n");
            }
        }
    }
    assert!(refusals.is_empty(), "{refusals}");
}
