"""Top-k, argmax and nonzero against NumPy, and non-maximum suppression against ONNX Runtime."""

import keirin as kr
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import run_fast

DTYPES = [np.float32, np.float64, np.float16, np.int64, np.int32, np.int8, np.uint8, np.bool_]
# Dimensions, an axis and k: one long line, short rows, planes, and sorts short and long.
CASES = [
    ((70_001,), 0, 50),
    ((2, 40_000), 1, 3000),
    ((1000, 8), 1, 2),
    ((70, 300), 1, 17),
    ((2, 2100, 35), 1, 3),
    ((3, 600, 20), 1, 40),
    ((40, 37), 1, 37),
    ((9000, 3), 0, 9000),
    ((0, 5), 1, 2),
    ((4, 5), 0, 0),
]


def mixed(dims, dtype):
    """Many different values, with ties and with the type's extremes among them."""
    random = np.random.default_rng(0)
    if dtype is np.bool_:
        return random.random(dims) < 0.5
    if np.issubdtype(dtype, np.integer):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        x, special = random.integers(low, high, dims, dtype), [low, high, high - 1, 0]
    else:
        x, special = random.standard_normal(dims), [np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0]
    is_special = random.random(dims) < 0.1 / np.sqrt(max(dims))
    return np.where(is_special, random.choice(np.array(special, dtype), dims), x.astype(dtype))


def assert_top_k(runtime, x, axis, k, largest):
    def top(tensor):
        best = kr.top_k(tensor, k, axis, largest)
        return best.values, best.indices

    values, indices = run_fast(runtime, top, x)
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    expected = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(k), axis)
    np.testing.assert_array_equal(indices, expected, strict=True)
    assert values.tobytes() == np.take_along_axis(x, expected, axis).tobytes()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("dims", "axis", "k"), CASES)
def test_the_top_k_are_the_first_of_a_stable_sort(runtime, dims, axis, k, dtype):
    for largest in (False, True):
        assert_top_k(runtime, mixed(dims, dtype), axis, k, largest)


@pytest.mark.parametrize("k", [1, 5, 300, 40_000])
def test_sorted_and_equal_lines(runtime, k):
    rising = np.arange(-20_000, 20_000, dtype=np.float32)
    for x in (rising, rising // 700, rising * 0, rising * np.nan):
        for largest in (False, True):
            assert_top_k(runtime, x, 0, k, largest)


def test_a_sort_ascends_unless_told_otherwise(runtime):
    x = mixed((3, 50), np.int32)
    up, down = run_fast(runtime, lambda t: (kr.sort(t).values, kr.sort(t, 0, True).values), x)
    np.testing.assert_array_equal(up, np.sort(x))
    np.testing.assert_array_equal(down, np.sort(x, 0)[::-1])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("dims", "axis"), [case[:2] for case in CASES])
def test_the_first_or_the_last_extreme_wins(runtime, dims, axis, dtype):
    x = mixed(dims, dtype)
    for ours, numpys in ((kr.argmax, np.argmax), (kr.argmin, np.argmin)):
        first, last = run_fast(runtime, lambda t, f=ours: (f(t, axis), f(t, axis, True)), x)
        np.testing.assert_array_equal(first, numpys(x, axis, keepdims=True), strict=True)
        from_end = numpys(np.flip(x, axis), axis, keepdims=True)
        np.testing.assert_array_equal(last, dims[axis] - 1 - from_end)


def assert_listed(rows, count, expected):
    assert count == len(expected)
    np.testing.assert_array_equal(rows[:count], expected[: len(rows)])
    assert (rows[count:] == -1).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dims", [(70_001,), (3, 50, 1, 301), (5000, 2), (3, 0)])
@pytest.mark.parametrize("capacity", [None, 777])
def test_nonzero_lists_coordinates_in_order(runtime, dims, dtype, capacity):
    def listed(tensor):
        found = kr.nonzero(tensor, capacity)
        return found.rows, found.count

    x = mixed(dims, dtype)
    x[np.random.default_rng(1).random(dims) < 0.8] = 0
    rows, count = run_fast(runtime, listed, x)
    assert rows.shape == (capacity or x.size, x.ndim)
    assert_listed(rows, count, np.argwhere(x))


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(("most", "iou", "score"), [(10, 0.5, 0.3), (5000, 0.2, -1), (99, 0, 0.9)])
def test_suppression_is_onnx_runtimes(runtime, centred, most, iou, score):
    random = np.random.default_rng(0)
    places, sizes = random.uniform(0, 100, (2, 3000, 2)), random.uniform(0, 20, (2, 3000, 2))
    boxes = np.concatenate([places, sizes if centred else places + sizes - 10], 2, dtype=np.float32)
    scores = random.random((2, 3, 3000), np.float32).round(2)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 18]>
        main (float[2, 3000, 4] boxes, float[2, 3, 3000] scores) => (int64[n, 3] y)
        <int64 most = {{{most}}}, float iou = {{{iou}}}, float score = {{{score}}}> {{
            y = NonMaxSuppression<center_point_box = {centred:d}>(boxes, scores, most, iou, score)
        }}"""
    )
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def listed(*tensors):
        found = kr.non_max_suppression(
            *tensors, most_per_class=most, iou_threshold=iou, score_threshold=score, centred=centred
        )
        return found.rows, found.count

    (expected,) = session.run(None, {"boxes": boxes, "scores": scores})
    assert_listed(*run_fast(runtime, listed, boxes, scores), expected)
