"""Reductions, and the positions of extremes."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import keirin as kr
from keirin import Function, ReduceMode

from ..builder import Builder
from ..values import FLOATS, Array, Ints, Value, axis_in, with_size
from .registry import operator

Reduction = Callable[[kr.Tensor, list[int]], kr.Tensor]


def _reduction(kind: str, reduce: Reduction, of_integers: Reduction | None = None) -> None:
    @operator(kind)
    def reduction(
        builder: Builder,
        x: kr.Tensor,
        axes: Ints | None = None,
        *,
        keepdims: int = 1,
        noop_with_empty_axes: int = 0,
    ) -> Value:
        rank = x.rank
        axes = axes or range(0 if noop_with_empty_axes else rank)
        axes = sorted({axis_in(axis, rank) for axis in axes})
        y = builder.store((reduce if x.type in FLOATS else of_integers or reduce)(x, axes), x.type)
        if keepdims:
            return y
        return kr.reshape(y, [size for axis, size in enumerate(x.dims) if axis not in axes])


def _by(mode: ReduceMode) -> Reduction:
    return lambda x, axes: kr.reduce(x, mode, axes)


def widened(x: kr.Tensor) -> kr.Tensor:
    """For powers and sums that would overflow a 16-bit float, although the result does not."""
    return kr.convert(x, kr.f32) if x.type in (kr.f16, kr.bf16) else x


def lp_norm(x: kr.Tensor, axes: list[int], power: float) -> kr.Tensor:
    """In f32 or f64."""
    total = kr.reduce(widened(x), ReduceMode.power_sum, axes, power=power)
    if power == 2:
        return kr.pointwise(Function.sqrt, total)
    return total if power == 1 else kr.pointwise(Function.pow, total, alpha=1, beta=1 / power)


def _log_sum(x: kr.Tensor, axes: list[int]) -> kr.Tensor:
    return kr.pointwise(Function.log, kr.reduce(widened(x), ReduceMode.sum, axes))


def _log_sum_exp(x: kr.Tensor, axes: list[int]) -> kr.Tensor:
    largest = kr.reduce(x, ReduceMode.max, axes)
    limit = float(np.finfo(np.float64 if x.type is kr.f64 else np.float32).max)
    shift = kr.pointwise(Function.clip, largest, alpha=-limit, beta=limit)  # Never inf - inf.
    return _log_sum(kr.pointwise(Function.exp, x - shift), axes) + shift


def _integer_sum(term: Callable[[kr.Tensor], kr.Tensor]) -> Reduction:
    return lambda x, axes: kr.reduce(term(kr.convert(x, kr.s64)), ReduceMode.sum, axes)


def _integer_mean(x: kr.Tensor, axes: list[int]) -> kr.Tensor:
    """Exact, and truncated. A sum of s64 could wrap, so each term is divided first."""
    count = math.prod(x.dims[axis] for axis in axes)
    total = _by(ReduceMode.sum)
    if x.type is not kr.s64:
        return kr.pointwise(Function.trunc_div, total(x, axes), count)
    remainders = total(x % count, axes)
    floor = total(x // count, axes) + remainders // count
    return kr.select((floor < 0) & (remainders % count > 0), floor + 1, floor)


def _in_floats(reduce: Reduction) -> Reduction:
    """For a result that may fit in x's type although the sum on the way to it does not."""
    return lambda x, axes: reduce(kr.convert(x, kr.f64), axes)


def _l2_norm(x: kr.Tensor, axes: list[int]) -> kr.Tensor:
    return lp_norm(x, axes, 2)


_reduction("ReduceSum", _by(ReduceMode.sum))
_reduction("ReduceProd", _by(ReduceMode.product))
_reduction("ReduceMin", _by(ReduceMode.min))
_reduction("ReduceMax", _by(ReduceMode.max))
_reduction("ReduceSumSquare", _by(ReduceMode.power_sum), _integer_sum(lambda x: x * x))
_reduction("ReduceL1", lambda x, axes: lp_norm(x, axes, 1), _integer_sum(abs))
_reduction("ReduceL2", _l2_norm, _in_floats(_l2_norm))
_reduction("ReduceMean", _by(ReduceMode.mean), _integer_mean)
_reduction("ReduceLogSum", _log_sum, _in_floats(_log_sum))
_reduction("ReduceLogSumExp", _log_sum_exp, _in_floats(_log_sum_exp))


def _position(kind: str, find: Callable[[kr.Tensor, int, bool], kr.Tensor]) -> None:
    @operator(kind)
    def position(
        builder: Builder,
        x: kr.Tensor,
        *,
        axis: int = 0,
        keepdims: int = 1,
        select_last_index: int = 0,
    ) -> Value:
        axis = axis_in(axis, x.rank)
        y = find(x, axis, bool(select_last_index))
        return y if keepdims else kr.reshape(y, with_size(x.dims, axis))


_position("ArgMax", kr.argmax)
_position("ArgMin", kr.argmin)


@operator("TopK")
def top(
    builder: Builder, x: kr.Tensor, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    best = kr.top_k(x, np.asarray(k).item(), axis, bool(largest))
    return [best.values, best.indices]
