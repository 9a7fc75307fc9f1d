"""ONNX's node tests of our operators, in ONNX Runtime with its own kernels forbidden."""

import ctypes
import re

import numpy as np
import onnxruntime as ort
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.runner import Runner
from provided import needs_the_provider, provided
from test_node_cases import RUNNABLE, as_arrays, as_parameter, with_names

pytestmark = needs_the_provider


def bytes_at(value):
    size = value.tensor_size_in_bytes()
    return (ctypes.c_char * size).from_address(value.data_ptr()) if size else bytearray()


def to_value(array):
    """Through its bytes, since ONNX Runtime takes no NumPy arrays of bf16 or of 4 bits."""
    tensor = numpy_helper.from_array(np.asarray(array))
    value = ort.OrtValue.ortvalue_from_shape_and_type(list(tensor.dims), tensor.data_type)
    bytes_at(value)[:] = tensor.raw_data
    return value


def to_array(value):
    data = bytes(bytes_at(value))
    tensor = TensorProto(dims=value.shape(), data_type=value.element_type(), raw_data=data)
    return numpy_helper.to_array(tensor)


@with_names(map(as_parameter, RUNNABLE))
def test_gives_the_expected_outputs(case):
    try:
        session = provided(case.model)
    except Exception as error:
        if re.search("is under development|Unsupported model IR version", str(error)):
            pytest.skip("the model is newer than this ONNX Runtime")
        raise
    for inputs, expected in case.data_sets:
        names = [port.name for port in case.model.graph.input]
        values = dict(zip(names, map(to_value, as_arrays(inputs))))
        outputs = [*map(to_array, session.run_with_ort_values(None, values))]
        Runner.assert_similar_outputs(as_arrays(expected), outputs, rtol=case.rtol, atol=case.atol)
