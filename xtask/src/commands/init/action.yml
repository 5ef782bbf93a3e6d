name: Set up archfit
description: Installs Rust and the ready cargo-archfit, and restores what earlier runs compiled

inputs:
  cache:
    description: The name of this job's cache. Without one, or on a tag, nothing is cached.
    default: ""

runs:
  using: composite
  steps:
    # rust-toolchain.toml chooses the version, if there is one.
    - name: Install Rust
      shell: bash
      run: rustup show active-toolchain || rustup toolchain install

    - name: Install cargo-archfit
      shell: bash
      env:
        # The address of a release's files. Change it to upgrade.
        RELEASE: "@RELEASE@"
      run: |
        : "${RELEASE:?give it the address of an archfit release in .github/actions/archfit/action.yml}"
        archive="archfit-$(uname -m)-unknown-linux-gnu.tar.gz"
        cd "$(mktemp --directory)"
        curl --fail --silent --show-error --location --retry 3 --remote-name-all "$RELEASE/$archive" "$RELEASE/$archive.sha256"
        sha256sum --check --quiet "$archive.sha256"
        mkdir -p "${CARGO_HOME:-$HOME/.cargo}/bin"
        tar -xzf "$archive" -C "${CARGO_HOME:-$HOME/.cargo}/bin" cargo-archfit archfit

    # A release is built from the locks alone. After a change to them, sccache still has most crates.
    - if: inputs.cache != '' && github.ref_type != 'tag'
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: archfit/${{ inputs.cache }}/${{ hashFiles('Cargo.lock', 'docker/**/*.lock') }}
        restore-keys: archfit/${{ inputs.cache }}/
        path: |
          ~/.cargo/registry
          target/archfit/sccache
