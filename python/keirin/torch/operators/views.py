"""Views, and the copies that only rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import keirin as kr

from ..call import FLOATS, Call, UnsupportedError, cast, translates
from ..sizes import Size, axis_order, expression_of, inverse_of


@translates(
    """view _unsafe_view alias detach unsqueeze squeeze squeeze.dim squeeze.dims""", is_view=True
)
def reshape(call: Call, x: kr.Tensor, *_: Any) -> kr.Tensor:
    return kr.reshape(x, call.shape)


@translates("expand", is_view=True)
def expand(call: Call, x: kr.Tensor, *_: Any, **__: Any) -> kr.Tensor:
    return kr.broadcast(x, call.shape)


@translates("permute", is_view=True)
def permute(call: Call, x: kr.Tensor, axes: Sequence[int]) -> kr.Tensor:
    return kr.transpose(x, [axis % x.rank for axis in axes])


@translates("transpose.int t", is_view=True)
def transpose(call: Call, x: kr.Tensor, first: int = 0, second: int = -1) -> kr.Tensor:
    axes = list(range(x.rank))
    if axes:
        axes[first], axes[second] = axes[second], axes[first]
    return kr.transpose(x, axes)


def start_within(size: Size, start: Size | None) -> Size:
    """Return where a slice starts, by Python's rules."""
    if start is None:
        return 0
    return max(start + size, 0) if start < 0 else min(start, size)


@translates("slice.Tensor", is_view=True)
def slice_of(
    call: Call,
    x: kr.Tensor,
    axis: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> kr.Tensor:
    first, count = start_within(x.shape[axis], start), call.shape[axis]
    length = (count - 1) * step + 1 if count else 0
    return kr.slice(x, axis, first, first + length, int(step))


@translates("select.int", is_view=True)
def select(call: Call, x: kr.Tensor, axis: int, index: Size) -> kr.Tensor:
    first = start_within(x.shape[axis], index)
    return kr.slice(x, axis, first, first + 1)


@translates("split.Tensor split_with_sizes unsafe_split.Tensor", is_view=True)
def split(call: Call, x: kr.Tensor, _: Any, axis: int = 0) -> list[kr.Tensor]:
    parts = []
    first: Size = 0
    for result in call.results:
        assert result is not None
        parts.append(kr.slice(x, axis, first, first + result.shape[axis]))
        first += result.shape[axis]
    return parts


@translates("unbind.int", is_view=True)
def unbind(call: Call, x: kr.Tensor, axis: int = 0) -> list[kr.Tensor]:
    return [kr.slice(x, axis, index, index + 1) for index in range(len(call.results))]


def _through_memory(x: kr.Tensor, source: Any, shape: Any, target: Any) -> kr.Tensor:
    """Return what a tensor laid out like `target` would find in the memory of `source`."""
    reading, writing = axis_order(source), axis_order(target)
    source_span, target_span = (
        [expression_of(each.numel()), expression_of(each.storage_offset())]
        for each in (source, target)
    )
    if reading is None or writing is None or source_span != target_span:
        raise UnsupportedError("it is not a dense view of a whole tensor")
    ordered = kr.reshape(kr.transpose(x, reading), [shape[axis] for axis in writing])
    return kr.transpose(ordered, inverse_of(writing))


@translates("as_strided", is_view=True)
def as_strided(call: Call, x: kr.Tensor, size: Any, strides: Any, offset: Any = None) -> kr.Tensor:
    base = source = call.node.args[0]
    while getattr(base.target, "is_view", False):
        base = base.args[0]
    if offset is not None and base.name.startswith(("arg", "primals")):
        raise UnsupportedError("its offset is into an input's storage")  # Nothing guards that.
    return _through_memory(x, source.meta["val"], call.shape, call.node.meta["val"])


def _check_fills_flat_tensor(
    whole: Any, _: Any, size: Any, strides: Any, offset: Any = None
) -> None:
    span = 1
    for step, count in sorted(
        (step, count) for step, count in zip(strides, size, strict=True) if count != 1
    ):
        span *= count if step == span else 0
    if offset or whole.dim() != 1 or span != whole.numel():
        raise UnsupportedError("it does not write all of a flat tensor")


@translates("as_strided_scatter", check=_check_fills_flat_tensor)
def as_strided_scatter(
    call: Call, _: Any, x: kr.Tensor, __: Any, strides: Any, *___: Any
) -> kr.Tensor:
    order = sorted(range(x.rank), key=lambda axis: -strides[axis])
    return kr.reshape(kr.transpose(x, order), call.shape)


@translates("cat")
def cat(call: Call, parts: Sequence[kr.Tensor], axis: int = 0) -> kr.Tensor:
    # An empty vector may stand among parts of any rank.
    joined = [cast(part, call.type) for part in parts if part.rank == len(call.shape)]
    return joined[0] if len(joined) == 1 else kr.concat(joined, axis)


@translates("repeat")
def repeat(call: Call, x: kr.Tensor, counts: Sequence[Size]) -> kr.Tensor:
    shape: list[Size] = [*[1] * (len(counts) - x.rank), *x.shape]
    x = kr.reshape(x, shape)
    for axis, count in enumerate(counts):
        if count != 1:
            apart = kr.reshape(x, [*shape[:axis], 1, *shape[axis:]])
            repeated = kr.broadcast(apart, [*shape[:axis], count, *shape[axis:]])
            shape[axis] *= count
            x = kr.reshape(repeated, shape)
    return x


def _pad(x: kr.Tensor, amounts: Sequence[Size], mode: kr.PadMode, value: float = 0) -> kr.Tensor:
    untouched: list[Size] = [0] * (x.rank - len(amounts) // 2)
    before, after = ([*untouched, *amounts[end::2][::-1]] for end in (0, 1))
    return kr.pad(x, before, after, mode, value)


@translates("constant_pad_nd")
def constant_pad(call: Call, x: kr.Tensor, amounts: Sequence[Size], value: float = 0) -> kr.Tensor:
    if x.type not in FLOATS:
        value = int(value != 0 if x.type == kr.boolean else value)
    return _pad(x, amounts, kr.PadMode.constant, value)


def _check_no_cropping(*arguments: Any) -> None:
    if any(amount < 0 for amount in arguments[-1]):
        raise UnsupportedError("it crops")


def _list_padding(name: str, mode: kr.PadMode) -> None:
    names = [f"{name}_pad{rank}d" for rank in (1, 2, 3)]
    gradients = [f"{each}_backward" for each in names]

    @translates(" ".join(names), check=_check_no_cropping)
    def forward(call: Call, x: kr.Tensor, amounts: Sequence[Size]) -> kr.Tensor:
        return _pad(x, amounts, mode)

    @translates(" ".join(gradients), refuses=[kr.f64], check=_check_no_cropping)
    def backward(call: Call, dy: kr.Tensor, _: kr.Tensor, amounts: Sequence[Size]) -> kr.Tensor:
        return call.adjoint(lambda x: _pad(x, amounts, mode), dy)


_list_padding("reflection", kr.PadMode.reflect)
_list_padding("replication", kr.PadMode.edge)
