"""Activations, the softmaxes, and dropout."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import Array, Value, axis_in, dims_of, with_size
from .registry import operator

Activation = Callable[..., Value]


def _plain(kind: str, function: Function) -> Activation:
    @operator(kind)
    def activation(builder: Builder, x: kr.Tensor) -> Value:
        return builder.store(kr.pointwise(function, x), x.type)

    return activation


def _with_alpha(kind: str, function: Function, default: float) -> Activation:
    @operator(kind)
    def activation(builder: Builder, x: kr.Tensor, *, alpha: float = default) -> Value:
        return kr.pointwise(function, x, alpha=alpha)

    return activation


_plain("Erf", Function.erf)
_plain("HardSwish", Function.hardswish)
_plain("Mish", Function.mish)
_plain("Softplus", Function.soft_relu)
relu = _plain("Relu", Function.relu)
_plain("Tanh", Function.tanh)
_with_alpha("Elu", Function.elu, 1)
_with_alpha("Swish", Function.swish, 1)
leaky_relu = _with_alpha("LeakyRelu", Function.relu, 0.01)
sigmoid = _plain("Sigmoid", Function.logistic)


@operator("Gelu")
def gelu(builder: Builder, x: kr.Tensor, *, approximate: str = "none") -> Value:
    return builder.apply(Function.gelu_tanh if approximate == "tanh" else Function.gelu_erf, x)


@operator("HardSigmoid")
def hard_sigmoid(builder: Builder, x: kr.Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Value:
    return kr.pointwise(Function.hardsigmoid, x, alpha=alpha, beta=beta)


@operator("PRelu")
def prelu(builder: Builder, x: kr.Tensor, slope: kr.Tensor) -> Value:
    return builder.apply(Function.prelu, x, slope)


@operator("Selu")
def selu(
    builder: Builder, x: kr.Tensor, *, alpha: float = 1.6732632, gamma: float = 1.050701
) -> Value:
    return kr.linear(kr.pointwise(Function.elu, x, alpha=alpha), gamma)


@operator("Celu")
def celu(builder: Builder, x: kr.Tensor, *, alpha: float = 1) -> Value:
    below = kr.linear(builder.apply(Function.exp, x / alpha), alpha, -alpha)
    return kr.select(kr.relu(x), x, below)


@operator("Softsign")
def softsign(builder: Builder, x: kr.Tensor) -> Value:
    return x / (builder.apply(Function.abs, x) + 1)


@operator("ThresholdedRelu")
def thresholded_relu(builder: Builder, x: kr.Tensor, *, alpha: float = 1) -> Value:
    return builder.store(builder.apply(Function.select, x > alpha, x, 0), x.type)


def _with_softmax_axis(x: kr.Tensor, axis: int | None, opset: int) -> tuple[kr.Tensor, int]:
    """Before opset 13, all the axes from `axis` on count as one."""
    if opset >= 13:
        return x, axis_in(-1 if axis is None else axis, x.rank)
    axis = axis_in(1 if axis is None else axis, x.rank)
    return kr.reshape(x, [*x.dims[:axis], math.prod(x.dims[axis:])]), axis


@operator("Softmax")
def softmax(builder: Builder, x: kr.Tensor, *, axis: int | None = None, opset: int) -> Value:
    rows, axis = _with_softmax_axis(x, axis, opset)
    return kr.reshape(kr.softmax(rows, axis), x.dims)


@operator("LogSoftmax")
def log_softmax(builder: Builder, x: kr.Tensor, *, axis: int | None = None, opset: int) -> Value:
    rows, axis = _with_softmax_axis(x, axis, opset)
    y = kr.softmax(rows, axis, kr.SoftmaxForm.log)
    if x.type is kr.f64:
        # Where 1 - rest rounds to nearly 1, its logarithm is -rest.
        is_certain = builder.apply(Function.gt, y, -math.sqrt(np.finfo(np.float64).eps))
        others = builder.apply(Function.select, is_certain, 0, builder.apply(Function.exp, y))
        y = kr.select(is_certain, -kr.reduce(others, kr.ReduceMode.sum, [axis]), y)
    return kr.reshape(y, x.dims)


@operator("Hardmax")
def hardmax(builder: Builder, x: kr.Tensor, *, axis: int | None = None, opset: int) -> Value:
    rows, axis = _with_softmax_axis(x, axis, opset)
    length = rows.dims[axis]
    if length == 0:
        return x
    zero, one = (builder.tensor(np.array(number, np.int64)) for number in (0, 1))
    positions = kr.reshape(kr.arange(zero, one, length), with_size([1] * rows.rank, axis, length))
    is_first = builder.apply(Function.eq, kr.argmax(rows, axis), positions)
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
