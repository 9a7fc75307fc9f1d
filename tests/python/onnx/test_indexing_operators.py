"""Gathers and scatters, whose indices may change from call to call."""

import keirin as kr
import numpy as np
import pytest
from small_models import assert_agrees, assert_one_plan, model_of, normal, saved


@pytest.mark.parametrize("reduction", ["none", "add", "mul", "min", "max"])
@pytest.mark.parametrize(
    ("kind", "indices", "updates"), [("ND", (20, 1), (20, 40)), ("Elements", (20, 40), (20, 40))]
)
def test_one_plan_scatters_to_any_indices(kind, indices, updates, reduction, tmp_path):
    text = f"""(float[30, 40] x, int64{list(indices)} at, float{list(updates)} new)
        => (float[30, 40] y) {{ y = Scatter{kind}<reduction = "{reduction}">(x, at, new) }}"""
    calls = [
        {
            "x": normal(30, 40),
            "at": np.random.default_rng(seed).integers(-30, 30, indices),
            "new": normal(*updates),
        }
        for seed in range(2)
    ]
    assert_agrees(saved(model_of(text), tmp_path), calls)
    assert_one_plan(model_of(text), calls)


def test_known_indices_can_make_a_shape(tmp_path):
    text = """(float[a, b, c] x) => (float[] y) {
        dims = Shape(x)
        swapped = GatherElements(dims, order)
        last = GatherND(dims, corner)
        first = ScatterElements(swapped, front, last)
        shape = ScatterND(first, corner, rest)
        y = Reshape(x, shape)
    }"""
    arrays = {"order": [1, 0, 2], "corner": [[-1]], "front": [0], "rest": [-1]}
    model = kr.onnx.load(saved(model_of(text, **arrays), tmp_path))
    assert model({"x": normal(2, 3, 4)})["y"].shape == (4, 2, 3)


def test_a_scatter_without_coordinates_updates_the_whole():
    text = "(float[2, 3] x, float[1, 2, 3] u) => (float[2, 3] y) { y = ScatterND(x, none, u) }"
    model = kr.onnx.load(model_of(text, none=np.zeros((1, 0), np.int64)))
    updates = normal(1, 2, 3)
    assert np.array_equal(model({"x": normal(2, 3), "u": updates})["y"], updates[0])
