#!/usr/bin/env bash
# Takes each of programs/ through `init`, `lock` and `images`: images.sh FOLDER [NAME…]
# It also puts the models in FOLDER/models. What is in FOLDER is not made again.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
mkdir -p "$1/models" && cd "$1" && shift

model() { [ -f "$3" ] || curl --fail --location --silent --show-error --create-dirs --output "$3" "https://huggingface.co/$1/resolve/main/$2"; }
convert() {
  [ -d python ] || { python3 -m venv python && python/bin/pip install --quiet gguf numpy safetensors; }
  python/bin/python "$@"
}

[ $# -gt 0 ] || set -- ort tch burn whisper llama
for name; do
  archs=()
  case $name in
    whisper)
      for file in config.json preprocessor_config.json vocab.json model.safetensors; do
        model openai/whisper-tiny $file whisper-tiny/$file
      done
      [ -f models/whisper.bin ] || convert "$here/to_ggml.py" whisper-tiny models/whisper.bin
      flite -voice slt -t "The weather is nice today." -o models/speech.wav
      ;;
    llama)
      for file in config.json tokenizer.json model.safetensors; do
        model HuggingFaceTB/SmolLM2-135M-Instruct $file smol/$file
      done
      [ -f models/smol.gguf ] || convert "$here/../programs/to_gguf.py" smol models/smol.gguf
      ;;
    ort)
      model Xenova/all-MiniLM-L6-v2 onnx/model.onnx models/minilm.onnx
      model Xenova/all-MiniLM-L6-v2 vocab.txt models/vocab.txt
      ;;
    burn | tch) ;;
    *) echo "there is no program $name" >&2 && exit 2 ;;
  esac
  # ggml's kernels take most of an hour of CPU time for each arch.
  [[ $name != @(whisper|llama) ]] || archs=(--archs=80)
  cp -ru "$here/programs/$name" .
  if [ ! -d "$name/docker" ]; then
    cargo-archfit -C "$name" init "${archs[@]}"
    [ "$name" != ort ] || cat ort/with-ptx.yaml >> ort/docker/images.yaml
  fi
  cargo-archfit -C "$name" lock
  cargo-archfit -C "$name" images
done
