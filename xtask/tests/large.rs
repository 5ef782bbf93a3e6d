//! The audit on images with real, large CUDA libraries. docs/large-check.md says how to fetch them.

mod support;

use support::{Run, Workspace};

/// Builds `variant` for `archs` with `libraries` in it.
fn audit(variant: &str, archs: &str, libraries: &[&str]) -> Run {
    let folder = std::env::var("ARCHFIT_TEST_LARGE").expect("see docs/large-check.md");
    let files: Vec<String> = libraries
        .iter()
        .map(|name| format!("{{ from: \"{folder}/{name}\", to: /usr/lib64/{name} }}"))
        .collect();
    let workspace = Workspace::gate_only(&format!("image: {{ files: [{}] }}", files.join(", ")));
    workspace.edit(
        "docker/images.yaml",
        if variant == "cuda" { "[75, 86, 120+PTX]" } else { "[60, 86]" },
        archs,
    );
    workspace.run_without_engine(&["images", variant, "--no-smoke"])
}

#[test]
fn pytorch_2_6_has_no_code_for_blackwell() {
    audit("cuda", "[75, 80, 86, 89, 90, 100, 120]", &["libtorch_cuda.so"])
        .fails_with(&["/usr/lib64/libtorch_cuda.so has no code for 10.0, 10.3, 12.0;"]);
}

#[test]
fn cublas_passes_for_the_gpus_that_it_supports() {
    let run =
        audit("cuda", "[75, 80, 86, 89, 90, 100, 120]", &["libcublas.so.13", "libcublasLt.so.13"]);
    run.succeeds().logs(&["libcublasLt.so.13 has some modules for each of 7.5: "]);
}

#[test]
fn curand_passes_for_the_gpus_that_it_supports() {
    audit("cuda-legacy", "[50, 60, 70, 75, 80, 86, 89, 90]", &["libcurand.so.10"]).succeeds();
}
