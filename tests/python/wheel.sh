#!/bin/bash
# Builds the wheel, installs it in a fresh environment outside the checkout, and uses it there.
# Usage, from the checkout's root: wheel.sh PYTHON BUILD_FOLDER
#
# PYTHON has the build's requirements. The wheel is built beside BUILD_FOLDER and with its options,
# so that ccache finds the objects of that build.
set -euo pipefail
python=$1 build=$2 checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch" "$checkout/$build-wheel"' EXIT

shared='KEIRIN_(ENVIRONMENT|WARNINGS_AS_ERRORS|WITH_AVX512|WITH_CUDA)'
shared+='|CMAKE_(CXX|CUDA)_(COMPILER|COMPILER_LAUNCHER|FLAGS)'
mapfile -t options < <(sed -nE "s/^($shared):\w+=/-Ccmake.define.\1=/p" "$build/CMakeCache.txt")
"$python" -m pip wheel . --quiet --no-deps --no-build-isolation --wheel-dir "$scratch" \
  "-Cbuild-dir=$build-wheel" "${options[@]}"
rm -rf "$build-wheel"

"$python" -m venv "$scratch/environment"
cd "$scratch"
unset PYTHONPATH LD_LIBRARY_PATH
export KEIRIN_STORE=none PATH="$scratch/environment/bin:$PATH"
pip install --quiet keirin-*.whl
grep -q Borgerding environment/lib/*/site-packages/keirin-*.dist-info/licenses/THIRD_PARTY_NOTICES

# No binary looks for libraries in a fixed folder.
find environment/lib/*/site-packages/keirin -name '*.so*' -o -path '*/bin/keirin' |
  xargs readelf --dynamic | grep -E 'R(UN)?PATH' >search_paths
awk '/(\[|:)\// { print; found = 1 } END { exit found }' search_paths
# The CUDA plugin, if there is one, looks in the folders of NVIDIA's wheels for CUDA 12 too.
if grep -q nvidia/cudnn/lib search_paths; then grep -q nvidia/cublas/lib search_paths; fi

for modules in "keirin, numpy" "numpy, sqlite3, keirin"; do
  python - <<END
import $modules
from pathlib import Path

graph = keirin.Graph()
graph.output("y", keirin.relu(graph.input("x", keirin.f32, (2,))))
assert keirin.Runtime().plan(graph)({"x": numpy.float32([-1, 2])})["y"].tolist() == [0, 2]
package = Path(keirin.__file__).parent
assert (package / "py.typed").exists() and (package / "_core.pyi").exists()
END
done

python - <<END
from importlib.metadata import entry_points, files

assert entry_points(group="torch_dynamo_backends")["keirin"].value == "keirin.torch:backend"
assert "keirin/torch/operators/norms.py" in map(str, files("keirin"))
END

keirin bench --softmax 3x100 | grep 'passed:1 .*failed:0'
keirin bench --softmax --mode=P --max-ms-per-prb=10 --versus=onednn 3x100 2>&1 |
  grep 'onednn is not to be had'

python -m keirin.onnx "$checkout/examples/scale.onnx" --seconds=0 | grep 'sums float32'
keirin run "$checkout/examples/scale.onnx" --seconds=0 | grep 'sums f32'

pip install --quiet "$(echo keirin-*.whl)[onnx]"
python -c "import keirin; keirin.onnx.Backend"

# The other tests have the newest ONNX Runtime, and this is the oldest that the provider serves.
pip install --quiet onnxruntime==1.23.1 huggingface_hub pytest
pytest --quiet --rootdir="$checkout" "$checkout/tests/python/onnx/test_provider.py"
echo "The wheel works"
