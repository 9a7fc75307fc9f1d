"""Operators whose sizes are computed in floats still have one graph for all sizes."""

import keirin as kr
import numpy as np
import pytest
from small_models import assert_agrees, model_of, normal, saved


def assert_one_graph(path, all_inputs):
    """That it agrees with ONNX Runtime, and that only the first call is traced."""
    assert_agrees(path, all_inputs, 1e-5)
    lines = []
    model = kr.onnx.load(path, kr.Runtime(log=lambda _, line: lines.append(line)))
    for inputs in all_inputs:
        model(inputs)
    assert sum(line.startswith("tracing") for line in lines) == 1


@pytest.mark.parametrize(("start", "step"), [(0, 1), (0.5, 0.75), (40, -2.5)])
def test_a_range_of_floats_up_to_a_size(tmp_path, start, step):
    text = """(float[n] x) => (float[?] y) {
        n = Size(x)
        limit = Cast<to = 1>(n)
        y = Range(start, limit, step) }"""
    model = model_of(text, start=np.float32(start), step=np.float32(step))
    assert_one_graph(saved(model, tmp_path), [{"x": normal(n)} for n in (7, 20, 11, 33)])


@pytest.mark.parametrize("limit", [np.nan, np.inf, 1e30])
def test_an_endless_range_is_refused(limit):
    text = "(float limit) => (float[?] y) { y = Range(one, limit, one) }"
    model = kr.onnx.load(model_of(text, one=np.float32(1)))
    for usual in (4, 6):
        assert model({"limit": np.float32(usual)})["y"].tolist() == list(range(1, usual))
    with pytest.raises(kr.Error, match="a range cannot have"):
        model({"limit": np.float32(limit)})
    assert model({"limit": np.float32(-limit if limit > 0 else 0)})["y"].size == 0


@pytest.mark.parametrize(
    ("scale", "lengths"), [(1 / 300, (1200, 2100, 900)), (1.3, (11, 23, 17, 32))]
)
def test_a_resize_by_any_scale(tmp_path, scale, lengths):
    text = '(float[1, 3, n] x) => (float[1, 3, ?] y) { y = Resize<mode = "linear">(x, , scales) }'
    model = model_of(text, scales=np.float32([1, 1, scale]))
    assert_one_graph(saved(model, tmp_path), [{"x": normal(1, 3, n)} for n in lengths])


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel"])
def test_a_table_of_positions_stretched_to_the_image(tmp_path, coordinates):
    text = f"""(float[2, 5, h, w] x) => (float[2, 5, h, w] y) {{
        size = Shape(x)
        leading = Shape<end = 2>(x)
        square = Concat<axis = 0>(leading, sides)
        table = Reshape(flat, square)
        positions = Resize<mode = "cubic", coordinate_transformation_mode = "{coordinates}">
                          (table, , , size)
        y = Add(x, positions) }}"""
    model = model_of(text, flat=normal(630), sides=np.int64([9, 7]))
    sizes = [(4, 13), (6, 5), (20, 3), (12, 31)]
    assert_one_graph(saved(model, tmp_path), [{"x": normal(2, 5, *size)} for size in sizes])


def test_sizes_that_a_scatter_counts(tmp_path):
    text = """(int64[n] ids, float[n] x) => (float[?] a, float[?] b) {
        shape = Shape(ids)
        ones = ConstantOfShape<value = int64[1] {1}>(shape)
        counts = ScatterElements<reduction = "add">(zeros, ids, ones)
        a, b = Split(x, counts) }"""
    model = model_of(text, zeros=np.int64([0, 0]))
    inputs = [{"ids": np.int64(np.arange(n) % 3 == 0), "x": normal(n)} for n in (20, 31, 2000)]
    assert_agrees(saved(model, tmp_path), inputs, 0)
