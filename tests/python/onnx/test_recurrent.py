"""Recurrent layers, beside ONNX Runtime."""

import keirin as kr
import numpy as np
import pytest
from small_models import assert_agrees, model_of, normal, saved

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def layer(kind, attributes="", units=6, inputs=4, direction="bidirectional"):
    ways, sums = 1 + (direction == "bidirectional"), GATES[kind] * units
    weights = {
        "w": normal(ways, sums, inputs) / inputs**0.5,
        "r": normal(ways, sums, units, seed=1) / units**0.5,
        "b": normal(ways, 2 * sums),
    }
    state = f"float[{ways}, batch, {units}]"
    states, more = ["hidden"], ""
    if kind == "LSTM":
        weights["peepholes"] = normal(ways, 3 * units) / 4
        states, more = ["hidden", "cell"], ", first, peepholes"
    return model_of(
        f"""(float[steps, batch, {inputs}] x, int32[batch] lengths, {state} first)
            => (float[steps, {ways}, batch, {units}] y, {", ".join(f"{state} {s}" for s in states)})
        {{
            y, {", ".join(states)} = {kind}
                <hidden_size = {units}, direction = "{direction}" {attributes}>
                (x, w, r, b, lengths, first {more})
        }}""",
        **weights,
    )


def sequences(lengths, units=6, inputs=4, ways=2):
    return {
        "x": normal(max(lengths), len(lengths), inputs),
        "lengths": np.int32(lengths),
        "first": 3 * normal(ways, len(lengths), units),
    }


@pytest.mark.parametrize(
    ("kind", "attributes"),
    [
        ("RNN", ", clip = 0.8"),
        ("RNN", ', activations = ["Relu", "Tanh"]'),
        ("GRU", ""),
        ("GRU", ", linear_before_reset = 1, clip = 0.8"),
        ("LSTM", ", clip = 0.8"),
        ("LSTM", ", input_forget = 1"),
        ("LSTM", ", activation_alpha = [0.5], activation_beta = [2.0]"),
        ("LSTM", ', activations = ["Sigmoid", "Relu", "Tanh", "Sigmoid", "Tanh", "Relu"]'),
    ],
)
def test_options_agree_on_sequences_of_several_lengths(tmp_path, kind, attributes):
    assert_agrees(saved(layer(kind, attributes), tmp_path), [sequences([5, 1, 0, 3])])


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse"])
def test_long_and_wide_layers_agree(tmp_path, kind, direction):
    path = saved(layer(kind, "", 300, 70, direction), tmp_path)
    batches = [[500], [9, 30, 17] * 11]
    assert_agrees(path, (sequences(lengths, 300, 70, ways=1) for lengths in batches))


def test_a_plan_has_as_many_steps_for_any_sequence(tmp_path):
    model = kr.onnx.load(saved(layer("LSTM"), tmp_path))
    short, long = (model.plan(sequences([steps, 2])).steps for steps in (3, 3000))
    assert len(short) == len(long)


@pytest.mark.parametrize("kind", GATES)
def test_no_steps_end_in_zeros_without_lengths_too(kind):
    model = layer(kind)
    model.graph.node[0].input[4] = ""
    model = kr.onnx.load(model)
    assert model(sequences([2, 2]))["hidden"].all()
    outputs = model(sequences([0, 0]))
    assert outputs["hidden"].shape == (2, 2, 6)
    assert not any(output.any() for output in outputs.values())
