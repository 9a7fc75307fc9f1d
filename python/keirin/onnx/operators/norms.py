"""Normalisations. Keirin keeps their statistics in f32 or wider, whatever the `stash_type`."""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import Ints, Value, axis_in, dims_of
from .reductions import lp_norm, widened
from .registry import operator


@operator("BatchNormalization")
def batch_norm(
    builder: Builder,
    x: kr.Tensor,
    scale: kr.Tensor,
    shift: kr.Tensor,
    mean: kr.Tensor,
    variance: kr.Tensor,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
    outputs: int,
) -> Value:
    if training_mode or outputs > 1:
        raise ValueError("training mode is not supported")
    y = kr.batch_norm(x, scale=scale, shift=shift, epsilon=epsilon, mean=mean, variance=variance)
    return builder.store(y, x.type)


@operator("InstanceNormalization")
def instance_norm(
    builder: Builder, x: kr.Tensor, scale: Value, shift: Value, *, epsilon: float = 1e-5
) -> Value:
    """Exporters spell a group norm with ones and zeros here, and its scale and shift after it."""

    def unless_all(values: Value, neutral: float) -> kr.Tensor | None:
        is_neutral = isinstance(values, np.ndarray) and bool(np.all(values == neutral))
        return None if is_neutral and dims_of(values) == x.dims[1:2] else builder.tensor(values)

    scales, shifts = unless_all(scale, 1), unless_all(shift, 0)
    return kr.group_norm(x, x.dims[1], scale=scales, shift=shifts, epsilon=epsilon)


@operator("GroupNormalization")
def group_norm(
    builder: Builder,
    x: kr.Tensor,
    scale: kr.Tensor,
    shift: kr.Tensor,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    def per_channel(values: kr.Tensor) -> kr.Tensor:
        """In opset 18 there is one value for each group."""
        count, channels = values.dims[0], x.dims[1]
        repeated = kr.broadcast(kr.reshape(values, [count, 1]), [count, channels // count])
        return values if count == channels else kr.reshape(repeated, [channels])

    scale, shift = per_channel(scale), per_channel(shift)
    return kr.group_norm(x, num_groups, scale=scale, shift=shift, epsilon=epsilon)


def _trailing_norm(
    x: kr.Tensor,
    family: kr.NormKind.Family,
    axis: int,
    epsilon: float,
    scale: kr.Tensor,
    shift: kr.Tensor | None,
) -> tuple[kr.Tensor, kr.NormResult]:
    """The normalised tensor, and the result that has its statistics."""
    trailing = x.dims[axis_in(axis, x.rank) :]
    kind = kr.NormKind(family, len(trailing))
    if scale.dims == trailing and (shift is None or shift.dims == trailing):
        result = kr.norm(x, kind, scale=scale, shift=shift, epsilon=epsilon)
        return result.y, result
    result = kr.norm(x, kind, epsilon=epsilon)
    return result.y * scale if shift is None else result.y * scale + shift, result


@operator("LayerNormalization")
def layer_norm(
    builder: Builder,
    x: kr.Tensor,
    scale: kr.Tensor,
    shift: kr.Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    outputs: int,
) -> list[Value]:
    y, result = _trailing_norm(x, kr.NormKind.Family.layer, axis, epsilon, scale, shift)
    if outputs == 1 or result.mean is None:
        return [y]
    dims = [*result.mean.dims, *[1] * (x.rank - result.mean.rank)]
    inverse = kr.pointwise(Function.pow, kr.linear(result.variance, 1, epsilon), alpha=1, beta=-0.5)
    return [y, kr.reshape(result.mean, dims), kr.reshape(inverse, dims)]


@operator("RMSNormalization")
def rms_norm(
    builder: Builder,
    x: kr.Tensor,
    scale: kr.Tensor,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Value:
    y, _ = _trailing_norm(x, kr.NormKind.Family.rms, axis, epsilon, scale, None)
    return builder.store(y, scale.type)


@operator("LpNormalization")
def lp_normalize(builder: Builder, x: kr.Tensor, *, axis: int = -1, p: int = 2) -> Value:
    norm = lp_norm(x, [axis_in(axis, x.rank)], p)
    return builder.store(kr.select(norm, x / norm, x), x.type)


@operator("MeanVarianceNormalization")
def standardize(
    builder: Builder, x: kr.Tensor, *, axes: Ints = (0, 2, 3), epsilon: float = 1e-9
) -> Value:
    wide, axes = widened(x), axes or range(x.rank)
    centred = wide - kr.reduce(wide, kr.ReduceMode.mean, axes)
    deviation = kr.pointwise(Function.sqrt, kr.reduce(centred * centred, kr.ReduceMode.mean, axes))
    return builder.store(centred / (deviation + epsilon), x.type)


@operator("LRN")
def local_response_norm(
    builder: Builder,
    x: kr.Tensor,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1,
) -> Value:
    """Pools the squares along the channels, as the rows of an image of one channel."""
    batch, channels, *space = x.dims
    image = kr.reshape(widened(x), [batch, 1, channels, math.prod(space)])
    means = kr.pool(
        builder.apply(Function.square, image),
        mode=kr.PoolMode.average_window,
        window=[size, 1],
        stride=[1, 1],
        padding=[(size - 1) // 2, 0],
        padding_end=[size // 2, 0],
    )
    factor = kr.pointwise(Function.pow, kr.linear(means, alpha, bias), alpha=1, beta=-beta)
    return builder.store(kr.reshape(image * factor, x.dims), x.type)
