"""How many steps the spellings of exporters and quantisers take."""

import keirin as kr
import numpy as np
import pytest
from single_node import integers
from small_models import assert_agrees, model_of, normal, saved


def engines_in(model, feed):
    return [step.tag.partition("[")[0] for step in model.plan(feed).steps]


def quantized_layer(x, sums_of, w_scale, bias):
    """What the nodes give, one after another in f32."""
    low, high = min(x.min(), np.float32(0)), max(x.max(), np.float32(0))
    scale = (high - low) / np.float32(255)
    zero = np.rint(-low / scale)
    centred = np.clip(np.rint(x / scale) + zero, 0, 255) - zero
    return sums_of(centred.astype(np.int64)).astype(np.float32) * (scale * w_scale) + bias


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("operator", ["MatMulInteger", "ConvInteger"])
def test_a_dynamically_quantised_layer_rescales_in_its_product(operator, per_channel):
    is_matmul = operator == "MatMulInteger"
    channels = (70,) if is_matmul else (70, 1)
    w = integers(np.int8, 48, 70)
    w_scale = np.exp(normal(*channels)) if per_channel else np.float32(0.37)
    bias = normal(*channels)
    source = model_of(
        f"""(float[a, b, c] x) => (float[] y) {{
            bytes, x_scale, zero = DynamicQuantizeLinear(x)
            scale = Mul(x_scale, w_scale)
            sums = {operator}(bytes, w, zero)
            floats = Cast<to = 1>(sums)
            scaled = Mul(floats, scale)
            y = Add(scaled, bias)
        }}""",
        w=w if is_matmul else w.T[..., None],
        w_scale=w_scale,
        bias=bias,
    )
    model = kr.onnx.load(source)
    for batch, length in [(1, 1), (2, 7), (3, 40)]:
        x = normal(batch, length, 48) + batch
        x = x if is_matmul else x.transpose(0, 2, 1).copy()
        expected = quantized_layer(x, lambda q: q @ w if is_matmul else w.T @ q, w_scale, bias)
        np.testing.assert_array_equal(model({"x": x})["y"], expected)
        engines = engines_in(model, {"x": x})
        assert engines[0] == "cpu.dynamic_quantize"
        assert len(engines) == 2 or not is_matmul  # A convolution may copy for its layout.
        assert "then mul, mul, add" in str(model.plan({"x": x}))


def test_a_chain_of_floats_that_ends_in_int64_is_one_step_in_f32():
    text = """(float[n] x) => (int64[n] y) {
        share = Sigmoid(x)
        scaled = Mul(share, ten)
        y = Cast<to = 7>(scaled)
    }"""
    model = kr.onnx.load(model_of(text, ten=np.float32(10)))
    feed = {"x": np.float32([-3, -1, 1, 3] * 1000)}
    assert model(feed)["y"].tolist() == [0, 2, 7, 9] * 1000
    assert engines_in(model, feed) == ["cpu.pointwise"]


def test_attention_with_a_flattened_softmax_is_one_step(tmp_path):
    source = model_of(
        """(float[b, 3, s, 8] q, float[b, 3, 8, s] k, float[b, 3, s, 8] v) => (float[] y) {
            scores = MatMul(q, k)
            shape = Shape(scores)
            rows = Flatten<axis = 3>(scores)
            flat = Softmax(rows)
            weights = Reshape(flat, shape)
            y = MatMul(weights, v)
        }"""
    )
    feeds = [
        {"q": normal(b, 3, s, 8), "k": normal(b, 3, 8, s), "v": normal(b, 3, s, 8, seed=1)}
        for b, s in [(1, 5), (2, 20)]
    ]
    model = assert_agrees(saved(source, tmp_path), feeds)
    assert engines_in(model, feeds[1]) == ["cpu.attention.tiled"]


@pytest.mark.parametrize(("second", "masks"), [(-3.0, 1), (-4.0, 2)])
def test_layers_share_a_mask_that_they_make_alike(tmp_path, second, masks):
    source = model_of(
        f"""(float[b, s, 16] x, int32[b] ends) => (float[] y) {{
            z = com.microsoft.Attention<num_heads = 2, mask_filter_value = -3.0>(x, w, bias, ends)
            y = com.microsoft.Attention<num_heads = 2, mask_filter_value = {second}>
                (z, w, bias, ends)
        }}""",
        w=normal(16, 48) / 4,
        bias=normal(48),
    )
    feed = {"x": normal(2, 9, 16), "ends": np.array([4, 7], np.int32)}
    engines = engines_in(assert_agrees(saved(source, tmp_path), [feed]), feed)
    assert engines.count("cpu.arange") == 1
    assert engines.count("cpu.pointwise") == masks + (masks > 1)
