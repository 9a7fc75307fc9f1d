"""Comparisons, logic and selection."""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder, evaluate
from ..values import Value
from .registry import operator


def _predicate(kind: str, function: Function, on_arrays: np.ufunc) -> None:
    @operator(kind)
    def predicate(builder: Builder, a: Value, b: Value) -> Value:
        if (known := evaluate(on_arrays, a, b)) is not None:
            return known
        return builder.apply(function, a, b)


_predicate("Equal", Function.eq, np.equal)
_predicate("Greater", Function.gt, np.greater)
_predicate("GreaterOrEqual", Function.ge, np.greater_equal)
_predicate("Less", Function.lt, np.less)
_predicate("LessOrEqual", Function.le, np.less_equal)
_predicate("And", Function.bit_and, np.logical_and)
_predicate("Or", Function.bit_or, np.logical_or)
_predicate("Xor", Function.bit_xor, np.logical_xor)


@operator("Not")
def negate(builder: Builder, x: Value) -> Value:
    if (known := evaluate(np.logical_not, x)) is not None:
        return known
    return ~builder.tensor(x)


@operator("IsNaN")
def is_nan(builder: Builder, x: kr.Tensor) -> Value:
    return builder.apply(Function.ne, x, x)


@operator("IsInf")
def is_infinite(
    builder: Builder, x: kr.Tensor, *, detect_negative: int = 1, detect_positive: int = 1
) -> Value:
    # Nothing equals NaN.
    above = builder.apply(Function.eq, x, math.inf if detect_positive else math.nan)
    below = builder.apply(Function.eq, x, -math.inf if detect_negative else math.nan)
    return above | below


@operator("Where")
def where(builder: Builder, condition: Value, yes: Value, no: Value) -> Value:
    if (known := evaluate(np.where, condition, yes, no)) is not None:
        return known
    return builder.apply(Function.select, condition, yes, no)
