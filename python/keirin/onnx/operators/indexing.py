"""Operators that pick or place elements by index. All become gathers or selections."""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import DTYPES, FLOATS, Array, Ints, Value, along, axis_in, dims_of, type_of
from .arithmetic import total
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


def _flat_positions(builder: Builder, dims: Ints, coordinates: list[Value]) -> Value:
    """Row-major positions. Looking each coordinate up in a table also checks its range."""
    known: Array = np.zeros((), np.int64)
    unknown = []
    for axis, coordinate in enumerate(coordinates):
        table = np.arange(dims[axis]) * math.prod(dims[axis + 1 :])
        if isinstance(coordinate, np.ndarray):
            known = np.asarray(known + table[coordinate])
        else:
            unknown.append(builder.gather(table, coordinate, 0))
    return total(builder, known, *unknown)


def _element_positions(builder: Builder, dims: Ints, indices: Value, axis: int) -> Value:
    coordinates: list[Value] = list(np.indices(dims_of(indices), sparse=True))
    coordinates[axis_in(axis, len(dims))] = indices
    return _flat_positions(builder, dims, coordinates)


def _slice_positions(builder: Builder, dims: Ints, indices: Value, batch_dims: int) -> Value:
    """Among the slices of a tensor that the last axis of `indices` picks from."""
    *outer, depth = dims_of(indices)
    coordinates: list[Value] = list(np.indices(outer, sparse=True)[:batch_dims])
    for column in map(np.array, range(depth)):
        coordinates.append(
            np.asarray(indices[..., column])
            if isinstance(indices, np.ndarray)
            else gather(builder, indices, column, axis=-1)
        )
    return _flat_positions(builder, dims[: batch_dims + depth], coordinates)


def _as_slices(builder: Builder, x: Value, axes: int) -> Value:
    dims = dims_of(x)
    return builder.reshape(x, [math.prod(dims[:axes]), *dims[axes:]])


@operator("GatherElements")
def gather_elements(builder: Builder, x: Value, indices: Value, *, axis: int = 0) -> Value:
    dims = dims_of(x)
    positions = _element_positions(builder, dims, indices, axis)
    return gather(builder, _as_slices(builder, x, len(dims)), positions)


@operator("GatherND")
def gather_slices(builder: Builder, x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    positions = _slice_positions(builder, dims_of(x), indices, batch_dims)
    return gather(builder, _as_slices(builder, x, batch_dims + dims_of(indices)[-1]), positions)


SCATTER_REDUCTIONS = {
    "add": Function.add,
    "mean": Function.add,
    "mul": Function.mul,
    "min": Function.min,
    "max": Function.max,
}


def _scatter(builder: Builder, x: Value, positions: Array, updates: Value, reduction: str) -> Value:
    """Puts slice i of the updates at `positions[i]` along axis 0 of x."""
    length = dims_of(x)[0]
    if reduction == "none":
        sources = np.arange(length)
        sources[positions] = length + np.arange(len(positions))
        return builder.gather(builder.concat([x, updates], 0), sources, 0)
    column = along(0, len(dims_of(x)))
    result = builder.tensor(x)
    pending = np.arange(len(positions))
    while pending.size:  # Each round takes one update for each position that still has one.
        targets, first = np.unique(positions[pending], return_index=True)
        sources = np.full(length, -1)
        sources[targets] = pending[first]
        update = builder.gather(updates, sources, 0)
        combined = builder.apply(SCATTER_REDUCTIONS[reduction], result, update)
        result = builder.apply(Function.select, (sources >= 0).reshape(column), combined, result)
        pending = np.delete(pending, first)
    if reduction == "mean":
        counts = np.bincount(positions, minlength=length) + 1
        quotient = Function.div if type_of(x) in FLOATS else Function.floor_div
        result = builder.apply(quotient, result, counts.reshape(column))
    return builder.store(result, type_of(x))


@operator("ScatterElements")
def scatter_elements(
    builder: Builder,
    x: Value,
    indices: Array,
    updates: Value,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Value:
    dims = dims_of(x)
    positions = np.ravel(np.asarray(_element_positions(builder, dims, indices, axis)))
    elements, updates = (_as_slices(builder, each, len(dims)) for each in (x, updates))
    return builder.reshape(_scatter(builder, elements, positions, updates, reduction), dims)


@operator("ScatterND")
def scatter_slices(
    builder: Builder, x: Value, indices: Array, updates: Value, *, reduction: str = "none"
) -> Value:
    dims = dims_of(x)
    positions = np.ravel(np.asarray(_slice_positions(builder, dims, indices, 0)))
    slices = _as_slices(builder, x, indices.shape[-1])
    updates = _as_slices(builder, updates, indices.ndim - 1)
    return builder.reshape(_scatter(builder, slices, positions, updates, reduction), dims)


@operator("Trilu")
def triangle(builder: Builder, x: Value, k: Array | None = None, *, upper: int = 1) -> Value:
    rows, columns = dims_of(x)[-2:]
    diagonal = 0 if k is None else k.item()
    offsets = np.arange(columns) - np.arange(rows)[:, None]
    dtype = x.dtype if isinstance(x, np.ndarray) else DTYPES[x.type]
    kept = offsets >= diagonal if upper else offsets <= diagonal
    return where(builder, kept, x, np.zeros((), dtype))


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
