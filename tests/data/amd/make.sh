#!/bin/sh
# Writes the samples in this folder. It needs clang 22 with its lld and bundler, and the bundler of
# clang 18, which is the last to write version 1 of the compression. It needs no ROCm.
set -eu
cd "$(dirname "$0")"
cat >kernel.hip <<'END'
extern "C" int hipLaunchKernel(...);
extern "C" __attribute__((global)) void fill(int *out) { *out = 7; }
END
bundle() {
  name=$1 targets=$2 && shift 2
  clang-22 -x hip -nogpuinc -nogpulib -O2 -cuid=sample -fno-ident --offload-device-only \
    --offload-arch="$targets" "$@" kernel.hip -o "$name"
}
bundle plain.hipfb gfx1030,gfx1100
bundle v3.hipfb gfx1030,gfx1100 --offload-compress
bundle gfx1030.hsaco gfx1030 --no-gpu-bundle-output
bundle gfx90a-xnack.hsaco gfx90a:xnack+ --no-gpu-bundle-output
bundle gfx11-generic.hsaco gfx11-generic --no-gpu-bundle-output
export COMPRESSED_BUNDLE_FORMAT_VERSION=2
bundle v2.hipfb gfx906,gfx90a,gfx942,gfx950,gfx1030,gfx1100,gfx1152,gfx1201 --offload-compress
bundle generic.hipfb gfx9-generic,gfx9-4-generic,gfx10-1-generic,gfx10-3-generic,gfx11-generic,gfx12-generic --offload-compress
bundle features.hipfb gfx906:sramecc-,gfx908:xnack+,gfx90a:xnack+,gfx90a:xnack-,gfx942:sramecc+,gfx942:sramecc- --offload-compress

id=hipv4-amdgcn-amd-amdhsa-
host="--type=o --input=/dev/null --targets=host-x86_64-unknown-linux"
# shellcheck disable=SC2086
clang-offload-bundler-18 $host,$id-gfx1030 --input=gfx1030.hsaco --compress --output=v1.hipfb
# The start of a SPIR-V module stands in for one, since only its id is read.
printf '\003\002\043\007\000\001\001\000' >module.spv
# shellcheck disable=SC2086
clang-offload-bundler-22 $host-gnu-,$id-gfx1030,hip-spirv64-amd-amdhsa--amdgcnspirv --input=gfx1030.hsaco --input=module.spv --output=spirv.hipfb
rm kernel.hip module.spv
