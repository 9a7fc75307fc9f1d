"""A model's inputs and outputs, and its plans for many shapes."""

import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keirin as kr
import numpy as np
import pytest
from small_models import assert_one_plan, model_of, normal

WEIGHTS = normal(64, 512)


def dense_layer(runtime=None, **options):
    text = """(float[rows, 64] x) => (float[rows, 512] y) {
        transposed = Transpose(w)
        y = MatMul(x, transposed)
    }"""
    return kr.onnx.load(model_of(text, w=WEIGHTS.T), runtime, **options)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'missing input "x"'),
        ({"x": normal(1, 64), "z": normal(1)}, 'no input "z"; it takes "x"'),
        ({"x": np.ones((1, 64))}, 'input "x" must be f32, got f64'),
        ({"x": normal(2, 63)}, r'input "x" must be \[rows, 64\], got \[2, 63\]'),
        ({"x": normal(64)}, r'input "x" must be \[rows, 64\], got \[64\]'),
        ({"x": [[1.0], []]}, 'input "x" cannot be read as an array'),
        ({"x": np.ones((1, 64), complex)}, '"x" needs a type that Keirin has, got complex128'),
        ({"x": None}, '"x" needs a type that Keirin has, got object'),
        ({"x": np.ones([1] * 9, np.float32)}, '"x" needs at most 8 axes, got 9'),
        ({0: normal(1, 64)}, "the name of an input must be a str, got 0"),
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
    with pytest.raises(kr.Error, match=r"\(Pad\): the mode 'spiral' is not supported"):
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
    many = np.zeros(5000, np.float32)
    many[-1] = 5
    assert model({"x": x, "weights": many})["y"].tolist() == x[:5].tolist()


def test_a_known_shape_reuses_its_plan():
    text = "(float[rows, 64] x) => (float[] y) { y = MatMul(x, w) }"
    assert_one_plan(model_of(text, w=WEIGHTS), [{"x": normal(2, 64, seed=n)} for n in range(2)])


def test_only_the_chosen_outputs_are_computed():
    text = """(float[n] x, int64[1] at) => (float[1] picked, float[n] negated, float[n] size) {
        picked = Gather(x, at)
        negated = Neg(x)
        size = Abs(x)
    }"""
    model, inputs = kr.onnx.load(model_of(text)), {"x": np.float32([1, -2]), "at": [7]}
    outputs = model(inputs, outputs=["size", "negated"])
    assert [(name, y.tolist()) for name, y in outputs.items()] == [
        ("size", [1, 2]),
        ("negated", [-1, 2]),
    ]
    assert len(model.plan(inputs, ["size"]).steps) == 1
    assert list(model(inputs, "size")) == ["size"]
    for wrong, message in (
        (None, "index 7"),
        (["sise"], '"sise"'),
        ([], "at least one name"),
        ([0], r"a name or a list of names, got \[0\]"),
    ):
        with pytest.raises(kr.Error, match=message):
            model(inputs, wrong)


def test_ports_and_metadata_are_as_declared():
    proto = model_of("(float16[rows, 3, ?] x) => (bool[] y) { y = IsNaN(x) }")
    proto.metadata_props.add(key="labels", value="cat, chàt")
    model = kr.onnx.load(proto)
    ports = [(port.name, port.dtype, port.dims) for port in model.inputs + model.outputs]
    assert ports == [("x", np.float16, ("rows", 3, "?")), ("y", bool, None)]
    assert model.metadata["labels"] == "cat, chàt"


def test_a_plan_profiles_on_the_inputs_of_its_call():
    text = """(float[n] x, float[1] unused) => (float[] y) {
        shape = Shape(x)
        count = Cast<to = 1>(shape)
        y = Div(x, count)
    }"""
    model, inputs = kr.onnx.load(model_of(text)), {"x": normal(5), "unused": normal(1)}
    plan = model.plan(inputs)
    assert len(plan.profile(inputs).seconds) == len(plan.steps)


def test_a_plan_refuses_an_output_that_overlaps_an_input():
    text = "(float[rows, 64] x) => (float[rows, 64] y) { y = MatMul(x, w) }"
    model, memory = kr.onnx.load(model_of(text, w=normal(64, 64))), normal(9, 64)
    plan = model.plan({"x": memory[:-1]})
    for x, y in ((memory[:-1], memory[1:]), (memory[1:], memory[:-1])):
        with pytest.raises(kr.Error, match=r'output "y" .* overlaps input "x"'):
            plan.run({"x": x, "y": y})
    np.testing.assert_array_equal(memory, normal(9, 64))


def test_a_size_that_depends_on_data_gives_several_plans():
    text = """(float[n] x) => (float[1, ?] y) {
        at = NonZero(x)
        picked = Gather(x, at)
        y = Exp(picked)
    }"""
    model, inputs = kr.onnx.load(model_of(text)), {"x": np.float32([0, 1] * 2000)}
    np.testing.assert_allclose(model(inputs)["y"], np.full((1, 2000), np.e), rtol=1e-6)
    plans, profile = model.plans(inputs), model.profile(inputs)
    assert len(plans) == 2
    assert [step.tag for step in profile.steps] == [s.tag for plan in plans for s in plan.steps]
    with pytest.raises(kr.Error, match="runs 2 plans, so use `plans`"):
        model.plan(inputs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"efort": 1}, "unknown option 'efort'; the options are .*effort"),
        ({"effort": "hard"}, 'unknown effort "hard"; choose from heuristic, measure'),
        ({"effort": 1.5}, "effort needs an Effort or its name, got 1.5"),
        ({"threads": "2"}, "threads needs an int, got '2'"),
        ({"threads": -2}, "threads"),
        ({"filter": None}, "filter needs a Filter, got None"),
        ({"runtime": 2}, "must be a Runtime or None, got int"),
    ],
)
def test_a_wrong_option_fails_at_load(options, message):
    with pytest.raises(kr.Error, match=message):
        dense_layer(**options)


def test_an_effort_may_be_named_and_races_once(tmp_path):
    rounds, x = [], normal(40, 64)
    runtime = kr.Runtime(store=tmp_path / "races")
    model = dense_layer(runtime, effort="measure", tuning=kr.Tuning(progress=rounds.append))
    np.testing.assert_allclose(model({"x": x})["y"], x @ WEIGHTS, atol=1e-4)
    assert rounds and kr.Store(tmp_path / "races").races()
    before = len(rounds), runtime.cache_statistics().misses
    model({"x": x})
    assert (len(rounds), runtime.cache_statistics().misses) == before


def test_all_models_share_one_runtimes_threads():
    def threads_with(model):
        model({"x": normal(2000, 64)})
        return len(list(Path("/proc/self/task").iterdir()))

    models = [dense_layer() for _ in range(4)]
    first, *others = map(threads_with, models)
    assert max(others) <= first


def test_threads_may_call_with_any_shapes_at_once():
    model = dense_layer(kr.Runtime(cache_bytes=1 << 16))
    inputs = [normal(rows % 73, 64) for rows in range(200)]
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
    runtime = kr.Runtime(cache_bytes=1 << 14)
    text = "(float[batch, rows, 64] x) => (float[] y) { y = MatMul(x, w) }"
    model = kr.onnx.load(model_of(text, w=WEIGHTS), runtime)
    model({"x": normal(1, 50, 64)})
    for rows in range(128):
        model({"x": normal(0, rows, 64)})  # An empty product packs nothing.
    assert runtime.cache_statistics().packed_bytes >= WEIGHTS.nbytes


def resident_bytes():
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) * 1024


def memory_after_few_and_many_shapes():
    runtime = kr.Runtime(cache_bytes=1 << 18)
    model = dense_layer(runtime)

    def plan_all(counts):
        for rows in counts:
            model.plan({"x": np.empty((rows, 64), np.float32)})
        return resident_bytes(), runtime.cache_statistics().packed_bytes

    after_few = plan_all(range(1, 300))
    # It ends on the same sizes, since the room of the latest outputs is kept for the next.
    return *after_few, *plan_all([*range(300, 3000), *range(1, 300)])


def test_memory_levels_off_and_packed_weights_stay_over_many_shapes():
    # In a new process, since the heap that other tests leave can gain huge pages at any time.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        resident, packed, resident_later, packed_later = pool.apply(
            memory_after_few_and_many_shapes
        )
    assert WEIGHTS.nbytes <= packed == packed_later <= 3 * WEIGHTS.nbytes
    assert resident_later - resident < 2 << 20
