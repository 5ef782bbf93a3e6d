# Every pull request runs this as far as `rehearse`. Only a tag goes on to `publish`.
name: Release

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]
  workflow_dispatch:

permissions: {}

# Each tag has its own group, because a group keeps only one run waiting. `turn` orders them.
concurrency:
  group: release-${{ github.ref }}
  cancel-in-progress: ${{ github.ref_type != 'tag' }}

defaults:
  run:
    shell: bash

jobs:
  matrix:
    name: List the variants
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    outputs:
      json: ${{ steps.matrix.outputs.json }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: xtask
      - id: matrix
        run: |
          json=$(cargo xtask matrix --repository "ghcr.io/${GITHUB_REPOSITORY,,}")
          echo "json=$json" >> "$GITHUB_OUTPUT"

  build:
    name: Build, audit and smoke-test ${{ matrix.variant }} for ${{ matrix.platform }}
    needs: matrix
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.matrix.outputs.json).include }}
    env:
      ARCHFIT_REPOSITORY: ${{ fromJSON(needs.matrix.outputs.json).repository }}
      VARIANT: ${{ matrix.variant }}
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: image-${{ matrix.key }}
      - run: cargo xtask images "$VARIANT" --platform "$PLATFORM"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: image-${{ matrix.key }}
          path: |
            target/images/${{ matrix.variant }}
            target/packs/${{ matrix.key }}
          compression-level: 0
          if-no-files-found: error
          retention-days: ${{ github.ref_type == 'tag' && 3 || 1 }}
          overwrite: true

  # Optional: it needs the repository variable GPU_RUNNER. Only code from main or a release tag
  # reaches that machine, and so no pull request and no branch that locks.yml has pushed.
  launch:
    name: Launch ${{ matrix.variant }} on a GPU
    needs: [matrix, build]
    if: >-
      vars.GPU_RUNNER != '' && github.event_name != 'pull_request'
      && (github.ref == 'refs/heads/main' || startsWith(github.ref, 'refs/tags/v'))
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 30
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix:
        variant: ${{ vars.GPU_VARIANTS && fromJSON(vars.GPU_VARIANTS) || fromJSON(needs.matrix.outputs.json).gpu_variants }}
    env:
      ARCHFIT_REPOSITORY: ${{ fromJSON(needs.matrix.outputs.json).repository }}
      VARIANT: ${{ matrix.variant }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: image-${{ matrix.variant }}
          path: target
      - run: cargo xtask smoke "$VARIANT" --platform linux/amd64 --require-gpu
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: image-${{ matrix.variant }}
          path: |
            target/images/${{ matrix.variant }}
            target/packs/${{ matrix.variant }}
          compression-level: 0
          if-no-files-found: error
          retention-days: ${{ github.ref_type == 'tag' && 3 || 1 }}
          overwrite: true

  rehearse:
    name: Publish, as a dry run
    needs: [matrix, build, launch]
    if: >-
      !cancelled() && github.ref_type != 'tag' && needs.build.result == 'success'
      && contains(fromJSON('["success", "skipped"]'), needs.launch.result)
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      packages: read # to compare with the last release
    env:
      ARCHFIT_REPOSITORY: ${{ fromJSON(needs.matrix.outputs.json).repository }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: xtask
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: image-*
          path: target/artefacts
      # In turn, since two platforms share file names. A lone artefact has no folder of its own.
      - run: |
          for folder in target/artefacts target/artefacts/image-*; do
            if [ -d "$folder/images" ]; then cp --recursive --link --force "$folder/." target; fi
          done
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      # Between releases the version is already taken, so the two flags turn refusals into warnings.
      - run: >-
          cargo xtask publish --dry-run --force --allow-breaking
          --assets target/assets --summary "$GITHUB_STEP_SUMMARY"

  # So that two releases do not move the same tags at once.
  turn:
    name: Wait for earlier releases
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    permissions:
      actions: read # to list the runs
    steps:
      - run: |
          earlier="select(.databaseId < $GITHUB_RUN_ID and .status != \"completed\") | .headBranch"
          while true; do
            refs=$(gh run list --workflow "$GITHUB_WORKFLOW" --event push --limit 100 \
              --json databaseId,status,headBranch --jq ".[] | $earlier")
            grep '^v' <<< "$refs" || break
            sleep 30
          done
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}

  # archfit's own binaries. `init` copies this file without this job and each line that names it.
  binaries:
    name: Binaries
    if: github.ref_type == 'tag'
    permissions:
      contents: read
    uses: ./.github/workflows/binaries.yml

  publish:
    name: Publish and sign
    needs:
      - matrix
      - build
      - launch
      - turn
      - binaries
    if: >-
      !cancelled() && github.ref_type == 'tag' && needs.build.result == 'success'
      && needs.turn.result == 'success'
      && needs.binaries.result == 'success'
      && contains(fromJSON('["success", "skipped"]'), needs.launch.result)
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    permissions:
      contents: read
      packages: write # to push the images and their signatures
      id-token: write # to sign without a key
    env:
      ARCHFIT_REPOSITORY: ${{ fromJSON(needs.matrix.outputs.json).repository }}
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: sigstore/cosign-installer@cad07c2e89fa2edd6e2d7bab4c1aa38e53f76003 # v4.1.1
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: image-*
          path: target/artefacts
      # In turn, since two platforms share file names. A lone artefact has no folder of its own.
      - run: |
          for folder in target/artefacts target/artefacts/image-*; do
            if [ -d "$folder/images" ]; then cp --recursive --link --force "$folder/." target; fi
          done
      - run: docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<< "$TOKEN"
        env:
          TOKEN: ${{ github.token }}
      - run: >-
          cargo xtask publish --git-tag "$GITHUB_REF_NAME" ${BREAKING:+--allow-breaking}
          --assets target/assets --summary "$GITHUB_STEP_SUMMARY"
        env:
          # The variable names one tag, so a consent cannot outlive its release.
          BREAKING: ${{ vars.BREAKING_RELEASE == github.ref_name && 'yes' || '' }}
      - run: xargs cosign sign --yes < target/assets/images.txt
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: assets-images
          path: target/assets
          if-no-files-found: error
          retention-days: 3
          overwrite: true

  attach:
    name: Attach the files, and publish the release
    needs: [matrix, publish]
    if: "!cancelled() && needs.publish.result == 'success'"
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to create the release
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: assets-*
          merge-multiple: true
          path: assets
      # An immutable release takes no file once it is published, so it stays a draft until it has all.
      - run: |
          if ! gh release view "$GITHUB_REF_NAME" > /dev/null; then
            gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes --prerelease="$PRERELEASE"
          fi
          draft=$(gh release view "$GITHUB_REF_NAME" --json isDraft --jq .isDraft)
          if [ "$draft" = true ]; then
            gh release upload "$GITHUB_REF_NAME" assets/* --clobber
            gh release edit "$GITHUB_REF_NAME" --draft=false
            exit
          fi
          # Published by an earlier run, or by hand: what it has may be in use, and is never replaced.
          attached=$(gh release view "$GITHUB_REF_NAME" --json assets --jq '.assets[].name')
          for file in assets/*; do
            grep --quiet --line-regexp --fixed-strings "${file#assets/}" <<< "$attached" ||
              gh release upload "$GITHUB_REF_NAME" "$file"
          done
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
          PRERELEASE: ${{ fromJSON(needs.matrix.outputs.json).prerelease }}
