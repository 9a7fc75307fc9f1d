"""Whole networks, beside ONNX Runtime."""

import keirin as kr
import numpy as np
import pytest
from keirin.onnx import peers
from keirin.onnx.measuring import difference
from onnxruntime import quantization
from small_models import assert_agrees, cnn, minilm, model_of, normal, saved


def sentences(lengths):
    """Padded to the longest."""
    mask = (np.arange(max(lengths)) < np.array(lengths)[:, None]).astype(np.int64)
    tokens = np.random.default_rng(lengths).integers(1000, 30000, mask.shape)
    return {"input_ids": tokens * mask, "attention_mask": mask, "token_type_ids": 0 * mask}


def test_minilm_agrees_on_padded_batches():
    assert_agrees(minilm(), map(sentences, ([1], [16], [7, 23, 2], [128, 90])))


def test_a_cnn_agrees_at_any_batch_and_size(tmp_path):
    shapes = [(1, 3, 32, 32), (3, 3, 17, 41)]
    assert_agrees(saved(cnn(), tmp_path), ({"image": normal(*shape)} for shape in shapes))


class Images(quantization.CalibrationDataReader):
    def __init__(self):
        self.left = ({"image": normal(2, 3, 32, 32, seed=seed)} for seed in range(4))

    def get_next(self):
        return next(self.left, None)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize("activations", ["QUInt8", "QInt8"])
def test_an_int8_cnn_runs_on_integers_and_is_as_close_as_onnx_runtime(tmp_path, activations, form):
    exact, path = saved(cnn(), tmp_path), tmp_path / "quantized.onnx"
    type_, form = quantization.QuantType[activations], quantization.QuantFormat[form]
    quantization.quantize_static(
        exact, path, Images(), form, per_channel=True, activation_type=type_
    )
    inputs = {"image": normal(8, 3, 32, 32)}
    model, expected = kr.onnx.load(path), peers.onnxruntime(exact, 1)(inputs)
    theirs = difference(peers.onnxruntime(path, 1)(inputs), expected)
    assert difference(model(inputs), expected) <= 1.25 * theirs
    plan = model.plan(inputs)
    assert not plan.uses_reference
    convolutions = [step.problem for step in plan.steps if step.problem.kind is kr.OpKind.conv]
    assert len(convolutions) == 3
    for problem in convolutions:
        assert {operand.spec.type for operand in problem.operands[:2]} <= {kr.u8, kr.s8}


@pytest.mark.parametrize(
    "node",
    [
        "QLinearAdd(a, wide, low, b, fine, high, wide, high)",
        "QLinearMul(a, wide, low, b, fine, high, wide, high)",
        "QLinearSigmoid(a, wide, high, fine, low)",
        "QLinearLeakyRelu<alpha = 0.3>(a, wide, high, wide, low)",
        "QLinearSoftmax<axis = -1, opset = 13>(a, fine, high, unit, zero)",
        "QLinearGlobalAveragePool<channels_last = 0>(a, wide, low, wide, low)",
        "QLinearAveragePool<kernel_shape = [3], pads = [1, 1]>(a, wide, low, wide, low)",
        "QLinearConcat<axis = 1>(wide, high, a, wide, low, b, fine, high)",
        "QLinearWhere(odd, a, wide, low, b, fine, high, wide, high)",
        "QGemm<alpha = 0.01, transA = 1>(matrix, wide, high, matrix, fine, low, bias, wide, high)",
    ],
)
def test_onnx_runtimes_own_quantised_operators_agree_within_a_step(tmp_path, node):
    model = model_of(
        f"""(uint8[2, 4, 6] a, uint8[2, 4, 6] b, uint8[4, 6] matrix) => (uint8[] y) {{
            y = com.microsoft.{node}
        }}""",
        wide=np.float32(0.031),
        fine=np.float32(0.013),
        unit=np.float32(1 / 256),
        zero=np.uint8(0),
        low=np.uint8(41),
        high=np.uint8(130),
        odd=np.arange(6) % 2 == 1,
        bias=np.arange(6, dtype=np.int32) * 20000,
    )
    a, b = np.random.default_rng(0).integers(0, 256, (2, 2, 4, 6), np.uint8)
    inputs, path = {"a": a, "b": b, "matrix": a[0]}, saved(model, tmp_path)
    ours, theirs = kr.onnx.load(path)(inputs)["y"], peers.onnxruntime(path, 1)(inputs)["y"]
    np.testing.assert_allclose(ours.astype(int), theirs, rtol=0, atol=1)


def test_dynamic_quantisation_agrees(tmp_path):
    text = "(float[rows, 96] x) => (float[rows, 40] y) { y = MatMul(x, w) }"
    path = tmp_path / "quantized.onnx"
    # The narrower range keeps ONNX Runtime's own sums from saturating without VNNI.
    exact = saved(model_of(text, w=normal(96, 40)), tmp_path)
    quantization.quantize_dynamic(exact, path, per_channel=True, reduce_range=True)
    assert_agrees(path, ({"x": normal(rows, 96)} for rows in (1, 19)))


def test_a_decoder_agrees_from_an_empty_cache_on(tmp_path):
    model = model_of(
        """(int64[1, new] tokens, int64[1, total] mask, float[1, 2, past, 8] past_keys)
        => (int64[1, new] next, float[1, 2, total, 8] keys, float[1, 2, new, 8] mixed) {
            counts = CumSum(mask, one)
            count = Shape<start = 1>(tokens)
            start = Neg(count)
            own_counts = Slice(counts, start, end, axes)
            positions = Sub(own_counts, one)
            words = Gather(word_table, tokens)
            places = Gather(place_table, positions)
            hidden = Add(words, places)
            heads = Reshape(hidden, head_shape)
            queries = Transpose<perm = [0, 2, 1, 3]>(heads)
            keys = Concat<axis = 2>(past_keys, queries)
            visible = Cast<to = 9>(mask)
            transposed = Transpose<perm = [0, 1, 3, 2]>(keys)
            scores = MatMul(queries, transposed)
            masked = Where(visible, scores, lowest)
            weights = Softmax(masked)
            mixed = MatMul(weights, keys)
            logits = ReduceSum<keepdims = 0>(mixed, axes)
            next = ArgMax<axis = -1, keepdims = 0>(logits)
        }""",
        word_table=normal(100, 16),
        place_table=normal(80, 16),
        one=np.int64(1),
        end=[2**63 - 1],
        axes=[1],
        head_shape=[0, 0, 2, 8],
        lowest=np.finfo(np.float32).min,
    )

    def step(past, new):
        mask = np.ones((1, past + new), np.int64)
        mask[0, 1] = 0
        tokens = np.arange(new)[None] * 7
        return {"tokens": tokens, "mask": mask, "past_keys": normal(1, 2, past, 8)}

    assert_agrees(saved(model, tmp_path), [step(0, 5), step(5, 1), step(6, 3)])


@pytest.mark.parametrize(
    "attributes",
    [
        'mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"',
        'mode = "linear", coordinate_transformation_mode = "pytorch_half_pixel"',
        'mode = "linear", coordinate_transformation_mode = "align_corners"',
    ],
)
def test_an_upsampling_block_agrees(tmp_path, attributes):
    model = model_of(
        f"""(float[1, 8, 6, 10] x) => (float[1, 16, 12, 20] y) {{
            learned = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]>
                (x, w)
            resized = Resize<{attributes}>(x, , scales)
            y = Concat<axis = 1>(learned, resized)
        }}""",
        w=normal(8, 8, 3, 3),
        scales=np.float32([1, 1, 2, 2]),
    )
    inputs = {"x": normal(1, 8, 6, 10)}
    steps = assert_agrees(saved(model, tmp_path), [inputs]).plan(inputs).steps
    resamples = any(step.problem.kind is kr.OpKind.resample for step in steps)
    assert resamples == ("align_corners" not in attributes)
