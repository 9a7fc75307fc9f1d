"""Damaged files, and models that ask for too much: a quick, clear error, and no more."""

import subprocess
import sys

import keirin as kr
import numpy as np
import pytest
from small_models import minilm, model_of, normal, saved

# Runs `script` with `model` as a path, where it has this much more memory and processor time.
CAPPED = """
import resource, sys, numpy as np, keirin as kr
path, runtime = sys.argv[1], kr.Runtime(threads=1)
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + (512 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
"""


def run_capped(script, path):
    command = [sys.executable, "-c", CAPPED + script, path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def doubling_functions(depth):
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    bodies = ["y = Neg(x)", *(f"z = local.F{n}(x) y = local.F{n}(z)" for n in range(depth))]
    functions = [f"{header} F{n}(x) => (y) {{ {body} }}" for n, body in enumerate(bodies)]
    return model_of(f"(float[2] x) => (float[] y) {{ y = local.F{depth}(x) }}" + "".join(functions))


def of_body(body, opset=18, **weights):
    return model_of(f"(float[2] x) => (float[] y) {{ {body} }}", opset, **weights)


SCAN = """e = ConstantOfShape(dims)
    y = Scan({}e) <num_scan_inputs = 1, body = b (float[0] a) => (float[0] t) {{ t = Neg(a) }}>"""


@pytest.mark.parametrize(
    "model",
    [
        doubling_functions(30),
        doubling_functions(18),
        of_body(f"y = Split<num_outputs = {2**30}>(x)"),
        of_body("r = Range(zero, end, one) y = Reshape(x, r)", zero=0, end=2**29, one=1),
        of_body(SCAN.format(""), dims=[10**12, 0]),
        of_body(SCAN.format('"", '), 8, dims=[60000, 60000, 0]),
    ],
    ids=["functions", "fewer functions", "split", "range", "empty scan", "empty batch of scans"],
)
def test_a_small_file_that_asks_for_too_much_is_refused_before_it_gets_it(tmp_path, model):
    script = """
try:
    kr.onnx.load(path, runtime)({"x": np.float32([1, 2])})
except kr.Error as error:
    print(error.code.name)
"""
    assert run_capped(script, saved(model, tmp_path)) in ("invalid_argument\n", "unsupported\n")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (of_body("y = Add(x, w)", w=np.int64([1, 2])), r"\(Add\).*(f32|float).*(s64|int64)"),
        (of_body("y, z = Relu(x)"), r"\(Relu\).*outputs?"),
    ],
)
def test_a_node_that_breaks_its_schema_is_named(model, message):
    with pytest.raises(kr.Error, match=message):
        kr.onnx.load(model)({"x": normal(2)})


def test_any_flipped_bit_gives_a_result_or_an_error_of_ours(tmp_path):
    text = """(float[n, 1, 3, 3] x) => (float[n, 2] y) {
        c = Conv<pads = [1, 1, 0, 0]>(x, w)
        p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c)
        f = Reshape(p, shape)
        y = Softmax<axis = 1>(f)
    }"""
    path = saved(model_of(text, w=normal(2, 1, 2, 2), shape=[-1, 2]), tmp_path)
    script = """
data, refused = open(path, "rb").read(), 0
for bit in range(8 * len(data)):
    damaged = bytearray(data)
    damaged[bit // 8] ^= 1 << bit % 8
    try:
        model = kr.onnx.load(damaged, runtime)
        repr((model.inputs, model.outputs, model.metadata))
        model({"x": np.ones((2, 1, 3, 3), np.float32)})
    except kr.Error:
        refused += 1
print(refused / (8 * len(data)))
"""
    assert 0.3 < float(run_capped(script, path)) < 1


def test_running_out_of_memory_has_a_reason_and_leaves_the_model_usable(tmp_path):
    text = """(float[n, 1] x) => (float[n, n] y, float[n, 1] sums) {
        t = Transpose(x)
        y = MatMul(x, t)
        ranked = Softmax<axis = 0>(y)
        sums = MatMul(ranked, x)
    }"""
    script = """
model = kr.onnx.load(path, runtime)
for output in ("y", "sums"):
    try:
        model({"x": np.ones((40000, 1), np.float32)}, [output])
    except MemoryError as error:
        assert isinstance(error, kr.Error) and error.code is kr.ErrorCode.out_of_memory
        print(error)
    assert model({"x": np.ones((4, 1), np.float32)}, [output])[output][3, 0] == 1
"""
    reasons = run_capped(script, saved(model_of(text), tmp_path)).splitlines()
    assert len(reasons) == 2
    assert all("bytes" in reason or "GiB" in reason for reason in reasons), reasons


def test_a_batch_too_large_for_minilm_is_told_its_bytes_and_its_inputs():
    script = """
model = kr.onnx.load(path, runtime)
try:
    model({port.name: np.ones((16384, 512), np.int64) for port in model.inputs})
except kr.OutOfMemoryError as error:
    print(error)
"""
    reason = run_capped(script, minilm())
    assert "bytes for intermediates" in reason and '"input_ids" [16384, 512]' in reason, reason
