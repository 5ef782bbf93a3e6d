#!/bin/sh
# Fills corpus/ with small inputs of each kind. It needs cc, tar, zip, gzip, bzip2, xz and zstd.
set -eu
cd "$(dirname "$0")"
mkdir -p corpus/archive corpus/stream corpus/names
cut -f1 ../data/gpu-names.tsv | split -l 1 - corpus/names/gpu-
printf 'lib/cu12/libcudart-9335f6a2.so.12.4' >corpus/names/library
cp ../data/fatbins/*.fatbin ../data/amd/*.hipfb corpus/stream/

cd corpus/stream
echo 'int puts(const char *); void f(void) { puts(""); }' | cc -shared -fPIC -x c - -o library
cat library cuda12.9-compress-default.fatbin library >long-library
ln -sf library link.so
tar -cf ../archive/a.tar cuda12.9-compress-size.fatbin link.so
zip -qy ../archive/a.zip cuda12.9-compress-size.fatbin link.so
rm link.so

cd ../archive
for compressor in gzip bzip2 xz zstd; do "$compressor" -c a.tar >"a.tar.$compressor"; done
zip -q0 a.conda a.tar.zstd
