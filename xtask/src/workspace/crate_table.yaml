# What well-known crates need from a config. crate_table.rs explains the keys, and
# `cargo xtask crates-page` writes docs/crates.md from this.

- crates: [openssl-sys]
  without: vendored
  why: finds its library with pkg-config
  packages: [pkg-config]
  unmet: unchecked

- crates: [whisper-rs-sys, llama-cpp-sys-2, cmake]
  why: builds its C code with CMake
  packages: [cmake, make]
  unmet: unchecked

- crates: [whisper-rs-sys, llama-cpp-sys-2, bindgen]
  why: reads C headers with libclang
  packages: [clang, libclang]
  env: { LIBCLANG_PATH: "${build-prefix}/lib" }
  unmet: unchecked

- crates: [openssl-sys]
  without: vendored
  why: links OpenSSL
  packages: [openssl]
  unless: [OPENSSL_DIR, OPENSSL_LIB_DIR, PKG_CONFIG_PATH, PKG_CONFIG_LIBDIR]

- crates: [openssl-src]
  why: builds OpenSSL with Perl
  packages: [perl, make]
  unmet: unchecked

- crates: [candle-core, candle-nn, whisper-rs, llama-cpp-2, ort]
  for: gpu
  why: cannot use a GPU with its `cuda` feature off
  switch: cuda

- crates: [cudaforge]
  for: gpu
  why: compiles for one arch at a time, and adds an `a` from 90 on
  one-per-arch: true
  archs: ["75", "80", 90a, 100a, 120a]

- crates: [bindgen_cuda]
  for: gpu
  why: compiles for one arch at a time
  one-per-arch: true
  archs: ["75", "80", "90", "100", "120"]

- crates: [whisper-rs-sys]
  why: compiles for this machine's own CPU unless it is told not to
  env: { GGML_NATIVE: "OFF" }

- crates: [whisper-rs-sys, llama-cpp-sys-2]
  without: dynamic-backends
  why: compiles ggml for CPUs with AVX2
  cpu-features:
    { GGML_SSE42: sse4.2, GGML_AVX: avx, GGML_AVX2: avx2, GGML_BMI2: bmi2, GGML_FMA: fma, GGML_F16C: f16c }

- crates: [whisper-rs-sys, llama-cpp-sys-2]
  with: cuda
  for: gpu
  why: links cuBLAS and the driver
  packages: [libcublas-dev, cuda-driver-dev]
  unless: [CUDA_PATH, CUDACXX]
  toolkit: "12.9"
  archs: ["61", "70", "75", "80", "89", 90+PTX, 120a]
  min-driver: 550
  narrows: [120, 121]

- crates: [whisper-rs-sys, llama-cpp-sys-2]
  with: cuda
  for: gpu
  why: would go through this machine's ccache, which loses the PTX that the simulator runs
  env: { GGML_CCACHE: "OFF" }
  unmet: unchecked

- crates: [llama-cpp-sys-2]
  with: cuda
  without: dynamic-link
  for: gpu
  why: links a static cuBLAS unless it builds shared libraries
  env: { LLAMA_BUILD_SHARED_LIBS: "1" }

- crates: [ort]
  with: load-dynamic
  for: each
  why: loads onnxruntime when the program starts
  packages: ["onnxruntime-cpp >=1.{release}"]
  libraries: [libonnxruntime.so]
  unmet: error
  unless: [ORT_DYLIB_PATH]
  releases: &before-api-features { 2.0.0-rc.9: "20", 2.0.0-rc.10: "22", 2.0.0-rc.11: "23" }
  release-feature: api-
  other-release: &older-api >-
    turn off ort's default features in Cargo.toml, and name the `api-` feature of an onnxruntime that conda-forge
    has, such as `api-24` for 1.24

- crates: [ort-sys]
  without: disable-linking
  for: each
  why: links onnxruntime, and would download a copy that no lock pins
  packages: ["onnxruntime-cpp >=1.{release}"]
  env: { ORT_LIB_LOCATION: "${variant-prefix}/lib", ORT_PREFER_DYNAMIC_LINK: "1" }
  unless: [ORT_LIB_PATH, ORT_LIB_LOCATION]
  releases: *before-api-features
  release-feature: api-
  other-release: *older-api

- crates: [ort]
  with: cuda
  for: gpu
  why: runs on the CPU if onnxruntime's CUDA provider cannot load
  packages: [onnxruntime-cpp, libcublas, libcufft, libcudnn]
  unmet: error
  unless: [ORT_DYLIB_PATH, ORT_LIB_PATH, ORT_LIB_LOCATION]
  toolkit: "12.9"
  archs: ["75", "80", "86", "89", "90", 100a, "120"]
  min-driver: 550

- crates: [torch-sys]
  without: doc-only
  for: each
  why: links one release of libtorch
  packages: ["libtorch {release}.*"]
  env: { LIBTORCH: "${variant-prefix}" }
  unless: [LIBTORCH, LIBTORCH_USE_PYTORCH, LIBTORCH_BYPASS_VERSION_CHECK]
  releases:
    "0.17": "2.4"
    "0.18": "2.5"
    "0.19": "2.6"
    "0.20": "2.7"
    "0.22": "2.9"
    "0.23": "2.10"
    "0.24": "2.11"
    "0.26": "2.13"
    "0.27": "2.15"
    "0.28": "2.16"
  other-release: depend on the tch that goes with a libtorch that conda-forge has, such as 0.23 for 2.10

- crates: [torch-sys]
  without: doc-only
  for: gpu
  why: finds no GPU if the linker drops libtorch's CUDA half, which nothing calls by name
  keep-linked: libtorch_cuda.so
  toolkit: "12.9"
  archs: ["75", "80", "86", "90", "100", "120"]
  min-driver: 550

- crates: [cubecl-cuda]
  for: gpu
  why: compiles burn's kernels at run time, with NVRTC and CUDA's headers
  packages: [cuda-nvrtc]
  libraries: ["libnvrtc.so.*"]
  files: [{ from: "${variant-prefix}/targets/x86_64-linux/include", to: /usr/local/cuda/include }]
  does-without: [nccl]
  unmet: error
  unless: [CUDA_PATH]

- crates: [cubecl-llvm]
  with: nvptx
  for: gpu
  why: links CUDA's maths into burn's kernels at run time
  files: [{ from: "${variant-prefix}/nvvm/libdevice", to: /usr/local/cuda/nvvm/libdevice }]
  unmet: error
  unless: [CUDA_PATH]
