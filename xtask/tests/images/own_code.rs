//! The smoke test on the user's own modules, kernels and program.

use serde_json::{Value, json};

use crate::support::{Run, Workspace, docker, repository_root, tool_in};

/// Launches `fill` from the module in its argument on 32 numbers, and checks no CUDA error.
const LAUNCHER: &str = r#"
use std::ffi::{c_char, c_void};
use std::ptr::null_mut;

type Handle = *mut c_void;

#[link(name = "cuda")]
unsafe extern "C" {
    fn cuInit(flags: u32) -> u32;
    fn cuDevicePrimaryCtxRetain(context: &mut Handle, device: i32) -> u32;
    fn cuCtxSetCurrent(context: Handle) -> u32;
    fn cuModuleLoad(module: &mut Handle, path: *const c_char) -> u32;
    fn cuModuleGetFunction(function: &mut Handle, module: Handle, name: *const c_char) -> u32;
    fn cuMemAlloc_v2(address: &mut u64, size: usize) -> u32;
    fn cuLaunchKernel(function: Handle, gx: u32, gy: u32, gz: u32, bx: u32, by: u32, bz: u32,
        shared: u32, stream: Handle, arguments: &&u64, extra: Handle) -> u32;
    fn cuCtxSynchronize() -> u32;
}

fn main() {
    let path = std::ffi::CString::new(std::env::args().nth(1).unwrap()).unwrap();
    let (mut context, mut module, mut fill, mut numbers) = (null_mut(), null_mut(), null_mut(), 0);
    unsafe {
        let code = cuInit(0);
        println!("cuInit gave {code}");
        if code != 0 { return; }
        cuDevicePrimaryCtxRetain(&mut context, 0);
        cuCtxSetCurrent(context);
        cuModuleLoad(&mut module, path.as_ptr());
        cuModuleGetFunction(&mut fill, module, c"fill".as_ptr());
        cuMemAlloc_v2(&mut numbers, 32 * 4);
        cuLaunchKernel(fill, 1, 1, 1, 32, 1, 1, 0, null_mut(), &&numbers, null_mut());
        cuCtxSynchronize();
    }
}"#;
const FILL: &str = "extern \"C\" __global__ void fill(int *out) { out[threadIdx.x] = 1; }";

/// Only its variant `cuda-legacy` is built, for 6.0 and 8.6.
pub fn app(settings: &str, main: &str) -> Workspace {
    let workspace = Workspace::gate_only(&format!("cargo: {{ package: app }}\n{settings}"));
    workspace.write("Cargo.toml", "[package]\nname = 'app'\nversion = '1.0.0'\nedition = '2024'\n");
    workspace.write("src/main.rs", main);
    workspace.write("fill.cu", FILL);
    workspace.lock_crates();
    workspace
}

pub fn images(workspace: &Workspace) -> Run {
    workspace.run(&["images", "cuda-legacy", "--json"])
}

fn fields<const N: usize>(run: &Run, names: [&str; N]) -> Value {
    json!(names.map(|name| run.json()["images"][0][name].clone()).to_vec())
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_packs_kernel_is_loaded_then_executed_and_its_fault_is_not_missed() {
    let workspace = app(
        "kernels: [fill.cu]\nsmoke: [app, /usr/share/archfit/fill.fatbin]\nsmoke-simulated: false",
        LAUNCHER,
    );
    images(&workspace).fails_with(&["add cuda-driver-dev to the variant's `packages`"]);
    workspace.edit("docker/images.yaml", "[60, 86]", "[60, 86]\n    packages: [cuda-driver-dev]");
    workspace.run(&["lock"]).succeeds();
    let counts = ["program", "modules_loaded", "kernels_executed", "executed_on"];
    assert_eq!(fields(&images(&workspace).succeeds(), counts), json!(["loaded", 1, 0, []]));

    let tag = format!("{}:latest-cuda-legacy", workspace.repository);
    let start = ["exec", "--", "app", "/usr/share/archfit/fill.fatbin"];
    assert_eq!(
        docker(&[&["run", "--rm", &tag], &start[..]].concat()).succeeds().stdout,
        "cuInit gave 100\n"
    );
    let with_driver =
        workspace.run(&[&["simulate", "cuda-legacy", "--gpu=8.6", "--"], &start[..]].concat());
    assert_eq!(with_driver.succeeds().stdout, "cuInit gave 0\n");

    workspace.edit("docker/images.yaml", "smoke-simulated: false", "");
    assert_eq!(
        fields(&images(&workspace).succeeds(), counts),
        json!(["executed", 1, 1, ["6.0", "8.6"]])
    );
    let faulty = "out[threadIdx.x + (__CUDA_ARCH__ == 860)]";
    workspace.edit("fill.cu", "out[threadIdx.x]", faulty);
    images(&workspace).fails_with(&[
        "on a simulated 8.6: its kernel fill failed with error 700",
        "out of bounds",
    ]);
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn one_module_with_a_gap_fails_both_checks_unless_it_is_waived() {
    let main = r#"fn main() {
        std::hint::black_box([&include_bytes!("../whole.fatbin")[..], include_bytes!("../gap.fatbin"), include_bytes!("../copy.fatbin")]);
    }"#;
    let workspace = app("", main);
    workspace.write("build.rs", r#"fn main() {
        println!("cargo::rerun-if-changed=fill.cu");
        for (name, targets) in [("whole", "-arch=compute_60 -code=sm_60,sm_86"), ("gap", "-arch=compute_86 -code=sm_86")] {
            let arguments = format!("--fatbin fill.cu -o {name}.fatbin {targets}");
            assert!(std::process::Command::new("nvcc").args(arguments.split(' ')).status().unwrap().success());
        }
        // The extra byte keeps the compiler from merging the two.
        std::fs::write("copy.fatbin", [std::fs::read("gap.fatbin").unwrap(), vec![0]].concat()).unwrap();
    }"#);
    images(&workspace)
        .fails_with(&["/usr/local/bin/app has no code for 6.0 in 1 of the program's 2 modules"]);
    workspace
        .run(&["smoke", "cuda-legacy"])
        .fails_with(&["refuses modules of /usr/local/bin/app on Simulated sm_60 (1 of 2)"]);

    workspace.edit(
        "docker/images.yaml",
        "variants:",
        "waivers: [{ file: app, reason: a rare path }]\nvariants:",
    );
    assert_eq!(fields(&images(&workspace).succeeds(), ["program"]), json!(["inspected"]));
    let doctor =
        |gpu: &str| workspace.run(&["simulate", "cuda-legacy", "--gpu", gpu]).succeeds().stdout;
    assert!(doctor("6.1").contains("a rare path") && !doctor("8.6").contains("a rare path"));
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn a_program_without_gpu_code_is_not_passed_off_as_a_gpu_program() {
    let workspace = app("smoke: [app]\nsmoke-simulated: true", "fn main() {}");
    let idle = "(also on a simulated 8.6): it exited 0 without launching a kernel";
    let failed = images(&workspace).fails_with(&["nothing in this image can use a GPU", idle]);
    assert_eq!(failed.json()["images"][0]["run"]["result"], "failed");

    workspace.edit("docker/images.yaml", "smoke-simulated: true", "");
    let run = images(&workspace).succeeds().logs(&["so it ran on the CPU instead"]);
    assert_eq!(fields(&run, ["program", "evidence"]), json!(["none", "simulated"]));
    let text = workspace.run(&["images", "cuda-legacy"]).succeeds().stdout;
    assert!(text.contains("the table shows only where archfit's own probe runs"), "{text}");
}

#[test]
#[ignore = "needs the toolchain and Docker: run `cargo xtask ci`"]
fn the_example_of_candles_shape_runs_its_kernel_and_cublas_and_needs_no_driver() {
    let example = repository_root().join("examples/affine");
    let run = Run::of(tool_in(&example).args(["images", "--json"])).succeeds();
    assert_eq!(
        fields(&run, ["program", "kernels_executed", "stand_ins"]),
        json!(["executed", 1, ["cuBLAS"]])
    );
    let on_cpu = docker(&["run", "--rm", "affine:latest-cuda-90a"]).succeeds().stdout;
    assert!(
        on_cpu.starts_with("on the CPU: [321.5, 654.5]") && on_cpu.contains("NO_DEVICE"),
        "{on_cpu}"
    );
}
