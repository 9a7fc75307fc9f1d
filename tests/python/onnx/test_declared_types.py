"""Types that a file declares wrongly, leaves open, or has no use for."""

import keirin as kr
import numpy as np
import pytest
from onnx import TensorProto, helper
from small_models import model_of

X = np.float32([-1, 2.5])


@pytest.mark.parametrize(
    ("declared", "node", "message"),
    [
        ("int64", "Relu(x)", "s64, but the model gives f32"),
        ("int32", "Shape(x)", "s32, but the model gives s64"),
        ("float", "IsNaN(x)", "f32, but the model gives bool"),
    ],
)
def test_an_output_of_another_type_than_declared_is_refused(declared, node, message):
    model = kr.onnx.load(model_of(f"(float[2] x) => ({declared}[] y) {{ y = {node} }}"))
    with pytest.raises(kr.Error, match=f'"y" is declared as {message}'):
        model({"x": X})


def test_a_float_is_rounded_to_its_declared_type():
    model = kr.onnx.load(model_of("(float[2] x) => (float16[2] y) { y = Neg(x) }"))
    np.testing.assert_array_equal(model({"x": X})["y"], np.float16(-X), strict=True)


def test_an_output_may_be_added_by_its_name_alone():
    proto = model_of("""(float[2] x) => (float[2] y) {
        t = Relu(x)  at = ArgMax(t)  y, kept = Dropout(t) }""")
    for name in ("t", "at", "kept"):
        proto.graph.output.add().name = name
    with pytest.raises(kr.Error, match='"kept" cannot be inferred; set its elem_type'):
        kr.onnx.load(proto)
    proto.graph.value_info.append(helper.make_tensor_value_info("kept", TensorProto.BOOL, [2]))
    model = kr.onnx.load(proto)
    assert [port.dtype for port in model.outputs] == [np.float32, np.float32, np.int64, bool]
    assert [y.tolist() for y in model({"x": X}).values()] == [[0, 2.5], [0, 2.5], [1], [1, 1]]


def test_a_loop_that_never_runs_infers_the_types_of_its_scans():
    proto = model_of("""(int64 trips) => (int64[?] y) {
        y = Loop(trips, ) <body = b (int64 i, bool go) => (bool go, int64 s) { s = Neg(i) }> }""")
    for output in proto.graph.node[0].attribute[0].g.output:
        output.ClearField("type")
    model = kr.onnx.load(proto)
    for trips in (0, 3):
        np.testing.assert_array_equal(model({"trips": trips})["y"], -np.arange(trips), strict=True)


@pytest.mark.parametrize("is_input", [False, True])
def test_an_initializer_of_strings_matters_only_if_it_is_read(is_input):
    proto = model_of("(float[2] x) => (float[2] y) { y = Neg(x) }")
    proto.graph.initializer.append(helper.make_tensor("labels", TensorProto.STRING, [1], [b"cat"]))
    if is_input:
        proto.graph.input.append(helper.make_tensor_value_info("labels", TensorProto.STRING, [1]))
    assert kr.onnx.load(proto)({"x": X})["y"].tolist() == [1, -2.5]
    proto.graph.node[0].input[0] = "labels"
    with pytest.raises(kr.Error, match='"labels": the type STRING is not supported'):
        kr.onnx.load(proto)
