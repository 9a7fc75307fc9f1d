"""Conversions between types. `saturate` and `round_mode` concern only 8-bit floats."""

from __future__ import annotations

from typing import Any

import numpy as np

import keirin as kr

from ..builder import Builder, evaluate
from ..values import DTYPES, FLOATS, TYPES, Like, Value, dtype_named, type_of
from .registry import operator


@operator("Cast")
def cast(builder: Builder, x: Value, *, to: int, saturate: int = 1, round_mode: str = "") -> Value:
    return _converted(builder, x, dtype_named(to))


@operator("CastLike")
def cast_like(
    builder: Builder, x: Value, like: Like, *, saturate: int = 1, round_mode: str = ""
) -> Value:
    if isinstance(like, np.ndarray):
        return _converted(builder, x, like.dtype)
    if like.type is not kr.u8:
        return _converted(builder, x, DTYPES[like.type])
    # Both types are u8 in the graph. Where they give the same result, it does not matter which.
    fits_both = isinstance(x, np.ndarray) and np.isin(x, (0, 1)).all()
    if not fits_both and not builder.is_boolean(like):
        raise ValueError("a cast to the type of a bool or uint8 tensor is not supported")
    return _converted(builder, x, np.dtype(bool))


def _converted(builder: Builder, x: Value, dtype: np.dtype[Any]) -> Value:
    if (known := evaluate(lambda array: array.astype(dtype), x)) is not None:
        return known
    source, target = type_of(x), TYPES[dtype]
    stored = builder.tensor(x)
    if dtype == np.bool_ and not builder.is_boolean(stored):
        return builder.boolean(builder.apply(kr.Function.ne, stored, 0))
    if source is target:
        return stored
    if target in FLOATS:
        return builder.store(builder.unstored(stored), target)
    if source in FLOATS:
        return kr.convert(builder.truncate(stored), target)
    return builder.wrap(stored, target)
