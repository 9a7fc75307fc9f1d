#!/bin/sh
# Asking for a GPU names the part that is missing, and the CPU works all the same.
# Usage: missing_parts.sh KEIRIN LIBRARY MOCK_GPU MOCK_LIBRARIES
set -eu
keirin=$1 library=$2 mock_gpu=$3 mock_libraries=$4
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# Usage: expect TEXT ENGINE [VARIABLE=VALUE...]
expect() {
  text=$1 engine=$2
  shift 2
  if env "$@" "$keirin" engines "--engine=$engine" >"$folder/said" 2>&1 ||
    ! grep -q "$text" "$folder/said"; then
    echo "expected a failure with \"$text\", got:" && cat "$folder/said" && exit 1
  fi
  env "$@" "$keirin" bench --eltwise --alg=relu 3x5 >/dev/null
}

cp "$library" "$folder"
expect 'cannot load plugin "cuda".*libkeirin_cuda.so' gpu "LD_PRELOAD=$folder/$(basename "$library")"
if [ ! -e /dev/nvidiactl ]; then expect 'driver (libcuda.so.1) is missing\|GPU 0 is missing' gpu; fi
mock="LD_PRELOAD=$mock_gpu"
cudnn="KEIRIN_CUDNN_LIBRARY=$mock_libraries"
expect 'GPU 2 is missing: the driver shows 2' gpu:2 "$mock"
expect 'cuDNN is missing: .*nothing.so.*KEIRIN_CUDNN_LIBRARY' gpu "$mock" "KEIRIN_CUDNN_LIBRARY=$folder/nothing.so"
expect 'the file opened as cuDNN has no cudnnGetVersion' gpu "$mock" "KEIRIN_CUDNN_LIBRARY=$library"
expect 'cuBLASLt is missing: .*nothing.so' gpu "$mock" "$cudnn" "KEIRIN_CUBLASLT_LIBRARY=$folder/nothing.so"
