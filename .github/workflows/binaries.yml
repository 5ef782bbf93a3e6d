# Builds archfit's own binaries and wheel, which release.yml attaches. Nothing goes to a package index.
name: Binaries

on:
  workflow_call:
  workflow_dispatch:

permissions: {}

defaults:
  run:
    shell: bash

jobs:
  build:
    name: Build the binaries and the wheel
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: cargo xtask dist
        env:
          # Hints link to the manual of this release.
          ARCHFIT_DOCS_URL: ${{ github.server_url }}/${{ github.repository }}/blob/${{ github.ref_name }}/docs
          # The workflow that `init` writes downloads this release.
          ARCHFIT_RELEASE_URL: ${{ github.server_url }}/${{ github.repository }}/releases/download/${{ github.ref_name }}
      - name: Use the wheel, with no Rust and an empty cache
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index target/dist/*.whl
          docker build --tag trial - --build-arg FATBIN="$(base64 -w0 tests/data/fatbins/cuda12.6-eight-archs.fatbin)" << 'END'
          FROM python:3.12-slim
          ARG FATBIN
          RUN echo "$FATBIN" | base64 -d > /opt/kernels.fatbin
          END
          export PATH="$RUNNER_TEMP/venv/bin:/usr/bin" XDG_CACHE_HOME="$RUNNER_TEMP/cache"
          archfit --version
          cargo-archfit verify trial=75,90 --json | jq --exit-status '.images[0].evidence == "simulated"'
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: assets-binaries
          path: target/dist
          if-no-files-found: error
          retention-days: 3
          overwrite: true
