"""What a model file may hold, and what is refused."""

import keirin as kr
import numpy as np
import onnx
import pytest
from onnx import helper
from small_models import assert_agrees, cnn, model_of, normal, saved

IMAGE = {"image": normal(1, 3, 16, 16)}


@pytest.fixture
def external(tmp_path):
    (tmp_path / "model").mkdir()
    options = {"save_as_external_data": True, "location": "weights", "size_threshold": 100}
    return saved(cnn(), tmp_path / "model", **options)


def test_external_data_is_read(external):
    assert_agrees(external, [IMAGE])


def test_a_model_and_its_data_may_be_links_into_one_folder(external, tmp_path):
    (tmp_path / "links").mkdir()
    for path in external.parent.iterdir():
        (tmp_path / "links" / path.name).symlink_to(path)
    linked = kr.onnx.load(tmp_path / "links" / external.name)
    assert (linked(IMAGE)["scores"] == kr.onnx.load(external)(IMAGE)["scores"]).all()


@pytest.mark.parametrize("location", ["../weights", "{outside}", "link"])
def test_external_data_outside_the_folder_is_refused(external, tmp_path, location):
    outside = (external.parent / "weights").rename(tmp_path / "weights")
    (external.parent / "link").symlink_to(outside)
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(outside=outside)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(kr.Error, match=r'tensor "w1".* not within the model\'s folder'):
        kr.onnx.load(external)


def test_external_data_that_is_short_or_missing_is_named(external):
    with pytest.raises(kr.Error, match="load the model by its path"):
        kr.onnx.load(onnx.load(external, load_external_data=False))
    (external.parent / "weights").write_bytes(bytes(100))
    with pytest.raises(kr.Error, match=r'"w1": needs 3456 bytes, but "weights" has 100'):
        kr.onnx.load(external)
    (external.parent / "weights").unlink()
    with pytest.raises(kr.Error, match='weights" is missing'):
        kr.onnx.load(external)


@pytest.mark.parametrize(("content", "reason"), [(b"<html>", "not an ONNX"), (b"", "no outputs")])
def test_a_file_that_is_no_model_is_refused(tmp_path, content, reason):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(kr.Error, match=reason):
        kr.onnx.load(tmp_path / "model.onnx")


def test_a_model_may_be_given_as_bytes_or_have_any_extension(tmp_path):
    data, expected = cnn().SerializeToString(), kr.onnx.load(cnn())(IMAGE)["scores"]
    (tmp_path / "my mödel.json").write_bytes(data)
    for source in (data, tmp_path / "my mödel.json"):
        assert (kr.onnx.load(source)(IMAGE)["scores"] == expected).all()
    with pytest.raises(kr.Error, match="the data is not an ONNX model"):
        kr.onnx.load(data[:-9])


def test_a_model_that_is_too_old_is_told_what_to_do():
    model = model_of("(float[2] x) => (float[] y) { y = Add<broadcast = 1>(x, x) }", opset=6)
    with pytest.raises(kr.Error, match=r"Add.*; convert the model from opset 6 to 7 or later"):
        kr.onnx.load(model)


def test_all_unsupported_operators_are_listed_at_once():
    model = model_of("""(float[2, 2] x, bool which) => (float[] y) {
        a = Det(x)
        b = local.Mystery(a)
        c = Relu<slope = 1.0>(b)
        y = If(which) <then_branch = yes () => (float[] d) { d = StringNormalizer(c) },
                       else_branch = no () => (float[] e) { e = Det(c) }>
    }""")
    with pytest.raises(kr.Error) as caught:
        kr.onnx.load(model)
    listed = "Det, Relu with attribute slope, StringNormalizer, local.Mystery"
    assert str(caught.value) == f"unsupported operators: {listed}"
    assert caught.value.code is kr.ErrorCode.unsupported
    assert not kr.onnx.Backend.is_compatible(model)


def test_a_name_that_nothing_defines_is_refused():
    with pytest.raises(kr.Error, match=r'node "y" \(Add\) reads "z"'):
        kr.onnx.load(model_of("(float[2] x) => (float[2] y) { y = Add(x, z) }"))


def test_a_name_that_is_defined_twice_is_refused():
    with pytest.raises(kr.Error, match='defines "y", which is defined already'):
        kr.onnx.load(model_of("(float[1] x) => (float[1] y) { y = Relu(x)  y = Neg(x) }"))


def test_a_weight_with_a_negative_dimension_is_refused():
    model = model_of("(float[1] x) => (float[] y) { y = Add(x, w) }", w=normal(4, 2))
    model.graph.initializer[0].dims[1] = -1
    with pytest.raises(kr.Error, match=r'"w": its dimensions \[4, -1\] may not be negative'):
        kr.onnx.load(model)


def test_nodes_may_come_before_what_they_read():
    model = model_of("""(float[2] x, bool which) => (float[2] y) {
        y = Add(chosen, magnitude)
        chosen = If(which) <then_branch = yes () => (float[] y) { y = Neg(magnitude) },
                            else_branch = no () => (float[] y) { y = Add(magnitude, x) }>
        magnitude = Abs(x)
    }""")
    assert kr.onnx.load(model)({"x": np.float32([-1, 2]), "which": False})["y"].tolist() == [1, 6]


def test_a_cycle_is_refused():
    with pytest.raises(kr.Error, match=r'node "[yz]" \(\w+\) depends on its own result'):
        kr.onnx.load(model_of("(float[2] x) => (float[2] y) { y = Add(x, z) z = Neg(y) }"))


def test_local_functions_are_inlined_and_the_proto_is_left_alone():
    model = model_of(
        """(float[3] x) => (float[3] y) { y = local.Twice<slope = 0.5>(x, w) }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Twice<slope>(a, b) => (c) {
            once = local.Once<slope: float = @slope>(a, b)
            c = local.Once<slope: float = @slope>(once, b)
        }
        <domain: "local", opset_import: ["": 18]>
        Once<slope>(a, b) => (c) { sum = Add(a, b) c = LeakyRelu<alpha: float = @slope>(sum) }""",
        w=np.float32([1, 2, 3]),
    )
    before = model.SerializeToString()
    assert kr.onnx.load(model)({"x": np.float32([-9, -4, 1])})["y"].tolist() == [-1.5, 1, 7]
    assert model.SerializeToString() == before


def test_an_initializer_that_is_an_input_is_its_default():
    text = "(float[2] x, float[2] w) => (float[2] y) { twice = Add(w, w) y = Mul(x, twice) }"
    model = kr.onnx.load(model_of(text, w=np.float32([1, 2])))
    x = np.float32([3, 4])
    assert [port.name for port in model.inputs] == ["x"]
    assert model({"x": x, "w": x})["y"].tolist() == [18, 32]
    assert model({"x": x})["y"].tolist() == [6, 16]


def test_a_branch_is_chosen_for_each_shape():
    model = model_of("""(float[length] x) => (float[] y) {
        size = Size(x)
        one = Constant<value_int = 1>()
        single = Equal(size, one)
        y = If(single) <then_branch = yes () => (float[] a) { a = Squeeze(x) },
                        else_branch = no () => (float[] a) { a = Neg(x) }>
    }""")
    run = kr.onnx.load(model)
    assert run({"x": np.float32([2])})["y"].tolist() == 2
    assert run({"x": np.float32([2, 3])})["y"].tolist() == [-2, -3]


def test_the_backend_runs_a_single_node():
    node = helper.make_node("Greater", ["a", "b"], ["y"])
    outputs = kr.onnx.Backend.run_node(node, [np.float32([1, 3]), np.float32(2)])
    assert outputs["y"].tolist() == outputs[0].tolist() == [False, True]
