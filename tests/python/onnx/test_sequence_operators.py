"""Running sums, ranges, triangles and padding, at sizes that ONNX's node tests do not reach."""

import keirin as kr
import numpy as np
import pytest
from small_models import assert_agrees, assert_one_plan, model_of, normal, saved


@pytest.mark.parametrize(
    "body",
    [
        "y = CumSum<exclusive = 1, reverse = 1>(x, one)",
        "y = Trilu(x)",
        "y = Trilu<upper = 0>(x, k)",
        'y = Pad<mode = "reflect">(x, pads)',
    ],
)
def test_agrees_with_onnx_runtime(tmp_path, body):
    text = f"(float[2, 60, 70] x, int64 k) => (float[?, ?, ?] y) {{ {body} }}"
    model = model_of(text, one=np.int64(1), pads=np.int64([0, 3, 2, 0, 1, 5]))
    inputs = [{"x": normal(2, 60, 70), "k": np.array(k)} for k in (-3, 100)]
    assert_agrees(saved(model, tmp_path), inputs)
    assert_one_plan(model, inputs)


@pytest.mark.parametrize(("span", "delta"), [(7, 2), (-5000, -3), (4, -1)])
def test_a_range_from_a_run_time_start_needs_one_plan(span, delta):
    text = "(int64 start) => (int64[?] y) { end = Add(span, start) y = Range(start, end, delta) }"
    proto = model_of(text, span=np.int64(span), delta=np.int64(delta))
    model = kr.onnx.load(proto)
    for start in (3, 2**60 + 1):
        y = model({"start": np.array(start)})["y"]
        assert y.tolist() == list(range(start, start + span, delta))
    assert_one_plan(proto, [{"start": 0}, {"start": 1}])


def test_a_range_needs_a_step():
    text = "(float limit) => (float[?] y) { y = Range(zero, limit, zero) }"
    with pytest.raises(kr.Error, match="the step must not be 0"):
        kr.onnx.load(model_of(text, zero=np.float32(0)))({"limit": np.array(3, np.float32)})


@pytest.mark.parametrize(
    "mask",
    [
        "all = Expand(yes, size) mask = Trilu<upper = 0>(all)",
        "i = Range(zero, n, one) j = Unsqueeze(i, axes) mask = LessOrEqual(i, j)",
    ],
)
def test_no_plan_holds_a_causal_mask_of_an_inputs_length(runtime, mask):
    sizes = "dims = Shape(x) n = Gather(dims, one) size = Expand(n, two)"
    text = (
        f"(float[1, length] x) => (float[?, ?] y) {{ {sizes} {mask} y = Where(mask, x, nothing) }}"
    )
    numbers = {"zero": 0, "one": 1, "two": [2], "axes": [1], "yes": True}
    model = kr.onnx.load(model_of(text, nothing=np.float32(0), **numbers), runtime)
    inputs = {"x": normal(1, 4000)}
    expected = np.tril(np.broadcast_to(inputs["x"], (4000, 4000)))
    assert np.array_equal(model(inputs)["y"], expected)
    assert runtime.cache_statistics().packed_bytes < 1000


@pytest.mark.parametrize(
    "body",
    [
        "c = Range(start, end, delta) t = Sin(c) y = Add(x, t)",
        "c = Mul(w, w) t = Trilu(c) y = MatMul(x, t)",
    ],
)
def test_ranges_and_triangles_that_no_input_changes_are_made_once(tmp_path, body):
    bounds = dict(zip(["start", "end", "delta"], np.float32([0, 1100, 1])))
    text = f"(float[1, 1100] x) => (float[?, ?] y) {{ {body} }}"
    inputs = {"x": normal(1, 1100)}
    path = saved(model_of(text, w=normal(1100, 8), **bounds), tmp_path)
    assert len(assert_agrees(path, [inputs]).plan(inputs).steps) == 1
