"""Keirin as ONNX Runtime's execution provider: what it claims, and its life in a process."""

import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import keirin as kr
import numpy as np
import onnxruntime as ort
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper
from provided import KEIRIN, needs_the_provider, options_with, plain, profiled_run, provided
from small_models import model_of, normal, saved

pytestmark = needs_the_provider
SIDE = 256
ROWS = {"x": normal(100, SIDE)}
SCALER = "ai.onnx.ml.Scaler<offset = [1.0], scale = [0.5]>"
TRAINING = "b, m, s = BatchNormalization<training_mode = 1>(a, ones, ones, ones, ones)"


def layers(middle="b = Relu(a)", **weights):
    """Two large products, with these nodes between them."""
    model = model_of(
        f"""(float[100, {SIDE}] x) => (float[100, {SIDE}] y) {{
            a = MatMul(x, v)
            {middle}
            y = MatMul(b, w)
        }}""",
        v=normal(SIDE, SIDE, seed=1) / 16,
        w=normal(SIDE, SIDE, seed=2) / 16,
        **weights,
    )
    model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 3))
    return model


def kernels_that_agree(model, inputs, folder, tolerance=1e-4):
    outputs, kernels = profiled_run(model, inputs, folder)
    for found, expected in zip(outputs, plain(model).run(None, inputs), strict=True):
        assert_allclose(found, expected, atol=tolerance)
    return kernels


@pytest.mark.parametrize(
    ("middle", "left"),
    [
        (f"b = {SCALER}(a)", {"Scaler": 1}),
        ("s = Cast<to = 8>(a) b = Cast<to = 1>(s)", {"Cast": 2}),
        # One path from the first product to the last leaves Keirin, and another does not.
        ('n = ai.onnx.ml.Normalizer<norm = "L2">(a) r = Relu(a) b = Add(n, r)', {"Normalizer": 1}),
        # Only the operator's translation knows that it lacks this.
        (TRAINING, {"BatchNormalization": 1}),
    ],
)
def test_what_keirin_lacks_runs_in_onnx_runtime_between_two_groups(middle, left, tmp_path):
    model = layers(middle, ones=np.ones(SIDE, "f"))
    assert kernels_that_agree(model, ROWS, tmp_path) == {KEIRIN: 2, **left}


def test_a_node_that_only_the_reference_engine_has_is_left(tmp_path):
    middle = "d = Cast<to = 11>(a) s = Softmax(d) b = Cast<to = 1>(s)"
    assert kernels_that_agree(layers(middle), ROWS, tmp_path) == {KEIRIN: 2, "Softmax": 1}


def test_a_node_is_left_if_only_a_later_step_of_it_is_slow(tmp_path):
    # The norm of integers converts them to f64, which is fast, and then sums those.
    middle = "i = Cast<to = 6>(a) n = ReduceL2(i) f = Cast<to = 1>(n) b = Div(a, f)"
    assert kernels_that_agree(layers(middle), ROWS, tmp_path) == {KEIRIN: 2, "ReduceL2": 1}


def test_a_group_that_is_too_small_to_pay_is_left(tmp_path):
    model = layers(f"s = {SCALER}(a) t = Tanh(s) b = {SCALER}(t)")
    assert kernels_that_agree(model, ROWS, tmp_path) == {KEIRIN: 2, "Scaler": 2, "Tanh": 1}


def test_the_log_says_why_a_node_is_left(capfd):
    options = options_with()
    options.log_severity_level = 1
    model = layers(TRAINING, ones=np.ones(SIDE, "f"))
    kr.onnxruntime.session(model.SerializeToString(), options)
    (line,) = [each for each in capfd.readouterr().err.splitlines() if "Keirin leaves" in each]
    assert "1 of BatchNormalization" in line and "training" in line


def test_quantised_weights_stay_with_the_group_that_reads_them(tmp_path):
    middle = TRAINING.replace("b,", "t,") + " u = DequantizeLinear(bytes, scale) b = Gemm(t, u)"
    weights = (normal(SIDE, SIDE) * 30).astype(np.int8)
    model = layers(middle, bytes=weights, scale=np.float32(0.002), ones=np.ones(SIDE, "f"))
    assert kernels_that_agree(model, ROWS, tmp_path) == {KEIRIN: 2, "BatchNormalization": 1}


def test_a_sequence_stays_on_one_side(tmp_path):
    inside = "s = SequenceConstruct(a, a) b = SequenceAt(s, one)"
    assert kernels_that_agree(layers(inside, one=np.int64(1)), ROWS, tmp_path) == {KEIRIN: 1}
    across = f"""s = SequenceConstruct(a) m = {SCALER}(a)
                t = SequenceInsert(s, m) b = SequenceAt(t, one)"""
    kernels = kernels_that_agree(layers(across, one=np.int64(1)), ROWS, tmp_path)
    assert kernels[KEIRIN] == 2 and kernels["SequenceInsert"] == 1


@pytest.mark.parametrize("lacking", [False, True])
def test_a_branch_runs_in_keirin_whether_or_not_its_node_does(lacking, tmp_path):
    other = SCALER if lacking else "Tanh"
    middle = f"""top = ReduceMax<keepdims = 0>(a) is_large = Greater(top, one)
        b = If(is_large) <
            then_branch = yes () => (float[100, {SIDE}] p) {{ p = MatMul(a, w) }},
            else_branch = no () => (float[100, {SIDE}] q) {{ q = {other}(a) }}>"""
    model = layers(middle, one=np.float32(1))
    kernels = kernels_that_agree(model, ROWS, tmp_path)
    if not lacking:
        assert kernels == {KEIRIN: 1}
    elif [*map(int, ort.__version__.split(".")[:2])] >= [1, 25]:
        assert kernels == {KEIRIN: 3, "If": 1}
    else:
        assert kernels == {KEIRIN: 2, "If": 1, "MatMul": 1}
    kernels_that_agree(model, {"x": ROWS["x"] / 100}, tmp_path)


def test_a_branch_may_read_an_input_that_nothing_else_does():
    model = model_of(
        """(bool c, float[3, 4] x) => (float[3, 4] y) { y = If(c) <
            then_branch = yes () => (float[3, 4] p) { p = MatMul(x, w) },
            else_branch = no () => (float[3, 4] q) { q = Relu(x) }> }""",
        w=normal(4, 4),
    )
    found = provided(model, fallback=True).run(None, {"c": np.array(True), "x": normal(3, 4)})
    assert_allclose(found[0], normal(3, 4) @ normal(4, 4), atol=1e-5)


def test_a_constant_that_the_sessions_options_replace_has_the_new_value():
    options, replacement = options_with(), ort.OrtValue.ortvalue_from_numpy(normal(SIDE, SIDE))
    options.add_initializer("w", replacement)
    session = kr.onnxruntime.session(layers().SerializeToString(), options)
    expected = np.maximum(ROWS["x"] @ (normal(SIDE, SIDE, seed=1) / 16), 0) @ normal(SIDE, SIDE)
    assert_allclose(session.run(None, ROWS)[0], expected, atol=1e-3)


def test_nodes_that_nothing_reads_form_no_group(tmp_path):
    model = layers(f"b = Relu(a) s = {SCALER}(b) unread = MatMul(s, v) also = MatMul(unread, v)")
    assert kernels_that_agree(model, ROWS, tmp_path)[KEIRIN] == 1


@pytest.mark.parametrize(
    ("text", "inputs", "left"),
    [
        (
            "(float[1, 1, 3, 3, 3, 3] x) => (float[1, 1, 2, 2, 2, 2] y) { y = Conv(x, window) }",
            {"x": normal(1, 1, 3, 3, 3, 3)},
            "Conv",
        ),
        (
            "(double[n, k] x) => (double[n, 4] y) { y = MatMul(x, wide) }",
            {"x": np.ones((3, 4))},
            "MatMul",
        ),
        (
            "(float[4] x, bool trains) => (float[4] y) { y = Dropout(x, zero, trains) }",
            {"x": normal(4), "trains": np.array(True)},
            "Dropout",
        ),
        (
            '(float[4] x, bool trains) => (float[4] y) { y = Dropout(x, "", trains) }',
            {"x": np.zeros(4, "f"), "trains": np.array(True)},
            "Dropout",
        ),
        (
            "(float[n, 1, 3, 3, 3, 3] x) => (float[n, 1, 2, 2, 2, 2] y) { y = Conv(x, window) }",
            {"x": normal(1, 1, 3, 3, 3, 3)},
            "Conv",
        ),
        (
            '(double[n, 8] x) => (double[n] y) { y = Einsum<equation = "ij,jk->i">(x, long) }',
            {"x": np.ones((3, 8))},
            "Einsum",
        ),
    ],
)
def test_a_node_that_would_fail_or_be_slow_in_a_run_is_left(text, inputs, left, tmp_path, capfd):
    weights = {"window": normal(1, 1, 2, 2, 2, 2), "wide": np.eye(4), "long": np.ones((8, 200))}
    model = model_of(text, zero=np.float32(0), **weights)
    assert kernels_that_agree(model, inputs, tmp_path) == {left: 1}
    assert "slow" not in capfd.readouterr().err


def test_a_node_with_more_sizes_than_a_trace_reads_is_left(tmp_path):
    text = """(float[n, 2000] x) => (float[n, 2000] y) {
        parts = SplitToSequence<axis = 1>(x, sizes)
        y = ConcatFromSequence<axis = 1>(parts)
    }"""
    model = model_of(text, sizes=np.ones(2000, np.int64))
    assert KEIRIN not in kernels_that_agree(model, {"x": normal(2, 2000)}, tmp_path)


def test_sizes_may_change_and_a_default_may_be_overridden():
    model = model_of(
        "(float[n, 4] x, float[4] shift) => (float[n, 4] y, int64[2, m] at) "
        "{ y = Add(x, shift) at = NonZero(y) }",
        shift=np.ones(4, np.float32),
    )
    session, peer = provided(model), plain(model)
    for inputs in (
        {"x": normal(3, 4)},
        {"x": normal(0, 4)},
        {"x": normal(7, 4), "shift": normal(4)},
    ):
        for found, expected in zip(session.run(None, inputs), peer.run(None, inputs)):
            assert_array_equal(found, expected, strict=True)


def test_weights_may_lie_in_another_file(tmp_path):
    expected = plain(layers()).run(None, ROWS)[0]
    path = saved(layers(), tmp_path, save_as_external_data=True, location="weights")
    session = kr.onnxruntime.session(path, options_with(fallback=False))
    assert_allclose(session.run(None, ROWS)[0], expected, atol=1e-4)


def test_an_output_may_be_bound_to_an_inputs_buffer():
    session = provided(layers())
    value = ort.OrtValue.ortvalue_from_numpy(ROWS["x"].copy())
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    session.run_with_iobinding(binding)
    assert_array_equal(value.numpy(), session.run(None, ROWS)[0])


def test_sessions_run_at_once_and_each_for_several_callers():
    models = [layers(f"b = {name}(a)") for name in ("Relu", "Tanh", "Sigmoid")]
    sessions = [provided(model) for model in models]
    calls = [(index % 3, {"x": normal(100, SIDE, seed=index)}) for index in range(48)]
    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(lambda call: sessions[call[0]].run(None, call[1]), calls))
    peers = [plain(model) for model in models]
    for (index, inputs), (found,) in zip(calls, results):
        assert_allclose(found, peers[index].run(None, inputs)[0], atol=1e-4)


def test_it_starts_no_threads_of_its_own():
    session = provided(layers())
    gc.collect()
    threads = set(Path("/proc/self/task").iterdir())
    session.run(None, ROWS)
    assert set(Path("/proc/self/task").iterdir()) <= threads


def test_an_error_inside_a_kernel_reaches_the_caller_and_the_session_goes_on():
    model = model_of("(int64[n] at) => (float[n] y) { y = Gather(t, at) }", t=normal(5))
    session = provided(model)
    with pytest.raises(Exception, match=r"INVALID_ARGUMENT.*\b7\b"):
        session.run(None, {"at": np.int64([1, 7])})
    assert_array_equal(session.run(None, {"at": np.int64([4])})[0], normal(5)[4:])


def test_an_option_of_none_has_its_default():
    (found,) = provided(layers(), effort=None, store=None).run(None, ROWS)
    assert_array_equal(found, provided(layers()).run(None, ROWS)[0])


def test_a_race_goes_to_the_store_that_an_option_names(tmp_path):
    store = tmp_path / "races.db"
    provided(layers(), store=store).run(None, ROWS)
    assert not store.exists()
    provided(layers(), store=store, effort=kr.Effort.measure).run(None, ROWS)
    assert store.exists()


def test_kernels_may_be_skipped(capfd):
    model = model_of(
        "(float[1, 32, 24, 24] x) => (float[1, 32, 22, 22] y) { y = Conv(x, w) }",
        w=normal(32, 32, 3, 3),
    )
    for skip, engine in (("", "conv.winograd"), (["kn2row", "", "winograd"], "conv.direct")):
        options = options_with()
        options.log_severity_level = 0
        session = kr.onnxruntime.session(model.SerializeToString(), options, skip=skip)
        session.run(None, {"x": normal(1, 32, 24, 24)})
        assert engine in capfd.readouterr().err.rpartition("keirin:0")[2]


def test_numerics_are_options():
    weights = (normal(SIDE, SIDE) * 30).astype(np.int8)
    model = model_of(
        f"(float[100, {SIDE}] x) => (float[100, {SIDE}] y) "
        "{ u = DequantizeLinear(w, scale) y = Gemm(x, u) }",
        w=weights,
        scale=np.float32(0.002),
    )
    exact = ROWS["x"] @ (weights * np.float32(0.002))
    errors = [
        np.abs(provided(model, byte_activations=flag).run(None, ROWS)[0] - exact).max()
        for flag in (False, True)
    ]
    assert errors[0] < 1e-4 < errors[1] < 0.1


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"effort": "hard"}, 'effort must be one of heuristic, measure, exhaustive, got "hard"'),
        ({"threads": "two"}, 'threads must be a count, got "two"'),
        ({"deterministic": 2}, 'deterministic must be 0 or 1, got "2"'),
        ({"efort": "measure"}, 'no option "efort"'),
    ],
)
def test_a_wrong_option_is_an_error(option, message):
    with pytest.raises(Exception, match=message):
        provided(layers(), **option)


def test_the_library_can_be_unloaded_and_loaded_again(tmp_path):
    """In a process in which nothing else holds it."""
    program = """
import sys, numpy, onnxruntime as ort
library, name, model = sys.argv[1:]
for _ in range(2):
    ort.register_execution_provider_library("any name", library)
    options = ort.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    options.add_provider_for_devices([it for it in ort.get_ep_devices() if it.ep_name == name], {})
    session = ort.InferenceSession(model, options)
    print(session.run(None, {"x": numpy.ones((100, 256), "f")})[0].sum())
    del session, options
    ort.unregister_execution_provider_library("any name")
    assert name not in [it.ep_name for it in ort.get_ep_devices()]
"""
    arguments = [kr.onnxruntime.get_library_path(), KEIRIN, saved(layers(), tmp_path)]
    sums = subprocess.check_output([sys.executable, "-c", program, *arguments]).split()
    expected = plain(layers()).run(None, {"x": np.ones((100, SIDE), "f")})[0].sum()
    assert_allclose([*map(float, sums)], [expected] * 2, rtol=1e-4)
