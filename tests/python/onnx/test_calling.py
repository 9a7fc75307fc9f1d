"""A model's inputs and outputs, and its plans for many shapes."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keirin as kr
import numpy as np
import pytest
from keirin.onnx.model import CACHED_PLANS
from small_models import model_of, normal

WEIGHTS = normal(64, 512)


def dense_layer(runtime=None):
    text = """(float[rows, 64] x) => (float[rows, 512] y) {
        transposed = Transpose(w)
        y = MatMul(x, transposed)
    }"""
    return kr.onnx.load(model_of(text, w=WEIGHTS.T), runtime)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'missing input "x"'),
        ({"x": normal(1, 64), "z": normal(1)}, 'no input "z"; it takes "x"'),
        ({"x": np.ones((1, 64))}, 'input "x" must be float32, got float64'),
        ({"x": normal(2, 63)}, r'input "x" must be \[rows, 64\], got \[2, 63\]'),
        ({"x": normal(64)}, r'input "x" must be \[rows, 64\], got \[64\]'),
        ({"x": [[1.0], []]}, 'input "x" cannot be read as an array'),
        ([normal(1, 64)], "a dict of arrays by name, got list"),
    ],
)
def test_a_wrong_input_is_named(inputs, message):
    model = dense_layer()
    model({"x": normal(1, 64)})
    with pytest.raises(kr.Error, match=message):
        model(inputs)


def test_an_error_in_a_node_names_it_and_the_inputs():
    model = kr.onnx.load(
        model_of("(float[n] a, float[n] b) => (float[n] y) { [sum] y = Add(a, b) }")
    )
    with pytest.raises(kr.Error, match=r'node "sum" \(Add\): .* "a" \[2\], "b" \[3\]'):
        model({"a": normal(2), "b": normal(3)})


def test_an_unknown_mode_is_named():
    text = '(float[2] x) => (float[] y) { y = Pad<mode = "spiral">(x, pads) }'
    with pytest.raises(kr.Error, match=r"\(Pad\): 'spiral' is not supported"):
        kr.onnx.load(model_of(text, pads=[1, 1]))({"x": normal(2)})


def test_inputs_may_have_any_strides_or_be_empty():
    model = dense_layer()
    unaligned = np.frombuffer(b"." + normal(3, 64).tobytes(), np.float32, offset=1).reshape(3, 64)
    repeated = np.broadcast_to(normal(64), (3, 64))
    for x in (normal(64, 3).T, normal(6, 64)[::-2], repeated, unaligned, normal(0, 64)):
        np.testing.assert_allclose(model({"x": x})["y"], x @ WEIGHTS, atol=1e-4)


def test_outputs_may_be_inputs_constants_or_shapes_and_are_the_callers_own():
    text = "(float[n] x) => (float[n] x, bool[2] flags, int64[1] dims) { dims = Shape(x) }"
    model, x = kr.onnx.load(model_of(text, flags=[True, False])), np.float32([1, 2])
    for _ in range(2):
        outputs = model({"x": x})
        assert [array.tolist() for array in outputs.values()] == [[1, 2], [True, False], [2]]
        assert [array.dtype for array in outputs.values()] == [np.float32, bool, np.int64]
        for array in outputs.values():
            array[:] = 0


def test_a_plan_is_specialised_on_values_that_decide_shapes():
    text = """(float[6] x, float[n] weights) => (float[] y) {
        total = ReduceSum(weights)
        end = Cast<to = 7>(total)
        y = Slice(x, start, end)
    }"""
    model, x = kr.onnx.load(model_of(text, start=[0])), normal(6)
    weights = np.float32([1, 1])
    assert model({"x": x, "weights": weights})["y"].tolist() == x[:2].tolist()
    weights[0] = 3
    assert model({"x": x, "weights": weights})["y"].tolist() == x[:4].tolist()
    with pytest.warns(UserWarning, match='depends on the values of "weights"'):
        model({"x": x, "weights": np.zeros(5000, np.float32)})


def test_a_known_shape_reuses_its_plan():
    model = dense_layer()
    assert model.plan({"x": normal(2, 64)}) is model.plan({"x": normal(2, 64, seed=1)})


def test_threads_may_call_with_any_shapes_at_once():
    model = dense_layer()
    inputs = [normal(rows % (CACHED_PLANS + 9), 64) for rows in range(3 * CACHED_PLANS)]
    with ThreadPoolExecutor(4) as pool:
        for x, outputs in zip(inputs, pool.map(lambda x: model({"x": x}), inputs)):
            np.testing.assert_allclose(outputs["y"], x @ WEIGHTS, atol=1e-4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_may_plan_although_another_thread_was_planning_at_the_fork():
    planning, forked = threading.Event(), threading.Event()

    def wait_for_the_fork(problem):
        planning.set()
        forked.wait()
        return False

    runtime, x = kr.Runtime(), normal(3, 64)
    needs = {"nothing": wait_for_the_fork}
    runtime.add_engine(kr.Engine("waiting", [kr.OpKind.matmul], pytest.fail, needs=needs))
    model = dense_layer(runtime)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(model, {"x": normal(2, 64)})
        assert planning.wait(60)
        child = os.fork()
        forked.set()
        if child == 0:
            try:
                signal.alarm(60)
                os._exit(int(not np.allclose(model({"x": x})["y"], x @ WEIGHTS, atol=1e-4)))
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0


def test_packed_weights_outlive_the_eviction_of_their_plans():
    runtime = kr.Runtime()
    text = "(float[batch, rows, 64] x) => (float[] y) { y = MatMul(x, w) }"
    model = kr.onnx.load(model_of(text, w=WEIGHTS), runtime)
    model({"x": normal(1, 50, 64)})
    for rows in range(2 * CACHED_PLANS):
        model({"x": normal(0, rows, 64)})  # An empty product packs nothing.
    assert runtime.cache_statistics().packed_bytes >= WEIGHTS.nbytes


def resident_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024


def test_memory_levels_off_and_packed_weights_stay_over_many_shapes():
    runtime = kr.Runtime(cache_bytes=1 << 18)
    model = dense_layer(runtime)

    def plan_all(counts):
        for rows in counts:
            model.plan({"x": np.empty((rows, 64), np.float32)})
        return resident_bytes(), runtime.cache_statistics().packed_bytes

    resident, packed = plan_all(range(1, 300))
    resident_later, packed_later = plan_all(range(300, 3000))
    assert WEIGHTS.nbytes <= packed == packed_later <= 3 * WEIGHTS.nbytes
    assert resident_later - resident < 2 << 20
