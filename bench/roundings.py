"""Compare a dynamically quantised model with ONNX Runtime's, from one rounding to the next.

A rounding to 8 bits turns a difference in the last bit into a whole step, and after a hundred of
them two correct runs are far apart. So here both runtimes round the same values, and what is
compared is what each computes from them for the next rounding.
"""

from __future__ import annotations

from copy import deepcopy

import numpy as np
import onnx
from model_inputs import Arrays
from onnx import numpy_helper
from onnx.helper import make_node, make_tensor_value_info


def roundings(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    """The nodes that round their first input, unless that is an input of the model."""
    inputs = {port.name for port in model.graph.input}
    kinds = "DynamicQuantizeLinear", "DynamicQuantizeLSTM"
    return [n for n in model.graph.node if n.op_type in kinds and n.input[0] not in inputs]


def exposed(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that also gives out what it rounds."""
    model = deepcopy(original)
    for name in sorted({node.input[0] for node in roundings(model)}):
        model.graph.output.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    return model


def resumed(original: onnx.ModelProto, given: Arrays) -> tuple[onnx.ModelProto, Arrays]:
    """An exposed copy that rounds the given values in place of its own, and its further inputs."""
    model, inputs = exposed(original), {}
    for node in roundings(model):
        name = f"given {node.input[0]}"
        inputs[name] = given[node.input[0]]
        node.input[0] = name
    for name, x in inputs.items():
        model.graph.input.append(make_tensor_value_info(name, onnx.TensorProto.FLOAT, x.shape))
    return model, inputs


def with_float_states(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy whose LSTMs round their inputs and not their hidden states, as Keirin's do."""
    model = deepcopy(original)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}

    def floats(*names: str) -> str:
        values, scale, zero = (numpy_helper.to_array(weights[name]) for name in names)
        shape = len(values), 1, -1
        real = (values.astype(np.float32) - zero.reshape(shape)) * scale.reshape(shape)
        graph.initializer.append(numpy_helper.from_array(real.swapaxes(1, 2), f"real {names[0]}"))
        return f"real {names[0]}"

    for position, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "DynamicQuantizeLSTM":
            continue
        x, w, r, *others, w_scale, w_zero, r_scale, r_zero = node.input
        *parts, rounded = (f"{node.name} {part}" for part in ("bytes", "scale", "zero", "rounded"))
        node.op_type, node.domain = "LSTM", ""
        node.input[:] = rounded, floats(w, w_scale, w_zero), floats(r, r_scale, r_zero), *others
        graph.node.insert(position, make_node("DequantizeLinear", parts, [rounded]))
        graph.node.insert(position, make_node("DynamicQuantizeLinear", [x], parts))
    return model
