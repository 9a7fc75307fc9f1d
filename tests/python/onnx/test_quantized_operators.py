"""ONNX Runtime's own operators for narrow weights and dynamic quantisation, against it."""

import ml_dtypes
import numpy as np
import pytest
from keirin.onnx import peers
from keirin.onnx.measuring import difference
from single_node import assert_refused, integers
from small_models import model_of, normal, saved

ROWS = [(1, 1), (2, 3), (1, 37)]


def scales(*dims):
    return np.exp(normal(*dims) / 2) / 50


def n_bit_weights(depth, columns, bits, block_size):
    blocks = -(-depth // block_size)
    weights = {
        "w": integers(np.uint8, columns, blocks, block_size * bits // 8),
        "scales": scales(columns, blocks),
        "packed": integers(np.uint8, columns, -(-blocks * bits // 8)),
        "floats": normal(columns, blocks) + 2 ** (bits - 1),
        "bias": normal(columns),
    }
    return weights, {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


@pytest.mark.parametrize(
    ("depth", "bits", "block_size", "rest"),
    [
        (96, 4, 32, ""),
        (96, 4, 32, "packed - bias"),
        (96, 4, 16, "floats"),
        (100, 4, 64, "packed"),
        (40, 4, 128, "packed"),
        (512, 4, 256, ""),
        (96, 8, 32, ""),
        (70, 8, 16, "packed - bias"),
        (96, 2, 32, "packed"),
    ],
)
def test_a_matmul_of_n_bits(check, depth, bits, block_size, rest):
    weights, attributes = n_bit_weights(depth, 21, bits, block_size)
    feeds = [{"x": normal(*rows, depth)} for rows in ROWS]
    check("com.microsoft.MatMulNBits", f"x w scales {rest}", "y", weights, feeds, **attributes)


@pytest.mark.parametrize("depth", [96, 90])
def test_four_bit_weights_stay_narrow(check, depth):
    weights, attributes = n_bit_weights(depth, 64, 4, 32)
    feeds = [{"x": normal(*rows, depth)} for rows in ROWS]
    kind = "com.microsoft.MatMulNBits"
    model = check(kind, "x w scales packed", "y", weights, feeds, **attributes)
    for feed in feeds:
        assert "cpu.matmul.weight_only" in str(model.plan(feed))


def test_weights_of_n_bits_may_be_inputs(check):
    weights, attributes = n_bit_weights(64, 8, 4, 32)
    feeds = [{"x": normal(3, 64), "w": weights.pop("w")}]
    check("com.microsoft.MatMulNBits", "x w scales packed", "y", weights, feeds, **attributes)


def test_what_is_not_implemented_is_named():
    feed, attributes = n_bit_weights(32, 2, 4, 32)
    feed |= {"x": normal(1, 32), "groups": np.zeros(32, np.int32)}
    kind = "com.microsoft.MatMulNBits"
    assert_refused("g_idx", kind, "x w scales - groups", feed, **attributes)
    assert_refused("3 bits", kind, "x w scales", feed, **attributes | {"bits": 3})


def indices_into(count):
    """Some count from the end, and some lie outside."""
    return [{"ids": integers(np.int64, *dims, low=-count - 3, high=count + 3)} for dims in ROWS]


@pytest.mark.parametrize("inputs", ["table ids scales", "table ids scales zeros"])
@pytest.mark.parametrize(
    ("dtype", "dims", "gather_axis", "quantize_axis"),
    [
        (ml_dtypes.uint4, (9, 64), 0, 1),
        (ml_dtypes.int4, (9, 41), 0, -1),
        (ml_dtypes.uint4, (40, 5), 0, 0),
        (ml_dtypes.int4, (32, 7, 3), 1, 0),
    ],
)
def test_a_gather_of_four_bit_blocks(check, inputs, dtype, dims, gather_axis, quantize_axis):
    blocks = list(dims)
    blocks[quantize_axis] = -(-dims[quantize_axis] // 16)
    limits = {"low": ml_dtypes.iinfo(dtype).min, "high": ml_dtypes.iinfo(dtype).max}
    weights = {
        "table": integers(np.int8, *dims, **limits).astype(dtype),
        "zeros": integers(np.int8, *blocks, **limits).astype(dtype),
        "scales": scales(*blocks),
    }
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    feeds = indices_into(dims[gather_axis])
    check("com.microsoft.GatherBlockQuantized", inputs, "y", weights, feeds, block_size=16, **axes)


@pytest.mark.parametrize("inputs", ["w ids scales", "w ids scales packed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_a_gather_of_blocks_in_bytes(check, inputs, bits):
    weights, _ = n_bit_weights(96, 9, bits, 32)
    weights["w"] = weights["w"].reshape(9, -1)
    kind = "com.microsoft.GatherBlockQuantized"
    check(kind, inputs, "y", weights, indices_into(9), block_size=32, bits=bits)


def byte_weights(dtype, *columns):
    """Signed ones have 7 bits, since ONNX Runtime's sums of pairs may saturate otherwise."""
    limits = {"low": -63, "high": 63} if dtype == np.int8 else {}
    return {
        "w": integers(dtype, 40, 21, **limits),
        "w_scale": scales(*columns),
        "w_zero": integers(dtype, *columns, **limits),
        "bias": normal(21),
    }


@pytest.mark.parametrize("columns", [(), (21,)])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("kind", "inputs"),
    [
        ("DynamicQuantizeMatMul", "x w w_scale"),
        ("DynamicQuantizeMatMul", "x w w_scale w_zero bias"),
        ("MatMulIntegerToFloat", "bytes w x_scale w_scale"),
        ("MatMulIntegerToFloat", "bytes w x_scale w_scale x_zero w_zero bias"),
    ],
)
def test_rescaled_products(check, kind, inputs, dtype, columns):
    feeds = [
        {
            "x": normal(*rows, 40) + rows[0],
            "bytes": integers(np.uint8, *rows, 40),
            "x_scale": np.array(0.01 * rows[1], np.float32),
            "x_zero": np.array(100 + rows[1], np.uint8),
        }
        for rows in ROWS
    ]
    check(f"com.microsoft.{kind}", inputs, "y", byte_weights(dtype, *columns), feeds, 1e-6)


@pytest.mark.parametrize("per_gate", [(), (32,)])
def test_a_dynamic_lstm_rounds_its_input_and_not_its_state(check, tmp_path, per_gate):
    weights = {"biases": normal(2, 64)}
    floats = dict(weights)
    for name, depth in [("w", 12), ("r", 8)]:
        weights[name] = integers(np.int8, 2, depth, 32, low=-63, high=63)
        weights[f"{name}_scale"] = scales(2, *per_gate) / 2
        weights[f"{name}_zero"] = np.zeros((2, *per_gate), np.int8)
        real = weights[name] * weights[f"{name}_scale"].reshape(2, 1, -1)
        floats[name] = real.transpose(0, 2, 1)
    feeds = [{"x": normal(steps, batch, 12)} for batch, steps in ROWS]
    inputs = "x w r biases - - - - w_scale w_zero r_scale r_zero"
    attributes = {"hidden_size": 8, "direction": "bidirectional"}
    # ONNX Runtime rounds the state to 8 bits at each step too.
    kind = "com.microsoft.DynamicQuantizeLSTM"
    model = check(kind, inputs, "y hidden cell", weights, feeds, 1e-2, **attributes)
    spelt_out = model_of(
        """(float[steps, batch, 12] x) => (float[] y, float[] hidden, float[] cell) {
            bytes, scale, zero = DynamicQuantizeLinear(x)
            rounded = DequantizeLinear(bytes, scale, zero)
            y, hidden, cell =
                LSTM<hidden_size = 8, direction = "bidirectional">(rounded, w, r, biases)
        }""",
        **floats,
    )
    peer = peers.onnxruntime(saved(spelt_out, tmp_path), threads=1)
    for feed in feeds:
        assert difference(model(feed), peer(feed)) < 1e-5


@pytest.mark.parametrize("dtype", ["uint8", "int16"])
@pytest.mark.parametrize(("dims", "attributes"), [((), {}), ((3,), {"axis": 0})])
def test_onnx_runtimes_own_quantize_and_dequantize(check, dtype, dims, attributes):
    weights = {"scale": np.exp(normal(*dims)) / 50, "zero": integers(dtype, *dims, low=0, high=99)}
    weights["scale"] = np.float32(weights["scale"])
    feeds = [{"x": normal(3, 20), "q": integers(dtype, 3, 20)}]
    check(
        "com.microsoft.QuantizeLinear", "x scale zero", f"y:{dtype}", weights, feeds, **attributes
    )
    check("com.microsoft.DequantizeLinear", "q scale zero", "y", weights, feeds, **attributes)
