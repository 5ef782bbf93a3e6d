# A C or C++ compiler that refuses to compile for this very machine. $compiler is the real one.
previous='' locked=()
for word; do
    [[ $previous != -L || $word != */toolchains/* ]] || locked+=(-Xlinker "-rpath=$word")
    previous=$word
    # A word that starts with @ names a file of further words.
    if [[ $word == *-m@(arch|cpu)=native* ]] || { [[ $word == @* ]] && grep -qsE -e '-m(arch|cpu)=native' "${word#@}"; }; then
        echo "error: -march=native would tie the image to this machine's CPU, and crash on older ones" >&2
        echo "  hint: turn it off under \`cargo.env\`; for ggml, as in whisper-rs, that is \`GGML_NATIVE: \"OFF\"\`" >&2
        exit 1
    fi
done
# conda-forge's gcc would write its own folder into a library that may ship.
specs=${compiler%/*}/../archfit.specs
[[ " $* " != *" -shared "* || ! -f $specs ]] || set -- "-specs=$specs" "$@"
# rustc links a build script with this machine's cc, and the script must find the locked libraries.
[[ " $* " != *" -nodefaultlibs "* || -f $specs ]] || set -- "$@" "${locked[@]}"
exec "$compiler" "$@"
