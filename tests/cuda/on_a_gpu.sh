#!/bin/bash
# What `make test-gpu` does: builds, tests on the first GPU and measures it. See docs/gpu.md.
# Usage: on_a_gpu.sh JOBS STAGES [CMAKE_OPTION...], from the top folder. No stages means all.
set -euo pipefail
jobs=$1
all_stages="build plugin conformance memcheck racecheck bandwidth resnet50"
stages=" ${2:-$all_stages} "
shift 2
build=build/gpu
keirin=$build/bin/keirin

lacks() { echo "test-gpu needs $1" >&2 && exit 1; }
require() { for tool; do command -v "$tool" >/dev/null || lacks "$tool, which is not on the PATH"; done; }
for name in $stages; do
  [[ " $all_stages " == *" $name "* ]] || lacks "STAGES from among $all_stages, got $name"
done
if [[ $stages != " build " ]]; then
  nvidia-smi --list-gpus 2>/dev/null || lacks "an NVIDIA GPU and its driver, and nvidia-smi finds none"
fi
if [[ $stages == *check* ]]; then require compute-sanitizer; fi

# NVIDIA's wheels, which PyTorch brings, will do where cuDNN is not installed.
wheels=$(python3 -c 'import nvidia; print(*nvidia.__path__, sep="\n")' 2>/dev/null | head -1) || true
if [ -d "$wheels/cudnn" ]; then
  export CMAKE_INCLUDE_PATH=${CMAKE_INCLUDE_PATH:+$CMAKE_INCLUDE_PATH:}$wheels/cudnn/include
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$wheels/cudnn/lib:$wheels/cu13/lib:$wheels/cublas/lib
fi

if [[ $stages == *" build "* ]]; then
  require cmake ninja nvcc
  cmake -S . -B $build -G Ninja -DKEIRIN_CONDA=OFF -DFETCHCONTENT_FULLY_DISCONNECTED=ON \
    -DKEIRIN_WITH_ONEDNN=OFF -DKEIRIN_WITH_PYTHON=OFF -DKEIRIN_WITH_AVX512=OFF "$@"
  grep -q '^build keirin_cuda:' $build/build.ninja || lacks "cuDNN's headers, which CMake did not find"
  cmake --build $build --parallel "$jobs" --target keirin_cli cuda_tests cuda_benchmark conformance_tests
  echo "== Built after $SECONDS s"
  [[ $stages != " build " ]] || exit 0
fi
[[ -x $keirin ]] || lacks "its stage build to have run first"
KEIRIN_SAVE_DEVICE_PROFILE=$build/device-profile.json $keirin engines --engine=gpu | sed -n 1,4p

# Usage: stage NAME COMMAND... A stage that fails or runs out of time spoils no other, and each fits
# into a job of ten minutes.
failed=()
stage() {
  [[ $stages == *" $1 "* ]] || return 0
  echo "== $1, after $SECONDS s"
  timeout 540 "${@:2}" || failed+=("$1")
}

# Runs a test program in several parts at once. Each holds a context and cuDNN in the GPU's memory.
parts=$((jobs < 16 ? jobs : 16))
in_parts() {
  seq 0 $((parts - 1)) | GTEST_TOTAL_SHARDS=$parts xargs -P "$parts" -I PART \
    env GTEST_SHARD_INDEX=PART "$@" --gtest_brief=1
}

# Tuned plans against cuDNN's first choice, over the convolutions and the pools together.
resnet50() {
  set -o pipefail
  options=(--engine=gpu --mode=P --effort=exhaustive --versus=cuda.cudnn --max-ms-per-prb=20 --perf-template=none)
  tensors=(--dt=f16 --mb=32)
  {
    "$keirin" bench "${options[@]}" --conv "${tensors[@]}" --dir=FWD_D,BWD_D,BWD_W --alg=auto \
      --stag=axb --wtag=axb --dtag=axb --batch=workloads/resnet50 &&
      "$keirin" bench "${options[@]}" --pool "${tensors[@]}" --dir=FWD_D,BWD_D --tag=axb \
        --batch=workloads/resnet50_pools
  } | awk '{ print } /^weighted total/ { ours += $(NF - 2); theirs += $(NF - 1) } END {
    if (ours > 0) printf "ResNet-50: %.2fx of the first choice of cuDNN. The target is 1.15x.\n", theirs / ours }'
}
export -f in_parts resnet50
export parts keirin

conformance=("$build/tests/conformance_tests" "--gtest_filter=-*SameBitsOnAnyThreads/*")
export KEIRIN_TEST_GPU=cuda
stage plugin bash -c 'in_parts "$@"' - $build/tests/cuda_tests
KEIRIN_TEST_COUNT=20 stage conformance bash -c 'in_parts "$@"' - "${conformance[@]}"
# A part may reach the GPU late or never, which the sanitizer would count as a failure.
sanitizer=(compute-sanitizer --require-cuda-init no --launch-timeout 0 --report-api-errors no --error-exitcode 1)
for tool in memcheck racecheck; do
  KEIRIN_TEST_GPU=cuda.kernels KEIRIN_TEST_COUNT=5 stage $tool bash -c 'in_parts "$@"' - \
    "${sanitizer[@]}" --tool $tool "${conformance[@]}"
done
stage bandwidth $build/tests/cuda_benchmark
stage resnet50 bash -c resnet50

echo "== Done after $SECONDS s. This GPU's profile is $build/device-profile.json"
((${#failed[@]} == 0)) || { printf 'FAILED: %s\n' "${failed[@]}" >&2 && exit 1; }
