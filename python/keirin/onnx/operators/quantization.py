"""Quantisation, and the operators on integers, as products of dequantised operands.

The planner reads such operands as they are stored, and sums their products exactly.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import keirin as kr
from keirin import Function, ReduceMode

from ..builder import Builder
from ..values import TYPES, Value, axis_in, dtype_named, type_of
from .contraction import conv, product
from .registry import operator
from .windows import window_over


def _spread(builder: Builder, x: kr.Tensor, values: Value, axis: int, block_size: int) -> kr.Tensor:
    """A scale or zero point, shaped so that its dimensions divide x's."""
    tensor = builder.tensor(values)
    if math.prod(tensor.dims) == 1:
        return kr.reshape(tensor, [])
    if tensor.rank == 1 and not block_size:
        return kr.reshape(tensor, [*tensor.dims, *[1] * (x.rank - 1 - axis_in(axis, x.rank))])
    if block_size and x.dims[axis] % block_size:
        return kr.gather(tensor, builder.tensor(np.arange(x.dims[axis]) // block_size), axis)
    return tensor


def _unless_zero(zero_point: Value | None) -> Value | None:
    is_zero = isinstance(zero_point, np.ndarray) and not np.count_nonzero(zero_point)
    return None if is_zero else zero_point


def _dequantized(
    builder: Builder,
    x: kr.Tensor,
    scale: Value | None,
    zero_point: Value | None,
    axis: int,
    block_size: int = 0,
) -> kr.Tensor:
    scales, zero_points = (
        None if values is None else _spread(builder, x, values, axis, block_size)
        for values in (scale, _unless_zero(zero_point))
    )
    return kr.dequantize(x, scale=scales, zero_point=zero_points)


@operator("DequantizeLinear")
def dequantize(
    builder: Builder,
    x: kr.Tensor,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> kr.Tensor:
    y = _dequantized(builder, x, scale, zero_point, axis, block_size)
    return builder.store(y, TYPES[dtype_named(output_dtype)] if output_dtype else type_of(scale))


@operator("QuantizeLinear")
def quantize(
    builder: Builder,
    x: kr.Tensor,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> kr.Tensor:
    declared = TYPES[dtype_named(output_dtype)] if output_dtype else kr.u8
    type_ = declared if zero_point is None else type_of(zero_point)
    scales = _spread(builder, x, scale, axis, block_size)
    if (zero_point := _unless_zero(zero_point)) is None:
        return kr.quantize(x, type_, scale=scales)
    zero_points = _spread(builder, x, zero_point, axis, block_size)
    return kr.quantize(x, type_, scale=scales, zero_point=zero_points)


@operator("DynamicQuantizeLinear")
def quantize_dynamically(builder: Builder, x: kr.Tensor) -> list[Value]:
    axes = list(range(x.rank))
    low, high = (
        kr.reshape(kr.reduce(x, mode, axes), []) for mode in (ReduceMode.min, ReduceMode.max)
    )
    low, high = builder.apply(Function.min, low, 0), builder.apply(Function.max, high, 0)
    span = high - low
    scale = builder.apply(Function.select, span, builder.apply(Function.div, span, 255), 1)
    zero_point = kr.convert(kr.linear(low / scale, -1), kr.u8)
    return [quantize(builder, x, scale, zero_point), scale, zero_point]


@operator("MatMulInteger")
def integer_matmul(
    builder: Builder,
    a: kr.Tensor,
    b: kr.Tensor,
    a_zero_point: Value | None = None,
    b_zero_point: Value | None = None,
) -> Value:
    if _unless_zero(a_zero_point) is not None or _unless_zero(b_zero_point) is not None:
        a = _dequantized(builder, a, None, a_zero_point, axis=-2)
        b = _dequantized(builder, b, None, b_zero_point, axis=-1)
    return kr.convert(product(a, b), kr.s32)


@operator("QLinearMatMul")
def quantized_matmul(
    builder: Builder,
    a: kr.Tensor,
    a_scale: Value,
    a_zero_point: Value,
    b: kr.Tensor,
    b_scale: Value,
    b_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
) -> Value:
    a = _dequantized(builder, a, a_scale, a_zero_point, axis=-2)
    b = _dequantized(builder, b, b_scale, b_zero_point, axis=-1)
    return quantize(builder, product(a, b), y_scale, y_zero_point, axis=-2)


@operator("ConvInteger", conv, window_over)
def integer_conv(
    builder: Builder,
    x: kr.Tensor,
    w: kr.Tensor,
    x_zero_point: Value | None = None,
    w_zero_point: Value | None = None,
    **attributes: Any,
) -> Value:
    if _unless_zero(x_zero_point) is not None or _unless_zero(w_zero_point) is not None:
        x = _dequantized(builder, x, None, x_zero_point, axis=1)
        w = _dequantized(builder, w, None, w_zero_point, axis=0)
    return kr.convert(conv(builder, x, w, **attributes), kr.s32)


@operator("QLinearConv", conv, window_over)
def quantized_conv(
    builder: Builder,
    x: kr.Tensor,
    x_scale: kr.Tensor,
    x_zero_point: Value,
    w: kr.Tensor,
    w_scale: kr.Tensor,
    w_zero_point: Value,
    y_scale: Value,
    y_zero_point: Value,
    bias: kr.Tensor | None = None,
    **attributes: Any,
) -> Value:
    x = _dequantized(builder, x, x_scale, x_zero_point, axis=1)
    w = _dequantized(builder, w, w_scale, w_zero_point, axis=0)
    if bias is not None:
        bias = _dequantized(builder, bias, x_scale * w_scale, None, axis=0)
    return quantize(builder, conv(builder, x, w, bias, **attributes), y_scale, y_zero_point)
