"""Activations, the softmaxes, and dropout."""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import Array, Value, axis_in, dims_of
from .reductions import position_of_extreme, positions_along
from .registry import operator


def _plain(kind: str, function: Function, alpha: float = 0, beta: float = 0) -> None:
    @operator(kind)
    def activation(builder: Builder, x: kr.Tensor) -> Value:
        return builder.store(kr.pointwise(function, x, alpha=alpha, beta=beta), x.type)


def _with_alpha(kind: str, function: Function, default: float) -> None:
    @operator(kind)
    def activation(builder: Builder, x: kr.Tensor, *, alpha: float = default) -> Value:
        return kr.pointwise(function, x, alpha=alpha)


_plain("Erf", Function.erf)
_plain("HardSwish", Function.hardswish, alpha=1 / 6, beta=0.5)
_plain("Mish", Function.mish)
_plain("Relu", Function.relu)
_plain("Sigmoid", Function.logistic)
_plain("Softplus", Function.soft_relu, alpha=1)
_plain("Tanh", Function.tanh)
_with_alpha("Elu", Function.elu, 1)
_with_alpha("LeakyRelu", Function.relu, 0.01)
_with_alpha("Swish", Function.swish, 1)


@operator("Gelu")
def gelu(builder: Builder, x: kr.Tensor, *, approximate: str = "none") -> Value:
    return builder.apply(Function.gelu_tanh if approximate == "tanh" else Function.gelu_erf, x)


@operator("HardSigmoid")
def hard_sigmoid(builder: Builder, x: kr.Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return kr.pointwise(Function.hardsigmoid, x, alpha=alpha, beta=beta)


@operator("PRelu")
def prelu(builder: Builder, x: kr.Tensor, slope: kr.Tensor) -> Value:
    return builder.store(builder.apply(Function.prelu, x, slope), x.type)


@operator("Selu")
def selu(
    builder: Builder, x: kr.Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701
) -> Value:
    return kr.linear(kr.pointwise(Function.elu, x, alpha=alpha), gamma)


def _with_softmax_axis(x: kr.Tensor, axis: int | None, opset: int) -> tuple[kr.Tensor, int]:
    """Before opset 13, all the axes from `axis` on count as one."""
    if opset >= 13:
        return x, axis_in(-1 if axis is None else axis, x.rank)
    axis = axis_in(1 if axis is None else axis, x.rank)
    return kr.reshape(x, [*x.dims[:axis], math.prod(x.dims[axis:])]), axis


def _softmax(kind: str, form: kr.SoftmaxForm) -> None:
    @operator(kind)
    def softmax(builder: Builder, x: kr.Tensor, *, axis: int | None = None, opset: int) -> Value:
        rows, axis = _with_softmax_axis(x, axis, opset)
        return kr.reshape(kr.softmax(rows, axis=axis, form=form), x.dims)


_softmax("Softmax", kr.SoftmaxForm.plain)
_softmax("LogSoftmax", kr.SoftmaxForm.log)


@operator("Hardmax")
def hardmax(builder: Builder, x: kr.Tensor, *, axis: int | None = None, opset: int) -> Value:
    rows, axis = _with_softmax_axis(x, axis, opset)
    first = position_of_extreme(builder, rows, kr.ReduceMode.max, axis, last=False)
    is_first = builder.apply(Function.eq, first, positions_along(rows, axis))
    return kr.reshape(builder.store(is_first, x.type), x.dims)


@operator("Dropout")
def dropout(
    builder: Builder,
    x: Value,
    ratio: Value | None = None,
    training_mode: Array | None = None,
    *,
    seed: int = 0,
) -> list[Value]:
    if training_mode:
        raise ValueError("training mode is not supported")
    return [x, builder.broadcast(np.array(True), dims_of(x))]
