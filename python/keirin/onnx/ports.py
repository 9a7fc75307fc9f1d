"""A model's inputs and outputs, as it declares them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorShapeProto, ValueInfoProto

import keirin as kr

from .values import Array, dtype_named


@dataclass(frozen=True)
class Port:
    """A dynamic dimension is its name, or "?". `dims` is None if even the rank is open."""

    name: str
    dtype: np.dtype[Any]
    dims: tuple[int | str, ...] | None


def port_of(info: ValueInfoProto) -> Port:
    if not info.type.HasField("tensor_type"):
        kind = info.type.WhichOneof("value") or "an undeclared type"
        raise kr.Error(f'"{info.name}": {kind} is not supported')
    tensor = info.type.tensor_type
    try:
        dtype = dtype_named(tensor.elem_type)
    except ValueError as error:
        raise kr.Error(f'"{info.name}": {error}') from error
    dims = tuple(map(_size_of, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Port(info.name, dtype, dims)


def _size_of(dim: TensorShapeProto.Dimension) -> int | str:
    is_fixed = dim.HasField("dim_value") and dim.dim_value >= 0
    return dim.dim_value if is_fixed else dim.dim_param or "?"


def check_input(port: Port, array: Array) -> None:
    if array.dtype != port.dtype:
        raise kr.Error(f'input "{port.name}" must be {port.dtype}, got {array.dtype}')
    if port.dims is None:
        return
    fits = [isinstance(size, str) or size == given for size, given in zip(port.dims, array.shape)]
    if array.ndim != len(port.dims) or not all(fits):
        declared = ", ".join(map(str, port.dims))
        raise kr.Error(f'input "{port.name}" must be [{declared}], got {list(array.shape)}')
