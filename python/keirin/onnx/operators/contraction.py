"""Convolutions and matrix products."""

from __future__ import annotations

import math
import string
from collections import Counter
from typing import Any

import numpy as np

import keirin as kr

from ..builder import Builder
from ..values import FLOATS, Ints, Value
from .registry import operator
from .windows import padding_before, window_over


@operator("Conv", window_over)
def conv(
    builder: Builder,
    x: kr.Tensor,
    w: kr.Tensor,
    bias: kr.Tensor | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = (),
    **attributes: Any,
) -> kr.Tensor:
    window = window_over(x.dims[2:], w.dims[2:], **attributes)
    return kr.conv(x, w, groups=group, bias=bias, **window)


@operator("ConvTranspose", window_over)
def conv_transposed(
    builder: Builder,
    x: kr.Tensor,
    w: kr.Tensor,
    bias: kr.Tensor | None = None,
    *,
    auto_pad: str = "NOTSET",
    group: int = 1,
    kernel_shape: Ints = (),
    output_padding: Ints = (),
    output_shape: Ints = (),
    **attributes: Any,
) -> Value:
    space, taps = x.dims[2:], w.dims[2:]
    window = window_over(space, taps, **attributes)
    sizes, before, after = [], [], []
    for axis, stride in enumerate(window["stride"]):
        reach = (space[axis] - 1) * stride + (taps[axis] - 1) * window["dilation"][axis] + 1
        whole = reach + (output_padding[axis] if output_padding else 0)
        if output_shape or auto_pad.startswith("SAME"):
            size = output_shape[axis - len(space)] if output_shape else space[axis] * stride
            first = padding_before(max(whole - size, 0), auto_pad)
        else:
            first = window["padding"][axis]
            size = whole - first - window["padding_end"][axis]
        # Any end padding within a stride of the least gives this size; engines like it symmetric.
        least = reach - first - size
        sizes.append(size)
        before.append(first)
        after.append(min(max(first, least), least + stride - 1))
    window["padding"], window["padding_end"] = before, after
    return kr.conv_transposed(x, w, groups=group, bias=bias, size=sizes, **window)


def product(a: kr.Tensor, b: kr.Tensor) -> kr.Tensor:
    """As NumPy's matmul, which takes vectors too."""
    if b.rank == 1:
        y = product(a, kr.reshape(b, [*b.dims, 1]))
        return kr.reshape(y, y.dims[:-1])
    if a.rank == 1:
        y = product(kr.reshape(a, [1, *a.dims]), b)
        return kr.reshape(y, [*y.dims[:-2], y.dims[-1]])
    return kr.matmul(a, b)


@operator("MatMul")
def matmul(builder: Builder, a: kr.Tensor, b: kr.Tensor) -> kr.Tensor:
    return builder.store(product(a, b), a.type)


def _scaled(x: kr.Tensor, factor: float) -> kr.Tensor:
    """A whole factor keeps integers in integers, and need not fit in their type."""
    if factor == 1:
        return x
    is_whole = x.type not in FLOATS and float(factor).is_integer() and abs(factor) < 2**63
    return kr.convert(x, kr.s64) * int(factor) if is_whole else x * float(factor)


def swap_last_axes(x: kr.Tensor) -> kr.Tensor:
    return kr.transpose(x, [*range(x.rank - 2), -1, -2]) if x.rank > 1 else x


@operator("Gemm")
def gemm(
    builder: Builder,
    a: kr.Tensor,
    b: kr.Tensor,
    c: kr.Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    y = matmul(builder, swap_last_axes(a) if transA else a, swap_last_axes(b) if transB else b)
    y = _scaled(y, alpha)
    if c is not None and beta != 0:
        y = y + _scaled(c, beta)
    return builder.store(y, a.type)


@operator("Einsum")
def einsum(builder: Builder, *values: Value, equation: str) -> Value:
    """Contracts from left to right."""
    tensors = [builder.tensor(value) for value in values]
    terms, result = _spelt_out(equation, [x.rank for x in tensors])
    y, labels = _diagonal(builder, tensors[0], terms[0])
    for position in range(1, len(tensors)):
        wanted = result + "".join(terms[position + 1 :])
        other = _diagonal(builder, tensors[position], terms[position])
        y, labels = _contract((y, labels), other, wanted)
    return builder.store(_arranged(y, labels, result), tensors[0].type)


def _spelt_out(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with digits for an ellipsis."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not arrow:
        counts = Counter(filter(str.isalpha, left))
        result = "..." + "".join(sorted(label for label in counts if counts[label] == 1))
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks)]
    batch = string.digits[: max(hidden)]
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, hidden)]
    if [len(term) for term in terms] != ranks or left.count(",") + 1 != len(ranks):
        raise ValueError(f'"{equation}" does not fit operands of rank {ranks}')
    return terms, result.replace("...", batch)


def _diagonal(builder: Builder, x: kr.Tensor, labels: str) -> tuple[kr.Tensor, str]:
    """Makes each label appear once."""
    distinct = "".join(dict.fromkeys(labels))
    if distinct == labels:
        return x, labels
    grids = np.indices([x.dims[labels.index(label)] for label in distinct], sparse=True)
    positions = np.ravel_multi_index([grids[distinct.index(label)] for label in labels], x.dims)
    return kr.gather(kr.reshape(x, [math.prod(x.dims)]), builder.tensor(positions), 0), distinct


def _arranged(x: kr.Tensor, labels: str, wanted: str) -> kr.Tensor:
    """Sums over the labels that are not wanted, and puts the others in order."""
    summed = [axis for axis, label in enumerate(labels) if label not in wanted]
    if summed:
        x = kr.reduce(x, kr.ReduceMode.sum, summed)
    x = kr.transpose(x, [*map(labels.index, wanted), *summed])
    return kr.reshape(x, x.dims[: len(wanted)])


def _contract(
    left: tuple[kr.Tensor, str], right: tuple[kr.Tensor, str], wanted: str
) -> tuple[kr.Tensor, str]:
    (a, of_a), (b, of_b) = left, right
    batch = "".join(label for label in of_a if label in of_b and label in wanted)
    inner = "".join(label for label in of_a if label in of_b and label not in wanted)
    rows = "".join(label for label in of_a if label not in of_b and label in wanted)
    columns = "".join(label for label in of_b if label not in of_a and label in wanted)
    a, b = _arranged(a, of_a, batch + rows + inner), _arranged(b, of_b, batch + inner + columns)
    lead = len(batch)
    row_dims, column_dims = a.dims[lead : lead + len(rows)], b.dims[lead + len(inner) :]
    summed = np.broadcast_shapes(a.dims[lead + len(rows) :], b.dims[lead : lead + len(inner)])
    a = kr.broadcast(a, [*a.dims[:lead], *row_dims, *summed])
    b = kr.broadcast(b, [*b.dims[:lead], *summed, *column_dims])
    depth = math.prod(summed)
    y = kr.matmul(
        kr.reshape(a, [*a.dims[:lead], math.prod(row_dims), depth]),
        kr.reshape(b, [*b.dims[:lead], depth, math.prod(column_dims)]),
    )
    return kr.reshape(y, [*y.dims[:lead], *row_dims, *column_dims]), batch + rows + columns
