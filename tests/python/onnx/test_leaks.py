"""Nothing leaks across a mask, a window or the images of a batch."""

import keirin as kr
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from small_models import model_of, normal

TOKENS, SIZE = 5, 8
CAUSAL = np.tri(TOKENS, dtype=bool)


def causal_attention(q, k, v, cap):
    scores = np.float64(q) @ np.float64(k).swapaxes(-1, -2) / SIZE**0.5
    weights = np.exp(cap * np.tanh(scores / cap) if cap else scores) * CAUSAL
    return weights / weights.sum(-1, keepdims=True) @ v


@pytest.mark.parametrize("poison", [np.nan, np.inf])
@pytest.mark.parametrize("poisoned", ["k", "v"])
@pytest.mark.parametrize(
    ("node", "cap"),
    [
        ("y = Attention<{}, softcap = 2.0>(q, k, v, shown)", 2),
        ("y = Attention<{}, softcap = 2.0>(q, k, v, added)", 2),
        ("y = Attention<{}, softcap = 2.0, is_causal = 1>(q, k, v)", 2),
        ("y, a, b, scores = Attention<{}, is_causal = 1>(q, k, v)", 0),
        (
            "y, a, b = com.microsoft.GroupQueryAttention"
            "<num_heads = 2, kv_num_heads = 1, softcap = 2.0>(q, k, v, , , last, total)",
            2,
        ),
    ],
)
def test_a_hidden_key_or_value_reaches_no_result(node, cap, poisoned, poison):
    node = node.format("q_num_heads = 2, kv_num_heads = 1")
    text = f"(float[1, n, 16] q, float[1, n, 8] k, float[1, n, 8] v) => (float[] y) {{ {node} }}"
    weights = {
        "shown": CAUSAL,
        "added": np.where(CAUSAL, 0, -np.inf).astype(np.float32),
        "last": np.int32([TOKENS - 1]),
        "total": np.int32(TOKENS),
    }
    q, k, v = normal(1, TOKENS, 2 * SIZE), normal(1, TOKENS, SIZE), normal(1, TOKENS, SIZE, seed=1)
    expected = np.concatenate([causal_attention(head, k, v, cap) for head in np.split(q, 2, 2)], 2)
    model, inputs = kr.onnx.load(model_of(text, 23, **weights)), {"q": q, "k": k, "v": v}
    inputs[poisoned][0, -1] = poison
    y = model(inputs)["y"]
    np.testing.assert_allclose(y[:, :-1], expected[:, :-1], atol=1e-5)
    assert not np.isfinite(y[:, -1]).any()
    assert not model.plan(inputs).uses_reference


def convolved(x, w, then="Identity(c)", result="float", groups=1):
    text = f"""(float[1, 32, 24, 24] x) => ({result}[] y) {{
        c = Conv<pads = [1, 1, 1, 1], group = {groups}>(x, w)  y = {then} }}"""
    return kr.onnx.load(model_of(text, w=w, zero=np.float32(0)))({"x": x})["y"]


@pytest.mark.parametrize("groups", [1, 2])
def test_a_nan_pixel_stays_in_its_windows_and_its_group(groups):
    x, expected = normal(1, 32, 24, 24), np.zeros((1, 32, 24, 24), bool)
    x[0, 3, 9, 9] = np.nan
    expected[0, : 32 // groups, 8:11, 8:11] = True
    y = convolved(x, normal(32, 32 // groups, 3, 3), groups=groups)
    np.testing.assert_array_equal(np.isnan(y), expected)


def test_a_convolution_is_exactly_zero_within_a_hole():
    mask = np.ones((1, 32, 24, 24), np.float32)
    mask[..., 4:17, 4:17] = 0
    expected = sliding_window_view(np.pad(mask[0, 0], 1), (3, 3)).any(axis=(2, 3))
    y = convolved(mask, np.ones((32, 32, 3, 3), np.float32), "Greater(c, zero)", "bool")
    np.testing.assert_array_equal(y, np.broadcast_to(expected, y.shape))


def test_resizing_keeps_the_images_of_a_batch_apart():
    text = """(float[2, 1, 3, 3] x) => (float[] y) { y = Resize
        <mode = "linear", coordinate_transformation_mode = "tf_half_pixel_for_nn">(x, roi, s) }"""
    model = kr.onnx.load(model_of(text, 11, roi=np.float32([]), s=np.float32([1, 1, 2, 2])))
    levels = np.float32([1, 100]).reshape(2, 1, 1, 1)
    y = model({"x": np.tile(levels, (3, 3))})["y"]
    np.testing.assert_allclose(y, np.tile(levels, (6, 6)), rtol=1e-6)
