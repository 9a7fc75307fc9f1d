"""Elementwise arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder, evaluate, unrepeated
from ..values import FLOATS, WIDE_INTEGERS, Array, Value, dims_of, type_of
from .registry import operator

# The reciprocal of a smaller f32 may overflow.
SMALLEST_NORMAL = 2.0**-126


def scalar_beside(value: Value | None, x: Value) -> float | None:
    """The value, if it is one known number that broadcasts to the floats x."""
    if isinstance(value, np.ndarray) and value.size == 1:
        fits = (value.ndim == 0 or value.ndim <= len(dims_of(x))) and type_of(x) in FLOATS
        return float(value.item()) if fits else None
    return None


def _adds_nothing(array: Array, x: Value) -> bool:
    """Exporters leave attention masks that hide nothing."""
    if array.size == 0 or array.item(0) or unrepeated(array).any():
        return False
    return np.broadcast_shapes(array.shape, dims_of(x)) == dims_of(x)


def _on_integers(builder: Builder, function: Function, a: Value, b: Value) -> kr.Tensor:
    return builder.wrap(builder.apply(function, a, b), type_of(a))


@operator("Add")
def add(builder: Builder, a: Value, b: Value) -> Value:
    if (known := evaluate(np.add, a, b)) is not None:
        return known
    x, other = (b, a) if isinstance(a, np.ndarray) else (a, b)
    if isinstance(other, np.ndarray) and _adds_nothing(other, x):
        return x
    if type_of(x) not in FLOATS:
        return _on_integers(builder, Function.add, a, b)
    if (offset := scalar_beside(other, x)) is not None:
        return kr.linear(builder.tensor(x), 1, offset)
    return builder.tensor(a) + builder.tensor(b)


@operator("Sub")
def subtract(builder: Builder, a: Value, b: Value) -> Value:
    if (known := evaluate(np.subtract, a, b)) is not None:
        return known
    if type_of(a) not in FLOATS:
        return _on_integers(builder, Function.sub, a, b)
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
    if type_of(x) not in FLOATS:
        return _on_integers(builder, Function.mul, a, b)
    if (factor := scalar_beside(other, x)) is not None:
        return kr.linear(builder.tensor(x), factor)
    return builder.tensor(a) * builder.tensor(b)


@operator("Div")
def divide(builder: Builder, a: Value, b: Value, *, is_rounded: bool) -> Value:
    if type_of(a) not in FLOATS:
        if (known := evaluate(lambda a, b: (a - np.fmod(a, b)) // b, a, b)) is not None:
            return known
        return builder.store(builder.truncate(builder.apply(Function.div, a, b)), type_of(a))
    if (known := evaluate(np.divide, a, b)) is not None:
        return known
    divisor = scalar_beside(b, a)
    if divisor and abs(divisor) >= SMALLEST_NORMAL and not is_rounded:
        return kr.linear(builder.tensor(a), 1 / divisor)
    return builder.tensor(a) / builder.tensor(b)


@operator("Mod")
def modulo(builder: Builder, a: Value, b: Value, *, fmod: int = 0) -> Value:
    if (known := evaluate(np.fmod if fmod else np.mod, a, b)) is not None:
        return known
    apply = builder.apply
    quotient = builder.truncate(apply(Function.div, a, b))
    # An infinite divisor leaves the dividend as it is.
    multiple = apply(Function.select, quotient, apply(Function.mul, quotient, b), 0)
    rest = apply(Function.sub, a, multiple)
    if not fmod:
        is_opposite = apply(
            Function.select,
            apply(Function.lt, b, 0),
            apply(Function.gt, rest, 0),
            apply(Function.lt, rest, 0),
        )
        rest = kr.select(is_opposite, apply(Function.add, rest, b), rest)
    return builder.store(rest, type_of(a))


@operator("Pow")
def power(builder: Builder, x: Value, y: Value) -> Value:
    if (known := evaluate(lambda x, y: np.float_power(x, y).astype(x.dtype), x, y)) is not None:
        return known
    exponent = scalar_beside(y, x)
    if exponent == 2:
        return builder.apply(Function.square, x)
    if exponent is not None:
        return kr.pointwise(Function.pow, builder.tensor(x), alpha=1, beta=exponent)
    result = builder.apply(Function.power, x, y)
    if type_of(x) not in FLOATS and type_of(y) in FLOATS:
        result = builder.truncate(result)
    return kr.convert(result, type_of(x))


def _extreme(kind: str, function: Function, on_arrays: np.ufunc) -> None:
    @operator(kind)
    def extreme(builder: Builder, *values: Value) -> Value:
        def pair(a: Value, b: Value) -> Value:
            if (known := evaluate(on_arrays, a, b)) is not None:
                return known
            return builder.store(builder.apply(function, a, b), type_of(a))

        return functools.reduce(pair, values)


_extreme("Min", Function.min, np.minimum)
_extreme("Max", Function.max, np.maximum)


@operator("Sum")
def total(builder: Builder, *values: Value) -> Value:
    return functools.reduce(functools.partial(add, builder), values)


@operator("Mean")
def mean(builder: Builder, *values: Value) -> Value:
    return kr.linear(builder.tensor(total(builder, *values)), 1 / len(values))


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


def _negative(builder: Builder, x: kr.Tensor) -> kr.Tensor:
    return builder.apply(Function.mul, x, -1) if x.type in WIDE_INTEGERS else -x


def _sign(builder: Builder, x: kr.Tensor) -> kr.Tensor:
    sign = builder.apply(Function.gt, x, 0) - builder.apply(Function.lt, x, 0)
    return kr.select(sign, sign, x)  # Keeps a NaN.


def _tan(builder: Builder, x: kr.Tensor) -> kr.Tensor:
    return builder.apply(Function.sin, x) / builder.apply(Function.cos, x)


def _cosh(builder: Builder, x: kr.Tensor) -> kr.Tensor:
    rising, falling = (kr.linear(x, sign, -math.log(2)) for sign in (1, -1))
    return builder.apply(Function.exp, rising) + builder.apply(Function.exp, falling)


_unary("Abs", np.abs, Function.abs)
_unary("Ceil", np.ceil, _ceil)
_unary("Cos", np.cos, Function.cos)
_unary("Cosh", np.cosh, _cosh)
_unary("Exp", np.exp, Function.exp)
_unary("Floor", np.floor, Function.floor)
_unary("Neg", np.negative, _negative)
_unary("Reciprocal", np.reciprocal, lambda builder, x: builder.apply(Function.div, 1, x))
_unary("Round", np.rint, Function.round)
_unary("Sign", np.sign, _sign)
_unary("Sin", np.sin, Function.sin)
_unary("Sinh", np.sinh, lambda builder, x: builder.apply(Function.tanh, x) * _cosh(builder, x))
_unary("Sqrt", np.sqrt, Function.sqrt)
_unary("Tan", np.tan, _tan)


@operator("Log")
def log(builder: Builder, x: kr.Tensor, *, is_rounded: bool) -> Value:
    """In f32 it may be off in the last bit, which would move T5's position buckets."""
    wide = kr.convert(x, kr.f64) if is_rounded else x
    return builder.store(builder.apply(Function.log, wide), x.type)
