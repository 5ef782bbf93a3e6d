#!/usr/bin/env bash
# Runs `cargo-archfit verify` with the action's inputs, and puts its report in the job's summary.
set -euo pipefail

if ! command -v cargo-archfit > /dev/null; then
  # The action's own checkout names its release, even where a commit pins the action.
  version=$(sed -n 's/^version = "\(.*\)"$/\1/p' "$GITHUB_ACTION_PATH/../../../Cargo.toml")
  archive="archfit-$(uname -m)-unknown-linux-gnu.tar.gz"
  folder=$(mktemp --directory --tmpdir="$RUNNER_TEMP")
  gh release download "v$version" --pattern "$archive*" --dir "$folder"
  (cd "$folder" && sha256sum --check --quiet "$archive.sha256" && tar -xzf "$archive")
  PATH="$folder:$PATH"
fi

read -r -d '' -a arguments <<< "$FLAGS" || true
# Each line of $2 becomes one argument, with $1 in front of it.
add() {
  while read -r line; do
    line=${line%$'\r'}
    if [ -n "$line" ]; then arguments+=("$1$line"); fi
  done <<< "$2"
}
add --may-differ= "$MAY_DIFFER"
add --waive= "$WAIVE"
add --previous= "$PREVIOUS"
add "" "$IMAGES"
arguments+=(--)
add "" "${COMMAND:-}"

report=$(mktemp) log=$(mktemp) status=0
trap 'rm -f "$report" "$log"' EXIT
{ cargo-archfit verify "${arguments[@]}" 2>&1 > "$report" | tee "$log" >&2; } || status=$?
cat "$report"

{
  if [ "$status" = 0 ]; then echo "## archfit verify passed"; else echo "## archfit verify failed"; fi
  echo
  # Indented, the findings are a block of code, which no text from an image can end.
  sed -En '/^(error|warning): /,$ s/^/    /p' "$log"
  echo
  cat "$report"
} >> "$GITHUB_STEP_SUMMARY"
exit "$status"
