# The locked nvcc, as builds get it. $nvcc is the real one.
#
# It keeps the PTX of the machine code in $ARCHFIT_PTX, where the simulator can find it, and links the
# shared runtime, which can be simulated. A caller that names no arch gets those in $ARCHFIT_GENCODE.

# nvcc hands every path to a shell, in double quotes.
refuse() {
    printf 'error: nvcc would run a part of this as a shell command: %s\n' "$1" >&2
    printf '  hint: rename it, or move the checkout to a path without $, `, " and \\\n' >&2
    exit 1
}
folder=$(pwd -P)
[[ $folder != *[\$\`\"\\]* ]] || refuse "$folder"

arguments=() output='' previous='' has_arch='' is_one_arch='' is_bare='' keeps=${ARCHFIT_PTX:+yes}
for word; do
    [[ ${word//\$ORIGIN/} != *[\$\`]* ]] || refuse "$word"
    [[ $word == -[!Io]* || $word != */*\"* ]] || refuse "$word"
    # The cc crate passes our CFLAGS on in this way, and the shell would split the path.
    if [[ $previous == -Xcompiler && $word == -ffile-prefix-map=* ]]; then
        [[ $word != *[\"\\]* ]] || refuse "$word"
        word=\"$word\"
    fi
    [[ $previous != @(-o|--output-file) ]] || output=$word
    case ${word%%=*} in
        -o | --output-file) [[ $word != *=* ]] || output=${word#*=} ;;
        -arch | --gpu-architecture | -code | --gpu-code | -gencode | --generate-code | -optf | --options-file) has_arch=yes ;;
        -fatbin | --fatbin) is_bare=yes ;;
        -cubin | --cubin) is_bare=yes is_one_arch=yes ;;
        -ptx | --ptx | -optix-ir | --optix-ir | -E | --preprocess | -M | -MM | --generate-*dependencies) keeps='' is_one_arch=yes ;;
        -keep* | --keep* | -save-temps | --save-temps | -dryrun | --dryrun | -V | --version) keeps='' ;;
    esac
    # nvcc warns of an option that is given twice.
    if [[ ! $ARCHFIT_SHARED_RUNTIME || $previous != ?(-)-cudart && ${word%%=*} != ?(-)-cudart ]]; then
        arguments+=("$word")
    elif [[ ${word#*=} == none ]]; then
        ARCHFIT_SHARED_RUNTIME='' arguments+=(-cudart=none)
    fi
    previous=$word
done
[[ ! $ARCHFIT_SHARED_RUNTIME ]] || arguments+=(-cudart=shared)
# shellcheck disable=SC2206 # The list is archfit's own, and has no wildcard.
[[ $has_arch || $is_one_arch ]] || arguments+=($ARCHFIT_GENCODE)
[[ $keeps ]] || exec "$nvcc" "${arguments[@]}"

kept=$(mktemp --directory) || exit
trap 'rm -rf "$kept"' EXIT
"$nvcc" --keep --keep-dir "$kept" "${arguments[@]}" || exit

# The simulator takes NAME.sm_86.ptx for the code that equals NAME.fatbin.
id=$ARCHFIT_PTX/$(printf '%s\0' "$folder" "$@" | sha256sum | head -c 16)
mkdir -p "$ARCHFIT_PTX" && rm -f "$id"-* || exit
shopt -s nullglob
for ptx in "$kept"/*.ptx; do
    stem=${ptx%.ptx} && stem=${stem%.compute_*} && name=$id-${stem##*/}
    module=$stem.fatbin
    [[ ! $is_bare ]] || module=$output
    [[ -f $module ]] || continue
    targets=("$(sed -n '/^\.target /{s/^\.target \([a-z_0-9]*\).*/\1/p;q}' "$ptx")")
    for cubin in "${ptx%.ptx}".sm_*.cubin; do
        cubin=${cubin%.cubin} && targets+=("${cubin##*.}")
    done
    [[ -f $name.fatbin ]] || cp -- "$module" "$name.fatbin" || exit
    for target in "${targets[@]}"; do
        [[ -f $name.$target.ptx ]] || cp -- "$ptx" "$name.$target.ptx" || exit
    done
done
