"""The operators of its own that ONNX Runtime's quantiser writes in the QOperator format.

Each is one of ONNX's between `DequantizeLinear` and `QuantizeLinear`, and is planned as that. A
quantised operand is three inputs: its values, their scale and their zero point.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import keirin as kr

from ..builder import Builder
from ..values import Value
from .activations import leaky_relu, sigmoid, softmax
from .arithmetic import add, multiply
from .contraction import gemm
from .logic import where
from .pooling import average_pool, global_average_pool
from .quantization import dequantize, quantize
from .registry import operator
from .windows import window_over


def _real(builder: Builder, inputs: Sequence[Value]) -> list[kr.Tensor]:
    triples = (inputs[first : first + 3] for first in range(0, len(inputs), 3))
    return [dequantize(builder, builder.tensor(x), *rest) for x, *rest in triples]


def _quantized(builder: Builder, y: Value, scale: Value, zero_point: Value | None = None) -> Value:
    if zero_point is None:
        raise ValueError("a result without a zero point is not supported")
    return quantize(builder, builder.tensor(y), scale, zero_point)


def _linear(
    kind: str, operands: int, on_reals: Callable[..., Value], *passes_on: Callable[..., Any]
) -> None:
    """After the operands come the result's scale and zero point."""

    @operator(f"com.microsoft.QLinear{kind}", on_reals, *passes_on)
    def linear(
        builder: Builder, *inputs: Value, channels_last: int = 0, **attributes: Any
    ) -> Value:
        if channels_last:
            raise ValueError("channels_last is not supported")
        y = on_reals(builder, *_real(builder, inputs[: 3 * operands]), **attributes)
        return _quantized(builder, y, *inputs[3 * operands :])


_linear("Add", 2, add)
_linear("AveragePool", 1, average_pool, window_over)
_linear("GlobalAveragePool", 1, global_average_pool)
_linear("LeakyRelu", 1, leaky_relu)
_linear("Mul", 2, multiply)
_linear("Sigmoid", 1, sigmoid)
_linear("Softmax", 1, softmax)


@operator("com.microsoft.QLinearConcat")
def concat(builder: Builder, scale: Value, zero_point: Value, *parts: Value, axis: int) -> Value:
    return _quantized(builder, kr.concat(_real(builder, parts), axis), scale, zero_point)


@operator("com.microsoft.QLinearWhere")
def select(builder: Builder, condition: Value, *inputs: Value) -> Value:
    y = where(builder, condition, *_real(builder, inputs[:6]))
    return _quantized(builder, y, *inputs[6:])


@operator("com.microsoft.QGemm")
def quantized_gemm(
    builder: Builder,
    a: kr.Tensor,
    a_scale: kr.Tensor,
    a_zero_point: Value,
    b: kr.Tensor,
    b_scale: kr.Tensor,
    b_zero_point: Value,
    bias: kr.Tensor | None = None,
    y_scale: Value | None = None,
    y_zero_point: Value | None = None,
    *,
    alpha: float = 1,
    transA: int = 0,  # noqa: N803
    transB: int = 0,  # noqa: N803
) -> Value:
    """The bias is in the units of the integer product."""
    a = dequantize(builder, a, a_scale, a_zero_point)
    b = dequantize(builder, b, b_scale, b_zero_point, axis=0 if transB else 1)
    if bias is not None:
        bias = kr.convert(bias, kr.f32) * (a_scale * b_scale)
    y = gemm(builder, a, b, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return y if y_scale is None else _quantized(builder, y, y_scale, y_zero_point)
