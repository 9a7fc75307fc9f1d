"""Conversions between types. `saturate` and `round_mode` concern only 8-bit floats."""

from __future__ import annotations

from typing import Any

import numpy as np

import keirin as kr

from ..builder import Builder, evaluate, unrepeated
from ..values import DTYPES, FLOATS, TYPES, Like, Value, dtype_named, type_of
from .registry import operator


@operator("Cast")
def cast(builder: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    return _converted(builder, x, dtype_named(to))


@operator("CastLike")
def cast_like(
    builder: Builder, x: Value, like: Like, *, saturate: int = 1, round_mode: str = ""
) -> Value:
    return _converted(builder, x, DTYPES[type_of(like)])


def _converted(builder: Builder, x: Value, dtype: np.dtype[Any]) -> Value:
    source, target = type_of(x), TYPES[dtype]
    # NumPy would round these to f32 first.
    rounds_twice = target is kr.bf16 and source in (kr.s32, kr.s64, kr.f64)
    if not rounds_twice and (known := evaluate(lambda array: array.astype(dtype), x)) is not None:
        if source not in FLOATS or target in FLOATS or target is kr.boolean:
            return known
        # For a float that does not fit, NumPy gives what the CPU does, and the kernels saturate.
        limits = np.iinfo(dtype)
        values = unrepeated(np.asarray(x)).astype(np.float64)
        if np.all((values >= limits.min) & (values < limits.max + 1)):
            return known
    return builder.store(builder.tensor(x), target)
