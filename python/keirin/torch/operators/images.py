"""Pools and grid sampling, with their gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import keirin as kr
from keirin import PoolMode

from ..call import Call, UnsupportedError, along, cast, each_axis, translates
from ..sizes import Shape, Size

_SLOW = (kr.f64, kr.s64, kr.s16)
Sizes = Sequence[Size]


def _batched(x: kr.Tensor, axes: int) -> kr.Tensor:
    return x if x.rank == axes + 2 else kr.reshape(x, [1, *x.shape])


def _window(
    axes: int,
    window: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    dilation: Sizes = (1,),
    ceil_mode: bool = False,
) -> dict[str, Any]:
    lists = {"window": window, "stride": stride, "padding": padding, "dilation": dilation}
    return {name: each_axis(values, axes) for name, values in lists.items()} | {
        "ceil_mode": ceil_mode
    }


def _positions(call: Call, taps: kr.Tensor, space: Shape, window: dict[str, Any]) -> kr.Tensor:
    """Turn positions within windows into positions within a plane."""
    corners = offsets = call.tensor(0, kr.s64)
    for axis, size in enumerate(space):
        stride = (window["stride"] or window["window"])[axis]
        starts = call.positions(taps.shape[2 + axis], -window["padding"][axis], stride)
        reach = call.positions(window["window"][axis], 0, window["dilation"][axis])
        corners = corners * size + along(starts, axis, len(space))
        offsets = offsets * size + along(reach, axis, len(space))
    table = kr.reshape(offsets, [math.prod(window["window"])])
    # A window that has no tap in the image has an index with all bits set.
    known = kr.pointwise(kr.Function.min, cast(taps, kr.s32), math.prod(window["window"]) - 1)
    return kr.gather(table, known) + corners


def _max_pool(axes: int, call: Call, x: kr.Tensor, *options: Any) -> list[Any]:
    x, window = _batched(x, axes), _window(axes, *options)
    if not call.wants(1):
        return [kr.pool(x, **window), None]
    found = kr.max_pool_with_indices(x, **window)
    return [found.y, _positions(call, found.indices, x.shape[2:], window)]


def _max_pool_backward(axes: int, call: Call, dy: kr.Tensor, *arguments: Any) -> kr.Tensor:
    def flat(shape: Shape) -> Shape:
        return [*shape[:-axes], math.prod(shape[-axes:])]

    indices, dy = (kr.reshape(each, flat(dy.shape)) for each in (arguments[-1], dy))
    zeros = call.full(flat(call.shape))
    dx = kr.scatter(zeros, indices, dy, kr.Indexing.elements, -1, kr.ScatterMode.sum)
    return kr.reshape(dx, call.shape)


def _average_pool(
    axes: int,
    call: Call,
    x: kr.Tensor,
    taps: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> kr.Tensor:
    window = _window(axes, taps, stride, padding, ceil_mode=ceil_mode)
    if divisor is None:
        mode = PoolMode.average_padded if count_padding else PoolMode.average
        return kr.pool(_batched(x, axes), mode=mode, **window)
    means = kr.pool(_batched(x, axes), mode=PoolMode.average_window, **window)
    return means * float(math.prod(window["window"]) / divisor)


def _average_pool_backward(
    axes: int, call: Call, dy: kr.Tensor, _: kr.Tensor, *options: Any
) -> kr.Tensor:
    return call.adjoint(lambda x: _average_pool(axes, call, x, *options), dy)


def _check_even_windows(x: Any, size: Any) -> None:
    pairs = zip(reversed(x.shape), reversed(size), strict=False)
    if any(outputs == 0 or inputs % outputs != 0 for inputs, outputs in pairs):
        raise UnsupportedError("its windows differ in size")


def _check_even_gradient(axes: int, dy: Any, x: Any) -> None:
    _check_even_windows(x, dy.shape[-axes:])


def _adaptive_pool(axes: int, call: Call, x: kr.Tensor, size: Sizes) -> kr.Tensor:
    pairs = zip(x.shape[-axes:], size, strict=True)
    return _average_pool(axes, call, x, [inputs // outputs for inputs, outputs in pairs])


def _adaptive_pool_backward(axes: int, call: Call, dy: kr.Tensor, _: kr.Tensor) -> kr.Tensor:
    return call.adjoint(lambda x: _adaptive_pool(axes, call, x, dy.shape[-axes:]), dy)


for _axes in (2, 3):
    for _name, _function, _check in (
        ("max_pool{}d_with_indices", _max_pool, None),
        ("max_pool{}d_with_indices_backward", _max_pool_backward, None),
        ("avg_pool{}d", _average_pool, None),
        ("avg_pool{}d_backward", _average_pool_backward, None),
        ("_adaptive_avg_pool{}d", _adaptive_pool, _check_even_windows),
        (
            "_adaptive_avg_pool{}d_backward",
            _adaptive_pool_backward,
            partial(_check_even_gradient, _axes),
        ),
    ):
        translates(_name.format(_axes), refuses=_SLOW, check=_check)(partial(_function, _axes))


_SAMPLING_MODES = (kr.ResampleMode.linear, kr.ResampleMode.nearest, kr.ResampleMode.cubic)


@translates("grid_sampler_2d grid_sampler_3d", refuses=_SLOW)
def grid_sample(
    call: Call, x: kr.Tensor, grid: kr.Tensor, mode: int, padding: int, align_corners: bool
) -> kr.Tensor:
    return kr.grid_sample(
        x,
        grid,
        mode=_SAMPLING_MODES[mode],
        padding=kr.GridPadding(padding),
        align_corners=align_corners,
    )


@translates("grid_sampler_2d_backward grid_sampler_3d_backward", refuses=_SLOW)
def grid_sample_backward(
    call: Call, dy: kr.Tensor, x: kr.Tensor, grid: kr.Tensor, *options: Any
) -> list[kr.Tensor]:
    seed = kr.Seed(grid_sample(call, x, grid, *options[:3]), dy)
    gradients: list[kr.Tensor] = call.builder.graph.gradients([seed], [x, grid])
    return gradients
