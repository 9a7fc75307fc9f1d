"""Replaces calls of functions by their bodies: the model's own, and some that ONNX defines."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import GraphProto, ModelProto, checker, helper, inliner, shape_inference

import keirin as kr

# Operators whose definition in ONNX, as other operators, is as good as one of our own would be.
EXPANDED = frozenset(
    {
        "BlackmanWindow",
        "CausalConvWithState",
        "CenterCropPad",
        "GeGLU",
        "HammingWindow",
        "HannWindow",
        "NegativeLogLikelihoodLoss",
        "SwiGLU",
    }
)


def inlined(model: ModelProto) -> GraphProto:
    """The model's graph without functions. The initializers may be left out of it."""
    if not model.functions and EXPANDED.isdisjoint(_kinds_in(model.graph)):
        return model.graph
    try:
        model = inliner.inline_local_functions(_without_weights(model), convert_version=True)
        if kinds := [("", kind) for kind in EXPANDED.intersection(_kinds_in(model.graph))]:
            typed = shape_inference.infer_shapes(model)  # A body may depend on its operands' types.
            model = inliner.inline_selected_functions(typed, kinds, inline_schema_functions=True)
    except (RuntimeError, checker.ValidationError, shape_inference.InferenceError) as error:
        raise kr.Error(f"the model's functions cannot be inlined: {error}") from error
    return model.graph


def _kinds_in(graph: GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield node.op_type
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _kinds_in(attribute.g)


def _without_weights(model: ModelProto) -> ModelProto:
    """Has inputs for the initializers, because each of ONNX's passes copies the whole model."""
    graph = model.graph
    inputs = {
        tensor.name: helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in graph.initializer
    }
    inputs.update({each.name: each for each in graph.input})
    return ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=GraphProto(node=graph.node, input=inputs.values(), output=graph.output),
    )
