#!/bin/bash
# What `make wheel` does. Usage, from the checkout's root: make_wheel.sh PYTHON BUILD_FOLDER FOLDER
#
# PYTHON has the build's requirements. The wheel is built beside BUILD_FOLDER and with its options,
# so that ccache finds the objects of that build. It replaces any wheel of Keirin in FOLDER.
set -euo pipefail
python=$1 build=$2 destination=$3
trap 'rm -rf "$build-wheel"' EXIT

shared='KEIRIN_(ENVIRONMENT|WARNINGS_AS_ERRORS|WITH_AVX512|WITH_CUDA)'
shared+='|CMAKE_(CXX|CUDA)_(COMPILER|COMPILER_LAUNCHER|FLAGS)'
mapfile -t options < <(sed -nE "s/^($shared):\w+=/-Ccmake.define.\1=/p" "$build/CMakeCache.txt")
"$python" -m pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir "$build-wheel" \
  "-Cbuild-dir=$build-wheel" "${options[@]}"

# The wheel already holds its libraries, so auditwheel only checks it and finds its manylinux tag.
rm -f "$destination"/keirin-*.whl
"$python" -m auditwheel repair --patcher none --wheel-dir "$destination" "$build-wheel"/keirin-*.whl
