"""Decoders with a State, against ONNX Runtime with the caches handed back and forth."""

import copy
import functools
from concurrent.futures import ThreadPoolExecutor

import keirin as kr
import numpy as np
import onnxruntime
import pytest
from single_node import integers
from small_decoders import CACHES, SHARED, SIZE, WORDS, concatenating, grouped
from small_models import model_of, normal

either_decoder = pytest.mark.parametrize("kind", [grouped, concatenating])


@functools.cache
def bytes_of(kind, *arguments):
    return kind(*arguments).SerializeToString()


def tokens_of(*dims, seed=0):
    return integers(np.int64, *dims, seed=seed, low=0, high=WORDS - 1)


def inputs_for(tokens, held):
    mask = np.ones((len(tokens), held + tokens.shape[1]), np.int64)
    return {"input_ids": tokens, "attention_mask": mask}


def feed(model, state, tokens, **options):
    return model(inputs_for(tokens, state.length), state=state, **options)["logits"]


def expected_logits(source, tokens):
    """Of the whole sequence in one call."""
    empty = np.zeros((len(tokens), SHARED, 0, SIZE), np.float32)
    inputs = inputs_for(tokens, 0) | {f"past_key_values.{name}": empty for name in CACHES}
    return onnxruntime.InferenceSession(source).run(["logits"], inputs)[0]


def in_parts(model, state, tokens, counts):
    parts = np.split(tokens, np.cumsum(counts)[:-1], axis=1)
    return np.concatenate([feed(model, state, part) for part in parts], axis=1)


@either_decoder
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(("cache_type", "error"), [(None, 1e-4), (kr.f16, 1e-2), (kr.bf16, 1e-1)])
def test_any_way_to_cut_a_sequence_gives_its_logits(kind, batch, cache_type, error):
    model = kr.onnx.load(bytes_of(kind))
    counts = [1, 1, 58, *[1] * 8, 70, 2, *[1] * 3, 150]  # It outgrows its room several times.
    tokens = tokens_of(batch, sum(counts))
    state = model.new_state(type=cache_type)
    logits = in_parts(model, state, tokens, counts)
    np.testing.assert_allclose(logits, expected_logits(bytes_of(kind), tokens), atol=error)
    assert state.length == sum(counts)
    contents = batch * len(CACHES) * SHARED * state.length * SIZE * (2 if cache_type else 4)
    assert contents <= state.bytes <= 1.25 * contents


@either_decoder
@pytest.mark.parametrize("cache_type", [None, kr.f16])
def test_a_step_touches_the_whole_cache_only_to_attend_to_it(kind, cache_type):
    model = kr.onnx.load(bytes_of(kind))
    state = model.new_state(type=cache_type)
    feed(model, state, tokens_of(1, 100))
    plan = model.plan(inputs_for(tokens_of(1, 1), 100), state=state)
    kinds = []
    for step in plan.steps:
        dims = [operand.spec.dims for operand in step.problem.operands]
        if any(len(each) == 4 and each[2] >= 100 for each in dims):
            kinds.append(step.problem.kind)
            assert step.problem.kind == kr.OpKind.attention or "overwritten" in str(step.problem)
    assert kinds.count(kr.OpKind.update_slice) == len(CACHES)


@pytest.mark.parametrize(("extra", "plans"), [("", 0), ("unused = Neg(attention_mask)", 20)])
def test_a_step_plans_nothing_unless_the_model_looks_at_the_mask_itself(extra, plans):
    runtime = kr.Runtime(threads=1)
    model = kr.onnx.load(bytes_of(grouped, 0, extra), runtime)
    state, tokens = model.new_state(), tokens_of(1, 92)
    early = in_parts(model, state, tokens[:, :72], [70, 1, 1])
    before = runtime.cache_statistics().misses
    late = in_parts(model, state, tokens[:, 72:], [1] * 20)
    assert runtime.cache_statistics().misses - before == plans
    expected = expected_logits(bytes_of(grouped), tokens)
    np.testing.assert_allclose(np.concatenate([early, late], 1), expected, atol=1e-4)


@either_decoder
def test_copies_and_cuts_go_their_own_ways(kind):
    model = kr.onnx.load(bytes_of(kind))
    state, tokens, others = model.new_state(), tokens_of(1, 12), tokens_of(1, 5, seed=1)
    in_parts(model, state, tokens[:, :9], [8, 1])
    for twin in state.copy(), copy.copy(state), copy.deepcopy(state):
        twin.truncate(4)
        expected = expected_logits(bytes_of(kind), np.concatenate([tokens[:, :4], others], 1))
        np.testing.assert_allclose(
            in_parts(model, twin, others, [2, 3]), expected[:, 4:], atol=1e-4
        )
    expected = expected_logits(bytes_of(kind), tokens)
    np.testing.assert_allclose(feed(model, state, tokens[:, 9:]), expected[:, 9:], atol=1e-4)
    state.truncate(0)
    assert state.bytes == 0
    np.testing.assert_allclose(feed(model, state, tokens.repeat(2, 0))[1:], expected, atol=1e-4)


def test_a_call_that_fails_after_writing_leaves_the_state_as_it_was():
    model = kr.onnx.load(
        model_of(
            """(float[b, n] x, int64[1] at, float[b, p] past)
            => (float[b, 1] y, float[b, t] present) {
                present = Concat<axis = 1>(past, x)
                y = Gather<axis = 1>(present, at)
            }"""
        )
    )
    state = model.new_state()

    def call(values, at):
        return model({"x": np.float32([values]), "at": np.array([at])}, state=state)["y"].item()

    assert [call([1, 2], 0), call([3], 2)] == [1, 3]
    with pytest.raises(kr.Error, match="index 9"):
        call([7, 7], 9)
    assert state.length == 3
    assert [call([4], -1), call([5], 2), state.length] == [4, 3, 5]


@either_decoder
def test_wrong_calls_say_what_is_wrong(kind):
    model = kr.onnx.load(bytes_of(kind))
    state, tokens = model.new_state(), tokens_of(1, 7)
    in_parts(model, state, tokens[:, :6], [5, 1])
    good = inputs_for(tokens[:, 6:], 6)
    past = {"past_key_values.0.key": normal(1, SHARED, 6, SIZE)}
    for message, call in [
        ("comes from the state", lambda: model(good | past, state=state)),
        ("goes to the state", lambda: model(good, "present.0.key", state=state)),
        ("another model", lambda: kr.onnx.load(bytes_of(kind))(good, state=state)),
        ("attention_mask", lambda: model(inputs_for(tokens[:, 6:], 0), state=state)),
        (r"\[2, 1\]", lambda: model(inputs_for(tokens_of(2, 1), 6), state=state)),
        ("has 6 positions, not 7", lambda: state.truncate(7)),
        ("f16 or bf16, got s8", lambda: model.new_state(type=kr.s8)),
        ('no output "future"', lambda: model.new_state({"past_key_values.0.key": "future"})),
        ('"input_ids" is s64', lambda: model.new_state({"input_ids": "logits"})),
    ]:
        with pytest.raises(kr.Error, match=message):
            call()
    outputs = model(good, state=state)
    assert list(outputs) == ["logits"]
    expected = expected_logits(bytes_of(kind), tokens)[:, 6:]
    np.testing.assert_allclose(outputs["logits"], expected, atol=1e-4)


@pytest.mark.parametrize(("count", "total"), [(10, 10), (20, 7), (1, 20), (4, 7), (1, 6)])
@pytest.mark.parametrize("extra", ["", "unused = Neg(attention_mask)"])
def test_a_mask_of_the_wrong_length_is_refused_before_anything_is_written(count, total, extra):
    model = kr.onnx.load(bytes_of(grouped, 0, extra))
    state, tokens = model.new_state(), tokens_of(1, 7)
    in_parts(model, state, tokens[:, :6], [5, 1])
    with pytest.raises(kr.Error, match="must cover the state's"):
        model(inputs_for(tokens_of(1, count, seed=1), total - count), state=state)
    assert feed(model, state, tokens[:, :0]).shape == (1, 0, WORDS)
    expected = expected_logits(bytes_of(grouped), tokens)[:, 6:]
    np.testing.assert_allclose(feed(model, state, tokens[:, 6:]), expected, atol=1e-4)


def test_padding_that_would_move_new_keys_onto_old_ones_is_refused():
    model = kr.onnx.load(bytes_of(grouped))
    state, inputs = model.new_state(), inputs_for(tokens_of(2, 4), 4)
    feed(model, state, tokens_of(2, 4))
    inputs["attention_mask"][1, 6:] = 0
    with pytest.raises(kr.Error, match="only in a state's first call"):
        model(inputs, state=state)


@pytest.mark.parametrize(
    ("new", "past", "axis", "complaint"),
    [
        ("n, b, 4", "p, b, 4", 0, None),
        ("n", "p", 0, None),
        ("b, 2, n, 4", "b, 2, n, 4", 2, None),
        ("b, n, 4", "b, n, 4", 1, "a name of its own"),
        ("b, 2, 4, n", "b, 2, 4, n", 3, "a name of its own"),
        ("b, 2, n, 4", "b, h, p, 4", 2, 'enough sizes of "past"'),
    ],
)
def test_a_cache_grows_along_its_own_axis_or_says_why_not(new, past, axis, complaint):
    ports = f"(float[{new}] x, float[{past}] past) => (float[] y, float[] present)"
    body = f"{{ present = Concat<axis = {axis}>(past, x) y = Neg(present) }}"
    model = kr.onnx.load(model_of(ports + body))
    x = normal(*[int({"n": 3, "b": 5}.get(size, size)) for size in new.split(", ")])
    state = model.new_state()
    if complaint:
        with pytest.raises(kr.Error, match=complaint):
            model({"x": x}, state=state)
        return
    for count in 1, 2, 3:
        expected = -np.concatenate([x] * count, axis)
        np.testing.assert_array_equal(model({"x": x}, state=state)["y"], expected)


def test_a_state_of_fixed_size_starts_as_zeros_and_cannot_be_cut():
    text = "(float[b, 2] x, float[1, b, 2] h) => (float[1, b, 2] y, float[1, b, 2] next)"
    model = kr.onnx.load(model_of(text + "{ next = Add(h, x) y = Neg(next) }"))
    with pytest.raises(kr.Error, match="needs its pairs"):
        model.new_state()
    state, x = model.new_state({"h": "next"}), {"x": np.ones((3, 2), np.float32)}
    model(x, state=state)
    twin = state.copy()
    for each, expected in (state, -2), (state, -3), (twin, -2):
        np.testing.assert_array_equal(model(x, state=each)["y"], np.full((1, 3, 2), expected))
    state.truncate(0)
    assert model(x, state=state)["y"].max() == -1


def test_a_cache_that_slides_is_replaced():
    text = """(float[b, n] x, float[b, p] past) => (float[b, t] y, float[b, w] present) {
        y = Concat<axis = 1>(past, x) present = Slice(y, start, end, axis) }"""
    weights = {"start": np.array([-3]), "end": np.array([99]), "axis": np.array([1])}
    model = kr.onnx.load(model_of(text, **weights))
    state = model.new_state()
    for step in range(6):
        y = model({"x": np.float32([[step]])}, state=state)["y"]
        assert y.tolist() == [list(range(max(0, step - 3), step + 1))]


def test_a_model_of_several_stages_takes_a_state_and_gives_the_last_position():
    text = """(float[n] x, int64[1, p, 1] past) => (int64[1, t, 1] y, int64[1, t, 1] present) {
        rounded = Relu(x) found = NonZero(rounded) column = Unsqueeze(found, axis)
        present = Concat<axis = 1>(past, column) y = Neg(present) }"""
    model = kr.onnx.load(model_of(text, axis=np.array([2])))
    state, x = model.new_state(), {"x": np.float32([1, -1, 2, 3])}
    assert model(x, state=state, last_position=True)["y"].tolist() == [[[-3]]]
    state.truncate(2)
    assert model(x, state=state)["y"].ravel().tolist() == [0, -2, 0, -2, -3]
    with pytest.raises(kr.Error, match="one stage"):
        model(x, state=model.new_state(type=kr.f16))


@either_decoder
@pytest.mark.parametrize("bits", [0, 4, 8])
def test_the_last_position_is_all_that_is_computed_of_the_logits(kind, bits):
    model, tokens = kr.onnx.load(bytes_of(kind, bits)), tokens_of(2, 20)
    whole = feed(model, model.new_state(), tokens)
    last = feed(model, model.new_state(), tokens, last_position=True)
    np.testing.assert_allclose(last, whole[:, -1:], atol=1e-5)
    plan = model.plan(inputs_for(tokens, 0), state=model.new_state(), last_position=True)
    written = [
        it for step in plan.steps for it in step.problem.operands if it.role == kr.Role.result
    ]
    assert [tuple(it.spec.dims) for it in written if WORDS in it.spec.dims] == [(2, 1, WORDS)]
    expected = expected_logits(bytes_of(kind, bits), tokens)
    assert np.linalg.norm(whole - expected) < 0.03 * np.linalg.norm(expected)


@pytest.mark.parametrize("bits", [0, 4])
def test_a_tied_table_is_not_packed_for_a_few_rows(bits):
    model = kr.onnx.load(bytes_of(grouped, bits))
    for count, access in (2, kr.Access.read), (20, kr.Access.constant):
        plan = model.plan(inputs_for(tokens_of(1, count), 0), state=model.new_state())
        head = [step for step in plan.steps if step.problem.kind == kr.OpKind.matmul][-1]
        assert head.problem.operands[1].access == access
        assert (kr.Note.byte_activations in head.notes) == (bits == 4)


@either_decoder
@pytest.mark.parametrize("cache_type", [None, kr.f16])
@pytest.mark.parametrize(("bits", "exclude"), [(0, []), (4, []), (4, [kr.Note.byte_activations])])
def test_a_deterministic_sequence_has_the_same_bits_alone_and_in_a_batch(
    kind, bits, exclude, cache_type
):
    def load(threads):
        options = {
            "numerics": kr.Numerics(deterministic=True),
            "filter": kr.Filter(exclude=exclude),
        }
        return kr.onnx.load(bytes_of(kind, bits), kr.Runtime(threads=threads), **options)

    lengths, steps = np.array([1, 3, 18, 75, 133, 2, 40, 9, 61, 7]), 4
    longest, batch = lengths.max(), len(lengths)
    tokens, later = tokens_of(batch, longest), tokens_of(batch, steps, seed=1)
    shown = np.arange(longest) < lengths[:, None]
    shown = shown if kind is grouped else shown[:, ::-1]
    model = load(threads=3)
    state, mask = model.new_state(type=cache_type), shown.astype(np.int64)
    together = [model({"input_ids": tokens, "attention_mask": mask}, state=state)["logits"]]
    for step in range(steps):
        mask = np.pad(mask, ((0, 0), (0, 1)), constant_values=1)
        inputs = {"input_ids": later[:, [step]], "attention_mask": mask}
        together.append(model(inputs, state=state)["logits"])
    model = load(threads=1)
    for row, length in enumerate(lengths):
        own = np.concatenate([tokens[row, shown[row]], later[row]])[None]
        alone = in_parts(model, model.new_state(type=cache_type), own, [length] + [1] * steps)
        expected = [together[0][row, shown[row]], *(logits[row] for logits in together[1:])]
        np.testing.assert_array_equal(alone[0], np.concatenate(expected))


@either_decoder
def test_conversations_share_a_model_from_many_threads(kind):
    model = kr.onnx.load(bytes_of(kind))

    def converse(seed):
        tokens = tokens_of(1, 70 + seed, seed=seed)
        return tokens, in_parts(model, model.new_state(), tokens, [60 + seed] + [1] * 10)

    with ThreadPoolExecutor(4) as pool:
        for tokens, logits in pool.map(converse, range(8)):
            np.testing.assert_allclose(logits, expected_logits(bytes_of(kind), tokens), atol=1e-4)


@either_decoder
@pytest.mark.parametrize("cache_type", [None, kr.f16, kr.bf16])
def test_a_deterministic_prompt_has_the_same_logits_whole_and_in_parts(kind, cache_type):
    model = kr.onnx.load(bytes_of(kind), numerics=kr.Numerics(deterministic=True))
    tokens = tokens_of(1, 40)
    whole, parted = (
        in_parts(model, model.new_state(type=cache_type), tokens, counts)
        for counts in ([40], [10, 1, 29])
    )
    np.testing.assert_array_equal(whole, parted)


def test_a_narrow_state_rounds_nothing_that_it_only_keeps():
    text = """(float[1, p, 2] past, float[1, n, 2] x) => (float[1, ?, 2] present, float[1, ?, 2] y)
        { present = Identity(x) y = Neg(x) }"""
    model = kr.onnx.load(model_of(text))
    x = np.float32([[[1.0003, 1e5]]])
    state = model.new_state({"past": "present"}, type=kr.f16)
    np.testing.assert_array_equal(model({"x": x}, state=state)["y"], -x)
