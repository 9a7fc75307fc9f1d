"""Recurrent layers, unrolled over the sequence. The inputs' products are taken all at once."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import DTYPES, Value
from .contraction import swap_last_axes
from .registry import operator

ACTIVATIONS = {"sigmoid": Function.logistic, "tanh": Function.tanh, "relu": Function.relu}
# In each direction: whether it runs backwards.
DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@dataclass(frozen=True)
class Cell:
    """The parameters of one direction."""

    recurrence: kr.Tensor  # [hidden, gates * hidden]
    bias: kr.Tensor | None  # Of the recurrence.
    activations: Sequence[str]
    clip: float
    index: int  # Of the direction.

    def product(self, hidden: kr.Tensor, gates: range) -> kr.Tensor:
        size = self.recurrence.dims[0]
        columns = gates.start * size, gates.stop * size
        product = hidden @ kr.slice(self.recurrence, 1, *columns)
        return product if self.bias is None else product + kr.slice(self.bias, 0, *columns)

    def activate(self, which: int, x: kr.Tensor) -> kr.Tensor:
        name = self.activations[which]
        if name.lower() not in ACTIVATIONS:
            raise ValueError(f"the activation {name} is not supported")
        if self.clip < math.inf:
            x = kr.pointwise(Function.clip, x, alpha=-self.clip, beta=self.clip)
        return kr.pointwise(ACTIVATIONS[name.lower()], x)


# From the input's product and the states, to the next states. The first is the hidden one.
Step = Callable[[Cell, kr.Tensor, list[kr.Tensor]], list[kr.Tensor]]


def _parts(x: kr.Tensor, count: int) -> list[kr.Tensor]:
    return kr.split(x, -1, [x.dims[-1] // count] * count)


def _entry(x: kr.Tensor, index: int) -> kr.Tensor:
    return kr.reshape(kr.slice(x, 0, index, index + 1), x.dims[1:])


def _stacked(parts: Sequence[kr.Tensor], axis: int) -> kr.Tensor:
    dims = parts[0].dims
    return kr.concat([kr.reshape(part, [*dims[:axis], 1, *dims[axis:]]) for part in parts], axis)


def _unrolled(
    builder: Builder,
    step: Step,
    operands: tuple[kr.Tensor, kr.Tensor, kr.Tensor, kr.Tensor | None, kr.Tensor | None],
    initial: list[kr.Tensor | None],
    defaults: list[str],
    *,
    activations: Sequence[str] = (),
    clip: float = math.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Value]:
    """The hidden state at every step, and each state after the last."""
    x, w, r, biases, lengths = operands
    if layout:
        x = kr.transpose(x, [1, 0, 2])
        initial = [each and kr.transpose(each, [1, 0, 2]) for each in initial]
    zeros = builder.tensor(np.broadcast_to(np.zeros((), DTYPES[x.type]), (x.dims[1], r.dims[2])))
    sequences, finals = [], []
    for index, backwards in enumerate(DIRECTIONS[direction]):
        products = x @ swap_last_axes(_entry(w, index))
        bias = None
        if biases is not None:
            input_bias, bias = _parts(_entry(biases, index), 2)
            products += input_bias
        names = activations[index * len(defaults) :] or defaults
        cell = Cell(swap_last_axes(_entry(r, index)), bias, names, clip, index)
        states = [zeros if each is None else _entry(each, index) for each in initial]
        hidden = [zeros] * x.dims[0]
        for time in sorted(range(x.dims[0]), reverse=backwards):
            following = step(cell, _entry(products, time), states)
            hidden[time] = following[0]
            if lengths is not None:
                is_live = builder.apply(Function.gt, kr.reshape(lengths, [x.dims[1], 1]), time)
                following = [kr.select(is_live, new, old) for new, old in zip(following, states)]
                hidden[time] = kr.select(is_live, hidden[time], zeros)
            states = following
        sequences.append(_stacked(hidden, layout))
        finals.append(states)
    return [_stacked(sequences, 1 + layout), *(_stacked(each, layout) for each in zip(*finals))]


@operator("RNN", _unrolled)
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
    def step(cell: Cell, product: kr.Tensor, states: list[kr.Tensor]) -> list[kr.Tensor]:
        return [cell.activate(0, cell.product(states[0], range(1)) + product)]

    return _unrolled(builder, step, (x, w, r, biases, lengths), [hidden], ["tanh"], **attributes)


@operator("GRU", _unrolled)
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
    def step(cell: Cell, product: kr.Tensor, states: list[kr.Tensor]) -> list[kr.Tensor]:
        old, size = states[0], r.dims[2]
        for_gates, for_new = kr.split(product, 1, [2 * size, size])
        update, reset = _parts(cell.activate(0, cell.product(old, range(2)) + for_gates), 2)
        if linear_before_reset:
            recurrent = cell.product(old, range(2, 3)) * reset
        else:
            recurrent = cell.product(old * reset, range(2, 3))
        return [cell.activate(1, recurrent + for_new) * (1 - update) + old * update]

    operands = x, w, r, biases, lengths
    return _unrolled(builder, step, operands, [hidden], ["sigmoid", "tanh"], **attributes)


@operator("LSTM", _unrolled)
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
    def step(cell: Cell, product: kr.Tensor, states: list[kr.Tensor]) -> list[kr.Tensor]:
        sums = _parts(cell.product(states[0], range(4)) + product, 4)

        def gate(which: int, seen: kr.Tensor) -> kr.Tensor:
            """The input, output and forget gates are 0, 1 and 2."""
            if peepholes is None:
                return cell.activate(0, sums[which])
            peephole = _parts(_entry(peepholes, cell.index), 3)[which]
            return cell.activate(0, sums[which] + seen * peephole)

        admitted = gate(0, states[1])
        kept = 1 - admitted if input_forget else gate(2, states[1])
        stored = kept * states[1] + admitted * cell.activate(1, sums[3])
        return [gate(1, stored) * cell.activate(2, stored), stored]

    operands, defaults = (x, w, r, biases, lengths), ["sigmoid", "tanh", "tanh"]
    return _unrolled(builder, step, operands, [hidden, memory], defaults, **attributes)
