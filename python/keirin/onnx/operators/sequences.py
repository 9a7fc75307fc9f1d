"""Running sums, ranges and triangular masks.

A large range or mask that depends on an input is made in each run, so that no plan holds it.
"""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import ReduceMode

from ..builder import SMALL, Builder
from ..values import DTYPES, FLOATS, Array, Value, axis_in, dims_of, type_of
from .logic import where
from .registry import Operator, operator


def _running(kind: str, mode: ReduceMode, on_arrays: np.ufunc) -> None:
    @operator(kind)
    def running(
        builder: Builder, x: Value, axis: Array, *, exclusive: int = 0, reverse: int = 0
    ) -> Value:
        position = axis_in(axis.item(), len(dims_of(x)))
        # NumPy would round each partial sum of a 16-bit float.
        is_known = isinstance(x, np.ndarray) and x.size <= SMALL and x.itemsize >= 4
        if is_known and not exclusive and not reverse:
            return on_arrays.accumulate(np.asarray(x), position, DTYPES[type_of(x)])
        y = kr.scan(builder.tensor(x), mode, position, bool(exclusive), bool(reverse))
        return builder.store(y, type_of(x))


_running("CumSum", ReduceMode.sum, np.add)
_running("CumProd", ReduceMode.product, np.multiply)


def _spaced(builder: Builder, start: Value, span: float, delta: Array, is_constant: bool) -> Value:
    """From `start` in steps of `delta`, up to but not including `start + span`."""
    if delta.item() == 0:
        raise ValueError("the step must not be 0")
    steps = span / delta.item() if type_of(delta) in FLOATS else -(-span // delta.item())
    count = max(math.ceil(steps), 0)
    if isinstance(start, np.ndarray) and (is_constant or count <= SMALL):
        return np.asarray(start.item() + np.arange(count) * delta.item()).astype(start.dtype)
    return kr.arange(builder.tensor(start), builder.tensor(delta), count)


@operator("Range")
def between(
    builder: Builder,
    start: Array,
    limit: Array,
    delta: Array,
    *,
    stash_type: int = 1,
    is_constant: bool = False,
) -> Value:
    return _spaced(builder, start, limit.item() - start.item(), delta, is_constant)


@Operator
def range_over_span(
    builder: Builder,
    start: Value,
    span: Array,
    delta: Array,
    *,
    stash_type: int = 1,
    is_constant: bool = False,
) -> Value:
    """A `Range` whose limit is `start + span`, so that planning does not need its start."""
    return _spaced(builder, start, span.item(), delta, is_constant)


@operator("Trilu")
def triangle(
    builder: Builder, x: Value, k: Value | None = None, *, upper: int = 1, is_constant: bool = False
) -> Value:
    rows, columns = dims_of(x)[-2:]
    diagonal = np.zeros((), np.int64) if k is None else k
    kept: Value
    if isinstance(diagonal, np.ndarray) and (is_constant or rows * columns <= SMALL):
        offsets = np.arange(columns) - np.arange(rows)[:, None]
        kept = offsets >= diagonal.item() if upper else offsets <= diagonal.item()
    else:
        kept = kr.triangular_mask(builder.tensor(diagonal), rows, columns, bool(upper))
    return where(builder, kept, x, np.zeros((), DTYPES[type_of(x)]))
