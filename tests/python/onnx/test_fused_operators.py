"""The norms, activations and products of ONNX Runtime's optimiser, against ONNX Runtime."""

import numpy as np
import pytest
from single_node import assert_refused, integers
from small_models import normal

SIZES = [(1, 1), (2, 7), (3, 20)]
VECTORS = {name: normal(24, seed=n) for n, name in enumerate(["scale", "shift", "bias"])}
FEEDS = [{"x": normal(*size, 24), "skip": normal(*size, 24, seed=1)} for size in SIZES]


@pytest.mark.parametrize(
    ("kind", "inputs", "outputs", "attributes"),
    [
        ("SkipLayerNormalization", "x skip scale", "y", {}),
        ("SkipLayerNormalization", "x skip scale shift bias", "y - - sum", {"epsilon": 0.5}),
        ("SkipSimplifiedLayerNormalization", "x skip scale", "y", {}),
        ("SkipSimplifiedLayerNormalization", "x skip scale bias", "y - - sum", {"epsilon": 0.5}),
        ("Gelu", "x", "y", {}),
        ("BiasGelu", "x bias", "y", {}),
        ("FastGelu", "x", "y", {}),
        ("FastGelu", "x bias", "y", {}),
        ("QuickGelu", "x", "y", {}),
        ("QuickGelu", "x", "y", {"alpha": 0.5}),
    ],
)
def test_norms_and_activations(check, kind, inputs, outputs, attributes):
    check(f"com.microsoft.{kind}", inputs, outputs, VECTORS, FEEDS, **attributes)


@pytest.mark.parametrize("axis", [-1, 1])
def test_a_simplified_norm(check, axis):
    weights = {"scale": normal(*(5, 24)[-1 if axis == -1 else 0 :])}
    feeds = [{"x": normal(batch, 5, 24)} for batch in (1, 2, 5)]
    check("SimplifiedLayerNormalization", "x scale", "y inverse", weights, feeds, axis=axis)


@pytest.mark.parametrize(
    "inputs",
    [
        "ids - words places - scale shift",
        "ids segment_ids words places segments scale shift mask",
        "ids segment_ids words places segments scale shift mask positions",
    ],
)
def test_an_embedding_norm(check, inputs):
    tables = {"words": normal(50, 24), "places": normal(30, 24), "segments": normal(2, 24)}
    feeds = [
        {
            "ids": integers(np.int32, batch, length, low=0, high=49),
            "segment_ids": integers(np.int32, batch, length, low=0, high=1),
            "positions": integers(np.int32, batch, length, low=0, high=29, seed=1),
            "mask": (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int32),
        }
        for batch, length in SIZES
    ]
    kind = "com.microsoft.EmbedLayerNormalization"
    check(kind, inputs, "y lengths:int32 sum", VECTORS | tables, feeds)


@pytest.mark.parametrize(
    ("a", "b", "flags"),
    [
        ("bhmk", "bhkn", ""),
        ("bhkm", "bhnk", "transA transB"),
        ("mbhk", "kbhn", "transBatchA transBatchB"),
        ("kbhm", "nbhk", "transA transB transBatchA transBatchB"),
    ],
)
def test_a_fused_matmul(check, a, b, flags):
    feeds = []
    for sizes in [(2, 3, 4, 5, 6), (1, 2, 9, 17, 3)]:
        size = dict(zip("bhmkn", sizes)).get
        feeds.append({"a": normal(*map(size, a)), "b": normal(*map(size, b))})
    attributes = dict.fromkeys(flags.split(), 1)
    check("com.microsoft.FusedMatMul", "a b", "y", {}, feeds, alpha=0.3, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.1]),
        ("HardSigmoid", [0.1, 0.4]),
    ],
)
def test_a_fused_gemm(check, activation, parameters):
    weights = {"b": normal(24, 9), "c": normal(24)}
    feeds = [{"a": normal(rows, 9)} for rows in (1, 5, 12)]
    attributes = dict(zip(["activation_alpha", "activation_beta"], parameters))
    attributes |= {"activation": activation, "transB": 1, "beta": 0.5}
    check("com.microsoft.FusedGemm", "a b c", "y", weights, feeds, **attributes)


@pytest.mark.parametrize("inputs", ["x w", "x w bias addend"])
def test_a_fused_convolution(check, inputs):
    weights = VECTORS | {"w": normal(24, 3, 3, 3)}
    feeds = [{"x": normal(n, 3, 6, side), "addend": normal(n, 24, 6, side)} for n, side in SIZES]
    attributes = {"activation": "Clip", "activation_params": [-1.0, 6.0], "pads": [1] * 4}
    check("com.microsoft.FusedConv", inputs, "y", weights, feeds, **attributes)


def test_an_unknown_activation_is_named():
    feed = {"a": normal(2, 2), "b": normal(2, 2)}
    assert_refused("'Softsign'", "com.microsoft.FusedGemm", "a b", feed, activation="Softsign")


def test_a_skip_norm_in_float16(check):
    def narrow(arrays):
        return {name: array.astype(np.float16) for name, array in arrays.items()}

    kind, outputs = "com.microsoft.SkipSimplifiedLayerNormalization", "y:float16 - - sum:float16"
    check(kind, "x skip scale bias", outputs, narrow(VECTORS), list(map(narrow, FEEDS)), 2e-3)
