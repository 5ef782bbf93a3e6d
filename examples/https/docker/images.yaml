schema: 1
repository: "https" # where the images are published, such as ghcr.io/you/app

# Packages come from conda-forge. These are for every variant.
# openssl-sys finds its library with pkg-config.
# openssl-sys links OpenSSL.
packages: [gxx_linux-64 13.*, sysroot_linux-64 2.34.*, pkg-config, openssl]
cargo:
  package: "https"
image:
  command: ["https"] # runs behind `archfit exec`

# Give a short run of your program here, and the smoke test executes its kernels.
smoke: [https, request]
smoke-server: true

may-differ: ["cuda-*"] # what the variants' locks may disagree on

# In order of preference.
variants:
  cuda:
    toolkit: "13.0"
    archs: [75, 80, 86, 89, 90, 100, 120+PTX]
    cargo:
      features: ["cuda"]
  cuda-legacy:
    toolkit: "12.6"
    archs: [50, 60, 70, 75, 80, 86, 89, 90]
    cargo:
      features: ["cuda"]
  cpu:
    suffix: ""
