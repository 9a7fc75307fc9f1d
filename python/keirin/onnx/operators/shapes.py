"""Operators that read shapes, or make tensors from them."""

from __future__ import annotations

import math

import numpy as np

from ..builder import Builder
from ..values import DTYPES, Array, Ints, Like, Value, dims_of, dtype_named, type_of
from .registry import operator


@operator("Shape")
def shape(builder: Builder, x: Like, *, start: int = 0, end: int | None = None) -> Value:
    return np.array(dims_of(x)[start:end], np.int64)


@operator("Size")
def size(builder: Builder, x: Like) -> Value:
    return np.array(math.prod(dims_of(x)), np.int64)


@operator("ConstantOfShape")
def constant_of_shape(builder: Builder, dims: Ints, *, value: Array | None = None) -> Value:
    return builder.broadcast(np.zeros((), np.float32) if value is None else value.reshape(()), dims)


@operator("EyeLike")
def eye_like(builder: Builder, x: Like, *, dtype: int | None = None, k: int = 0) -> Value:
    rows, columns = dims_of(x)
    return np.eye(rows, columns, k, dtype_named(dtype) if dtype else DTYPES[type_of(x)])
