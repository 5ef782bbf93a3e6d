schema: 1
repository: archfit

packages:
  - gxx_linux-64 13.* # the newest that nvcc 12.6 accepts
  - sysroot_linux-64 2.34.*
  - libopencv 4.13.* headless*
  - libblas * *netlib # OpenCV links a BLAS that StereoBM never calls; this one is the smallest
  - clang 18.* # the opencv crate generates its bindings with these two
  - libclang 18.*

cargo:
  package: archfit
  bins: [archfit, archfit-stereo]
  features: [opencv]
  env:
    CLANG_PATH: ${prefix}/bin/clang
    LIBCLANG_PATH: ${prefix}/lib
    OPENCV_INCLUDE_PATHS: ${prefix}/include/opencv4
    OPENCV_LINK_PATHS: ${prefix}/lib
    OPENCV_LINK_LIBS: opencv_calib3d,opencv_imgcodecs,opencv_imgproc,opencv_features2d,opencv_core
  uses-toolkit: false # no build script here runs nvcc, so the CUDA variants share one compile

kernels: [src/bin/archfit-stereo/block_match.cu]

smoke: [archfit-stereo, --self-test]
smoke-simulated: true

image:
  user: "1000:1000"
  workdir: /data

may-differ: ["cuda-*"]

# These bind to the locked CUDA and OpenCV, so they move with the locks and not with Dependabot.
toolchain-crates: [cudarc, opencv]

variants: # in order of preference
  cuda:
    cargo: { features: [cuda] }
    toolkit: "13.0"
    archs: [75, 80, 86, 89, 90, 100, 120+PTX]
  cuda-legacy:
    cargo: { features: [cuda] }
    toolkit: "12.6"
    archs: [50, 60, 70, 75, 80, 86, 89, 90]
  cpu:
    suffix: ""
