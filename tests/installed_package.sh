#!/bin/sh
# Installs Keirin, builds the example engine against that, and has the installed program check it.
# Usage: installed_package.sh CMAKE SOURCE_FOLDER BUILD_FOLDER [OPTION FOR CMAKE]...
set -eu
cmake=$1 source=$2 build=$3
shift 3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$cmake" --install "$build" --prefix "$scratch/prefix"
"$cmake" -S "$source/examples/engine" -B "$scratch/engine" -DCMAKE_PREFIX_PATH="$scratch/prefix" "$@"
"$cmake" --build "$scratch/engine"

"$scratch/prefix/bin/keirin" bench --plugin="$scratch/engine/libexample_softmax.so" \
  --all-candidates --softmax --stag=ab,ba --inplace=false,true 130x7 3x1000 | tee "$scratch/report"
grep -q 'failed:0' "$scratch/report"
# Two configs, each in two layouts, in place or not, on two shapes.
test "$(grep -c 'PASSED.*example\.softmax' "$scratch/report")" -eq 16
