"""A graph under construction, and the steps that operators make themselves of."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import keirin as kr

from .values import DTYPES, FLOATS, Array, Ints, Value, axis_in, dims_of, type_of, with_size

# NumPy does the arithmetic on known arrays of up to this many elements: shapes, positions and
# scalars. Larger ones go into the graph, where the planner folds them and plans share the result.
SMALL = 1024

# By the id of its array: a constant of the model, with its name.
Constants = Mapping[int, tuple[str, kr.Constant]]


def are_small_arrays(*values: Value) -> bool:
    for value in values:  # noqa: SIM110 - several times as fast as all()
        if not isinstance(value, np.ndarray) or value.size > SMALL:
            return False
    return True


def evaluate(function: Callable[..., Any], *values: Value) -> Array | None:
    """An elementwise function's result, if its arguments are small arrays or broadcasts of them."""
    arrays = []
    for value in values:
        if not isinstance(value, np.ndarray):
            return None
        arrays.append(value)
    if are_small_arrays(*arrays):
        return np.asarray(function(*arrays))
    cores = [unrepeated(array) for array in arrays]
    if not are_small_arrays(*cores):
        return None
    return np.broadcast_to(function(*cores), np.broadcast_shapes(*map(dims_of, arrays)))


def unrepeated(array: Array) -> Array:
    """With one element along each axis that was broadcast."""
    if all(array.strides) or array.size == 0:
        return array
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


def constant_of(array: Array, copy: bool) -> kr.Constant:
    return kr.Constant(np.asarray(unrepeated(array), order="C"), copy=copy)


class Builder:
    """Methods that return a `Value` give an array when their arguments are small arrays."""

    def __init__(self, constants: Constants) -> None:
        self.graph = kr.Graph()
        self._constants = constants
        # By the id of the array, which it keeps alive.
        self._tensors: dict[int, tuple[Array, kr.Tensor]] = {}

    def tensor(self, value: Value) -> kr.Tensor:
        if not isinstance(value, np.ndarray):
            return value
        key = id(value)
        if key in self._tensors:
            return self._tensors[key][1]
        name, data = self._constants.get(key) or ("", constant_of(value, copy=True))
        tensor = self.graph.constant(name, data)
        if 0 in value.strides:
            tensor = kr.broadcast(tensor, value.shape)
        self._tensors[key] = value, tensor
        return tensor

    # Arithmetic ----------------------------------------------------------------------------------

    def apply(self, function: kr.Function, *arguments: Value | float) -> kr.Tensor:
        """A pointwise function. A number takes the type of the last value among the arguments."""
        values = [each for each in arguments if not isinstance(each, (int, float))]
        like = type_of(values[-1])
        return kr.pointwise(function, *[self._argument(each, like) for each in arguments])

    def _argument(self, argument: Value | float, like: kr.Type) -> kr.Tensor:
        if not isinstance(argument, (int, float)):
            return self.tensor(argument)
        is_whole = isinstance(argument, int) and like not in FLOATS and like is not kr.boolean
        keeps_type = is_whole or like is kr.f64
        return self.tensor(np.array(argument, DTYPES[like] if keeps_type else np.float32))

    def store(self, x: kr.Tensor, type_: kr.Type) -> kr.Tensor:
        """Gives a result the type that ONNX says. Integers wrap, and floats are truncated."""
        if x.type is type_:
            return x
        truncates = x.type in FLOATS and type_ not in FLOATS and type_ is not kr.boolean
        return kr.convert(kr.pointwise(kr.Function.trunc, x) if truncates else x, type_)

    # Rearranging ---------------------------------------------------------------------------------

    def reshape(self, x: Value, dims: Ints) -> Value:
        if isinstance(x, np.ndarray) and x.size <= SMALL:
            return x.reshape(dims)
        return kr.reshape(self.tensor(x), dims)

    def transpose(self, x: Value, axes: Ints) -> Value:
        if isinstance(x, np.ndarray) and x.size <= SMALL:
            return x.transpose(axes)
        return kr.transpose(self.tensor(x), axes)

    def broadcast(self, x: Value, dims: Ints) -> Value:
        if isinstance(x, np.ndarray) and unrepeated(x).size <= SMALL:
            return np.broadcast_to(x, dims)
        return kr.broadcast(self.tensor(x), dims)

    def gather(self, x: Value, indices: Value, axis: int) -> Value:
        if isinstance(x, np.ndarray) and isinstance(indices, np.ndarray) and x.size <= SMALL:
            return np.asarray(x.take(indices, axis))
        return kr.gather(self.tensor(x), self.tensor(indices), axis)

    def take(self, x: Value, positions: range, axis: int) -> Value:
        """A slice, which is a view unless it runs backwards."""
        if len(positions) < 2:  # Its step may be too large for a stride.
            positions = range(positions.start, positions.start + len(positions))
        if len(positions) == dims_of(x)[axis] and positions.step == 1:
            return x
        if are_small_arrays(x) or positions.step < 0:
            return self.gather(x, np.arange(positions.start, positions.stop, positions.step), axis)
        begin, end = (positions[0], positions[-1] + 1) if positions else (0, 0)
        return kr.slice(self.tensor(x), axis, begin, end, positions.step)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        if are_small_arrays(*parts):
            return np.concatenate([np.asarray(part) for part in parts], axis)
        return kr.concat([self.tensor(part) for part in parts], axis)

    def filled(self, like: Value, axis: int, size: int, value: float) -> Value:
        """A block of one value that can be joined to `like` along an axis."""
        dims = dims_of(like)
        scalar = np.array(value, DTYPES[type_of(like)])
        return self.broadcast(scalar, with_size(dims, axis_in(axis, len(dims)), size))
