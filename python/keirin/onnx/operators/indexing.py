"""Operators that pick or place elements by index."""

from __future__ import annotations

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder, are_small_arrays
from ..values import Array, Value, along, axis_in, dims_of
from .logic import where
from .registry import operator


@operator("Gather")
def gather(builder: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    if isinstance(indices, np.ndarray) and isinstance(x, kr.Tensor):
        dims = x.dims
        axis = axis_in(axis, len(dims))
        if (run := _as_run(indices, dims[axis])) is not None:
            view = builder.take(x, run, axis)
            return builder.reshape(view, [*dims[:axis], *indices.shape, *dims[axis + 1 :]])
    return builder.gather(x, indices, axis)


def _as_run(indices: Array, length: int) -> range | None:
    """The same positions as a range, if they are consecutive and within the axis."""
    if indices.size == 0 or not -length <= indices.flat[0] < length:
        return None
    first = int(indices.flat[0]) % length
    run = range(first, first + indices.size)
    return run if run.stop <= length and (np.diff(indices.ravel()) == 1).all() else None


def _places(indices: Array, indexing: kr.Indexing, axis: int) -> tuple[Array, ...]:
    """What NumPy would index with."""
    if indexing is kr.Indexing.coordinates:
        batch = np.indices(indices.shape[:-1], sparse=True)[:axis]
        return (*batch, *np.moveaxis(indices, -1, 0))
    places: list[Array] = list(np.indices(indices.shape, sparse=True))
    places[axis_in(axis, indices.ndim)] = indices
    return tuple(places)


@operator("GatherElements")
def gather_elements(builder: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    if are_small_arrays(x) and isinstance(indices, np.ndarray):
        return np.asarray(np.asarray(x)[_places(indices, kr.Indexing.elements, axis)])
    return kr.gather_elements(builder.tensor(x), builder.tensor(indices), axis)


@operator("GatherND")
def gather_slices(builder: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    if are_small_arrays(x) and isinstance(indices, np.ndarray):
        return np.asarray(np.asarray(x)[_places(indices, kr.Indexing.coordinates, batch_dims)])
    return kr.gather_coordinates(builder.tensor(x), builder.tensor(indices), batch_dims)


SCATTER_MODES = {
    "none": kr.ScatterMode.replace,
    "add": kr.ScatterMode.sum,
    "mul": kr.ScatterMode.product,
    "min": kr.ScatterMode.min,
    "max": kr.ScatterMode.max,
    "mean": kr.ScatterMode.mean,
}


def _scatter(
    builder: Builder, operands: list[Value], indexing: kr.Indexing, axis: int, reduction: str
) -> Value:
    """The operands are x, the indices and the updates."""
    if reduction not in SCATTER_MODES:
        raise ValueError(f"the reduction {reduction} is not supported")
    if reduction == "none" and are_small_arrays(*operands):
        result, places, values = map(np.array, operands)
        result[_places(places, indexing, axis)] = values
        return result
    x, indices, updates = map(builder.tensor, operands)
    return kr.scatter(x, indices, updates, indexing, axis, SCATTER_MODES[reduction])


@operator("ScatterElements")
def scatter_elements(
    builder: Builder,
    x: Value,
    indices: Value,
    updates: Value,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Value:
    return _scatter(builder, [x, indices, updates], kr.Indexing.elements, axis, reduction)


@operator("ScatterND")
def scatter_slices(
    builder: Builder, x: Value, indices: Value, updates: Value, *, reduction: str = "none"
) -> Value:
    *count, depth = dims_of(indices)
    if depth > 0:
        return _scatter(builder, [x, indices, updates], kr.Indexing.coordinates, 0, reduction)
    # Without coordinates, each update is of the whole.
    operands = [builder.reshape(x, [1, *dims_of(x)]), np.zeros([*count, 1], np.int64), updates]
    return builder.reshape(
        _scatter(builder, operands, kr.Indexing.coordinates, 0, reduction), dims_of(x)
    )


@operator("TensorScatter")
def update_cache(
    builder: Builder,
    cache: kr.Tensor,
    updates: kr.Tensor,
    starts: kr.Tensor | None = None,
    *,
    axis: int = -2,
    mode: str = "linear",
) -> Value:
    if starts is None:
        starts = builder.tensor(np.zeros(1, np.int64))
    if mode == "linear":
        return kr.update_slice(cache, updates, starts, axis)
    if mode != "circular":
        raise ValueError(f"the mode {mode} is not supported")
    axis = axis_in(axis, cache.rank)
    steps = np.arange(updates.dims[axis]).reshape(along(axis, cache.rank))
    column = kr.reshape(starts, [*starts.dims, *[1] * (cache.rank - 1)])
    unwrapped = builder.apply(Function.add, column, steps)
    positions = builder.apply(Function.remainder, unwrapped, cache.dims[axis])
    indices = kr.broadcast(positions, updates.dims)
    return kr.scatter(cache, indices, updates, kr.Indexing.elements, axis)


@operator("OneHot")
def one_hot(
    builder: Builder, indices: kr.Tensor, depth: Array, values: Value, *, axis: int = -1
) -> Value:
    rank, classes = indices.rank + 1, int(depth.item())
    axis = axis_in(axis, rank)
    labels = kr.reshape(indices, [*indices.dims[:axis], 1, *indices.dims[axis:]])
    labels = builder.store(labels, kr.s64)
    counts = np.arange(classes).reshape(along(axis, rank))
    is_hot = builder.apply(Function.eq, labels, counts)
    is_hot |= builder.apply(Function.eq, labels, counts - classes)
    off, on = (builder.take(values, range(each, each + 1), 0) for each in (0, 1))
    return where(builder, is_hot, on, off)
