# A C or C++ compiler that refuses to compile for this very machine. $compiler is the real one.
for word; do
    # A word that starts with @ names a file of further words.
    if [[ $word == *-m@(arch|cpu)=native* ]] || { [[ $word == @* ]] && grep -qsE -e '-m(arch|cpu)=native' "${word#@}"; }; then
        echo "error: -march=native would tie the image to this machine's CPU, and crash on older ones" >&2
        echo "  hint: turn it off under \`cargo.env\`; for ggml, as in whisper-rs, that is \`GGML_NATIVE: \"OFF\"\`" >&2
        exit 1
    fi
done
exec "$compiler" "$@"
