"""Infinities, NaN and the ends of a type's range, in gradients, zero points and transforms."""

import itertools
import math
from fractions import Fraction

import keirin as kr
import numpy as np
import pytest
from graphs import outputs_of
from keirin import Function, ReduceMode
from numpy.testing import assert_allclose, assert_array_equal

# Every row of four of these factors.
FACTORS = np.float32(list(itertools.product([0, np.inf, -np.inf, np.nan, -2, 3], repeat=4)))

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def gradients(function, dy, *arrays):
    return outputs_of(
        lambda graph, dy, *x: graph.gradients([kr.Seed(function(*x), dy)], x), dy, *arrays
    )


def products_of_others(x):
    return np.stack([np.delete(x, i, 1).prod(1) for i in range(x.shape[1])], 1)


def scattered(mode):
    """Every update of a row meets that row's one element."""

    def scatter(x, updates):
        zeros = kr.convert(kr.pointwise(Function.lt, updates, -np.inf), kr.s32)
        return kr.scatter(x, zeros, updates, kr.Indexing.elements, 1, mode)

    return scatter


def test_a_factor_gets_the_product_of_the_others():
    dy, expected = np.ones((len(FACTORS), 1), np.float32), products_of_others(FACTORS)
    (dx,) = gradients(lambda x: kr.reduce(x, ReduceMode.product, [1]), dy, FACTORS)
    assert_array_equal(dx, expected)
    parts = FACTORS[:, :1].copy(), FACTORS[:, 1:].copy()
    assert_array_equal(
        np.hstack(gradients(scattered(kr.ScatterMode.product), dy, *parts)), expected
    )


def exact_products_of_others(row):
    """In fractions, and then rounded to the row's type."""
    factors, largest = [Fraction(float(x)) for x in row], Fraction(float(np.finfo(row.dtype).max))
    whole, zeros = math.prod(x for x in factors if x), factors.count(0)
    others = [0 if zeros > (x == 0) else whole / (x or 1) for x in factors]
    return np.array([x if abs(x) <= largest else np.inf * np.sign(x) for x in others], row.dtype)


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 1e30), (np.float64, 1e250)])
def test_the_product_of_the_others_holds_when_the_whole_is_out_of_range(dtype, huge):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 1 / huge, huge**-0.7, 3, -huge, limits.max / 2]
    short = list(itertools.product(sizes, repeat=4))
    long = [np.repeat([huge, -1 / huge], 150), np.repeat([0.6, 1.29, 1.29], 100)]
    for x in (np.array(short, dtype), np.array(long, dtype)):
        dy, expected = np.ones((len(x), 1), dtype), [exact_products_of_others(row) for row in x]
        parts = x[:, :1].copy(), x[:, 1:].copy()
        for dx in (
            gradients(lambda t: kr.reduce(t, ReduceMode.product, [1]), dy, x),
            gradients(scattered(kr.ScatterMode.product), dy, *parts),
        ):
            rtol = 2 * x.shape[1] * limits.eps
            assert_allclose(np.hstack(dx), expected, rtol, atol=limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_two_and_the_sign_of_zero_are_exact_in_the_product_of_the_others(dtype):
    limits = np.finfo(dtype)
    powers = [[2.0**power, 1] for power in range(limits.minexp - limits.nmant, limits.maxexp)]
    for rows in (powers, [[3, 5] + [2, 0.5] * 500], [[2.0 ** (limits.maxexp - 1), 2, 3]]):
        x = np.array(rows, dtype)
        dy, expected = np.ones((len(x), 1), dtype), [exact_products_of_others(row) for row in x]
        (dx,) = gradients(lambda t: kr.reduce(t, ReduceMode.product, [1]), dy, x)
        assert_array_equal(dx, expected)
        parts = x[:, :1].copy(), x[:, 1:].copy()
        dx = np.hstack(gradients(scattered(kr.ScatterMode.product), dy, *parts))
        assert_array_equal(dx, expected)
    x = np.array([-0.0, 2, -3], dtype)
    (dx,) = gradients(lambda t: kr.reduce(t, ReduceMode.product, [0]), np.ones(1, dtype), x)
    assert dx.tobytes() == np.array([-6, 0.0, -0.0], dtype).tobytes()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("pairs", [2, 37, 500, 40000])
def test_only_the_whole_product_can_leave_the_range(dtype, pairs):
    two = [[0, 100], [2, 0.5], [2.0**-140, 2.0**127], [np.inf, 1e-30], [-(2.0**100), 2.0**-100]]
    expected = [0, 3, 3 * 2.0 ** (-13 * pairs), np.inf, 3 * (-1) ** pairs]
    for lines in (np.tile(two, pairs), np.repeat(two, pairs, 1)):
        x = np.array(np.insert(lines, 0, 3, 1), dtype)
        for data, axis in ((x, 1), (x.T.copy(), 0)):
            (y,) = outputs_of(lambda _, t, at=axis: [kr.reduce(t, ReduceMode.product, [at])], data)
            assert_array_equal(y.ravel(), np.array(expected, dtype))


def test_the_product_of_the_others_of_f16_is_rounded_once():
    x = np.float16([[60000, 60000, 2**-24, 3], [0, 60000, 60000, 0]])
    (dx,) = gradients(lambda t: kr.reduce(t, ReduceMode.product, [1]), np.float16([[1], [1]]), x)
    assert_array_equal(dx, [exact_products_of_others(row) for row in x], strict=True)


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_factor_of_a_running_product_gets_the_products_of_the_others(exclusive):
    dy, expected = np.ones_like(FACTORS), np.zeros_like(FACTORS)
    expected[:, 0] = 1
    for end in range(2, 4 if exclusive else 5):
        expected[:, :end] += products_of_others(FACTORS[:, :end])
    (dx,) = gradients(lambda x: kr.scan(x, ReduceMode.product, 1, exclusive), dy, FACTORS)
    assert_array_equal(dx, expected)


def test_a_running_product_that_underflows_keeps_its_gradient():
    tiny = np.float32([1e-30, 1e-30])
    (dx,) = gradients(lambda x: kr.scan(x, ReduceMode.product), np.float32([0, 1]), tiny)
    assert_array_equal(dx, tiny)
    x = np.float32([[0, 0, 1e30, 1e30], [1e-30, 1e-30, 1, 1]])
    (dx,) = gradients(
        lambda t: kr.scan(t, ReduceMode.product, 1), np.float32([[0, 0, 0, 1]] * 2), x
    )
    assert_array_equal(dx, np.float32([[0, 0, 0, 0], [1e-30, 1e-30, 0, 0]]))


@pytest.mark.parametrize(("dtype", "huge"), [(np.float32, 1e30), (np.float64, 1e200)])
@pytest.mark.parametrize(("exclusive", "reverse"), list(itertools.product([False, True], repeat=2)))
def test_a_running_product_out_of_range_keeps_its_gradient(dtype, huge, exclusive, reverse):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, 1 / huge, 3, huge, limits.max]
    long = [[1 / huge] * 15 + [huge] * 15, [huge] * 15 + [1 / huge] * 15]

    def exact(row, weights):
        factors = [Fraction(float(x)) for x in row]
        for at in range(len(row)):
            total = sum(
                Fraction(float(weights[end - 1 + exclusive]))
                * math.prod(factors[:at] + factors[at + 1 : end])
                for end in range(at + 1, len(row) + 1 - exclusive)
            )
            yield float(total) if total <= float(limits.max) else np.inf

    order = slice(None, None, -1 if reverse else 1)
    for x in (np.array(list(itertools.product(sizes, repeat=3)), dtype), np.array(long, dtype)):
        dy = np.random.default_rng(0).choice(np.array([0, 0.7, 1.1, 5 / huge], dtype), x.shape)
        (dx,) = gradients(
            lambda t: kr.scan(t, ReduceMode.product, 1, exclusive, reverse),
            dy[:, order].copy(),
            x[:, order].copy(),
        )
        expected = np.array([list(exact(*line)) for line in zip(x, dy)], dtype)
        assert_allclose(dx[:, order], expected, x.shape[1] * limits.eps, limits.smallest_subnormal)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_gradient_of_a_running_product_has_a_gradient(dtype):
    def second(graph, x):
        (first,) = graph.gradients([kr.Seed(kr.scan(x, ReduceMode.product))], [x])
        return graph.gradients([kr.Seed(first)], [x])

    # The first gradients add up to 1 + a + b + ab + ac + bc.
    assert_allclose(outputs_of(second, np.array([2, 3, 5], dtype))[0], [9, 8, 5], rtol=1e-6)
    assert_allclose(outputs_of(second, np.array([2, 0, 5], dtype))[0], [6, 8, 2], rtol=1e-6)


def test_an_integer_mean_wraps_in_the_sum_as_in_pytorch():
    mean = scattered(kr.ScatterMode.mean)
    for x, expected in ((np.uint8([[255]]), 127), (np.int16([[32767]]), -1)):
        assert outputs_of(lambda _, *t: [mean(*t)], x, x)[0] == expected


def test_only_a_maximum_gets_its_gradient():
    x, dy = (
        np.float32([[1, 5, 2], [3, np.nan, 4], [np.nan, 1, 2]]),
        np.float32([[np.inf], [7], [8]]),
    )
    expected = [[0, np.inf, 0], [0, 7, 0], [8, 0, 0]]
    assert_array_equal(gradients(lambda t: kr.reduce(t, ReduceMode.max, [1]), dy, x)[0], expected)
    parts = x[:, :1].copy(), x[:, 1:].copy()
    assert_array_equal(np.hstack(gradients(scattered(kr.ScatterMode.max), dy, *parts)), expected)


def test_the_gradient_of_an_angle_holds_at_any_radius():
    a, b = np.float32([1e-25, 1e20, 3]), np.float32([1e-25, -1e20, 4])
    da, db = gradients(lambda *t: kr.pointwise(Function.atan2, *t), np.ones_like(a), a, b)
    assert_allclose(da, [5e24, -5e-21, 4 / 25], rtol=1e-6)
    assert_allclose(db, [-5e24, -5e-21, -3 / 25], rtol=1e-6)


def test_an_angle_does_not_change_with_an_infinite_side():
    a, b = np.float32([np.inf]), np.float32([1])
    assert gradients(lambda *t: kr.pointwise(Function.atan2, *t), b, a, b)[0] == 0


def test_the_gradient_of_a_product_has_a_gradient():
    def second(graph, x):
        (first,) = graph.gradients([kr.Seed(kr.reduce(x, ReduceMode.product, [0]))], [x])
        return graph.gradients([kr.Seed(first)], [x])

    assert_allclose(outputs_of(second, np.float32([2, 3, 5]))[0], [8, 7, 5], rtol=1e-6)
    assert_allclose(outputs_of(second, np.float32([0, 3, 5]))[0], [8, 5, 3], rtol=1e-6)
    assert_allclose(outputs_of(second, np.float32([-0.0, 3, 5]))[0], [8, 5, 3], rtol=1e-6)
    assert_allclose(outputs_of(second, np.float32([1e-25, 3e-25]))[0], [1, 1], rtol=1e-6)


def test_an_angle_takes_any_number_beside_integers():
    (y,) = outputs_of(lambda _, x: [kr.pointwise(Function.atan2, x, -1)], np.uint8([0, 1]))
    assert_allclose(y, [math.pi, 0.75 * math.pi], rtol=1e-6)


def test_no_gradient_is_asked_of_boxes_that_are_made_from_positions():
    def pooled(image):
        corner = kr.convert(kr.reshape(kr.argmax(kr.reshape(image, [4])), [1, 1]), kr.f32)
        boxes = kr.concat([corner, corner, corner + 1, corner + 1], 1)
        return kr.roi_align(image, boxes, kr.argmax(kr.reshape(image, [4])), size=[1, 1])

    (dx,) = gradients(pooled, np.ones((1, 1, 1, 1), np.float32), np.float32([[[[9, 1], [2, 3]]]]))
    assert_array_equal(dx.ravel(), [1, 0, 0, 0])


def test_a_transform_of_f32_is_f32_whatever_it_is_converted_to():
    x = np.float32([[0.1, 0.7, 0.3], [3e38, 3e38, 0]])
    (wide,) = outputs_of(lambda _, t: [kr.convert(kr.rfft(t), kr.f64)], x)
    assert_array_equal(wide, outputs_of(lambda _, t: [kr.rfft(t)], x)[0])


def test_zero_points_at_the_ends_of_s64():
    x, zero_points = np.int64([2**63 - 1, -(2**63), 2**62 + 1]), np.int64([-1, 1, 2**62])
    (y,) = outputs_of(lambda _, t, z: [kr.dequantize(t, zero_point=z)], x, zero_points)
    assert_array_equal(y, [2.0**63, -(2.0**63), 1])
    floats, zero_points = np.float32([2**64, -(2**64)]), np.int64([-(2**63), 2**63 - 1])
    (y,) = outputs_of(lambda _, t, z: [kr.quantize(t, kr.s64, zero_point=z)], floats, zero_points)
    assert y.tolist() == [2**63 - 1, -(2**63)]


def test_a_product_subtracts_a_wide_zero_point_before_it_rounds():
    operands = np.int32([[2**24 + 1]]), np.int32([2**24]), np.float32([[3]])
    (y,) = outputs_of(lambda _, x, z, w: [kr.dequantize(x, zero_point=z) @ w], *operands)
    assert y.item() == 3


@pytest.mark.parametrize("zero", [2**23 + 1, 2**24 + 1, -(2**24) - 1])
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_product_of_bytes_subtracts_a_wide_zero_point_as_an_integer(zero, dtype, is_constant):
    zero, stored = np.array([zero], dtype), np.full((32, 32), 3, np.uint8)
    first = np.eye(32, dtype=np.float32)[:1]

    def products(graph, z, floats, ones, scales):
        if is_constant:
            z = graph.constant("z", kr.Constant(zero))
        wide = kr.dequantize(graph.constant("w", kr.Constant(stored)), zero_point=z)
        grouped = kr.dequantize(ones, scale=scales)
        return [floats @ wide, wide @ kr.transpose(floats, [1, 0]), grouped @ wide]

    for y in outputs_of(products, zero, first, np.int8(first), np.ones((1, 2), np.float32)):
        assert (y == np.float32(3 - zero)).all()


def test_small_constant_zero_points_take_no_steps_in_64_bits():
    graph = kr.Graph()
    zero_points = graph.constant("z", kr.Constant(np.int32([1, 2, 3])))
    graph.output("y", kr.dequantize(graph.input("x", kr.u8, [5, 3]), zero_point=zero_points))
    assert "s64" not in str(kr.Runtime().plan(graph))


def windows_of(x):
    return np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 3), (2, 3))


def by_winograd(function, *arrays):
    only = kr.Filter(keep=["[tile=4]"])
    return outputs_of(lambda _, *t: [function(*t)], *arrays, filter=only)[0]


def assert_each_within_winograds_bound(found, expected, axis):
    for part, exact in zip(np.moveaxis(found, axis, 0), np.moveaxis(expected, axis, 0)):
        assert_allclose(part, exact, rtol=0, atol=2e-5 * np.abs(exact).max())


def one_subnormal_one_large(shapes, which, axis):
    """Two factors, of which one has a subnormal slice along the axis."""
    random = np.random.default_rng(0)
    factors = [random.normal(size=shape) * 1e5 for shape in shapes]
    np.moveaxis(factors[which], axis, 0)[1] *= 1e-47
    return [np.float32(factor) for factor in factors]


@pytest.mark.parametrize("which", [0, 1])
def test_winograd_keeps_its_bound_on_a_subnormal_image_or_filter(which):
    x, w = one_subnormal_one_large([(2, 16, 12, 12), (16, 16, 3, 3)], which, 0)
    expected = np.einsum("ncyxij,kcij->nkyx", windows_of(x), np.float64(w))
    assert_each_within_winograds_bound(by_winograd(kr.conv, x, w), expected, which)


@pytest.mark.parametrize("sizes", [(1e-22, 1e-20), (1e-28, 1e-14), (1e-14, 1e-28)])
def test_winograd_stands_aside_for_subnormal_products_of_normal_factors(sizes):
    random = np.random.default_rng(0)
    x = np.float32(random.normal(size=(2, 16, 12, 12)) * sizes[0])
    w = np.float32(random.normal(size=(16, 16, 3, 3)) * sizes[1])
    dy = np.float32(random.normal(size=(2, 16, 10, 10)) * sizes[1])
    # Six deviations of a sum of 200 terms, each rounded to a multiple of the least subnormal.
    bound = 6 * math.sqrt(200 / 12) * 2.0**-149
    y = by_winograd(kr.conv, x, w)
    assert_allclose(y, np.einsum("ncyxij,kcij->nkyx", windows_of(x), np.float64(w)), 0, bound)
    dw = by_winograd(lambda *t: kr.conv_weight_gradient(*t, [16, 16, 3, 3]), x, dy)
    expected = np.einsum("ncyxij,nkyx->kcij", windows_of(x), np.float64(dy))
    assert_allclose(dw, expected, 0, bound)


@pytest.mark.parametrize("which", [0, 1])
def test_winograds_weight_gradient_keeps_its_bound_on_a_subnormal_channel(which):
    x, dy = one_subnormal_one_large([(2, 16, 12, 12), (2, 16, 10, 10)], which, 1)
    expected = np.einsum("ncyxij,nkyx->kcij", windows_of(x), np.float64(dy))
    dw = by_winograd(lambda *t: kr.conv_weight_gradient(*t, [16, 16, 3, 3]), x, dy)
    assert_each_within_winograds_bound(dw, expected, 1 - which)


@pytest.mark.parametrize(
    ("dtype", "factors", "seed"),
    [
        (np.float16, [300, 300, 0.01], 0.01),
        (np.float16, [300, 300, 0.01], 0),
        (np.float16, [1e-4, 1e-4, 100], 1024),
        (np.float32, [1e20, 1e20, 1e-20], -1e-10),
        (np.float32, [1e20, 1e20, 1e-20], 0),
        (np.float32, [1e-25, 1e-25, 1e20], 1e20),
        (np.float32, [np.inf, 2, 3], 0),
        (np.float32, [0, -2, 3], np.inf),
        (np.float32, [0, -2, 3], np.nan),
        (np.float32, [1e-30, 1e-30, -3], np.inf),
    ],
)
def test_a_seed_may_bring_a_products_gradient_back_into_range(dtype, factors, seed):
    x, dy = np.array(factors, dtype), np.array([seed], dtype)
    with np.errstate(invalid="ignore"):
        expected = [np.delete(np.float64(x), at).prod() * np.float64(dy[0]) for at in range(3)]
    (found,) = gradients(lambda t: kr.reduce(t, ReduceMode.product, [0]), dy, x)
    assert_allclose(found, np.array(expected).astype(dtype), 4 * np.finfo(dtype).eps)


def test_a_seed_of_f64_may_lie_outside_the_range_of_the_factors():
    x, dy = np.float32([[1e-30, 1e-30, 1e-30], [1e30, 1e30, 1e30]]), np.float64([[1e70], [1e-70]])
    (dx,) = gradients(lambda t: kr.convert(kr.reduce(t, ReduceMode.product, [1]), kr.f64), dy, x)
    assert_allclose(dx, [[1e10] * 3, [1e-10] * 3], rtol=1e-6)


@pytest.mark.parametrize("seed", [1.5, 0, -1e-30, 1e30])
@pytest.mark.parametrize("by_scatter", [False, True])
def test_the_gradient_of_a_product_has_a_gradient_by_its_seed(by_scatter, seed):
    def second(graph, x, dy):
        if by_scatter:
            y = scattered(kr.ScatterMode.product)(kr.slice(x, 1, 0, 1), kr.slice(x, 1, 1, 3))
        else:
            y = kr.reduce(x, ReduceMode.product, [1])
        (first,) = graph.gradients([kr.Seed(y, dy)], [x])
        return graph.gradients([kr.Seed(first)], [dy])

    x = np.float32([[2, 3, 5], [2, 0, 5]])
    (by_seed,) = outputs_of(second, x, np.full((2, 1), seed, np.float32))
    assert_allclose(by_seed, [[15 + 10 + 6], [10]], rtol=1e-6)


def test_a_function_of_a_product_has_a_second_gradient():
    def second(graph, x):
        y = kr.reduce(x, ReduceMode.product, [0])
        (first,) = graph.gradients([kr.Seed(y * y)], [x])
        return graph.gradients([kr.Seed(first)], [x])

    assert_allclose(outputs_of(second, np.float32([2, 3, 5]))[0], [1410, 1040, 672], rtol=1e-6)


@pytest.mark.parametrize("function", [Function.round, Function.floor, Function.trunc])
def test_no_gradient_passes_a_rounding(function):
    x, dy = np.float32([0.3, 1.7, -2.2]), np.float32([1, np.inf, np.nan])
    assert_array_equal(gradients(lambda t: kr.pointwise(function, t), dy, x)[0], [0, 0, 0])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "slope"), [("expm1", np.exp), ("log1p", lambda x: np.reciprocal(1 + x))]
)
def test_expm1_and_log1p_hold_from_zero_to_the_ends_of_the_range(dtype, name, slope):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.eps, 0.5, 1 - limits.epsneg, 1, 2, 88.7, 89]
    sizes = np.array([*sizes, limits.max, np.inf, np.nan], dtype)
    x = np.concatenate([sizes, -sizes])
    with np.errstate(all="ignore"):
        values, slopes = (f(np.float64(x)).astype(dtype) for f in (getattr(np, name), slope))
    function = getattr(Function, name)
    (y,) = outputs_of(lambda _, t: [kr.pointwise(function, t)], x)
    assert_allclose(y, values, 3 * limits.eps)
    assert_array_equal(np.signbit(y[x == 0]), [False, True])
    (dx,) = gradients(lambda t: kr.pointwise(function, t), np.ones_like(x), x)
    assert_allclose(dx, slopes, 3 * limits.eps, atol=limits.smallest_subnormal)
