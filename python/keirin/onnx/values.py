"""What flows between nodes: an array if it is known when planning, and otherwise a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
from onnx import TensorProto, helper

import keirin as kr

Array = npt.NDArray[Any]
Value = Array | kr.Tensor
Like = Value
Ints = Sequence[int]

ONNX_TYPES: dict[int, kr.Type] = {
    TensorProto.FLOAT: kr.f32,
    TensorProto.DOUBLE: kr.f64,
    TensorProto.FLOAT16: kr.f16,
    TensorProto.BFLOAT16: kr.bf16,
    TensorProto.INT64: kr.s64,
    TensorProto.INT32: kr.s32,
    TensorProto.INT8: kr.s8,
    TensorProto.BOOL: kr.boolean,
    TensorProto.UINT8: kr.u8,
}
TYPES = {helper.tensor_dtype_to_np_dtype(code): type_ for code, type_ in ONNX_TYPES.items()}
DTYPES = {type_: dtype for dtype, type_ in TYPES.items()}
FLOATS = (kr.f32, kr.f16, kr.bf16, kr.f64)


def dims_of(value: Value) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray) else value.dims


def type_of(value: Value) -> kr.Type:
    return TYPES[value.dtype] if isinstance(value, np.ndarray) else value.type


def dtype_named(code: int) -> np.dtype[Any]:
    """NumPy's type for one of `TensorProto`'s, if Keirin has it."""
    if code not in ONNX_TYPES:
        raise ValueError(f"the type {TensorProto.DataType.Name(code)} is not supported")
    return helper.tensor_dtype_to_np_dtype(code)


def axis_in(axis: int, rank: int) -> int:
    """Counts an axis from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"a tensor of rank {rank} has no axis {axis}")
    return axis % rank


def along(axis: int, rank: int) -> list[int]:
    """The shape that lays a vector along one axis."""
    return [-1 if each == axis else 1 for each in range(rank)]


def with_size(dims: Ints, axis: int, *sizes: int) -> list[int]:
    """The dimensions with these sizes in the place of one axis."""
    return [*dims[:axis], *sizes, *dims[axis + 1 :]]
