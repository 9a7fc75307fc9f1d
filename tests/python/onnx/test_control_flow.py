"""Sizes that depend on data, branches, loops and sequences: their results, and their stages."""

import keirin as kr
import numpy as np
import pytest
from keirin.onnx import peers
from small_models import model_of, normal, saved

NUMBERS = {"zero": 0, "one": 1, "two": 2, "back": -1, "first": [0], "nought": np.float32(0)}

# The nodes that give y from x [n, 4], and the plans that a call runs if their number is fixed.
GRAPHS = {
    "shape arithmetic": (
        """dims = Shape(x)  count = ReduceProd(dims)  flat = Reshape(x, count)
        n = Gather(dims, zero)  at = Range(zero, n, two)  y = Gather(flat, at)""",
        1,
    ),
    "nonzero": (
        "m = Greater(x, nought)  at = NonZero(m)  t = Transpose(at)  y = GatherND(x, t)",
        2,
    ),
    "compress": (
        "c = Gather<axis = 1>(x, zero)  m = Less(c, nought)  y = Compress<axis = 0>(x, m)",
        2,
    ),
    "one computed length, used twice": (
        """a = Abs(x)  s = ReduceSum<keepdims = 0>(a)  n = Cast<to = 7>(s)  r = Range(zero, n, one)
        shape = Unsqueeze(n, first)  e = Expand(s, shape)  f = Cast<to = 1>(r)  y = Add(e, f)""",
        2,
    ),
    "a size that only a run of constants gives": (
        "at = ArgMax(table)  flat = Reshape(x, rest)  y = Slice(flat, first, at)",
        2,
    ),
    "a join of what many stages found": (
        "".join(
            f"t{k} = Constant<value_float = {k / 4}>() m{k} = Greater(x, t{k}) " for k in range(9)
        )
        + "".join(f"at{k} = NonZero(m{k}) " for k in range(9))
        + f"all = Concat<axis = 1>({', '.join(f'at{k}' for k in range(9))}) y = Cast<to = 1>(all)",
        11,
    ),
    "a branch on a size": (
        """n = Size(x)  many = Greater(n, two)
        y = If(many) <then_branch = a () => (float[] p) { p = Neg(x) },
                      else_branch = b () => (float[] q) { q = Identity(x) }>""",
        1,
    ),
    "a branch on data": (
        """s = ReduceSum<keepdims = 0>(x)  up = Greater(s, nought)
        y = If(up) <then_branch = a () => (float[] p) { p = Mul(x, s) },
                    else_branch = b () => (float[] q) { q = Transpose(x) }>""",
        2,
    ),
    "a branch that is cut": (
        """s = ReduceSum<keepdims = 0>(x)  up = Greater(s, nought)  r = Relu(x)
        z = If(up) <then_branch = a () => (float[] p) { at = NonZero(r)  p = Cast<to = 1>(at) },
                    else_branch = b () => (float[] q) { q = Identity(table) }>
        y = Add(z, s)""",
        None,
    ),
    "a loop whose value grows": (
        """dims = Shape(x)  n = Gather(dims, zero)  start = Slice(table, first, first)
        y = Loop(n, , start) <body = b (int64 i, bool go, float[] old) => (bool on, float[] new) {
            on = Identity(go)  row = Gather(x, i)  new = Concat<axis = 0>(row, old) }>""",
        None,
    ),
    "nested loops with a condition": (
        """go = Less(zero, one)  top = ReduceSumSquare<keepdims = 0>(x)
        last, y = Loop( , go, top) <body = b (int64 i, bool c, float v)
                                          => (bool on, float w, float u) {
            w = Loop(two, c, v) <body = inner (int64 j, bool d, float p) => (bool e, float q) {
                e = Identity(d)  q = Mul(p, half) }>
            on = Greater(w, half)  u = Add(w, top) }>""",
        None,
    ),
    "a scan backwards along columns": (
        """start = Gather<axis = 1>(x, zero)
        total, y = Scan(start, x) <num_scan_inputs = 1, scan_input_axes = [1],
            scan_input_directions = [1], scan_output_axes = [1], scan_output_directions = [1],
            body = b (float[] s, float[] column) => (float[] t, float[] shown) {
                t = Add(s, column)  shown = Mul(t, half) }>""",
        None,
    ),
    "a sequence within a stage": (
        """columns = SplitToSequence<axis = 1, keepdims = 0>(x)  last = SequenceAt(columns, back)
        fewer = SequenceErase(columns, one)  n = Neg(last)  more = SequenceInsert(fewer, n, zero)
        z = ConcatFromSequence<axis = 1, new_axis = 1>(more)  count = SequenceLength(fewer)
        f = Cast<to = 1>(count)  pair = SequenceConstruct(z, x)
        both = ConcatFromSequence<axis = 0>(pair)  y = Mul(both, f)""",
        1,
    ),
    "sequences through a loop": (
        """parts = SplitToSequence<axis = 1>(x, two)  n = SequenceLength(parts)
        none = SequenceEmpty<dtype = 1>()  seeded = SequenceInsert(none, x)
        all = Loop(n, , seeded) <body = b (int64 i, bool go, seq(float[]) old)
                                       => (bool on, seq(float[]) new) {
            on = Identity(go)  part = SequenceAt(parts, i)  e = Exp(part)
            longer = SequenceInsert(old, e, zero)  new = SequenceInsert(longer, part) }>
        fewer = SequenceErase(all)  a = ConcatFromSequence<axis = 1>(fewer)
        kept = ConcatFromSequence<axis = 1>(seeded)  y = Concat<axis = 1>(a, kept)""",
        None,
    ),
    "a sequence across a cut": (
        """r = Relu(x)  pair = SequenceConstruct(x, r)  at = NonZero(r)  f = Cast<to = 1>(at)
        s = ReduceSum<keepdims = 0>(f)  both = ConcatFromSequence<axis = -1, new_axis = 1>(pair)
        y = Add(both, s)""",
        None,
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_agrees_with_onnx_runtime_at_any_size(tmp_path, name):
    body, stages = GRAPHS[name]
    weights = {"table": np.float32([1, 2, 9, 4]), "half": np.float32(0.5), "rest": [-1], **NUMBERS}
    path = saved(model_of(f"(float[n, 4] x) => (float[] y) {{ {body} }}", **weights), tmp_path)
    model, peer = kr.onnx.load(path), peers.onnxruntime(path, threads=1)
    for x in (normal(3, 4), -normal(3, 4), normal(1, 4), -abs(normal(5, 4)), normal(300, 4)):
        expected = peer({"x": x})["y"]
        np.testing.assert_allclose(model({"x": x})["y"], expected, 1e-5, 1e-5, strict=True)
        assert stages in (None, len(model.plans({"x": x})))


def test_a_loop_that_never_runs_gives_empty_outputs_of_the_declared_shape():
    text = """(int64 trips, float[3] x) => (float[3] y, float[?, 3] all) {
        y, all = Loop(trips, , x) <body = b (int64 i, bool go, float[3] v)
                                         => (bool go, float[3] w, float[3] v) {
            w = Add(v, v) }> }"""
    model, x = kr.onnx.load(model_of(text)), np.float32([1, 2, 3])
    outputs = model({"trips": np.int64(0), "x": x})
    assert outputs["all"].shape == (0, 3)
    assert outputs["y"].tolist() == [1, 2, 3]
    assert not np.shares_memory(outputs["y"], x)
    assert model({"trips": np.int64(2), "x": x})["all"].tolist() == [[1, 2, 3], [2, 4, 6]]


def test_outputs_of_any_stage_may_be_chosen_and_only_their_stages_run():
    text = """(float[n] x) => (float[n] early, int64[1, ?] late, float[n] again) {
        early = Relu(x)  late = NonZero(early)  again = Identity(early) }"""
    model, inputs = kr.onnx.load(model_of(text)), {"x": np.float32([-1, 2, 0, 3])}
    outputs = model(inputs)
    assert [each.tolist() for each in outputs.values()] == [[0, 2, 0, 3], [[1, 3]], [0, 2, 0, 3]]
    assert not np.shares_memory(outputs["early"], outputs["again"])
    assert len(model.plans(inputs, outputs=["again"])) == 1


def test_an_error_in_a_loop_names_the_nodes_around_it():
    text = """(float[n] x) => (float[] y) { parts = SplitToSequence(x)
        y = Loop(three, ) <body = b (int64 i, bool go) => (bool go, float[] part) {
            part = SequenceAt(parts, i) }> }"""
    message = r'\(Loop\): node "part" \(SequenceAt\): position 2 is outside .* "x" \[2\]'
    with pytest.raises(kr.Error, match=message):
        kr.onnx.load(model_of(text, three=3))({"x": normal(2)})


def test_nesting_and_recursion_are_limited():
    header = '<domain: "local", opset_import: ["": 18, "local": 1]>'
    text = f"(float x) => (float y) {{ y = local.F(x) }} {header} F(x) => (y) {{ y = local.F(x) }}"
    with pytest.raises(kr.Error, match="nested more than 32 deep"):
        kr.onnx.load(model_of(text))
