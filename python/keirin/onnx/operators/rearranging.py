"""Operators that only move elements, to places that are known when planning."""

from __future__ import annotations

import itertools
import math

import numpy as np

import keirin as kr

from ..builder import Builder
from ..values import Array, Ints, Value, axis_in, dims_of
from .registry import operator


@operator("Identity")
def identity(builder: Builder, x: Value) -> Value:
    return x


@operator("Reshape")
def reshape(builder: Builder, x: Value, shape: Ints, *, allowzero: int = 0) -> Value:
    old = dims_of(x)
    dims = [size if size or allowzero else old[axis] for axis, size in enumerate(shape)]
    if -1 in dims:
        others = -math.prod(dims)
        if others <= 0 or math.prod(old) % others:
            raise ValueError(f"the elements of {list(old)} do not make {dims}")
        dims[dims.index(-1)] = math.prod(old) // others
    return builder.reshape(x, dims)


@operator("Flatten")
def flatten(builder: Builder, x: Value, *, axis: int = 1) -> Value:
    dims = dims_of(x)
    return builder.reshape(x, [math.prod(dims[:axis]), math.prod(dims[axis:])])


@operator("Squeeze")
def squeeze(builder: Builder, x: Value, axes: Ints | None = None) -> Value:
    dims = dims_of(x)
    if not axes:
        return builder.reshape(x, [size for size in dims if size != 1])
    dropped = {axis_in(axis, len(dims)) for axis in axes}
    return builder.reshape(x, [size for axis, size in enumerate(dims) if axis not in dropped])


@operator("Unsqueeze")
def unsqueeze(builder: Builder, x: Value, axes: Ints) -> Value:
    dims = list(dims_of(x))
    rank = len(dims) + len(axes)
    for axis in sorted([axis_in(axis, rank) for axis in axes]):
        dims.insert(axis, 1)
    return builder.reshape(x, dims)


@operator("Transpose")
def transpose(builder: Builder, x: Value, *, perm: Ints | None = None) -> Value:
    return builder.transpose(x, perm or list(reversed(range(len(dims_of(x))))))


@operator("Expand")
def expand(builder: Builder, x: Value, shape: Ints) -> Value:
    return builder.broadcast(x, np.broadcast_shapes(dims_of(x), tuple(shape)))


@operator("Tile")
def tile(builder: Builder, x: Value, repeats: Ints) -> Value:
    if len(repeats) != len(dims_of(x)):
        raise ValueError(f"{list(dims_of(x))} needs a count for each axis, got {repeats}")
    for axis, count in enumerate(repeats):
        if count != 1:
            dims = dims_of(x)
            before, size, after = dims[:axis], dims[axis], dims[axis + 1 :]
            once = builder.reshape(x, [*before, 1, size, *after])
            copies = builder.broadcast(once, [*before, count, size, *after])
            x = builder.reshape(copies, [*before, count * size, *after])
    return x


@operator("Concat")
def concat(builder: Builder, *parts: Value, axis: int) -> Value:
    return builder.concat(parts, axis) if len(parts) > 1 else parts[0]


@operator("Split")
def split(
    builder: Builder,
    x: Value,
    split: Ints | None = None,
    *,
    axis: int = 0,
    num_outputs: int = 0,
    outputs: int,
) -> list[Value]:
    length = dims_of(x)[axis_in(axis, len(dims_of(x)))]
    if split:
        edges = [0, *itertools.accumulate(split)]
    else:
        parts = num_outputs or outputs
        edges = [min(part * math.ceil(length / parts), length) for part in range(parts + 1)]
    if edges[-1] != length or edges != sorted(edges):
        raise ValueError(f"the sizes {split} do not add up to axis {axis} of {list(dims_of(x))}")
    return [builder.take(x, range(begin, end), axis) for begin, end in zip(edges, edges[1:])]


@operator("Slice")
def take_slice(
    builder: Builder,
    x: Value,
    starts: Ints,
    ends: Ints,
    axes: Ints | None = None,
    steps: Ints | None = None,
) -> Value:
    dims = dims_of(x)
    axes = [axis_in(axis, len(dims)) for axis in axes or range(len(starts))]
    for axis, start, end, step in zip(axes, starts, ends, steps or itertools.repeat(1)):
        # Unlike Python, ONNX clamps a backward slice's start to the first element.
        x = builder.take(x, range(dims[axis])[max(start, -dims[axis]) : end : step], axis)
    return x


@operator("Pad")
def pad(
    builder: Builder,
    x: Value,
    pads: Ints,
    value: Array | None = None,
    axes: Ints | None = None,
    *,
    mode: str = "constant",
) -> Value:
    rank = len(dims_of(x))
    axes = range(rank) if axes is None else axes
    if len(pads) != 2 * len(axes):
        raise ValueError(f"{len(axes)} axes need {2 * len(axes)} pads, got {pads}")
    before, after = [0] * rank, [0] * rank
    for axis, first, last in zip(axes, pads, pads[len(axes) :]):
        before[axis], after[axis] = first, last
    filler = 0.0 if value is None or np.size(value) == 0 else float(np.asarray(value).item())
    if mode != "constant":
        return kr.pad(builder.tensor(x), before, after, kr.PadMode[mode])
    # One side may crop into the other's margin.
    margins = np.maximum([before, after], 0).tolist()
    crops = np.minimum([before, after], 0).tolist()
    padded = kr.pad(builder.tensor(x), margins[0], margins[1], value=filler)
    return kr.pad(padded, crops[0], crops[1])


@operator("DepthToSpace")
def depth_to_space(builder: Builder, x: kr.Tensor, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, depth, height, width = x.dims
    channels = depth // blocksize**2
    if mode == "DCR":
        blocks = kr.reshape(x, [batch, blocksize, blocksize, channels, height, width])
        spread = kr.transpose(blocks, [0, 3, 4, 1, 5, 2])
    else:
        blocks = kr.reshape(x, [batch, channels, blocksize, blocksize, height, width])
        spread = kr.transpose(blocks, [0, 1, 4, 2, 5, 3])
    return kr.reshape(spread, [batch, channels, height * blocksize, width * blocksize])


@operator("SpaceToDepth")
def space_to_depth(builder: Builder, x: kr.Tensor, *, blocksize: int, mode: str = "DCR") -> Value:
    batch, channels, height, width = x.dims
    rows, columns = height // blocksize, width // blocksize
    blocks = kr.reshape(x, [batch, channels, rows, blocksize, columns, blocksize])
    stacked = kr.transpose(blocks, [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4])
    return kr.reshape(stacked, [batch, channels * blocksize**2, rows, columns])
