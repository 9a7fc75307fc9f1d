"""Elementwise arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder, evaluate, unrepeated
from ..values import FLOATS, Array, Value, dims_of, type_of
from .registry import operator


def scalar_beside(value: Value | None, x: Value) -> float | None:
    """The value, if it is one known number that broadcasts to the floats x."""
    if isinstance(value, np.ndarray) and value.size == 1:
        fits = (value.ndim == 0 or value.ndim <= len(dims_of(x))) and type_of(x) in FLOATS
        return float(value.item()) if fits else None
    return None


def _is_all_zero(array: Array, x: Value) -> bool:
    """Exporters leave attention masks that hide nothing. Adding +0 only turns a -0 into +0."""
    if array.size == 0 or array.item(0) or (core := unrepeated(array)).any():
        return False
    fits = np.broadcast_shapes(array.shape, dims_of(x)) == dims_of(x)
    return fits and not np.signbit(core).any()


@operator("Add")
def add(builder: Builder, a: Value, b: Value) -> Value:
    if (known := evaluate(np.add, a, b)) is not None:
        return known
    x, other = (b, a) if isinstance(a, np.ndarray) else (a, b)
    if isinstance(other, np.ndarray) and _is_all_zero(other, x):
        return kr.linear(builder.tensor(x), 1, 0.0) if type_of(x) in FLOATS else x
    if (offset := scalar_beside(other, x)) is not None:
        return kr.linear(builder.tensor(x), 1, offset)
    return builder.tensor(a) + builder.tensor(b)


@operator("Sub")
def subtract(builder: Builder, a: Value, b: Value) -> Value:
    if (known := evaluate(np.subtract, a, b)) is not None:
        return known
    if (offset := scalar_beside(b, a)) is not None:
        return kr.linear(builder.tensor(a), 1, -offset)
    if (offset := scalar_beside(a, b)) is not None:
        return kr.linear(builder.tensor(b), -1, offset)
    return builder.tensor(a) - builder.tensor(b)


@operator("Mul")
def multiply(builder: Builder, a: Value, b: Value) -> Value:
    if (known := evaluate(np.multiply, a, b)) is not None:
        return known
    x, other = (b, a) if isinstance(a, np.ndarray) else (a, b)
    if (factor := scalar_beside(other, x)) is not None:
        return kr.linear(builder.tensor(x), factor)
    return builder.tensor(a) * builder.tensor(b)


@operator("Div")
def divide(builder: Builder, a: Value, b: Value) -> Value:
    is_whole = type_of(a) not in FLOATS
    on_arrays = (lambda a, b: (a - np.fmod(a, b)) // b) if is_whole else np.divide
    if (known := evaluate(on_arrays, a, b)) is not None:
        return known
    return builder.apply(Function.trunc_div if is_whole else Function.div, a, b)


@operator("Mod")
def modulo(builder: Builder, a: Value, b: Value, *, fmod: int = 0) -> Value:
    if (known := evaluate(np.fmod if fmod else np.mod, a, b)) is not None:
        return known
    return builder.apply(Function.fmod if fmod else Function.remainder, a, b)


@operator("Pow")
def power(builder: Builder, x: Value, y: Value) -> Value:
    if type_of(x) not in FLOATS:
        base = kr.convert(builder.tensor(x), kr.f64) if type_of(y) in FLOATS else x
        return builder.store(builder.apply(Function.power, base, y), type_of(x))
    if (known := evaluate(lambda x, y: np.float_power(x, y).astype(x.dtype), x, y)) is not None:
        return known
    exponent = scalar_beside(y, x)
    if exponent is not None and not math.isnan(exponent):
        return builder.tensor(x) ** exponent
    return builder.store(builder.apply(Function.power, x, y), type_of(x))


def _extreme(kind: str, function: Function, on_arrays: np.ufunc) -> None:
    @operator(kind)
    def extreme(builder: Builder, *values: Value) -> Value:
        def pair(a: Value, b: Value) -> Value:
            if (known := evaluate(on_arrays, a, b)) is not None:
                return known
            return builder.apply(function, a, b)

        return functools.reduce(pair, values)


_extreme("Min", Function.min, np.minimum)
_extreme("Max", Function.max, np.maximum)


@operator("Sum")
def total(builder: Builder, *values: Value) -> Value:
    return functools.reduce(functools.partial(add, builder), values)


@operator("Mean")
def mean(builder: Builder, *values: Value) -> Value:
    return builder.tensor(total(builder, *values)) / len(values)


@operator("Clip")
def clip(builder: Builder, x: Value, min: Value | None = None, max: Value | None = None) -> Value:
    # Before opset 11 the bounds were attributes.
    low, high = (np.array(b, np.float32) if isinstance(b, float) else b for b in (min, max))
    alpha = -math.inf if low is None else scalar_beside(low, x)
    beta = math.inf if high is None else scalar_beside(high, x)
    if alpha is not None and beta is not None and alpha <= beta and type_of(x) in FLOATS:
        return kr.pointwise(Function.clip, builder.tensor(x), alpha=alpha, beta=beta)
    result = builder.tensor(x)
    for function, bound in ((Function.max, low), (Function.min, high)):
        if bound is not None:
            result = builder.apply(function, result, bound)
    return builder.store(result, type_of(x))


def _unary(
    kind: str, on_arrays: np.ufunc, on_tensors: Function | Callable[[Builder, kr.Tensor], kr.Tensor]
) -> None:
    @operator(kind)
    def unary(builder: Builder, x: Value) -> Value:
        if (known := evaluate(on_arrays, x)) is not None:
            return known
        if isinstance(on_tensors, Function):
            return builder.store(builder.apply(on_tensors, x), type_of(x))
        return builder.store(on_tensors(builder, builder.tensor(x)), type_of(x))


def _ceil(builder: Builder, x: kr.Tensor) -> kr.Tensor:
    return kr.linear(builder.apply(Function.floor, kr.linear(x, -1)), -1)


def _sign(builder: Builder, x: kr.Tensor) -> kr.Tensor:
    sign = kr.convert(x > 0, x.type) - kr.convert(x < 0, x.type)
    return kr.select(kr.pointwise(Function.ne, x, x), x, sign)  # Keeps a NaN.


_unary("Abs", np.abs, Function.abs)
_unary("Acos", np.arccos, Function.acos)
_unary("Acosh", np.arccosh, Function.acosh)
_unary("Asin", np.arcsin, Function.asin)
_unary("Asinh", np.arcsinh, Function.asinh)
_unary("Atan", np.arctan, Function.atan)
_unary("Atanh", np.arctanh, Function.atanh)
_unary("Ceil", np.ceil, _ceil)
_unary("Cos", np.cos, Function.cos)
_unary("Cosh", np.cosh, Function.cosh)
_unary("Exp", np.exp, Function.exp)
_unary("Floor", np.floor, Function.floor)
_unary("Neg", np.negative, lambda _, x: -x)
_unary("Reciprocal", np.reciprocal, lambda builder, x: builder.apply(Function.div, 1, x))
_unary("Round", np.rint, Function.round)
_unary("Sign", np.sign, _sign)
_unary("Sin", np.sin, Function.sin)
_unary("Sinh", np.sinh, Function.sinh)
_unary("Sqrt", np.sqrt, Function.sqrt)
_unary("Tan", np.tan, Function.tan)


@operator("Log")
def log(builder: Builder, x: kr.Tensor, *, is_rounded: bool) -> Value:
    """In f32 it may be off in the last bit, which would move T5's position buckets."""
    wide = kr.convert(x, kr.f64) if is_rounded else x
    return builder.store(builder.apply(Function.log, wide), x.type)
