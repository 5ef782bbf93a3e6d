# Moves every lock in one pull request, so that the variants never drift apart.
name: Refresh the locks

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: locks

defaults:
  run:
    shell: bash

jobs:
  # It compiles other people's code, so it may write nothing.
  solve:
    name: Solve
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          cache: xtask
      - run: cargo xtask matrix | jq --raw-output '.toolchain_crates[]' | xargs --no-run-if-empty cargo update
      - run: cargo xtask lock --update
      - run: cargo xtask -C xtask/kit lock --update
      - run: cargo xtask ci --lock-tools
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: locks
          path: |
            Cargo.lock
            docker/**/*.lock
            xtask/kit/docker/locks/*.lock
          if-no-files-found: error

  propose:
    name: Open a pull request
    needs: solve
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      actions: write # to start the workflows, which a push with this token does not
      contents: write # to push the branch
      pull-requests: write # to open the pull request
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: locks
      - run: |
          git diff --quiet && exit
          git switch --create "$BRANCH"
          git config user.name 'github-actions[bot]'
          git config user.email 'github-actions[bot]@users.noreply.github.com'
          git commit --message 'Refresh the locks' -- Cargo.lock docker xtask/kit
          gh auth setup-git
          git push --force origin "$BRANCH"
          open=$(gh pr list --head "$BRANCH" --json number --jq length)
          [ "$open" != 0 ] || gh pr create --head "$BRANCH" --fill
          gh workflow run ci.yml --ref "$BRANCH"
          gh workflow run release.yml --ref "$BRANCH"
        env:
          BRANCH: refresh-locks
          GH_TOKEN: ${{ github.token }}
