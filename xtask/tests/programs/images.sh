#!/usr/bin/env bash
# Builds the images of the large check's real programs, with no image registry: images.sh FOLDER [NAME…]
# What it downloads stays in FOLDER, and is not fetched again.
set -euo pipefail
site=/opt/site-packages
here=$(dirname "$(realpath "$0")")
mkdir -p "$1" && cd "$1" && shift

conda() { [ -d "$1" ] || CONDA_OVERRIDE_CUDA=12.9 micromamba create --quiet --yes --prefix "$PWD/$1" -c conda-forge "${@:2}"; }
wheels() { [ -d "$1" ] || python/bin/pip install --quiet --no-compile --target "$1" "${@:2}"; }
model() { [ -f "$3" ] || curl --fail --location --silent --show-error --create-dirs --output "$3" "https://huggingface.co/$1/resolve/main/$2"; }

# Each FOLDER=PATH goes into the image, on top of a glibc. What follows `--` is for `docker import`.
image() {
  local tag=archfit-large:$1
  rm -rf root && mkdir -p root/{etc,tmp,usr} && chmod 1777 root/tmp
  cp -al glibc/x86_64-conda-linux-gnu/sysroot/lib64 root/usr/lib64 && ln -s usr/lib64 root/lib64
  printf 'root:x:0:0::/:\napp:x:1000:1000::/tmp:\n' > root/etc/passwd
  cp -r "$here/jobs" root/jobs
  while shift && [ "$1" != -- ]; do
    mkdir -p "root$(dirname "${1#*=}")" && cp -alT "${1%=*}" "root${1#*=}"
  done
  tar -C root -c . | docker import --change 'USER app' --change "ENV PATH=/opt/app/bin PYTHONPATH=$site" "${@:2}" - "$tag"
  rm -rf root
}

conda glibc sysroot_linux-64=2.34
conda python python=3.11 pip libstdcxx
[ $# -gt 0 ] || set -- llama onnxruntime torch-2.8 torch-2.16
for name; do
  case $name in
    llama)
      conda llama 'llama.cpp=7880=cuda129*'
      if [ ! -f smol-q8.gguf ]; then
        wheels converter gguf numpy safetensors
        for file in config.json tokenizer.json model.safetensors; do
          model HuggingFaceTB/SmolLM2-135M-Instruct $file smol/$file
        done
        PYTHONPATH=converter python/bin/python "$here/to_gguf.py" smol smol-f16.gguf
        # It links libcuda, so it needs a driver even for this.
        cargo-archfit simulate -- llama/bin/llama-quantize smol-f16.gguf smol-q8.gguf Q8_0
      fi
      image llama llama=/opt/app smol-q8.gguf=/model.gguf --
      ;;
    onnxruntime)
      wheels onnxruntime 'onnxruntime-gpu[cuda,cudnn]==1.23.2'
      model Xenova/all-MiniLM-L6-v2 onnx/model.onnx minilm.onnx
      folders=$(cd onnxruntime && printf "$site/%s:" nvidia/*/lib)
      image onnxruntime python=/opt/app onnxruntime=$site minilm.onnx=/model.onnx -- --change "ENV LD_LIBRARY_PATH=${folders%:}"
      ;;
    torch-2.8)
      wheels torch-2.8 torch==2.8.0 transformers==4.56.2 cupy-cuda12x==13.6.0
      image torch-2.8 python=/opt/app torch-2.8=$site --
      ;;
    torch-2.16)
      wheels torch-2.16 torch==2.16.0
      image torch-2.16 python=/opt/app torch-2.16=$site --
      ;;
    *) echo "there is no image $name" >&2 && exit 2 ;;
  esac
done
