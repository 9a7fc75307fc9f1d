"""Models of one node, whose inputs have any size."""

import keirin as kr
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from small_models import assert_agrees, saved


def node_model(kind, inputs, outputs, weights, example, **attributes):
    """`inputs` and `outputs` are lists of names, with "-" for one that is left out. An output is
    float unless its name ends in a colon and a type. `example` is a feed."""
    domain, _, operator = kind.rpartition(".")
    names = [word.strip("-") for word in inputs.split()]
    results = [word.strip("-").partition(":")[::2] for word in outputs.split()]
    node = helper.make_node(
        operator, names, [name for name, _ in results], domain=domain, **attributes
    )

    def port(name, dtype, shape=None):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    graph = helper.make_graph(
        [node],
        "main",
        [port(name, array.dtype, [None] * array.ndim) for name, array in example.items()],
        [port(name, dtype or "float32") for name, dtype in results if name],
        [numpy_helper.from_array(np.asarray(weights[n]), n) for n in names if n in weights],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=opsets)


@pytest.fixture
def check(tmp_path):
    """Compares one loaded model with ONNX Runtime on each of `feeds`, and returns it. Weights and
    feeds that the node does not read are dropped."""

    def compare(kind, inputs, outputs, weights, feeds, tolerance=1e-5, **attributes):
        feeds = [{n: feed[n] for n in inputs.split() if n in feed} for feed in feeds]
        model = node_model(kind, inputs, outputs, weights, feeds[0], **attributes)
        return assert_agrees(saved(model, tmp_path), feeds, tolerance)

    return compare


def assert_refused(what, kind, inputs, feed, **attributes):
    model = node_model(kind, inputs, "y", {}, feed, **attributes)
    with pytest.raises(kr.Error, match=what):
        kr.onnx.load(model.SerializeToString())(feed)


def integers(dtype, *dims, seed=0, low=None, high=None):
    """By default over the type's whole range. `high` is included."""
    limits = np.iinfo(dtype)
    low, high = limits.min if low is None else low, limits.max if high is None else high
    return np.random.default_rng([seed, *dims]).integers(low, high, dims, dtype, endpoint=True)
