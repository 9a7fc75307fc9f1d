"""Recurrent layers. ONNX orders their gates otherwise than Keirin does."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import Value
from .registry import operator

ACTIVATIONS = {"sigmoid": Function.logistic, "tanh": Function.tanh, "relu": Function.relu}
DIRECTIONS = {
    "forward": kr.Direction.forward,
    "reverse": kr.Direction.reverse,
    "bidirectional": kr.Direction.both,
}
# For each cell: where ONNX has each gate, and the options that its activations stand for.
CELLS = {
    kr.Cell.plain: ([0], ["activation"]),
    kr.Cell.gru: ([1, 0, 2], ["gate_activation", "activation"]),
    kr.Cell.gru_reset_product: ([1, 0, 2], ["gate_activation", "activation"]),
    kr.Cell.lstm: ([0, 2, 3, 1], ["gate_activation", "activation", "output_activation"]),
}
PEEPHOLES = [0, 2, 1]


def _parts(x: kr.Tensor, axis: int, count: int) -> list[kr.Tensor]:
    return kr.split(x, axis, [x.dims[axis] // count] * count)


def _reordered(x: kr.Tensor, order: Sequence[int]) -> kr.Tensor:
    gates = _parts(x, 1, len(order))
    return kr.concat([gates[gate] for gate in order], 1)


def _function(name: str) -> Function:
    if name.lower() not in ACTIVATIONS:
        raise ValueError(f"the activation {name} is not supported")
    return ACTIVATIONS[name.lower()]


def _layer(
    cell: kr.Cell,
    operands: tuple[kr.Tensor, kr.Tensor, kr.Tensor, kr.Tensor | None, kr.Tensor | None],
    states: dict[str, kr.Tensor | None],
    peepholes: kr.Tensor | None = None,
    coupled_gates: bool = False,
    *,
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Value]:
    """The hidden state at every step, and each state after the last."""

    def swapped(x: kr.Tensor) -> kr.Tensor:
        return kr.transpose(x, [1, 0, 2]) if layout else x

    x, w, r, biases, lengths = operands
    lengths = None if lengths is None else kr.convert(lengths, kr.s32)
    order, options = CELLS[cell]
    # Those that have an entry for each direction.
    inputs = {"w": _reordered(w, order), "recurrence": _reordered(r, order)}
    if biases is not None:
        for name, bias in zip(["bias", "recurrence_bias"], _parts(biases, 1, 2)):
            inputs[name] = _reordered(bias, order)
    if peepholes is not None:
        inputs["peepholes"] = _reordered(peepholes, PEEPHOLES)
    inputs |= {name: swapped(state) for name, state in states.items() if state is not None}

    def run(way: kr.Direction, functions: Sequence[Function], **keywords: Any) -> list[kr.Tensor]:
        keywords |= dict(zip(options, functions), cell=cell, direction=way, lengths=lengths)
        result = kr.recurrent(swapped(x), clip=clip, coupled_gates=coupled_gates, **keywords)
        return [each for each in (result.y, result.hidden, result.cell) if each is not None]

    functions = [_function(name) for name in activations]
    first, second = functions[: len(options)], functions[len(options) :]
    if DIRECTIONS[direction] is kr.Direction.both and first != second:
        forward, reverse = (
            run(way, own, **{name: _parts(each, 0, 2)[index] for name, each in inputs.items()})
            for index, (way, own) in enumerate(zip(DIRECTIONS.values(), [first, second]))
        )
        y, *last = (kr.concat(pair, axis) for *pair, axis in zip(forward, reverse, [2, 0, 0]))
    else:
        y, *last = run(DIRECTIONS[direction], first, **inputs)
    y = kr.reshape(y, [*y.dims[:2], r.dims[0], r.dims[2]])
    return [kr.transpose(y, [1, 0, 2, 3] if layout else [0, 2, 1, 3]), *map(swapped, last)]


@operator("RNN", _layer)
def rnn(
    builder: Builder,
    x: kr.Tensor,
    w: kr.Tensor,
    r: kr.Tensor,
    biases: kr.Tensor | None = None,
    lengths: kr.Tensor | None = None,
    hidden: kr.Tensor | None = None,
    **attributes: Any,
) -> list[Value]:
    operands = x, w, r, biases, lengths
    return _layer(kr.Cell.plain, operands, {"initial_hidden": hidden}, **attributes)


@operator("GRU", _layer)
def gru(
    builder: Builder,
    x: kr.Tensor,
    w: kr.Tensor,
    r: kr.Tensor,
    biases: kr.Tensor | None = None,
    lengths: kr.Tensor | None = None,
    hidden: kr.Tensor | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> list[Value]:
    cell = kr.Cell.gru_reset_product if linear_before_reset else kr.Cell.gru
    return _layer(cell, (x, w, r, biases, lengths), {"initial_hidden": hidden}, **attributes)


@operator("LSTM", _layer)
def lstm(
    builder: Builder,
    x: kr.Tensor,
    w: kr.Tensor,
    r: kr.Tensor,
    biases: kr.Tensor | None = None,
    lengths: kr.Tensor | None = None,
    hidden: kr.Tensor | None = None,
    memory: kr.Tensor | None = None,
    peepholes: kr.Tensor | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> list[Value]:
    operands = x, w, r, biases, lengths
    states = {"initial_hidden": hidden, "initial_cell": memory}
    return _layer(kr.Cell.lstm, operands, states, peepholes, bool(input_forget), **attributes)
