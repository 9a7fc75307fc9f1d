"""Products whose activations are rounded to bytes, against the same rounding in NumPy."""

import keirin as kr
import numpy as np
import pytest

RANDOM = np.random.default_rng(0)


def rounded(x):
    blocks = x.reshape(len(x), -1, 32)
    scales = np.maximum(np.abs(blocks).max(2, keepdims=True) / np.float32(127), 2.0**-126)
    return (np.rint(blocks / scales) * scales.astype(np.float64)).reshape(x.shape)


def product(x, w, scales, zero_point, kind, runtime, *, allowed=True, **options):
    graph = kr.Graph()
    stored = kr.convert(graph.constant("w", w), kind)
    scale, zero = graph.constant("scales", scales), graph.constant("zero", zero_point)
    weights = kr.dequantize(stored, scale=scale, zero_point=zero)
    y = kr.matmul(graph.input("x", kr.f32, x.shape), weights, byte_activations=allowed)
    graph.output("y", y)
    plan = runtime.plan(graph, **options)
    return np.asarray(plan({"x": x})["y"]), plan.steps[-1].notes


def real(w, scales, zero_point):
    return (w.astype(np.float64) - zero_point) * scales.repeat(len(w) // len(scales), 0)


@pytest.mark.parametrize("instruction_set", kr.cpu_instruction_sets())
@pytest.mark.parametrize(
    ("kind", "low", "high"), [(kr.u4, 0, 15), (kr.s4, -8, 7), (kr.u8, 0, 255), (kr.s8, -128, 127)]
)
@pytest.mark.parametrize(("rows", "group"), [(1, 32), (2, 64), (7, 32), (77, 128)])
def test_each_block_is_exact_even_at_the_ends_of_the_ranges(
    instruction_set, kind, low, high, rows, group
):
    depth, columns = 384, 333
    x = RANDOM.standard_normal((rows, depth), np.float32)
    x[:, :32], x[:, 32:64], x[:, 64:96] = 3, -2, 0
    w = RANDOM.integers(low, high, (depth, columns), np.int16, endpoint=True)
    w[:, :5], w[:, 5:9] = high, low
    scales = RANDOM.standard_normal((depth // group, columns), np.float32)
    zero_point = w[0].astype(np.int32) if group == 64 else np.array(low + 3, np.int32)
    runtime = kr.Runtime(device=kr.cpu(instruction_set), threads=3)
    y, notes = product(x, w, scales, zero_point, kind, runtime)
    assert notes == [kr.Note.byte_activations]
    weights = real(w, scales, zero_point)
    assert (np.abs(y - rounded(x) @ weights) <= 1e-6 * (np.abs(x) @ np.abs(weights))).all()


def test_activations_stay_floats_unless_bytes_are_allowed():
    x = RANDOM.standard_normal((3, 64), np.float32)
    stored = RANDOM.integers(0, 16, (64, 40), np.uint8), np.float32([[2], [3]]), np.array(8, "u1")
    exact, bytewise = x @ real(*stored), rounded(x) @ real(*stored)
    assert np.abs(exact - bytewise).max() > 0.1
    for expected, options in [
        (exact, {"allowed": False}),
        (exact, {"allowed": False, "numerics": kr.Numerics(math=kr.MathMode.any)}),
        (exact, {"filter": kr.Filter(exclude=[kr.Note.byte_activations])}),
        (bytewise, {"allowed": False, "numerics": kr.Numerics(byte_activations=True)}),
    ]:
        y, _ = product(x, *stored, kr.u4, kr.Runtime(), **options)
        np.testing.assert_allclose(y, expected, atol=1e-3)


def test_a_nan_or_an_infinity_reaches_its_own_row_as_it_would_in_floats():
    x = RANDOM.standard_normal((6, 96), np.float32)
    x[1, 40], x[2, 95], x[4] = np.inf, np.nan, x[4] * 1e-30
    stored = RANDOM.integers(0, 16, (96, 50), np.uint8), np.ones((3, 50), "f4"), np.array(8, "u1")
    y, _ = product(x, *stored, kr.u4, kr.Runtime())
    with np.errstate(invalid="ignore"):
        expected = (rounded(x) @ real(*stored)).astype(np.float32)
        expected[1] = np.inf * real(*stored)[40]
    np.testing.assert_allclose(y[4] * 1e30, expected[4] * 1e30, atol=1e-3)
    np.testing.assert_allclose(y, expected, atol=1e-3)


def test_huge_scales_do_not_overflow_before_they_meet_tiny_activations():
    x = RANDOM.standard_normal((2, 64), np.float32) * np.float32(1e-30)
    scales = np.full((2, 40), 1e36, np.float32)
    stored = RANDOM.integers(0, 16, (64, 40), np.uint8), scales, np.array(8, "u1")
    y, _ = product(x, *stored, kr.u4, kr.Runtime())
    np.testing.assert_allclose(y, x @ real(*stored), atol=2e6)
