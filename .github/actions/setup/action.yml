name: Set up
description: Installs the workspace's Rust, and restores what was built from the same locks

inputs:
  cache:
    description: The name of this job's cache. Without one, or on a tag, nothing is cached.
    default: ""

runs:
  using: composite
  steps:
    # One compiler for all jobs, whatever their runners came with.
    - name: Install Rust
      shell: bash
      run: |
        # The newest that the workspace or its xtask asks for.
        if ! version=$(git grep -h '^rust-version = "' -- Cargo.toml xtask/Cargo.toml | cut -d '"' -f 2 | sort --version-sort | tail -n 1); then
          echo '::error::Cargo.toml names no Rust to install. Add a line such as rust-version = "1.95".'
          exit 1
        fi
        rustup toolchain install "$version" --profile minimal --component clippy,rustfmt
        rustup override set "$version"
        # The gate is compiled in the cache, which that override does not reach. It has a floor of its own.
        gate=$(printf '%s\n' "$version" 1.94 | sort --version-sort | tail -n 1)
        cache="${XDG_CACHE_HOME:-$HOME/.cache}/archfit"
        mkdir -p "$cache"
        rustup toolchain install "$gate" --profile minimal
        rustup override set "$gate" --path "$cache"

    # A release is built from the locks alone. target/images is never cached: it holds the records.
    - if: inputs.cache != '' && github.ref_type != 'tag'
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ inputs.cache }}-${{ runner.arch }}-${{ hashFiles('Cargo.toml', 'Cargo.lock', 'docker/**/*.lock') }}
        path: |
          ~/.cache/archfit
          ~/.cargo/registry
          target/archfit
          target/debug
