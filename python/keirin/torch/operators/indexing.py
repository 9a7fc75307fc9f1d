"""Reading and writing at positions that are data, and writing slices."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import keirin as kr
from keirin import Indexing, ScatterMode

from ..call import Call, Operand, UnsupportedError, cast, translates, with_an_axis
from ..sizes import Shape, Size, inverse_of
from .views import start_within

Indices = Sequence[kr.Tensor | None]


def _from_the_start(call: Call, indices: kr.Tensor, size: Size) -> kr.Tensor:
    """Move negative indices out of range. Keirin counts them from the end, and PyTorch raises."""
    indices = cast(indices, kr.s64)
    return kr.select(indices < 0, indices - call.tensor(size, kr.s64), indices)


@translates("embedding", looks_up=True)
def embedding(call: Call, table: kr.Tensor, indices: kr.Tensor, *_: Any) -> kr.Tensor:
    return kr.gather(table, _from_the_start(call, indices, table.shape[0]))


@translates("index_select", looks_up=True)
def index_select(call: Call, x: kr.Tensor, axis: int, indices: kr.Tensor) -> kr.Tensor:
    x = with_an_axis(x)
    return kr.gather(x, _from_the_start(call, with_an_axis(indices), x.shape[axis]), axis)


@translates("flip")
def flip(call: Call, x: kr.Tensor, axes: Sequence[int]) -> kr.Tensor:
    for axis in axes if x.rank else ():
        x = kr.gather(x, call.positions(x.shape[axis], -1, -1), axis)
    return x


@translates("gather")
def gather(call: Call, x: kr.Tensor, axis: int, indices: kr.Tensor, **_: Any) -> kr.Tensor:
    if 0 in call.shape:
        return call.full(call.shape)
    x = with_an_axis(x)
    return kr.gather_elements(x, _from_the_start(call, with_an_axis(indices), x.shape[axis]), axis)


def _scatter(
    mode: ScatterMode, call: Call, x: kr.Tensor, axis: int, indices: kr.Tensor, source: Operand
) -> kr.Tensor:
    if 0 in indices.shape:
        return x
    x, indices, updates = with_an_axis(x), with_an_axis(indices), call.tensor(source)
    for each in range(updates.rank):
        updates = kr.slice(updates, each, 0, indices.shape[each])
    indices = _from_the_start(call, indices, x.shape[axis])
    return kr.scatter(x, indices, updates, Indexing.elements, axis, mode)


translates("scatter.src scatter.value")(partial(_scatter, ScatterMode.replace))
translates("scatter_add")(partial(_scatter, ScatterMode.sum))


@translates("scatter.reduce scatter.value_reduce")
def scatter_with_arithmetic(call: Call, *arguments: Any, reduce: str) -> kr.Tensor:
    return _scatter(ScatterMode.sum if reduce == "add" else ScatterMode.product, call, *arguments)


@translates("scatter_reduce.two")
def scatter_reduce(
    call: Call,
    x: kr.Tensor,
    axis: int,
    indices: kr.Tensor,
    source: kr.Tensor,
    reduce: str,
    include_self: bool = True,
) -> kr.Tensor:
    if not include_self:
        if reduce == "mean":
            raise UnsupportedError("its mean leaves out the first tensor")
        # An extreme may start from any of its own updates.
        start: Operand = {"sum": 0, "prod": 1}.get(reduce, source)
        x = _scatter(ScatterMode.replace, call, x, axis, indices, start)
    mode = ScatterMode[{"prod": "product", "amax": "max", "amin": "min"}.get(reduce, reduce)]
    return _scatter(mode, call, x, axis, indices, source)


class _Coordinates:
    """NumPy's advanced indexing, as indices into the leading axes of a transposed tensor."""

    def __init__(self, x: kr.Tensor, indices: Indices) -> None:
        given = {axis: each for axis, each in enumerate(indices) if each is not None}
        if any(each.type not in (kr.s64, kr.s32) for each in given.values()):
            raise UnsupportedError("it indexes by a mask")
        self.axes = list(given)
        self.order = self.axes + [axis for axis in range(x.rank) if axis not in given]
        first, *others = given.values()
        self.shape: Shape = sum(others, first).shape
        self.indices = first
        if others:
            columns = [
                kr.reshape(kr.broadcast(cast(each, kr.s64), self.shape), [*self.shape, 1])
                for each in given.values()
            ]
            self.indices = kr.concat(columns, -1)
        # The indices' axes come first, unless they replace axes that are neighbours.
        before = self.axes[0] if self.axes[-1] - self.axes[0] == len(others) else 0
        rank = len(self.shape)
        rest = range(rank, rank + x.rank - len(given))
        self.result_order = [*rest[:before], *range(rank), *rest[before:]]


@translates("index.Tensor _unsafe_index.Tensor", looks_up=True)
def index(call: Call, x: kr.Tensor, indices: Indices) -> kr.Tensor:
    where = _Coordinates(x, indices)
    if len(where.axes) == 1:
        return kr.gather(x, where.indices, where.axes[0])
    found = kr.gather_coordinates(kr.transpose(x, where.order), where.indices)
    return kr.transpose(found, where.result_order)


@translates("index_put _unsafe_index_put")
def index_put(
    call: Call, x: kr.Tensor, indices: Indices, values: kr.Tensor, accumulate: bool = False
) -> kr.Tensor:
    mask = indices[0]
    if len(indices) == 1 and mask is not None and mask.type == kr.boolean and values.rank == 0:
        mask = kr.reshape(mask, [*mask.shape, *[1] * (x.rank - mask.rank)])
        return kr.select(mask, call.tensor(x + values if accumulate else values), x)
    where = _Coordinates(x, indices)
    mode = ScatterMode.sum if accumulate else ScatterMode.replace
    rank = len(where.result_order)
    values = kr.reshape(values, [*[1] * rank, *values.shape][values.rank :])
    if len(where.axes) == 1:
        return kr.scatter(x, where.indices, values, Indexing.slices, where.axes[0], mode)
    values = kr.transpose(values, inverse_of(where.result_order))
    x = kr.scatter(
        kr.transpose(x, where.order), where.indices, values, Indexing.coordinates, 0, mode
    )
    return kr.transpose(x, inverse_of(where.order))


@translates("slice_scatter")
def slice_scatter(
    call: Call,
    x: kr.Tensor,
    part: kr.Tensor,
    axis: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> kr.Tensor:
    first, count = start_within(x.shape[axis], start), part.shape[axis]
    if count == x.shape[axis]:
        return part
    if step == 1:
        return kr.update_slice(x, part, call.tensor(first, kr.s64), axis)
    return kr.scatter(x, call.positions(count, first, step), part, Indexing.slices, axis)


@translates("select_scatter")
def select_scatter(call: Call, x: kr.Tensor, part: kr.Tensor, axis: int, index: Size) -> kr.Tensor:
    shape = list(x.shape)
    shape[axis] = 1
    return slice_scatter(call, x, kr.reshape(part, shape), axis, index)
