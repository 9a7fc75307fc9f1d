#!/bin/bash
# Installs a wheel in fresh environments outside the checkout, and uses it there without a compiler.
# Usage, from the checkout's root: wheel.sh WHEEL OLDEST_PYTHON NEWEST_PYTHON
set -euo pipefail
checkout=$PWD wheel=$(realpath "$1") oldest=$(realpath "$2") newest=$(realpath "$3")
[[ $wheel == *-abi3-manylinux_*.whl ]]
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH LD_LIBRARY_PATH
export KEIRIN_STORE=none

# Runs a command with no programs to hand but the environment's.
alone() { PATH="$scratch/environment/bin" "$@"; }
install() { alone pip install --quiet --disable-pip-version-check --only-binary=:all: "$@"; }

use_with() {
  "$1" -m venv --clear environment
  install "$wheel"
  for modules in "keirin, numpy" "numpy, sqlite3, keirin"; do
    alone python - <<END
import $modules
from pathlib import Path

graph = keirin.Graph()
graph.output("y", keirin.relu(graph.input("x", keirin.f32, (2,))))
assert keirin.Runtime().plan(graph)({"x": numpy.float32([-1, 2])})["y"].tolist() == [0, 2]
package = Path(keirin.__file__).parent
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
END
  done

  alone python - <<END
from importlib.metadata import entry_points, files

assert entry_points(group="torch_dynamo_backends")["keirin"].value == "keirin.torch:backend"
assert "keirin/torch/operators/norms.py" in map(str, files("keirin"))
END

  alone keirin bench --softmax 3x100 | grep 'passed:1 .*failed:0'
  alone keirin bench --softmax --mode=P --max-ms-per-prb=10 --versus=onednn 3x100 2>&1 |
    grep 'onednn is not to be had'
  alone keirin run "$checkout/examples/scale.onnx" --seconds=0 | grep 'sums f32'
  alone python -m keirin.onnx "$checkout/examples/scale.onnx" --seconds=0 | grep 'sums float32'

  # These tests lean on the interpreter and on NumPy, whose versions differ here.
  install "$wheel[onnx]" huggingface_hub pytest
  alone python -c "import keirin; keirin.onnx.Backend"
  alone pytest --quiet --rootdir="$checkout" "$checkout"/tests/python/test_{arrays,collecting}.py
}

use_with "$newest"
use_with "$oldest"

# The other tests have the newest ONNX Runtime, and this is the oldest that the provider serves.
install onnxruntime==1.23.1
alone pytest --quiet --rootdir="$checkout" "$checkout/tests/python/onnx/test_provider.py"

packages=(environment/lib/python*/site-packages)
grep -q Borgerding "$packages"/keirin-*.dist-info/licenses/THIRD_PARTY_NOTICES
# No binary looks for libraries in a fixed folder.
find "$packages/keirin" -name '*.so*' -o -path '*/bin/keirin' |
  xargs readelf --dynamic | grep -E 'R(UN)?PATH' >search_paths
awk '/(\[|:)\// { print; found = 1 } END { exit found }' search_paths
# The CUDA plugin, if there is one, looks in the folders of NVIDIA's wheels for CUDA 12 too.
if grep -q nvidia/cudnn/lib search_paths; then grep -q nvidia/cublas/lib search_paths; fi
echo "The wheel works"
