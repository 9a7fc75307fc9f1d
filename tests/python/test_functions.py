"""That each function's arguments reach the right fields, judged by NumPy."""

import keirin as kr
import numpy as np
import pytest
from graphs import outputs_of
from numpy.lib.stride_tricks import sliding_window_view

RANDOM = np.random.default_rng(0)
IMAGE = RANDOM.standard_normal((2, 4, 6, 6), np.float32)
ROWS = RANDOM.uniform(1, 2, (3, 4)).astype(np.float32)
ROW = np.float32([1, -2, 3, 4])


def evaluate(function, *arrays):
    """Run `function` of an input for each array. It gives a tensor, or a list of them."""
    outputs = outputs_of(lambda _, *inputs: function(*inputs), *arrays)
    return outputs if len(outputs) > 1 else outputs[0]


def assert_close(found, expected):
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def normalized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: (a + b) * a - b / a,
        lambda a, b: (1 + 2 * -a - 3) / 4 + b,
        lambda a, b: (5 - a * np.float32(2)) + 3 / a + (a + 1) ** 1.5 + b,
    ],
)
def test_operators_are_numpys(formula):
    assert_close(evaluate(formula, ROWS, ROW), formula(ROWS, ROW))


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, _: x @ kr.transpose(x, (1, 0)), ROWS @ ROWS.T),
        (lambda x, _: kr.softmax(x, axis=0, form=kr.SoftmaxForm.log), np.log(softmax(ROWS, 0))),
        (lambda x, _: kr.reduce(x, kr.ReduceMode.power_sum, [0], power=3), [(ROWS**3).sum(0)]),
        (lambda _, r: kr.pointwise(kr.Function.clip, r, alpha=0, beta=3.5), [1, 0, 3, 3.5]),
        (lambda _, r: kr.pointwise(kr.Function.square, r, form=kr.Form.derivative), 2 * ROW),
        (lambda x, r: kr.pointwise(kr.Function.max, x, r), np.maximum(ROWS, ROW)),
        (lambda x, r: kr.select(kr.relu(r), x, r), np.where(ROW > 0, ROWS, ROW)),
        (lambda _, r: kr.pad(r, [1], [2], value=9), [9, 1, -2, 3, 4, 9, 9]),
        (lambda _, r: kr.pad(r, [1], mode=kr.PadMode.reflect), [-2, 1, -2, 3, 4, 3]),
        (lambda x, _: kr.slice(x, 1, 1, 4, step=2), ROWS[:, 1:4:2]),
        (lambda x, _: kr.concat(kr.split(x, 1, [1, 3])[::-1], axis=1), np.roll(ROWS, -1, 1)),
        (lambda _, r: kr.broadcast(kr.reshape(r, (4, 1)), (4, 2)), np.stack([ROW, ROW], 1)),
        (lambda x, r: kr.layer_norm(x, scale=r, epsilon=0.5), normalized(ROWS, 1, 0.5) * ROW),
        (lambda x, r: kr.layer_norm(x, shift=r), normalized(ROWS, 1) + ROW),
        (lambda x, _: kr.rms_norm(x, epsilon=0), ROWS / np.sqrt((ROWS**2).mean(1))[:, None]),
        (lambda x, r: kr.batch_norm(x, mean=r, variance=r * r), (ROWS - ROW) / abs(ROW)),
        (lambda x, _: kr.group_norm(x, 1), normalized(ROWS, 1)),
        (lambda x, _: kr.norm(x, kr.NormKind(kr.NormKind.Family.batch)).variance, ROWS.var(0)),
    ],
)
def test_functions_of_rows(function, expected):
    assert_close(evaluate(function, ROWS, ROW), expected)


def test_gather_takes_integer_indices():
    found = evaluate(lambda x, at: kr.gather(x, at, axis=1), ROWS, np.int64([[3, -4]]))
    assert_close(found, ROWS[:, [[3, 0]]])


def test_quantization_takes_a_scale_and_a_zero_point():
    def there_and_back(x, scale, zero):
        stored = kr.quantize(x, kr.u8, scale=scale, zero_point=zero)
        return [stored, kr.dequantize(stored, scale=scale, zero_point=zero)]

    stored, restored = evaluate(there_and_back, ROW, np.float32([0.5]), np.uint8([10]))
    assert stored.tolist() == [12, 6, 16, 18]
    assert_close(restored, ROW)


def test_conv_takes_all_of_its_options():
    weights = RANDOM.standard_normal((4, 1, 2, 2), np.float32)
    options = {"stride": (1, 2), "dilation": (2, 1), "padding": (1, 0), "padding_end": (0, 2)}
    found = evaluate(
        lambda x, w, bias: kr.conv(x, w, groups=4, bias=bias, **options), IMAGE, weights, ROW
    )
    padded = np.pad(IMAGE, [(0, 0), (0, 0), (1, 0), (0, 2)])
    windows = sliding_window_view(padded, (3, 2), (2, 3))[:, :, :, ::2, ::2]
    assert_close(found, np.einsum("ncyxij,cij->ncyx", windows, weights[:, 0]) + ROW[:, None, None])


def test_pooling_and_resampling():
    pooled, enlarged = evaluate(
        lambda x: [
            kr.pool(x, mode=kr.PoolMode.average, window=(2, 3), stride=(1, 2)),
            kr.resample(x, (12, 6), kr.ResampleMode.nearest),
        ],
        IMAGE,
    )
    assert_close(pooled, sliding_window_view(IMAGE, (2, 3), (2, 3))[:, :, :, ::2].mean((4, 5)))
    assert_close(enlarged, IMAGE.repeat(2, axis=2))


def test_attention_takes_a_scale_a_mask_and_causality():
    query, key, value = RANDOM.standard_normal((3, 1, 2, 4, 8), np.float32)
    found = evaluate(
        lambda q, k, v, m: kr.attention(q, k, v, scale=0.2, causal=kr.Causal.top_left, mask=m).y,
        *(query, key, value, ROW),
    )
    scores = 0.2 * query @ key.swapaxes(2, 3) + ROW + np.triu(np.full((4, 4), -np.inf), 1)
    assert_close(found, softmax(scores, 3) @ value)


def test_gradients_follow_their_seeds(runtime):
    graph = kr.Graph()
    x, flowing = (graph.input(name, kr.f32, (4,)) for name in ("x", "flowing"))
    (dx,) = graph.gradients([kr.Seed(x * x, flowing), kr.Seed(3 * x)], [x])
    graph.output("dx", dx)
    assert_close(runtime.plan(graph)({x: ROW, flowing: ROWS[0]})["dx"], 2 * ROW * ROWS[0] + 3)


def test_the_gradient_functions_agree_with_the_graphs_own(runtime):
    graph = kr.Graph()
    x, dy = (graph.constant("image", data) for data in (IMAGE, IMAGE[::-1]))
    w = graph.constant("w", IMAGE.reshape(-1)[:144].reshape(4, 4, 3, 3))
    same, batch = {"padding": (1, 1)}, kr.NormKind(kr.NormKind.Family.batch)
    window = {"window": (3, 3), "stride": (1, 1), **same}
    pooled, normed = kr.max_pool_with_indices(x, **window), kr.norm(x, batch)
    statistics = {"mean": normed.mean, "variance": normed.variance}
    query = graph.constant("query", IMAGE + 1)
    attended = kr.attention(query, x, x)
    linear = kr.ResampleMode.linear
    cases = [
        (kr.conv(x, w, **same), x, kr.conv_transposed(dy, w, size=(6, 6), **same)),
        (kr.conv(x, w, **same), w, kr.conv_weight_gradient(x, dy, w.dims, **same)),
        (pooled.y, x, kr.pool_gradient(dy, (6, 6), pooled.indices, **window)),
        (kr.resample(x, (6, 6), linear), x, kr.resample_gradient(dy, (6, 6), linear)),
        (kr.softmax(x, 1), x, kr.softmax_gradient(kr.softmax(x, 1), dy, 1)),
        (normed.y, x, kr.norm_gradient(x, dy, batch, **statistics).dx),
        (attended.y, query, kr.attention_gradient(query, x, x, attended, dy).dquery),
    ]
    for index, (result, argument, gradient) in enumerate(cases):
        graph.output(f"found {index}", gradient)
        graph.output(f"expected {index}", graph.gradients([kr.Seed(result, dy)], [argument])[0])
    outputs = runtime.plan(graph)({})
    for index in range(len(cases)):
        assert_close(outputs[f"found {index}"], outputs[f"expected {index}"])


def test_a_tensor_describes_itself_after_its_graph_is_gone():
    x = kr.Graph().input("x", kr.bf16, np.array([2, 3]))
    assert (x.name, x.type, x.dims, x.rank) == ("x", kr.bf16, (2, 3), 2)


def test_mistakes_are_errors_that_say_why():
    x = kr.Graph().input("x", kr.f32, (2, 3))
    with pytest.raises(kr.Error, match=r'matmul: .*"x" \[2, 3\]') as caught:
        kr.matmul(x, x)
    assert caught.value.code == kr.ErrorCode.invalid_argument
    with pytest.raises(kr.Error, match="8"):
        kr.reshape(x, (1,) * 8 + (6,))
    with pytest.raises(TypeError):
        ROW * x
