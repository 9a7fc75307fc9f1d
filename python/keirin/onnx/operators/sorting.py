"""TopK: a few are picked one by one, and more by a bitonic sorting network.

For that the axis is cut into blocks whose length is k, rounded up to a power of two. All blocks
are sorted at once. Then pairs of them are merged, each keeping its better half, until one is left.

Blocks are a tensor [2, length, count, the other axes] of keys and their positions along the axis.
The larger key is the better one, and the lower position wins a tie.
"""

from __future__ import annotations

import math

import numpy as np

import keirin as kr
from keirin import Function

from ..builder import Builder
from ..values import DTYPES, FLOATS, Array, Value, axis_in, with_size
from .indexing import gather_elements
from .reductions import first_extreme, positions_along
from .registry import operator

# Up to this k, k searches make fewer passes over the keys than the network does.
FEW = 16


@operator("TopK")
def top(
    builder: Builder, x: kr.Tensor, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Value]:
    axis, count = axis_in(axis, x.rank), np.asarray(k).item()
    if not 0 <= count <= x.dims[axis]:
        raise ValueError(f"axis {axis} of {list(x.dims)} has no top {count}")
    find = _one_by_one if 0 < count <= FEW else _by_network
    indices = kr.convert(find(builder, _keys_of(builder, x, largest), axis, count), kr.s64)
    return [gather_elements(builder, x, indices, axis=axis), indices]


def _keys_of(builder: Builder, x: kr.Tensor, largest: int) -> kr.Tensor:
    """A NaN, which no comparison orders, counts as infinity."""
    if x.type not in FLOATS:
        keys = x if x.type is kr.s64 else kr.convert(x, kr.s32)
        return keys if largest else ~keys
    keys = x if x.type is kr.f64 else kr.convert(x, kr.f32)
    keys = builder.apply(Function.select, builder.apply(Function.eq, keys, keys), keys, math.inf)
    return keys if largest else -keys


def _worst_of(keys: kr.Tensor) -> float:
    return -math.inf if keys.type in FLOATS else int(np.iinfo(DTYPES[keys.type]).min)


def _one_by_one(builder: Builder, keys: kr.Tensor, axis: int, count: int) -> kr.Tensor:
    apply, length = builder.apply, keys.dims[axis]
    # Each element's position, or the length once it is taken.
    positions = builder.tensor(positions_along(keys, axis))
    picks = []
    for _ in range(count):
        left = apply(Function.select, positions < length, keys, _worst_of(keys))
        picks.append(first_extreme(builder, left, kr.ReduceMode.max, axis, positions))
        is_picked = apply(Function.eq, positions, picks[-1])
        positions = apply(Function.select, is_picked, length, positions)
    return kr.concat(picks, axis)


def _by_network(builder: Builder, keys: kr.Tensor, axis: int, count: int) -> kr.Tensor:
    levels = max(count - 1, 0).bit_length()
    axes = [axis, *with_size(range(keys.rank), axis)]
    keys = kr.transpose(keys, axes)
    if keys.type is kr.f32 and keys.dims[0] > 2**23:  # Positions have the type of the keys.
        keys = kr.convert(keys, kr.f64)
    blocks = _cut(builder, keys, 1 << levels)
    for level in range(levels):
        blocks = _sort_bitonic(builder, _exchange(builder, blocks, (2 << level) - 1), level)
    while blocks.dims[2] > 1:
        blocks = _merge_pairs(builder, blocks, levels)
    best = kr.reshape(kr.slice(kr.slice(blocks, 0, 1, 2), 1, 0, count), [count, *keys.dims[1:]])
    return kr.transpose(best, np.argsort(axes).tolist())


def _cut(builder: Builder, keys: kr.Tensor, length: int) -> kr.Tensor:
    """Along axis 0, which is padded with keys that lose to all others."""
    count = max(math.ceil(keys.dims[0] / length), 1)
    padding = builder.tensor(
        builder.filled(keys, 0, length * count - keys.dims[0], _worst_of(keys))
    )
    dims = [1, length, count, math.prod(keys.dims[1:])]
    positions = np.arange(length * count, dtype=DTYPES[keys.type]).reshape(length, count, 1)
    padded = kr.reshape(kr.concat([keys, padding], 0), dims)
    return kr.concat([padded, kr.broadcast(builder.tensor(positions), dims)], 0)


def _choose(builder: Builder, a: kr.Tensor, b: kr.Tensor, wants_better: Array) -> kr.Tensor:
    """Of each two elements, the better or the worse."""
    (a_keys, a_positions), (b_keys, b_positions) = (kr.split(each, 0, [1, 1]) for each in (a, b))
    is_better = kr.select(
        builder.apply(Function.eq, a_keys, b_keys),
        builder.apply(Function.lt, a_positions, b_positions),
        builder.apply(Function.gt, a_keys, b_keys),
    )
    return kr.select(builder.apply(Function.eq, is_better, wants_better), a, b)


def _exchange(builder: Builder, blocks: kr.Tensor, bits: int) -> kr.Tensor:
    """Puts in order each two elements whose places in a block differ in just these bits."""
    places = np.arange(blocks.dims[1])
    partners = kr.gather(blocks, builder.tensor(places ^ bits), 1)
    return _choose(builder, blocks, partners, (places < places ^ bits).reshape(-1, 1, 1))


def _sort_bitonic(builder: Builder, blocks: kr.Tensor, levels: int) -> kr.Tensor:
    """Sorts each run of 2^levels elements, which must be bitonic."""
    for level in reversed(range(levels)):
        blocks = _exchange(builder, blocks, 1 << level)
    return blocks


def _merge_pairs(builder: Builder, blocks: kr.Tensor, levels: int) -> kr.Tensor:
    """The better of one sorted block and of another in reverse is bitonic."""
    _, length, count, _ = blocks.dims
    first, second, odd = kr.split(blocks, 2, [count // 2, count // 2, count % 2])
    reverse = kr.gather(second, builder.tensor(np.arange(length)[::-1]), 1)
    merged = _sort_bitonic(builder, _choose(builder, first, reverse, np.array(True)), levels)
    return kr.concat([merged, odd], 2) if count % 2 else merged
