#!/bin/sh
# Uses a built Keirin as another project would. The status is 77, a skip, if a tool is missing.
# Usage: package.sh WAY CMAKE SOURCE_FOLDER BUILD_FOLDER ENVIRONMENT_FOLDER
set -eu
way=$1 cmake=$2 source=$3 build=$4 environment=$5
export KEIRIN_STORE=none CMAKE_GENERATOR="Unix Makefiles"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# Nothing may depend on where the package was put.
"$cmake" --install "$build" --prefix "$scratch/elsewhere" >/dev/null
mv elsewhere prefix
libraries=$(dirname "$(find "$scratch/prefix" -name libkeirin.so)")

build_project() {
  "$cmake" -S "$source/$1" -B project -DCMAKE_PREFIX_PATH="$scratch/prefix"
  "$cmake" --build project
}

test_symbols() {
  readelf --dynamic "$libraries/libkeirin.so" | grep 'SONAME.*\[libkeirin\.so\.[0-9]'
  nm --dynamic --defined-only --demangle "$libraries/libkeirin.so" | cut -d ' ' -f 3- |
    sed -E 's/^(typeinfo|typeinfo name|vtable) for //; s/[([].*//' |
    sed -E 's/PerAxis<(long|keirin::Size)>/PerAxis/' | sort -u >symbols
  grep -x keirin::Runtime::plan symbols
  grep -x keirin_run symbols
  # ONNX Runtime prescribes the names of a provider's two entry points.
  test "$(grep -cxE 'CreateEpFactories|ReleaseEpFactory' symbols)" -eq 2
  sed -i -E '/^(CreateEpFactories|ReleaseEpFactory)$/d' symbols
  # Each name is of the C interface or in namespace keirin, and begins with a word of the headers.
  if grep -vE '^keirin(_\w+|::(\w+::)*(~?\w+|operator.*))$' symbols; then return 1; fi
  if grep -E '^keirin::(detail|engines)::' symbols; then return 1; fi
  for name in $(sed -E 's/^keirin::(\w+).*/\1/' symbols | uniq); do
    grep -qrw "$name" prefix/include || { echo "$name is exported, but not public" && return 1; }
  done
}

test_find_package() {
  build_project examples
  "$cmake" --build project --target test
}

test_plugin() {
  build_project examples/engine
  prefix/bin/keirin bench --plugin="$scratch/project/libexample_softmax.so" --all-candidates \
    --softmax --stag=ab,ba --inplace=false,true 130x7 3x1000 | tee report
  grep -q 'failed:0' report
  # Two configs, each in two layouts, in place or not, on two shapes.
  test "$(grep -c 'PASSED.*example\.softmax' report)" -eq 16
}

test_pkg_config() {
  command -v pkg-config || exit 77
  flags=$(PKG_CONFIG_PATH="$libraries/pkgconfig" pkg-config --cflags --libs keirin)
  eval "\"\$CXX\" -std=c++20 ${CXXFLAGS-} \"\$source/examples/first_plan.cpp\" $flags -o program"
  LD_LIBRARY_PATH=$libraries ./program
  eval "cc -std=c99 \"\$source/examples/run_model.c\" $flags -o program"
  LD_LIBRARY_PATH=$libraries ./program "$source/examples/scale.onnx"
}

# The library that is already built stands in for the parent's, which would take minutes.
test_add_subdirectory() {
  "$cmake" -S "$source/tests/package/parent" -B project -DKEIRIN_ENVIRONMENT="$environment" \
    -DKEIRIN_WITH_CUDA=OFF
  mkdir -p project/keirin/lib
  cp -P "$build"/lib/libkeirin.so* project/keirin/lib
  "$cmake" --build project --target program/fast
  project/program
}

"test_$way"
