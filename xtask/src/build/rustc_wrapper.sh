#!/bin/bash -p
# Cargo's RUSTC_WRAPPER: it gives a library to $ARCHFIT_SCCACHE only if the cache's key is complete.
#
# sccache cannot see what a macro reads. So the macros run here, in this variant's environment, and
# their output goes into a variable whose name starts with CARGO_, which sccache makes part of the key.

[[ $2 == --crate-name && " $* " == *" --error-format=json "* ]] || exec "$@"
[[ " $* " =~ " --crate-type "r?"lib " ]] || exec "$@"

# Nor does it see every file that rustc copies into a library: a static one, or an assembler's include.
[[ " $* " != *" -l static"* ]] || exec "$@"
copies_a_file='\.incbin|\.include[ \\]|= *"static"'

expanded=$(mktemp) || exec "$@"
if RUSTC_BOOTSTRAP=1 "$@" -Zunpretty=expanded >"$expanded" 2>/dev/null &&
    [[ -s $expanded && $(LC_ALL=C grep -acE "$copies_a_file" "$expanded") == 0 ]] &&
    digest=$(sha256sum <"$expanded"); then
    export CARGO_ARCHFIT_EXPANDED=$digest
    set -- "$ARCHFIT_SCCACHE" "$@"
fi
rm -f "$expanded"
exec "$@"
