//! bindgen_cuda compiles src/*.cu to PTX for the one arch in `CUDA_COMPUTE_CAP`.

fn main() {
    let kernels = format!("{}/kernels.rs", std::env::var("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let bindings = bindgen_cuda::Builder::default().build_ptx().expect("nvcc compiles the kernels");
    bindings.write(kernels).expect("OUT_DIR is writable");
}
