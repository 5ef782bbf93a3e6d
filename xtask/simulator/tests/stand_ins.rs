//! The stand-ins for cuBLAS, cuBLASLt and cuDNN, as blas.c sees them.
#![cfg(feature = "driver")]

mod common;

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use common::{Run, program_in};

const CUBLAS: &str =
    "cublasCreate_v2 cublasSetStream_v2 cublasSgeam cublasSgemv_v2 cublasGemmBatchedEx cublasHgemm";
const CUBLAS_LT: &str = "cublasLtMatmulDescCreate cublasLtMatmulDescSetAttribute cublasLtMatmul \
    cublasLtMatrixLayoutCreate cublasLtMatrixLayoutSetAttribute";
const CUDNN: &str = "cudnnCreate cudnnGetVersion cudnnConvolutionForward";

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let libraries =
        [("libcublas.so.13", CUBLAS), ("libcublasLt.so.13", CUBLAS_LT), ("libcudnn.so.9", CUDNN)];
    program_in("simulator-blas", "tests/blas.c", &libraries)
});

fn run(arguments: &[&str], variables: &[(&str, &str)]) -> Run {
    Run::of(&FOLDER.join("program"), arguments, variables)
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn cublas_adds_and_multiplies() {
    let computed = |call| format!(r#"{{"event":"computed","call":"{call}"}}"#);
    run(&["add"], &[]).expect("0 [7 12 11 16] 0 [1 3 2 4]", "", &computed("cublasSgeam"));
    run(&["vector"], &[]).expect("0 [27 39 1 1] 0 [17 39 1 1]", "", &computed("cublasSgemv_v2"));
    run(&["batch"], &[]).expect(
        "0 [23 34 31 46] [67 78 91 106]",
        "",
        &computed("cublasGemmBatchedEx"),
    );
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn a_captured_call_is_computed_by_each_launch_of_its_graph() {
    run(&["captured"], &[]).expect("0 [1 1 1 1] [3 5 7 9]", "", "computed");
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn cublas_refuses_what_the_real_one_does() {
    let libraries =
        [("libcublas.so.12", CUBLAS), ("libcublasLt.so.12", CUBLAS_LT), ("libcudnn.so.8", CUDNN)];
    let older = program_in("simulator-blas-12", "tests/blas.c", &libraries).join("program");
    let maxwell = [("ARCHFIT_SIM_GPUS", "GTX 980:5.2:99:99")];
    Run::of(&older, &["types"], &[]).expect("15 15 0", "", "");
    Run::of(&older, &["types"], &maxwell).expect("15 15 8", "", "");
    run(&["add"], &maxwell).expect("8", "has no code", r#""refused","gpu":"5.2","error":209"#);
    let old_driver = [("ARCHFIT_SIM_DRIVER", "570")];
    run(&["add"], &old_driver).expect("1", "too old", r#""refused","gpu":"8.6","error":35"#);
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn cublas_lt_applies_its_epilogue_and_names_what_it_cannot_do() {
    let gelu = "[-0.159 0.841 5 15]";
    let expected = format!("0 [25 33 36 48] 0 [0 1 5 15] 0 {gelu} 15 {gelu}");
    run(&["light"], &[]).expect(&expected, "attribute 17", r#""library":"cuBLASLt""#);
}

/// The "real" library's version is 99.
#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn cudnn_has_the_real_version_and_computes_nothing() {
    let unserved = r#"{"event":"unserved","call":"cudnnConvolutionForward"}"#;
    run(&["cudnn"], &[]).expect("99 0 3000", "is not served", unserved);
}

#[test]
#[ignore = "needs the simulator: run `cargo xtask ci`"]
fn a_library_is_known_under_a_wheels_name_but_only_if_it_is_one() {
    let wheel = tempfile::tempdir().unwrap();
    let file = wheel.path().join("libcudnn-9335f6a2.so.8.9.7");
    let arguments = ["opened", file.to_str().unwrap()];
    fs::copy(FOLDER.join("libcudnn.so.9"), &file).unwrap();
    run(&arguments, &[]).expect("99 9", "cudnnConvolutionForward is not served", "");
    fs::write(&file, "version https://git-lfs.github.com/spec/v1").unwrap();
    run(&arguments, &[]).expect("not opened", "", "");
}
