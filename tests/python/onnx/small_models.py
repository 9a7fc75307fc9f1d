"""Small ONNX models, and ONNX Runtime's results for them."""

import keirin as kr
import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from keirin.onnx import peers
from keirin.onnx.measuring import difference
from onnx import numpy_helper


def normal(*dims, seed=0):
    return np.random.default_rng([seed, *dims]).standard_normal(dims).astype(np.float32)


def model_of(text, opset=18, **weights):
    """From ONNX's text form of a graph, which functions may follow."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} main {text}")
    for name, array in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def saved(model, folder, **options):
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def assert_agrees(path, all_inputs, tolerance=1e-4):
    """With ONNX Runtime, and without the reference engine. Returns the model."""
    model, peer = kr.onnx.load(path), peers.onnxruntime(path, threads=1)
    for inputs in all_inputs:
        outputs, expected = model(inputs), peer(inputs)
        assert [array.dtype for array in outputs.values()] == [e.dtype for e in expected.values()]
        assert difference(outputs, expected) <= tolerance
        assert not any(plan.uses_reference for plan in model.plans(inputs))
    return model


def assert_one_plan(source, all_inputs):
    """That the plan of the first call serves the others too."""
    runtime = kr.Runtime(threads=1)
    model, misses = kr.onnx.load(source, runtime), [runtime.cache_statistics().misses]
    for inputs in all_inputs:
        model.plan(inputs)
        misses.append(runtime.cache_statistics().misses)
    assert misses[0] < misses[1] == misses[-1]


def minilm():
    """Its path. Skips the test if it cannot be fetched."""
    try:
        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    except OSError as error:
        pytest.skip(f"MiniLM cannot be fetched: {error}")


def cnn():
    return model_of(
        """(float[batch, 3, height, width] image) => (float[batch, 10] scores) {
            stem = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(image, w1)
            normed = BatchNormalization(stem, scale, shift, mean, variance)
            active = Relu(normed)
            pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(active)
            depthwise = Conv<auto_pad = "SAME_UPPER", group = 32>(pooled, w2, shift)
            clipped = Clip(depthwise, zero, six)
            branch = Conv<pads = [1, 1, 1, 1]>(clipped, w3)
            joined = Add(branch, pooled)
            features = GlobalAveragePool(joined)
            flat = Flatten(features)
            scores = Gemm<transB = 1>(flat, w4, bias)
        }""",
        w1=normal(32, 3, 3, 3),
        w2=normal(32, 1, 3, 3),
        w3=normal(32, 32, 3, 3) / 16,
        w4=normal(10, 32),
        bias=normal(10),
        scale=normal(32, seed=1),
        shift=normal(32, seed=2),
        mean=normal(32, seed=3),
        variance=np.exp(normal(32, seed=4)),
        zero=np.float32(0),
        six=np.float32(6),
    )
