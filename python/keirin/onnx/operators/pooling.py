"""Pools, over windows and over whole images."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import keirin as kr
from keirin import Function, PoolMode, ReduceMode

from ..builder import Builder
from ..values import Ints, Value
from .reductions import lp_norm, widened
from .registry import operator
from .windows import Window, window_over


@operator("MaxPool", window_over)
def max_pool(
    builder: Builder,
    x: kr.Tensor,
    *,
    kernel_shape: Ints,
    ceil_mode: int = 0,
    storage_order: int = 0,
    outputs: int,
    **attributes: Any,
) -> list[Value]:
    window = window_over(x.dims[2:], kernel_shape, **attributes)
    if outputs == 1:
        return [kr.pool(x, window=kernel_shape, ceil_mode=bool(ceil_mode), **window)]
    result = kr.max_pool_with_indices(x, window=kernel_shape, ceil_mode=bool(ceil_mode), **window)
    taps = kr.convert(result.indices, kr.s32)
    return [result.y, _positions_in(builder, x.dims, taps, kernel_shape, window, storage_order)]


def _positions_in(
    builder: Builder, dims: Ints, taps: kr.Tensor, size: Ints, window: Window, column_major: int
) -> kr.Tensor:
    """Turns positions within windows into positions within the whole input."""
    space = dims[2:]
    batch, channel, *outputs = np.indices(taps.dims, sparse=True)
    corners = (batch * dims[1] + channel) * math.prod(space)
    offsets = np.zeros(size, np.int64)
    for axis, tap in enumerate(np.indices(size, sparse=True)):
        step = math.prod(space[:axis] if column_major else space[axis + 1 :])
        corner = outputs[axis] * window["stride"][axis] - window["padding"][axis]
        corners = corners + corner * step
        offsets += tap * window["dilation"][axis] * step
    offset = builder.gather(offsets.ravel(), taps, 0)
    return builder.apply(Function.add, corners, offset)


@operator("AveragePool", window_over)
def average_pool(
    builder: Builder,
    x: kr.Tensor,
    *,
    kernel_shape: Ints,
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **attributes: Any,
) -> Value:
    window = window_over(x.dims[2:], kernel_shape, **attributes)
    mode = PoolMode.average_padded if count_include_pad else PoolMode.average
    # Where ceil mode overhangs the padding, exporters do not count the taps beyond it. ONNX's
    # own test of dilated windows, which none of them exports, does.
    if count_include_pad and max(window["dilation"]) > 1:
        mode = PoolMode.average_window
    return kr.pool(x, mode=mode, window=kernel_shape, ceil_mode=bool(ceil_mode), **window)


@operator("GlobalAveragePool")
def global_average_pool(builder: Builder, x: kr.Tensor) -> Value:
    return kr.reduce(x, ReduceMode.mean, list(range(2, x.rank)))


@operator("GlobalMaxPool")
def global_max_pool(builder: Builder, x: kr.Tensor) -> Value:
    return kr.reduce(x, ReduceMode.max, list(range(2, x.rank)))


@operator("GlobalLpPool")
def global_lp_pool(builder: Builder, x: kr.Tensor, *, p: int = 2) -> Value:
    return builder.store(lp_norm(x, list(range(2, x.rank)), p), x.type)


@operator("LpPool", window_over)
def lp_pool(
    builder: Builder,
    x: kr.Tensor,
    *,
    kernel_shape: Ints,
    ceil_mode: int = 0,
    p: int = 2,
    **attributes: Any,
) -> Value:
    window = window_over(x.dims[2:], kernel_shape, **attributes)
    powers = builder.apply(Function.abs, widened(x)) ** p
    mode = PoolMode.average_window
    means = kr.pool(powers, mode=mode, window=kernel_shape, ceil_mode=bool(ceil_mode), **window)
    return builder.store((means * math.prod(kernel_shape)) ** (1 / p), x.type)
