name: archfit verify
description: Checks that a family of images covers the GPUs that it claims, and agrees on its packages and its UID

inputs:
  images:
    description: One IMAGE or IMAGE=CLAIM a line, in order of preference. CLAIM is `cpu`, or an arch list such as 75,86,120+PTX.
    required: true
  may-differ:
    description: One glob a line, for the packages that may differ between the images.
    default: ""
  waive:
    description: One GLOB=REASON a line, for the files whose findings are excused.
    default: ""
  previous:
    description: The last release of each image, one a line and in the same order.
    default: ""
  command:
    description: A command to run in each image, one word a line. In a GPU image it runs on simulated GPUs.
    default: ""
  flags:
    description: Further flags, such as --allow-breaking.
    default: ""
  token:
    description: Downloads the binaries from archfit's release.
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/verify.sh"'
      env:
        IMAGES: ${{ inputs.images }}
        MAY_DIFFER: ${{ inputs.may-differ }}
        WAIVE: ${{ inputs.waive }}
        PREVIOUS: ${{ inputs.previous }}
        COMMAND: ${{ inputs.command }}
        FLAGS: ${{ inputs.flags }}
        GH_TOKEN: ${{ inputs.token }}
        GH_REPO: ${{ github.action_repository || github.repository }}
