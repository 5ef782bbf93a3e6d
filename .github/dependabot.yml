version: 2
updates:
  - package-ecosystem: cargo
    directory: /
    schedule:
      interval: weekly
    cooldown:
      default-days: 7
    groups:
      # They share types, so they compile only as a set.
      rattler:
        patterns: ["rattler*"]
      compatible:
        update-types: [minor, patch]
    # `toolchain-crates` in docker/images.yaml. `cargo xtask check` compares the two lists.
    ignore:
      - dependency-name: cudarc
      - dependency-name: opencv

  - package-ecosystem: github-actions
    directories: [/, /.github/actions/*]
    schedule:
      interval: weekly
    cooldown:
      default-days: 7
    groups:
      actions:
        patterns: ["*"]
