"""Corners of operators that ONNX's node tests do not reach."""

import keirin as kr
import numpy as np
import pytest
from small_models import assert_agrees, model_of, normal, saved


def run(text, inputs, **weights):
    return kr.onnx.load(model_of(text, **weights))(inputs)["y"]


@pytest.mark.parametrize("zero_point", [0, 2, 3])
def test_quantisation_rounds_ties_before_adding_the_zero_point(zero_point):
    text = "(float[4] x) => (uint8[4] y) { y = QuantizeLinear(x, scale, zero) }"
    y = run(text, {"x": np.float32([1, 3, 5, 7])}, scale=np.float32(2), zero=np.uint8(zero_point))
    assert (y - zero_point).tolist() == [0, 2, 2, 4]


@pytest.mark.parametrize(("name", "large"), [("int32", 2**30 + 1), ("int64", 2**50 + 1)])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Add(x, three)", lambda x: x + 3),
        ("y = Div(x, three)", lambda x: np.sign(x) * (abs(x) // 3)),
        ("y = Mod(x, three)", lambda x: x % 3),
        ("y = Neg(x)", lambda x: -x),
        ("y = Relu(x)", lambda x: np.maximum(x, 0)),
        ("y = Clip(x, three)", lambda x: np.maximum(x, 3)),
        ("y = CumSum(x, zero)", np.cumsum),
        ("y = ReduceSum(x)", lambda x: [x.sum()]),
        ("y = ReduceMax(x)", lambda x: [x.max()]),
        ("big = Greater(x, three) y = Where(big, x, three)", lambda x: np.maximum(x, 3)),
    ],
)
def test_integers_beyond_the_precision_of_f32_stay_exact(name, large, body, expected):
    x = np.array([large, -7, 8, 2 - large, large - 4], name)
    text = f"({name}[5] x) => ({name}[?] y) {{ {body} }}"
    y = run(text, {"x": x}, three=np.array(3, name), zero=np.int64(0))
    np.testing.assert_array_equal(y, expected(x))


@pytest.mark.parametrize(
    ("kind", "x", "expected"),
    [
        ("ReduceL2", np.int64([3 * 2**32, 4 * 2**32]), 5 * 2**32),
        ("ReduceLogSum", np.int64([2**62] * 4), 44),
        ("ReduceLogSumExp", np.int32([2**24 + 1, 0]), 2**24 + 1),
    ],
)
def test_a_reduction_of_integers_that_fits_is_right_whatever_its_sum(kind, x, expected):
    assert run(f"({x.dtype}[n] x) => ({x.dtype}[1] y) {{ y = {kind}(x) }}", {"x": x}) == expected


def test_a_mask_of_one_column_broadcasts_in_opset_23():
    text = "(float[] q, float[] v) => (float[] y) { y = Attention(q, v, v, mask) }"
    model = kr.onnx.load(model_of(text, opset=23, mask=np.zeros((2, 1), np.float32)))
    values = np.float32([1, 2, 3, 6]).reshape(1, 1, 4, 1)
    y = model({"q": np.zeros((1, 1, 2, 1), np.float32), "v": values})["y"]
    assert y.ravel().tolist() == [3, 3]


def test_integer_products_stay_exact():
    text = "(uint8[2, 1201] x) => (int32[2, 3] y) { y = MatMulInteger(x, w, zero) }"
    inputs = {"x": np.full((2, 1201), 254, np.uint8)}
    y = run(text, inputs, w=np.full((1201, 3), 127, np.int8), zero=np.uint8(1))
    assert (y == 1201 * 253 * 127).all()


def test_casts_truncate_and_wrap():
    text = "(float[4] x) => (int8[4] y) { whole = Cast<to = 6>(x) y = Cast<to = 3>(whole) }"
    assert run(text, {"x": np.float32([-1.9, 2.9, 200, -300])}).tolist() == [-1, 2, -56, -44]


def test_a_quotient_that_is_rounded_is_exact():
    text = "(float[2000] x) => (float[2000] y) { quotient = Div(x, divisor) y = Floor(quotient) }"
    counts = np.arange(2000, dtype=np.float32)
    np.testing.assert_array_equal(run(text, {"x": 41 * counts}, divisor=np.float32(41)), counts)


def test_relative_position_buckets_are_exact_at_their_edges():
    text = """(float[n] x) => (int64[n] y) {
        ratio = Div(x, eight)
        logarithm = Log(ratio)
        share = Div(logarithm, widest)
        bucket = Mul(share, eight)
        y = Cast<to = 7>(bucket)
    }"""
    inputs = {"x": np.float32([15, 16, 31, 32, 63, 64, 127, 128])}
    y = run(text, inputs, eight=np.float32(8), widest=np.float32(np.log(16)))
    assert y.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]


def test_a_power_may_be_infinite():
    text = "(float[3] x) => (float[3] y) { y = Pow(x, exponent) }"
    y = run(text, {"x": np.float32([0.5, 1, 2])}, exponent=np.float32(np.inf))
    assert y.tolist() == [0, 1, np.inf]


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize(("length", "k"), [(0, 0), (5, 0), (9, 1), (7, 7), (64, 32), (1100, 300)])
def test_the_top_k_are_those_of_a_stable_sort_in_one_step(length, k, largest):
    x = np.round(4 * normal(2, length, 3))
    x[abs(x) > 6] *= np.inf
    text = f"(float[] x) => (int64[] y) {{ best, y = TopK<axis = 1, largest = {largest}>(x, k) }}"
    model = kr.onnx.load(model_of(text, k=[k]))
    expected = np.argsort(-x if largest else x, axis=1, stable=True)[:, :k]
    np.testing.assert_array_equal(model({"x": x})["y"], expected)
    assert len(model.plan({"x": x}).steps) <= 1


def test_a_scalar_of_higher_rank_broadcasts():
    text = "(float[2] x) => (float[1, 1, 2] y) { y = Add(x, zero) }"
    assert run(text, {"x": normal(2)}, zero=np.zeros((1, 1, 1), np.float32)).shape == (1, 1, 2)


def test_softmax_before_opset_13_spans_the_trailing_axes():
    model = model_of("(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax(x) }", opset=11)
    y = kr.onnx.load(model)({"x": normal(2, 3, 4)})["y"]
    np.testing.assert_allclose(y.sum(axis=(1, 2)), 1, rtol=1e-6)


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhid,bhjd->bhij", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,jk,kl", [(2, 3, 4), (4, 5), (5, 2)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
        ("i,i->", [(1,), (3,)]),
        ("...i,...i->...", [(2, 1, 3), (4, 3)]),
    ],
)
def test_einsum_agrees_with_numpy(equation, shapes):
    inputs = {f"x{position}": normal(*shape) for position, shape in enumerate(shapes)}
    declared = ", ".join(f"float[] {name}" for name in inputs)
    node = f'y = Einsum<equation = "{equation}">({", ".join(inputs)})'
    text = f"({declared}) => (float[] y) {{ {node} }}"
    np.testing.assert_allclose(run(text, inputs), np.einsum(equation, *inputs.values()), atol=1e-5)


@pytest.mark.parametrize("kind", ["Gather", "GatherElements"])
def test_an_index_outside_its_axis_is_an_error(kind):
    text = f"(float[2, 3] x, int64[1, 1] at) => (float[] y) {{ y = {kind}<axis = 1>(x, at) }}"
    with pytest.raises(kr.Error, match="index 3"):
        run(text, {"x": normal(2, 3), "at": np.array([[3]])})


def test_floats_saturate_in_four_bits():
    text = "(float[4] x) => (int8[4] y) { narrow = Cast<to = 22>(x) y = Cast<to = 3>(narrow) }"
    assert run(text, {"x": np.float32([-9, -7.9, 6.9, 15])}).tolist() == [-8, -7, 6, 7]


@pytest.mark.parametrize("inverse", [0, 1])
@pytest.mark.parametrize("length", [1, 6, 7, 12])
def test_a_complex_fourier_transform_agrees_with_numpy(length, inverse):
    text = f"(float[2, 7, 2] x) => (float[] y) {{ y = DFT<inverse = {inverse}>(x, n) }}"
    x = normal(2, 7, 2)
    y = run(text, {"x": x}, n=np.int64(length))
    expected = (np.fft.ifft if inverse else np.fft.fft)(x @ [1, 1j], length)
    np.testing.assert_allclose(y @ [1, 1j], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("node", "mean", "deviation"),
    [
        ("RandomNormal<seed = 3.0, shape = [40000], mean = 2.0, scale = 3.0>()", 2, 3),
        ("RandomNormalLike<seed = 3.0>(x)", 0, 1),
        ("RandomUniform<seed = 3.0, shape = [40000], low = -1.0, high = 5.0>()", 2, 3**0.5),
        ("RandomUniformLike<seed = 3.0>(x)", 0.5, 12**-0.5),
    ],
)
def test_random_numbers_are_new_in_each_node_and_call_and_follow_the_seed(node, mean, deviation):
    proto = model_of(f"(float[n] x) => (float[] y, float[] z) {{ y = {node} z = {node} }}")
    model, inputs = kr.onnx.load(proto), {"x": normal(40000)}
    draws = [*model(inputs).values(), *model(inputs).values()]
    np.testing.assert_allclose(np.mean(draws, 1), mean, atol=0.03 * deviation)
    np.testing.assert_allclose(np.std(draws, 1), deviation, rtol=0.03)
    np.testing.assert_allclose(np.corrcoef(draws), np.eye(4), atol=0.03)
    assert np.array_equal(kr.onnx.load(proto)(inputs)["y"], draws[0])


def test_a_pad_takes_a_value_from_an_input_and_keeps_all_its_bits():
    text = "(int64[2] x, int64 value) => (int64[] y) { y = Pad(x, pads, value) }"
    model = kr.onnx.load(model_of(text, pads=[1, -1]))
    calls = [{"x": np.int64([1, 2]), "value": np.int64(value)} for value in (5, 2**60 + 1)]
    assert [model(each)["y"].tolist() for each in calls] == [[5, 1], [2**60 + 1, 1]]


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
        (9, 'y = Upsample<mode = "linear">(x, up)'),
        (10, "y = Resize(x, mixed)"),
        (10, 'y = Resize<mode = "linear">(x, mixed)'),
        (7, "y = Slice<starts = [1, -4], ends = [9, -1], axes = [1, 3]>(x)"),
        (7, "y = Pad<pads = [0, 0, 1, 2, 0, 0, 3, 0], value = 1.5>(x)"),
        (7, "y = Clip<min = -0.5>(x)"),
        (7, "y, at = TopK<k = 2, axis = 2>(x)"),
        (7, "y = LogSoftmax<axis = 2>(x)"),
        (7, "a, y = Split<axis = 1, split = [1, 2]>(x)"),
        (7, "y, mask = Dropout<ratio = 0.5>(x)"),
        (7, "y = BatchNormalization<spatial = 0>(x, each, each, each, each)"),
    ],
)
def test_the_forms_of_old_opsets_agree_with_onnx_runtime(tmp_path, opset, body):
    weights = {
        "up": np.float32([1, 1, 2, 3]),
        "mixed": np.float32([1, 1, 0.6, 1.75]),
        "each": np.exp(normal(3, 5, 6)),
    }
    text = f"(float[n, 3, 5, 6] x) => (float[?, ?, ?, ?] y) {{ {body} }}"
    assert_agrees(saved(model_of(text, opset, **weights), tmp_path), [{"x": normal(2, 3, 5, 6)}])


@pytest.mark.parametrize("kind", ["Elu", "HardSigmoid", "HardSwish", "Softplus", "Swish"])
def test_an_activation_without_attributes_is_the_function_of_its_name(tmp_path, kind):
    model = model_of(f"(float[n] x) => (float[n] y) {{ y = {kind}(x) }}", 24)
    assert_agrees(saved(model, tmp_path), [{"x": 3 * normal(40)}], 1e-6)


@pytest.mark.parametrize(("opset", "dims"), [(6, (2, 1, 1)), (7, (2,))])
def test_a_vector_of_slopes_runs_along_the_channels_before_opset_7(opset, dims):
    x, slope = normal(3, 2, 2, 2), np.float32([0.5, 8])
    model = model_of("(float[] x) => (float[] y) { y = PRelu(x, slope) }", opset, slope=slope)
    y = kr.onnx.load(model)({"x": x})["y"]
    np.testing.assert_array_equal(y, np.where(x < 0, x * slope.reshape(dims), x))


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize(
    ("node", "function"),
    [
        ("Expm1", np.expm1),
        ("Log1p", np.log1p),
        ("Celu<alpha = 2.0>", lambda x: np.where(x > 0, x, 2 * np.expm1(x / 2))),
    ],
)
def test_small_arguments_do_not_cancel(name, dtype, node, function):
    sizes = np.geomspace(1e-30, 0.99, 500)
    x = np.concatenate([sizes, -sizes, np.linspace(1, 80, 50)]).astype(dtype)
    model = kr.onnx.load(model_of(f"({name}[n] x) => ({name}[n] y) {{ y = {node}(x) }}", 29))
    np.testing.assert_allclose(
        model({"x": x})["y"], function(np.float64(x)), 8 * np.finfo(dtype).eps
    )


@pytest.mark.parametrize("kind", ["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,"])
@pytest.mark.parametrize(
    ("opset", "window"), [(18, "[4, 3]"), (19, "[4, 3]"), (19, "[4, 2], dilations = [1, 2]")]
)
def test_a_pool_takes_a_window_that_overhangs_by_less_than_a_stride(kind, opset, window, tmp_path):
    node = f"y = {kind} kernel_shape = {window}, strides = [3, 2], pads = [1, 0, 0, 0]>(x)"
    text = f"(float[1, 2, h, w] x) => (float[1, 2, a, b] y) {{ {node} }}"
    path = saved(model_of(text, opset), tmp_path)
    assert_agrees(path, [{"x": normal(1, 2, *size)} for size in [(7, 8), (1, 2), (2, 8), (8, 2)]])


def test_a_tensor_of_the_greatest_rank_is_tiled():
    repeats, x = np.int64([2, 1, 1, 3, 1, 1, 1, 2]), normal(2, 1, 2, 2, 1, 3, 1, 2)
    text = "(float[2, 1, 2, 2, 1, 3, 1, 2] x) => (float[] y) { y = Tile(x, repeats) }"
    y = kr.onnx.load(model_of(text, repeats=repeats))({"x": x})["y"]
    np.testing.assert_array_equal(y, np.tile(x, repeats))
